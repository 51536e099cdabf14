"""The state of a board, worked out by replaying its records: its entries, and its queue's jobs and orders."""

import uuid
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Literal

from evaluators.benchmarks.suite import SUITES, Suite
from submissions.records.details import later_corrections, with_details
from submissions.records.schema import Claim, Failure, JudgeRequest, Record, Result, Withdrawal, name_key, now

JobStatus = Literal["waiting", "running", "finished", "failed", "cancelled"]
_SHARED_FIELDS = ("group", "owner", "entry", "detector", "threshold")
_ONE_WRITE = timedelta(milliseconds=1)  # A store gives the records of one write times that are a microsecond apart.


@dataclass(eq=False)
class Job:
    """A request, and what has become of it."""

    request: JudgeRequest
    attempts: int = 0
    claim: Claim | None = None
    result: Result | None = None
    failure: str | None = None
    """Why it ended without a result, whether it failed or was cancelled."""
    cancelled_at: datetime | None = None
    is_withdrawn: bool = False
    """Whether its entry has been withdrawn since it was asked for, which takes its result off the board too."""

    def status(self, at: datetime | None = None) -> JobStatus:
        """Returns how the job stands now, or at another time. A job whose lease has run out is waiting again."""
        if self.result:
            return "finished"
        if self.failure:
            return "cancelled" if self.cancelled_at else "failed"
        return "running" if self.claim and self.claim.expires_at > (at or now()) else "waiting"

    @property
    def is_open(self) -> bool:
        return not self.result and not self.failure


@dataclass(eq=False)
class Entry:
    """A name's records, oldest first."""

    history: list[Result | Withdrawal] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    """The results that have not been withdrawn."""
    withdrawn_singly: tuple[Result, ...] = ()
    """Their figures no longer count, but what they said or cleared about the entry still does."""
    jobs: list[Job] = field(default_factory=list)
    hidden: bool = False

    @property
    def owner(self) -> str | None:
        """Whoever first stored a result or, until then, has a request open. Withdrawing does not free the name."""
        owners = [record.owner for record in self.history if isinstance(record, Result)]
        return next(iter(owners + [job.request.owner for job in self.jobs if job.is_open]), None)

    @cached_property
    def corrections(self) -> dict[str, dict[str, Any]]:
        """By a result's id, the details that later results have changed. A ledger's entry never changes."""
        if not self.withdrawn_singly:
            return later_corrections(self.results)
        place = {record.id: number for number, record in enumerate(self.history)}
        said = sorted([*self.withdrawn_singly, *self.results], key=lambda each: place.get(each.id, len(place)))
        return later_corrections(said)

    @cached_property
    def corrected_results(self) -> list[Result]:
        return [with_details(result, **self.corrections.get(result.id, {})) for result in self.results]

    def current(
        self, benchmark: str, fingerprint: str | None = None, *, slice_key: str = "", attack: str = ""
    ) -> Result | None:
        """Returns the latest result that covers a benchmark or one slice of it, preferring one with this fingerprint.

        A result under an attack is returned only when that attack is asked for.
        """
        latest_first = [
            result
            for result in reversed(self.results)
            if result.benchmark == benchmark and result.covers(slice_key) and result.attack_name == attack
        ]
        matching = [result for result in latest_first if result.fingerprint == fingerprint]
        return next(iter(matching or latest_first), None)

    def replaced_by(
        self, benchmark: str, slice_key: str, also_covered: Collection[str] = (), attack: str = ""
    ) -> list[tuple[Result, str]]:
        """Returns each result that a new one on this slice would take the place of, and the slice on which it would.

        A result on the whole benchmark covers every slice. One on a slice covers those in `also_covered` too.
        """
        scored = {result.slice for result in self.results if result.benchmark == benchmark}
        replaced: dict[Result, str] = {}
        for key in [slice_key, *sorted(key for key in scored if not slice_key or key in also_covered)]:
            if result := self.current(benchmark, slice_key=key, attack=attack):
                replaced.setdefault(result, key)
        return list(replaced.items())


