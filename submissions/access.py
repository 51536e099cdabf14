"""Who may write what. Each check runs against the very state that the write is added to."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from evaluators.errors import BoardError, counted, quoted
from submissions.ledger import Ledger
from submissions.records import LOCAL_OWNER, JudgeRequest, Record, Result, name_key, now


@dataclass(frozen=True)
class Submitter:
    owner: str
    """`local`, or `@` and a Hub user name."""
    is_operator: bool = False


LOCAL = Submitter(LOCAL_OWNER, is_operator=True)


def hub_submitter(username: str, operators: Collection[str]) -> Submitter:
    return Submitter(f"@{username.lower()}", is_operator=username.lower() in operators)


def check_name(ledger: Ledger, name: str, submitter: Submitter, reserved: Collection[str]) -> None:
    entry = ledger.entry(name)
    if name_key(name) in reserved:
        raise BoardError(f"The name {quoted(name)} belongs to a shipped or published entry. Choose another.")
    if entry.owner not in (None, submitter.owner):
        raise BoardError(f"The name {quoted(name)} belongs to {entry.owner}. Choose another.")
    if entry.hidden:
        raise BoardError(f"The operator has hidden {quoted(name)}, so it takes no results until it is restored.")


def check_quota(ledger: Ledger, submitter: Submitter, adding: int, quota: int) -> None:
    since = now() - timedelta(days=1)
    used = sum(record.created_at > since and _submitted_by(record) == submitter.owner for record in ledger.records)
    if not submitter.is_operator and used + adding > quota:
        raise BoardError(
            f"The daily quota is {counted(quota, 'submission')}, one for each benchmark, and you have made {used} in "
            "the last 24 hours. Try again later."
        )


def _submitted_by(record: Record) -> str | None:
    if isinstance(record, JudgeRequest) or (isinstance(record, Result) and record.request_id is None):
        return record.owner
    return None
