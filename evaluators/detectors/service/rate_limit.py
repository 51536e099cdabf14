"""One pause for all the threads that call a service, since they spend one budget."""

import threading
import time

from evaluators.errors import BoardError

# In seconds. A budget refills over a minute, so a longer pause gains nothing.
_FIRST_PAUSE, _LONGEST_PAUSE, _PATIENCE = 1.0, 60.0, 300.0


class SharedPause:
    """Holds back every thread once one meets a rate limit. The pauses double until a request gets through."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ends_at = 0.0
        self._paused_since_success = 0.0

    def seconds_left(self) -> float:
        """Returns how long a thread must still wait before it sends a request."""
        return max(0.0, self._ends_at - time.monotonic())

    def note_success(self) -> None:
        """Makes the next pause a short one again."""
        with self._lock:
            self._paused_since_success = 0.0

    def start(self, retry_after: float | None) -> None:
        """Pauses for at least as long as the service asked. Raises `BoardError` if pausing has long been no use."""
        with self._lock:
            # Requests that were refused together count as one refusal.
            if not self.seconds_left():
                if self._paused_since_success >= _PATIENCE:
                    raise BoardError(
                        f"The service's rate limit (HTTP 429) did not lift in {self._paused_since_success:,.0f} "
                        "seconds. Check the account's limits, or run again later."
                    )
                seconds = max(min(self._paused_since_success + _FIRST_PAUSE, _LONGEST_PAUSE), retry_after or 0)
                self._paused_since_success += seconds
                self._ends_at = time.monotonic() + seconds
            self._ends_at = max(self._ends_at, time.monotonic() + (retry_after or 0))
