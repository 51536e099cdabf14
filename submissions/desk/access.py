"""Who may write what. Each check runs against the very state that the write is added to."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from evaluators.benchmarks import Benchmark
from evaluators.benchmarks.privacy import visitor_runs
from evaluators.errors import BoardError, counted, quoted
from submissions.records.ledger import Ledger
from submissions.records.schema import LOCAL_OWNER, JudgeRequest, Record, Result, now

_PRIVATE_QUOTA_DAYS = 30


@dataclass(frozen=True)
class Submitter:
    owner: str
    """`local`, or `@` and a Hub user name."""
    is_operator: bool = False


LOCAL = Submitter(LOCAL_OWNER, is_operator=True)


def hub_submitter(username: str, operators: Collection[str]) -> Submitter:
    return Submitter(f"@{username.lower()}", is_operator=username.lower() in operators)


def check_name(ledger: Ledger, name: str, owner: str, *, is_reserved: bool) -> None:
    entry = ledger.entry(name)
    if is_reserved:
        raise BoardError(f"The name {quoted(name)} belongs to a shipped or published entry. Choose another.")
    if entry.owner not in (None, owner):
        raise BoardError(f"The name {quoted(name)} belongs to {entry.owner}. Choose another.")
    if entry.hidden:
        raise BoardError(f"The operator has hidden {quoted(name)}, so it takes no results until it is restored.")


def check_quota(ledger: Ledger, submitter: Submitter, adding: int, quota: int) -> None:
    since = now() - timedelta(days=1)
    recent = [record for record in ledger.records if record.created_at > since]
    used = count_submissions(record for record in recent if _submitted_by(record) == submitter.owner)
    if not submitter.is_operator and used + adding > quota:
        raise BoardError(
            f"The daily quota is {counted(quota, 'submission')}, one for each benchmark or suite, and you have made "
            f"{used} in the last 24 hours. Try again later."
        )


def check_private_quota(
    ledger: Ledger, owner: str, key: str, benchmark: Benchmark | None, adding: int, asked_at: datetime | None = None
) -> None:
    """Raises BoardError unless a visitor may have that many more runs on a private benchmark, now or when they asked.

    Each run's figures tell something about the prompts, so every request counts, whatever became of it.
    """
    quota, title = visitor_runs(benchmark), quoted(benchmark.title if benchmark else key)
    if not quota:
        raise BoardError(f"{title} is a private benchmark, on which only the board's operators may queue runs.")
    since = (asked_at or now()) - timedelta(days=_PRIVATE_QUOTA_DAYS)
    theirs = [job.request for job in ledger.jobs.values() if (job.request.owner, job.request.benchmark) == (owner, key)]
    used = sum(since < each.created_at and (asked_at is None or each.created_at < asked_at) for each in theirs)
    if used + adding > quota:
        raise BoardError(
            f"{title} is a private benchmark, which allows each visitor {counted(quota, 'run')} in "
            f"{_PRIVATE_QUOTA_DAYS} days. This asks for {adding}, after {used} in that time. Each attack is a "
            "run of its own, and cancelled or failed runs count too."
        )


def count_submissions(records: Iterable[Record]) -> int:
    """Returns how many submissions these records are. Those of one group, such as a suite, count once."""
    return len(
        {(record.group if isinstance(record, JudgeRequest | Result) else None) or record.id for record in records}
    )


def _submitted_by(record: Record) -> str | None:
    if isinstance(record, JudgeRequest) or (isinstance(record, Result) and record.request_id is None):
        return record.owner
    return None
