"""Gathers the queue's jobs into orders: the jobs that were asked for together, and share one load of their model."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from evaluators.benchmarks.suite import SUITES, Suite
from submissions.records.ledger import Job, JobStatus
from submissions.records.schema import JudgeRequest

_SHARED_FIELDS = ("group", "owner", "entry", "detector", "threshold")
_ONE_WRITE = timedelta(milliseconds=1)  # A store gives the records of one write times that are a microsecond apart.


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
    """Returns a value for `JudgeRequest.group` that names the suite, if any, and that no other submission has."""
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
