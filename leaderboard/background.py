"""Slow work that a page may wait a little for, and go on without."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

Value = TypeVar("Value")
_RETRY_SECONDS = 60


class Background(Generic[Value]):
    """Runs `work` once, when first asked, and again a minute after a failure. Never keeps a command from exiting."""

    def __init__(self, work: Callable[[], Value]) -> None:
        self._work = work
        self._future: Future[Value] | None = None
        self._retry_at = float("inf")
        self._lock = threading.Lock()

    def start(self) -> Future[Value]:
        with self._lock:
            if self._future is None or time.monotonic() > self._retry_at:
                self._future, self._retry_at = Future(), float("inf")
                threading.Thread(target=self._run, args=(self._future,), daemon=True).start()
            return self._future

    def result(self, wait: float) -> Value:
        """Raises TimeoutError if it is still running, or whatever `work` raised."""
        return self.start().result(wait)

    def peek(self) -> Value | None:
        """The value if it is ready. Starts nothing."""
        future = self._future
        return future.result() if future and future.done() and future.exception() is None else None

    def _run(self, future: Future[Value]) -> None:
        try:
            future.set_result(self._work())
        except Exception as error:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            future.set_exception(error)
