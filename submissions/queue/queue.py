"""A worker's two writes: claiming the jobs of an order, and storing what became of them."""

import hashlib
import os
import socket
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache
from pathlib import Path

import psutil

from evaluators.predictions import Predictions
from submissions.records.ledger import Job, Ledger
from submissions.records.orders import orders_of
from submissions.records.schema import Claim, Failure, JudgeRequest, Result, now
from submissions.stores import Store

MAX_ATTEMPTS = 3


class _JobChanged(Exception):
    """Ends a write because someone else changed a job first. Its argument is the id of that job's request."""


def claim_next(
    store: Store, lease: timedelta, can_run: Callable[[JudgeRequest], bool]
) -> list[tuple[JudgeRequest, Claim]]:
    """Claims, in one write, the free jobs of the oldest order that has any. It returns none if the queue is idle.

    A job whose workers keep dying is marked as failed instead.
    """
    for order in orders_of(store.recent().jobs.values()):
        free = [job for job in order.jobs if _is_free(job) and can_run(job.request)]
        with suppress(_JobChanged):
            if free and (claimed := _claim(store, free, lease)):
                return claimed
    return []


def _claim(store: Store, jobs: Sequence[Job], lease: timedelta) -> list[tuple[JudgeRequest, Claim]]:
    def check(ledger: Ledger) -> None:
        for seen in jobs:
            current = ledger.jobs.get(seen.request.id)
            if current is None or not _is_free(current) or current.attempts != seen.attempts:
                raise _JobChanged(seen.request.id)

    reason, expires_at = f"Its worker died {MAX_ATTEMPTS} times while running it.", now() + lease
    given_up = [Failure(request_id=job.request.id, reason=reason) for job in jobs if job.attempts >= MAX_ATTEMPTS]
    claimed = [
        (
            job.request,
            Claim(request_id=job.request.id, expires_at=expires_at, machine=_machine_id(), process=os.getpid()),
        )
        for job in jobs
        if job.attempts < MAX_ATTEMPTS
    ]
    store.append([*given_up, *(claim for _, claim in claimed)], check=check)
    return claimed


def store_outcomes(
    store: Store, claims: Sequence[Claim], outcomes: Sequence[Result | Failure], predictions: Mapping[str, Predictions]
) -> None:
    """Stores results and failures in one write, and leaves out any whose job has ended in the meantime.

    A job's first result counts, even from a worker whose lease ran out. A failure counts only under the job's
    current claim. A result that was ready before its job was cancelled is kept. A public result is left out if its
    benchmark has become private meanwhile, and its job waits again once the lease ends.
    """
    claim_ids = {claim.id for claim in claims}
    left = {outcome.request_id or "": outcome for outcome in outcomes}

    def check(ledger: Ledger) -> None:
        for request_id, outcome in left.items():
            job = ledger.jobs.get(request_id)
            if job is None:
                raise _JobChanged(request_id)
            is_ours = job.is_open and job.claim is not None and job.claim.id in claim_ids
            if not (_takes_result(ledger, job, outcome) if isinstance(outcome, Result) else is_ours):
                raise _JobChanged(request_id)

    while left:
        try:
            store.append(list(left.values()), predictions, check=check)
            return
        except _JobChanged as changed:
            del left[changed.args[0]]


def _takes_result(ledger: Ledger, job: Job, result: Result) -> bool:
    if not result.is_private and ledger.keeps_private(result.benchmark):
        return False
    if job.cancelled_at is None:
        return job.is_open
    entry = ledger.entry(result.entry.name)
    is_still_theirs = not job.is_withdrawn and not entry.hidden and entry.owner in (None, result.owner)
    return is_still_theirs and result.created_at < job.cancelled_at


def _is_free(job: Job) -> bool:
    if not job.is_open or job.claim is None:
        return job.is_open
    # A worker on the same machine can see that the claim's process has died, and need not wait for the lease to end.
    return job.status() == "waiting" or (job.claim.machine == _machine_id() and not _is_alive(job.claim.process))


def _is_alive(process: int) -> bool:
    try:
        return bool(psutil.Process(process).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return psutil.pid_exists(process)


@cache
def _machine_id() -> str:
    """Returns an id that processes share only if they can see each other. It is a hash, as a store may be public."""
    namespace = Path("/proc/self/ns/pid")
    identity = (socket.gethostname(), uuid.getnode(), namespace.stat().st_ino if namespace.exists() else 0)
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
