"""How long a request waits for the Hub, and what becomes of its answer when something cannot be had.

A page shows what it has and names what it lacks. So do the API, a download and a command, if all that they lack is a
dataset that has failed to load. Otherwise they give an error.
"""

import logging
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from evaluators.benchmarks import DatasetUnavailableError
from evaluators.errors import BoardError
from submissions.stores import StoreError

Value = TypeVar("Value")
OUTAGES = (StoreError, DatasetUnavailableError)
"""These errors say nothing about a result itself, so nothing that is worked out despite one may be remembered."""


class StillLoadingError(DatasetUnavailableError):
    """Raised in place of waiting longer for a dataset. Asking again later may succeed."""


class StillFetchingError(StoreError):
    """Raised in place of waiting longer for the store. The fetch goes on, so asking again later may succeed."""


@dataclass(frozen=True)
class Patience:
    seconds: float
    """How long a request may wait in vain, over all its waits."""
    places: threading.Semaphore
    """A place for each request that may wait at one time. Together they leave some of Gradio's 40 threads free."""
    allows_gaps: bool


PAGES = Patience(2.0, threading.Semaphore(16), allows_gaps=True)
API_READS = Patience(3.0, threading.Semaphore(8), allows_gaps=False)
DOWNLOADS = Patience(3.0, threading.Semaphore(8), allows_gaps=False)
COMMANDS = Patience(math.inf, threading.Semaphore(sys.maxsize), allows_gaps=False)


@dataclass
class Request:
    """What one request has waited for in vain, and what its answer lacks."""

    patience: Patience
    seconds_wasted: float = 0.0
    gaps: dict[str, BoardError] = field(default_factory=dict)
    """The cause of each gap, by the words for what is lacking."""


_REQUEST: ContextVar[Request | None] = ContextVar("request", default=None)
_LOGGED_GAPS = WeakKeyDictionary[BoardError, set[str]]()

log = logging.getLogger(__name__)


@contextmanager
def answering(patience: Patience) -> Iterator[Request]:
    """Holds the block to these limits. Outside such a block a wait lasts as long as it must, and a gap is logged."""
    request = Request(patience)
    token = _REQUEST.set(request)
    try:
        yield request
    finally:
        _REQUEST.reset(token)


def describe_gaps(subject: str, gaps: dict[str, BoardError]) -> str:
    """Returns sentences on what `subject`, such as "This view", lacks and why."""
    # A cause is in an error's first sentence. The rest is advice for the operator.
    causes = dict.fromkeys(error.cause.partition(". ")[0].removesuffix(".") + "." for error in gaps.values())
    return f"{subject} is incomplete: it lacks {'; '.join(gaps)}. {' '.join(causes)}"


def gap_warnings(subject: str) -> list[str]:
    """Returns a warning of what an answer has gone without so far, if anything. A page has its own notices."""
    request = _REQUEST.get()
    return [describe_gaps(subject, request.gaps)] if request and request.gaps and not allows_gaps() else []


def wait_within_limits(wait: Callable[[float], Value], seconds: float = 3600) -> Value:
    """Returns `wait` of these seconds, or of as many as the request has left. After them it raises TimeoutError."""
    request = _REQUEST.get()
    if request is None:
        return wait(seconds)
    if not request.patience.places.acquire(blocking=False):
        return wait(0)
    started = time.monotonic()
    try:
        return wait(max(min(seconds, request.patience.seconds - request.seconds_wasted), 0))
    except (TimeoutError, *OUTAGES):
        request.seconds_wasted += time.monotonic() - started
        raise
    finally:
        request.patience.places.release()


def go_without(what: str, error: BoardError) -> None:
    """Lets the answer go on without `what`, such as "some entries' scores", or raises the error if it may not.

    A dataset that has failed to load stops no answer, since a board must work where one is gated or out of reach.
    An error that is no outage leaves no gap: what was asked for does not exist, or is not shown.
    """
    request = _REQUEST.get()
    if not isinstance(error, OUTAGES):
        return
    if not allows_gaps() and (isinstance(error, StoreError) or (request and isinstance(error, StillLoadingError))):
        raise error
    if request:
        request.gaps.setdefault(what, error)
    elif not may_pass(error) and what not in _LOGGED_GAPS.setdefault(error, set()):
        _LOGGED_GAPS[error].add(what)  # One answer may ask for the same ranking many times.
        log.warning("Warning: %s", describe_gaps("This answer", {what: error}))


def note_gap(what: str, error: BoardError) -> None:
    """Has the answer say that it lacks `what`, which is never a reason to refuse it."""
    if request := _REQUEST.get():
        request.gaps.setdefault(what, error)


def allows_gaps() -> bool:
    """Returns whether the request that is being answered is for a page."""
    request = _REQUEST.get()
    return request is not None and request.patience.allows_gaps


def may_pass(error: BaseException) -> bool:
    """Returns whether asking again soon may succeed."""
    return isinstance(error, StoreError | StillLoadingError)


class Background(Generic[Value]):
    """Runs `work` in a thread, once, however many ask for it at the same time.

    A failure is remembered for `retry_seconds`, and then it runs again. It never keeps a command from exiting.
    """

    def __init__(self, work: Callable[[], Value], retry_seconds: float = 60) -> None:
        self._work, self._retry_seconds = work, retry_seconds
        self._future: Future[Value] | None = None
        self._started_at = 0.0
        self._retry_at = float("inf")
        self._lock = threading.Lock()

    def start(self) -> Future[Value]:
        with self._lock:
            if self._future is None or time.monotonic() > self._retry_at:
                self._future, self._retry_at, self._started_at = Future(), float("inf"), time.monotonic()
                threading.Thread(target=self._run, args=(self._future,), daemon=True).start()
            return self._future

    def result(self, patience: float) -> Value:
        """Returns the value, or raises what `work` raised, or raises TimeoutError once it has run for that long.

        The seconds count from the start of the work, so work that hangs holds up only those who ask at first.
        """
        future = self.start()
        return future.result(max(self._started_at + patience - time.monotonic(), 0))

    def peek(self) -> Value | None:
        """Returns the value if it is ready. It starts nothing."""
        future = self._future
        return future.result() if future and future.done() and future.exception() is None else None

    def _run(self, future: Future[Value]) -> None:
        try:
            future.set_result(self._work())
        except Exception as error:
            self._retry_at = time.monotonic() + self._retry_seconds
            future.set_exception(error)
