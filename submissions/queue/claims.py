"""A worker's writes: claiming the jobs of an order, and storing what became of them in few commits."""

import hashlib
import logging
import os
import socket
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path

import psutil

from evaluators.errors import BoardError
from evaluators.predictions import Predictions
from submissions.desk.one_detector import check_result_fits_row
from submissions.records.ledger import Job, Ledger, orders_of
from submissions.records.schema import Claim, Failure, JudgeRequest, Result, now
from submissions.stores import Store, StoreError

MAX_ATTEMPTS = 3
_SAVE_SECONDS = 60.0  # The Hub allows about 128 commits an hour, so results that come close together share one.
_CANCEL_CHECK_SECONDS = 2.0  # On the Hub that is 150 small requests in five minutes, of at least 1,000 allowed.
_MAX_REASON = 500
log = logging.getLogger(__name__)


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


class Outcomes:
    """Keeps each claimed job's progress, and its result or failure until that has been stored."""

    def __init__(
        self, store: Store, claimed: Sequence[tuple[JudgeRequest, Claim]], is_current: Callable[[Result], bool]
    ) -> None:
        """`is_current` says whether a result is on its benchmark as that is now."""
        self.requests = [request for request, _ in claimed]
        self.claims = [claim for _, claim in claimed]
        self.progress: dict[str, tuple[int, int]] = {}
        """The prompts done and the prompts in all, for each request that has been started."""
        self.predictions: dict[str, Predictions] = {}
        """The predictions of each result, by the result's id."""
        self.cancelled = threading.Event()
        """It is set once the store shows that nobody wants the unfinished jobs any more."""
        self._store, self._is_current = store, is_current
        self._outcomes: list[Result | Failure] = []
        self._saved_count = 0

    @property
    def unfinished(self) -> list[JudgeRequest]:
        """The requests that have no outcome yet, in the order in which they run."""
        ended = {outcome.request_id for outcome in self._outcomes}
        return [request for request in self.requests if request.id not in ended]

    def add_result(self, result: Result, predictions: Predictions) -> None:
        unsaved = [each for each in self._outcomes[self._saved_count :] if isinstance(each, Result)]
        try:  # Only the run shows what its detector settled on.
            check_result_fits_row(self._store.recent().with_records(unsaved), result)
        except BoardError as error:
            self.fail(str(result.request_id), error.cause)
        else:
            self.predictions[result.id] = predictions
            self._outcomes.append(result)

    def fail(self, request_id: str, reason: str) -> None:
        """Notes that a job failed. The reason may be shown to anyone."""
        self._outcomes.append(Failure(request_id=request_id, reason=reason[:_MAX_REASON]))

    def hand_back_unfinished(self, reason: str) -> None:
        """Notes that every job without an outcome returns to the queue, which does not count as an attempt."""
        self._outcomes += [Failure(request_id=request.id, reason=reason, final=False) for request in self.unfinished]

    def save(self) -> bool:
        """Stores the outcomes that are not yet stored, in one write. Returns False if the store could not take them."""
        unsaved = self._outcomes[self._saved_count :]
        for place, outcome in enumerate(unsaved):
            if isinstance(outcome, Result) and not self._is_current(outcome):
                again = Failure(request_id=str(outcome.request_id), reason="Its table was replaced.", final=False)
                unsaved[place] = self._outcomes[self._saved_count + place] = again
        try:
            store_outcomes(self._store, self.claims, unsaved, self.predictions)
        except StoreError as error:
            log.warning("%s", error)
            return False
        self._saved_count += len(unsaved)
        return True

    @contextmanager
    def in_step_with_store(self) -> Iterator[None]:
        """Saves once a minute, and looks out for a cancellation, while the block runs.

        Threads do both, so that a slow store holds up no limit.
        """
        ended = threading.Event()

        def save_until_ended() -> None:
            while not ended.wait(_SAVE_SECONDS):
                self.save()

        thread = threading.Thread(target=save_until_ended, daemon=True)
        thread.start()
        threading.Thread(target=self._watch_for_cancellation, args=(ended,), daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _watch_for_cancellation(self, ended: threading.Event) -> None:
        while not ended.wait(min(self._store.refresh_seconds, _CANCEL_CHECK_SECONDS)):
            try:
                jobs = self._store.read().jobs
            except StoreError:
                ended.wait(self._store.refresh_seconds)
                continue
            if any(jobs[request.id].cancelled_at for request in self.unfinished if request.id in jobs):
                self.cancelled.set()
                return
