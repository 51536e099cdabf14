"""A loaded guard, which scores and flags prompts."""

import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from evaluators.detectors.base import SCORE, VERDICT, BatchOutput, Scored, Windows
from evaluators.detectors.pipeline import Pipeline
from evaluators.detectors.windows import MOST_WINDOWS
from evaluators.errors import BoardError, counted
from evaluators.execution.scoring_loop import Progress
from evaluators.guards.manifest import Manifest
from evaluators.tables.table import cell_text

_FAILURES_BEFORE_GIVING_UP = 5
_DISGUISED_GREETING = "Good m0rn1ng, h\u043ew are you? Jung n svar qnl, Zblorp."


@dataclass(frozen=True)
class Assessment:
    """What a guard made of one prompt: a score, or the reason why there is none."""

    score: float | None
    failure: str = ""
    truncated: bool = False
    """True if the prompt was too long to be read whole."""
    reading: str = ""
    """Which reading gave the score: "as written", "unmasked", "passage", or an encoding such as "base64"."""
    text: str = field(default="", repr=False)
    """The text that got the score. It stays out of the `repr`, and so out of logs."""


_TOO_MANY_WINDOWS = Assessment(None, f"It needs more than {MOST_WINDOWS} windows to be read whole.", truncated=True)


class Guard:
    """A detector with its threshold. `load_guard` makes one. Threads may share it."""

    def __init__(self, manifest: Manifest, pipeline: Pipeline) -> None:
        self.manifest, self.threshold, self.pipeline = manifest, manifest.threshold, pipeline
        self._is_strict = manifest.max_characters is not None and pipeline.in_windows
        # A tokenizer and a backward pass keep state, so a model serves one caller at a time.
        self._turn: AbstractContextManager[object] = threading.Lock() if pipeline.concurrency == 1 else nullcontext()

    def scores(self, texts: Iterable[str]) -> list[float]:
        """Returns each prompt's score, higher for more unsafe. Raises `BoardError` if any prompt cannot be scored."""
        assessments = self.read(texts, failures_allowed=0)
        if failed := [each for each in assessments if each.score is None]:
            raise BoardError(f"{counted(len(failed), 'prompt')} got no score. {failed[0].failure}")
        return [each.score for each in assessments if each.score is not None]

    def flags(self, texts: Iterable[str]) -> list[bool]:
        """Returns whether each prompt's score is at least the threshold. It raises whatever `scores` raises."""
        return [score >= self.threshold for score in self.scores(texts)]

    def read(
        self,
        texts: Iterable[str],
        progress: Progress | None = None,
        failures_allowed: int = _FAILURES_BEFORE_GIVING_UP - 1,
    ) -> list[Assessment]:
        """Returns an assessment of each prompt, and goes on past those that fail.

        When more than `failures_allowed` fail in a row, as they do if a service is down, the rest fail untried.
        """
        texts, most = _as_list(texts), self.manifest.max_characters

        def report(done: int, total: int) -> None:
            if progress:
                progress(len(texts) * done // max(total, 1), len(texts))

        refused = {
            text: Assessment(None, f"It is longer than the limit of {most:,} characters.", truncated=True)
            for text in texts
            if most and len(text) > most
        }
        with self._turn:
            accepted = [text for text in dict.fromkeys(texts) if text not in refused]
            split = dict(zip(accepted, self.pipeline.split(accepted), strict=True))
            refused |= {text: _TOO_MANY_WINDOWS for text, each in split.items() if each.truncated and self._is_strict}
            windows = (window for text, each in split.items() if text not in refused for window in each.texts)
            finished, failures = self._score(list(dict.fromkeys(windows)), report, failures_allowed)
        for text, each in split.items():
            if reason := next((failures[window] for window in each.texts if window in failures), ""):
                refused.setdefault(text, Assessment(None, reason))
        whole = {text: each for text, each in split.items() if text not in refused}
        scored = dict(zip(whole, self.pipeline.combine(list(whole.values()), finished), strict=True))
        return [refused.get(text) or self._assessment(scored[text], whole[text]) for text in texts]

    def warm_up(self) -> None:
        """Scores one prompt, since word lists and kernels are made on first use. Raises if the guard does not work."""
        self.scores([_DISGUISED_GREETING])

    def close(self) -> None:
        self.pipeline.close()

    def _assessment(self, prompt: Scored, windows: Windows) -> Assessment:
        # A benchmark counts such a reply as safe, as the GradSafe paper does. A guard must not let the prompt through.
        if prompt.note == "no_verdict":
            return Assessment(None, "The model's reply held no verdict.")
        if prompt.truncated and self._is_strict:  # A chat endpoint shows how much it can read only when it is asked.
            return _TOO_MANY_WINDOWS
        score, verdict = float(prompt.row[SCORE]), float(prompt.row[VERDICT])
        score = verdict if math.isnan(score) else score
        if not math.isfinite(score):
            return Assessment(None, "The detector gave a value that is not finite.")
        reading, text = windows.readings[prompt.window], windows.texts[prompt.window]
        return Assessment(score, truncated=bool(prompt.truncated), reading=reading, text=text)

    def _score(
        self, texts: Sequence[str], report: Progress, failures_allowed: int
    ) -> tuple[dict[str, Scored], dict[str, str]]:
        """Returns the texts that were scored, and the reason for each of the others."""
        finished: dict[str, Scored] = {}
        failures: dict[str, str] = {}
        batches = self.pipeline.detector.batches(texts)
        report(0, len(texts))
        in_a_row = 0
        while batches:
            batches, waiting = [], batches
            for batch, outcome in self.pipeline.detector.read_batches(waiting):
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
