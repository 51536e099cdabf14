"""Splitting a prompt that is too long for a detector into overlapping windows, and combining their rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from evaluators.detectors.base import SCORE, VERDICT, Scored, Windows
from evaluators.detectors.kind import Option
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError

MOST_WINDOWS = 128
_OVERLAP = 0.25


class WindowedSpec(DetectorSpec):
    """A kind whose detector reads only so much of a text at once."""

    long: Annotated[
        Literal["start", "windows"],
        Option(
            f"Read a prompt that is too long in up to {MOST_WINDOWS} overlapping `windows`, or only its `start`.",
            before="start",
        ),
    ] = "windows"


@dataclass
class WindowSplitter:
    """Splits one prompt. It offers `fits` only a window at a time, so the work is proportional to the length."""

    text: str
    cuts: Sequence[int]
    """The positions at which the text may be cut, such as the ends of its tokens, rising from 0 to its length."""
    size: int
    """How many steps from one cut to the next a window is expected to hold. It falls when a window does not fit."""
    fits: Callable[[str], bool] = lambda window: True
    """Says whether the detector reads a text whole. A text alone may have more tokens than it had in the prompt."""
    share_kept: float = 0.98
    """How much of a window that does not fit is tried next. Most are over by a token or two, from a halved word."""

    def split(self) -> Windows:
        """Returns windows that all fit, from the start to the end. Past the cap, the text before the last is unread."""
        last = len(self.cuts) - 1
        spans: list[tuple[int, int]] = []
        start = read_to = 0
        while read_to < last and len(spans) < MOST_WINDOWS - 1:
            spans.append(self._fitting_span(start, last))
            read_to = spans[-1][1]
            start = read_to - int((read_to - start) * _OVERLAP)
        if read_to < last:
            spans.append(self._fitting_span(start, last, keep_end=True))
        # Several tokens can spell one character, so a span may hold none.
        texts = tuple(window for span in spans if (window := self._text_of(span)))
        return Windows(texts, truncated=self.cuts[spans[-1][0]] > self.cuts[read_to])

    def _fitting_span(self, start: int, end: int, *, keep_end: bool = False) -> tuple[int, int]:
        while (size := min(self.size, end - start)) > 0:
            span = (end - size, end) if keep_end else (start, start + size)
            if self.fits(self._text_of(span)):
                return span
            self.size = int(size * self.share_kept)
        raise BoardError("The template leaves no room for a prompt. Raise the token limit or shorten the template.")

    def _text_of(self, span: tuple[int, int]) -> str:
        return self.text[self.cuts[span[0]] : self.cuts[span[1]]]


def highest_window(windows: Sequence[Scored], *, truncated: bool) -> Scored:
    """Returns a prompt's one row from its windows' rows. It has the highest score, and is flagged if any window is."""
    if len(windows) == 1 and not truncated:
        return windows[0]
    scores, verdicts = (np.array([window.row[column] for window in windows]) for column in (SCORE, VERDICT))
    place = int(np.argmax(np.where(np.isnan(scores), verdicts, scores)))
    highest = windows[place]
    row = highest.row.copy()
    row[VERDICT] = verdicts.max()
    # Unless the prompt is flagged anyway, trouble with any window, such as a refusal, may have hidden something.
    notes = [highest.note, *(window.note for window in windows if row[VERDICT] != 1)]
    # A window that prompts share is scored once, and yet counts for each, since each would take that long alone.
    seconds = sum(window.seconds for window in windows)
    truncated = truncated or any(each.truncated for each in windows)
    return Scored(row, truncated, seconds, next(filter(None, notes), None), place)
