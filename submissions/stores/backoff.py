"""Leaves a failing Hub alone for a while, and then lets one request find out whether it is back."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from submissions.stores.hub_client import NoAnswerError, asked_pause, describe, is_passing

_LONGEST_ASKED_SECONDS = 3600  # The Hub's longest quota, that of commits, is for an hour.


class BackingOffError(NoAnswerError):
    """Raised instead of sending a request. Its message is the cause of the last failure."""

    def __init__(self, cause: str, seconds_left: float) -> None:
        super().__init__(cause)
        self.seconds_left = seconds_left


class Backoff:
    """Guards one kind of request. Its pause doubles with each failed probe, and is longer if the Hub asks for that."""

    def __init__(self, first_pause: float, longest_pause: float, *, obeys_rate_limits: bool = True) -> None:
        self._first_pause, self._longest_pause = first_pause, longest_pause
        self._longest_asked = _LONGEST_ASKED_SECONDS if obeys_rate_limits else 0
        self._lock = threading.Lock()
        self._cause: str | None = None
        self._pause = first_pause
        self._ends_at = 0.0
        self._is_probing = False

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Runs the block and notes how it went, or raises BackingOffError at once during a pause or a probe."""
        is_probe = self._admit()
        failure = None
        try:
            yield
        except Exception as error:
            failure = error if is_passing(error) else None  # "No such file" is an answer too.
            raise
        finally:
            self._note(failure, is_probe)

    def _admit(self) -> bool:
        """Returns whether the caller is the one who probes."""
        with self._lock:
            if self._cause is None:
                return False
            left = self._ends_at - time.monotonic()
            if left > 0 or self._is_probing:
                raise BackingOffError(self._cause, max(left, 0))
            self._is_probing = True
            return True

    def _note(self, failure: Exception | None, is_probe: bool) -> None:
        with self._lock:
            if is_probe:
                self._is_probing = False
                self._pause = min(2 * self._pause, self._longest_pause) if failure else self._first_pause
                self._cause = None
            if failure:
                pause = max(self._pause, min(asked_pause(failure), self._longest_asked))
                self._cause, self._ends_at = describe(failure), max(self._ends_at, time.monotonic() + pause)
