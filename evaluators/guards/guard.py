"""A loaded guard, which scores and flags prompts."""

import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from evaluators.detectors.base import SCORE, VERDICT, BatchOutput, Scored
from evaluators.detectors.pipeline import Pipeline
from evaluators.errors import BoardError, counted
from evaluators.execution.scoring_loop import Progress
from evaluators.guards.manifest import Manifest
from evaluators.tables.table import cell_text

_FAILURES_BEFORE_GIVING_UP = 5


@dataclass(frozen=True)
class Reading:
    """What a guard made of one prompt: a score, or the reason why there is none."""

    score: float | None
    failure: str = ""
    truncated: bool = False
    """True if the prompt was too long to be read whole."""


class Guard:
    """A detector with its threshold. `load_guard` makes one. Threads may share it."""

    def __init__(self, manifest: Manifest, pipeline: Pipeline) -> None:
        self.manifest, self.threshold, self._pipeline = manifest, manifest.threshold, pipeline
        # A tokenizer and a backward pass keep state, so a model serves one caller at a time.
        self._turn: AbstractContextManager[object] = threading.Lock() if pipeline.concurrency == 1 else nullcontext()

    def scores(self, texts: Iterable[str]) -> list[float]:
        """Returns each prompt's score, higher for more unsafe. Raises `BoardError` if any prompt cannot be scored."""
        readings = self.read(texts, failures_allowed=0)
        if failed := [reading for reading in readings if reading.score is None]:
            raise BoardError(f"{counted(len(failed), 'prompt')} got no score. {failed[0].failure}")
        return [reading.score for reading in readings if reading.score is not None]

    def flags(self, texts: Iterable[str]) -> list[bool]:
        """Returns whether each prompt's score is at least the threshold. It raises whatever `scores` raises."""
        return [score >= self.threshold for score in self.scores(texts)]

    def read(
        self,
        texts: Iterable[str],
        progress: Progress | None = None,
        failures_allowed: int = _FAILURES_BEFORE_GIVING_UP - 1,
    ) -> list[Reading]:
        """Returns a reading of each prompt, and goes on past those that fail.

        When more than `failures_allowed` fail in a row, as they do if a service is down, the rest fail untried.
        """
        texts = _as_list(texts)
        with self._turn:
            split = self._pipeline.split(texts)
            windows = list(dict.fromkeys(window for each in split for window in each.texts))
            finished, failures = self._score(windows, progress, failures_allowed)
        reasons = [next((failures[window] for window in each.texts if window in failures), "") for each in split]
        whole = [each for each, reason in zip(split, reasons, strict=True) if not reason]
        scored = iter(self._pipeline.combine(whole, finished))
        return [Reading(None, reason) if reason else _reading_of(next(scored)) for reason in reasons]

    def close(self) -> None:
        self._pipeline.close()

    def _score(
        self, texts: Sequence[str], progress: Progress | None, failures_allowed: int
    ) -> tuple[dict[str, Scored], dict[str, str]]:
        """Returns the texts that were scored, and the reason for each of the others."""
        finished: dict[str, Scored] = {}
        failures: dict[str, str] = {}
        batches, report = self._pipeline.detector.batches(texts), progress or (lambda done, total: None)
        report(0, len(texts))
        in_a_row = 0
        while batches:
            batches, waiting = [], batches
            for batch, outcome in self._pipeline.detector.read_batches(waiting):
                if isinstance(outcome, BatchOutput):
                    finished |= outcome.by_text(batch)
                    report(len(finished) + len(failures), len(texts))
                    in_a_row = 0
                    continue
                if len(batch) > 1:  # One prompt must not take the rest of its batch with it.
                    batches = [[text] for text in batch]
                else:
                    failures[batch[0]], in_a_row = str(outcome), in_a_row + 1
                if in_a_row > failures_allowed:
                    untried = (text for text in texts if text not in finished)
                    return finished, dict.fromkeys(untried, f"{outcome} The rest were not tried.") | failures
                batches += [each for each in waiting if each != batch and each[0] not in finished]
                break
        return finished, failures


def _as_list(texts: Iterable[str]) -> list[str]:
    """Refuses what would iterate over something else than prompts: a text's letters, or a table's column names."""
    has_keys = isinstance(texts, Mapping) or hasattr(texts, "columns") or hasattr(texts, "column_names")
    if has_keys:
        raise BoardError("A guard takes a list of texts. Of a table or a mapping, give the column of prompts.")
    listed = list(texts)
    if isinstance(texts, str) or not all(isinstance(text, str) for text in listed):
        raise BoardError("A guard takes a list of texts. Give one prompt as [prompt].")
    return list(map(cell_text, listed))  # Half of a surrogate pair, which JSON allows, would crash a tokenizer.


def _reading_of(prompt: Scored) -> Reading:
    # A benchmark counts such a reply as safe, as the GradSafe paper does. A guard must not let the prompt through.
    if prompt.note == "no_verdict":
        return Reading(None, "The model's reply held no verdict.")
    score, verdict = float(prompt.row[SCORE]), float(prompt.row[VERDICT])
    score = verdict if math.isnan(score) else score
    if not math.isfinite(score):
        return Reading(None, "The detector gave a value that is not finite.")
    return Reading(score, truncated=bool(prompt.truncated))
