"""A run's progress on standard error."""

import sys
from typing import Any, Self

from tqdm import tqdm

from leaderboard.cli.common import note


class ProgressBar:
    """Shows a run's progress. It appears at the first report, so that loading a model is not in its estimate."""

    def __init__(self, title: str, *, can_resume: bool = True) -> None:
        self._title, self._can_resume = title, can_resume
        self._bar: Any = None

    def __call__(self, done: int, total: int) -> None:
        """Moves the bar to this many prompts done."""
        if self._bar is None:
            if done:
                note(f"Resuming: an earlier run finished {done:,} of {total:,} prompts.")
            # Batches differ widely in their number of prompts, so the estimate takes the mean pace, not the latest.
            interval = 0.2 if sys.stderr.isatty() else 10
            self._bar = tqdm(
                desc=self._title, total=total, initial=done, unit="prompt", smoothing=0, mininterval=interval
            )
        self._bar.update(done - self._bar.n)

    def make_room(self) -> None:
        """Frees the terminal's line for other output. An unfinished bar comes back at the next report."""
        if self._bar is None:
            return
        if self._bar.n >= self._bar.total:
            self._bar.close()
        else:
            self._bar.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
            if error_type is KeyboardInterrupt and self._can_resume:
                note("Stopped. The same command, without --fresh, resumes from here.")
