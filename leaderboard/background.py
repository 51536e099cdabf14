"""Slow work that a page may wait a little for, and go on without."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

Value = TypeVar("Value")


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
        """Starts the work unless it is running or done, and returns its future."""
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
