"""Collects what becomes of the jobs that a worker has claimed, and stores it in few writes."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from evaluators.predictions import Predictions
from submissions.queue.queue import store_outcomes
from submissions.records.schema import Claim, Failure, JudgeRequest, Result
from submissions.stores import Store, StoreError

_SAVE_SECONDS = 60.0  # The Hub allows about 128 commits an hour, so results that come close together share one.
_CANCEL_CHECK_SECONDS = 2.0  # On the Hub that is 150 small requests in five minutes, of at least 1,000 allowed.
_MAX_REASON = 500
log = logging.getLogger(__name__)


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
        """Notes a job's result."""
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