class Ledger:
    """Holds records in order of time, with the entries and the jobs that they add up to."""

    def __init__(self, records: Iterable[Record] = (), problems: Iterable[str] = ()) -> None:
        self.records = sorted(records, key=_order)
        self.problems = tuple(problems)
        """A sentence for each file that could not be read."""
        self.entries: dict[str, Entry] = {}
        self.jobs: dict[str, Job] = {}
        self._unfinished: dict[str, tuple[Result, ...]] = {}
        for record in self.records:
            self._apply(record)

    def with_records(self, records: Iterable[Record]) -> "Ledger":
        """Returns a ledger that has these records too. If they are the latest, the others are not replayed."""
        added = sorted(records, key=_order)
        if not added:
            return self
        if self.records and _order(added[0]) < _order(self.records[-1]):
            return Ledger([*self.records, *added], self.problems)
        ledger = Ledger(problems=self.problems)
        ledger.records, ledger.entries, ledger.jobs = [*self.records, *added], dict(self.entries), dict(self.jobs)
        ledger._unfinished = dict(self._unfinished)
        # Other threads may be reading this ledger, so whatever the new records change is copied first.
        for key in {
            name_key(name) for record in added for name in self._names_changed_by(record)
        } & self.entries.keys():
            entry = self.entries[key]
            jobs = [replace(job) for job in entry.jobs]
            ledger.entries[key] = replace(entry, history=list(entry.history), results=list(entry.results), jobs=jobs)
            ledger.jobs |= {job.request.id: job for job in jobs}
        for record in added:
            ledger._apply(record)
        return ledger

    def entry(self, name: str) -> Entry:
        """Returns the entry with this name, which is empty if no record names it."""
        return self.entries.get(name_key(name)) or Entry()

    @property
    def results(self) -> list[Result]:
        """Every result on record, including those that were superseded or withdrawn."""
        return [record for record in self.records if isinstance(record, Result)]

    def keeps_private(self, benchmark: str) -> bool:
        """Says whether the benchmark has a private result, after which no public one may be stored under its key."""
        return any(result.is_private and result.benchmark == benchmark for result in self.results)

    def _names_changed_by(self, record: Record) -> list[str]:
        if isinstance(record, Withdrawal):
            return [record.name]
        job = None if isinstance(record, JudgeRequest) else self.jobs.get(record.request_id or "")
        own = [] if isinstance(record, Claim | Failure) else [record.entry.name]
        return own + ([job.request.entry.name] if job else [])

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
        if isinstance(record, Result):
            landed = self._landing_with(record)
            entry.history += landed
            entry.results += landed
            if record.request_id in self.jobs:
                job = self.jobs[record.request_id]
                job.result, job.failure, job.cancelled_at = record, None, None
            return
        entry.history.append(record)
        if record.result_ids is not None:
            entry.withdrawn_singly += tuple(result for result in entry.results if result.id in record.result_ids)
            entry.results = [result for result in entry.results if result.id not in record.result_ids]
            return
        if record.action == "withdraw":
            entry.results.clear()
            entry.withdrawn_singly = ()
        else:
            entry.hidden = record.action == "hide"
        for job in entry.jobs:
            job.is_withdrawn |= record.action == "withdraw"
            if job.is_open and record.action != "restore":
                job.failure = f"The entry was {'hidden' if entry.hidden else 'withdrawn'}."
                job.cancelled_at = record.created_at

    def _landing_with(self, result: Result) -> tuple[Result, ...]:
        """Returns the results that reach the board with this one. A group waits for its last."""
        arrived = (*self._unfinished.pop(result.group or result.id, ()), result)
        if len(arrived) < (result.group_size or 1):
            self._unfinished[result.group or result.id] = arrived
            return ()
        return arrived

    def _apply_to_job(self, record: Claim | Failure) -> None:
        job = self.jobs.get(record.request_id)
        if job is None or not job.is_open:
            return
        if isinstance(record, Claim):
            job.claim, job.attempts = record, job.attempts + 1
        elif record.final:
            job.failure, job.cancelled_at = record.reason, record.created_at if record.cancelled_by else None
        else:
            job.claim, job.attempts = None, job.attempts - 1  # A clean shutdown does not count as an attempt.


def _order(record: Record) -> tuple[datetime, str]:
    return record.created_at, record.id


@dataclass(frozen=True)
class Order:
    """Holds the jobs of one submission, one for each benchmark and attack, in the order in which they run."""

    jobs: list[Job]

    @property
    def request(self) -> JudgeRequest:
        """The first request. The others differ from it only in their benchmark, slice and attack."""
        return self.jobs[0].request

    @property
    def suite(self) -> Suite | None:
        """The suite that was asked for, or None if the benchmarks were chosen one by one."""
        return SUITES.get((self.request.group or "").partition(":")[0])

    def status(self) -> JobStatus:
        """Returns how the order stands. It counts as finished only if every one of its jobs has a result."""
        found = {job.status() for job in self.jobs}
        by_precedence: tuple[JobStatus, ...] = ("running", "waiting", "cancelled", "failed", "finished")
        return next(status for status in by_precedence if status in found)


def new_group(suite_key: str) -> str:
    """Returns a value for a record's `group` that names the suite, if any, and that no other submission has."""
    return f"{suite_key}:{uuid.uuid4().hex}"


def orders_of(jobs: Iterable[Job]) -> list[Order]:
    """Returns the orders that a ledger's jobs form, oldest first."""
    orders: list[Order] = []
    # A large group takes several commits on the Hub, so other requests may land between its own.
    latest: dict[str | None, Order] = {}
    for job in jobs:
        order = latest.get(job.request.group)
        if order and _were_asked_together(order.jobs[-1].request, job.request):
            order.jobs.append(job)
        else:
            orders.append(Order([job]))
            latest[job.request.group] = orders[-1]
    return orders


def places_in_queue(jobs: Iterable[Job]) -> dict[str, int]:
    """Returns, by the id of each request in a waiting order, that order's place. The next one to run has place 1."""
    waiting = [order for order in orders_of(jobs) if order.status() == "waiting"]
    return {job.request.id: place for place, order in enumerate(waiting, 1) for job in order.jobs if job.is_open}


def _were_asked_together(earlier: JudgeRequest, later: JudgeRequest) -> bool:
    is_same_run = all(getattr(earlier, name) == getattr(later, name) for name in _SHARED_FIELDS)
    return is_same_run and (later.group is not None or later.created_at - earlier.created_at < _ONE_WRITE)
