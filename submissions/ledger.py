"""The state of a board, worked out by replaying its records."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from submissions.records import Claim, Failure, JudgeRequest, Record, Result, Withdrawal, name_key, now

JobStatus = Literal["waiting", "running", "finished", "failed"]


@dataclass(eq=False)
class Job:
    """A request, and what has become of it."""

    request: JudgeRequest
    attempts: int = 0
    claim: Claim | None = None
    result: Result | None = None
    failure: str | None = None

    def status(self, at: datetime | None = None) -> JobStatus:
        if self.result:
            return "finished"
        if self.failure:
            return "failed"
        return "running" if self.claim and self.claim.expires_at > (at or now()) else "waiting"

    @property
    def is_open(self) -> bool:
        return not self.result and not self.failure


@dataclass(eq=False)
class Entry:
    """A name's records, oldest first."""

    history: list[Result | Withdrawal] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    """Those since the last withdrawal."""
    jobs: list[Job] = field(default_factory=list)
    hidden: bool = False

    @property
    def owner(self) -> str | None:
        """Whoever first stored a result or, until then, has a request open. Withdrawing does not free the name."""
        owners = [record.owner for record in self.history if isinstance(record, Result)]
        return next(iter(owners + [job.request.owner for job in self.jobs if job.is_open]), None)

    def current(self, benchmark: str, fingerprint: str | None = None) -> Result | None:
        """The latest result on this benchmark, preferring one with this fingerprint."""
        latest_first = [result for result in reversed(self.results) if result.benchmark == benchmark]
        matching = [result for result in latest_first if result.fingerprint == fingerprint]
        return next(iter(matching or latest_first), None)


class Ledger:
    def __init__(self, records: Iterable[Record] = (), problems: Iterable[str] = ()) -> None:
        self.records = sorted(records, key=lambda record: (record.created_at, record.id))
        self.problems = tuple(problems)
        """A sentence for each file that could not be read."""
        self.entries: dict[str, Entry] = {}
        self.jobs: dict[str, Job] = {}
        for record in self.records:
            self._apply(record)

    def entry(self, name: str) -> Entry:
        return self.entries.get(name_key(name)) or Entry()

    @property
    def results(self) -> list[Result]:
        """Superseded and withdrawn ones too."""
        return [record for record in self.records if isinstance(record, Result)]

    def _apply(self, record: Record) -> None:
        if isinstance(record, Claim | Failure):
            self._apply_to_job(record)
            return
        name = record.name if isinstance(record, Withdrawal) else record.entry.name
        entry = self.entries.setdefault(name_key(name), Entry())
        if isinstance(record, JudgeRequest):
            self.jobs[record.id] = Job(record)
            entry.jobs.append(self.jobs[record.id])
            return
        entry.history.append(record)
        if isinstance(record, Result):
            entry.results.append(record)
            if record.request_id in self.jobs:
                self.jobs[record.request_id].result = record
            return
        if record.action == "withdraw":
            entry.results.clear()
        else:
            entry.hidden = record.action == "hide"
        for job in entry.jobs:
            if job.is_open and record.action != "restore":
                job.failure = "The entry was withdrawn."

    def _apply_to_job(self, record: Claim | Failure) -> None:
        job = self.jobs.get(record.request_id)
        if job is None or not job.is_open:
            return
        if isinstance(record, Claim):
            job.claim, job.attempts = record, job.attempts + 1
        elif record.final:
            job.failure = record.reason
        else:
            job.claim, job.attempts = None, job.attempts - 1  # Handed back in good order, so it was no try.
