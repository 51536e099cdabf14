"""Leaves out the records that were stored about a benchmark before it became private."""

from collections.abc import Collection

from evaluators.benchmarks import Benchmark
from evaluators.errors import counted
from submissions.records.ledger import Ledger
from submissions.records.schema import JudgeRequest, Record, Result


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


def public_past_warnings(stored: Ledger, benchmark: Benchmark) -> list[str]:
    """Returns a warning for the operator if the store has per-prompt scores from before a benchmark was private."""
    count = sum(result.benchmark == benchmark.key and not result.is_private for result in stored.results)
    warning = (
        f"The store holds {counted(count, 'result')} from before {benchmark.title} was private. The pages leave those "
        "out, but their ids and per-prompt scores are still in the store. If others can read it, start a new one."
    )
    return [warning] if count else []
