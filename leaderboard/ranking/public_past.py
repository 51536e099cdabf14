"""Leaves out the records that were stored about a benchmark before it became private."""

from collections.abc import Collection

from submissions.ledger import Ledger
from submissions.records import JudgeRequest, Record, Result


def without_public_past(stored: Ledger, private_keys: Collection[str]) -> Ledger:
    """Returns the ledger without what was measured on these benchmarks while their prompts could be read.

    Such a result proves nothing and may be about a small slice, and the failure of such a job may quote a row.
    """

    def is_past(record: Record) -> bool:
        if not isinstance(record, Result | JudgeRequest) or record.benchmark not in private_keys:
            return False
        if isinstance(record, Result):
            return not record.is_private or record.source != "run"
        job = stored.jobs[record.id]
        return is_past(job.result) if job.result else not record.private and not job.is_open

    kept = [record for record in stored.records if not is_past(record)] if private_keys else stored.records
    return stored if len(kept) == len(stored.records) else Ledger(kept, stored.problems)
