"""Everything from a text to its score: the hardening, the windows, the detector and the fitted head.

The runner, its folds, the timer and a loaded guard all use this one object, so what is deployed is what was measured.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np

from evaluators.detectors.base import (
    FEATURES,
    BatchOutput,
    Detector,
    DetectorDescription,
    Scored,
    Windows,
    explained_lack_of_memory,
)
from evaluators.detectors.hardening import AS_WRITTEN, Reading, readings_of
from evaluators.detectors.regression import Regression
from evaluators.detectors.spec import DetectorSpec
from evaluators.detectors.windows import WindowedSpec, highest_window


def build_detector(spec: DetectorSpec, weights: Path | None = None) -> Detector:
    with explained_lack_of_memory():
        return spec.build() if weights is None else spec.load(weights)


class Pipeline(Detector):
    """A detector whose scores are final. `read` does all the steps.

    A run resumes, and a guard goes on past a failure, so those two score the windows between `split` and `combine`.
    """

    def __init__(self, spec: DetectorSpec, detector: Detector, weights: Path | None = None) -> None:
        """`weights` is the folder that the spec's `fit` wrote. Until there is one, the pipeline can only `split`."""
        self.detector = detector
        self._is_hardened = spec.harden
        self.in_windows = isinstance(spec, WindowedSpec) and spec.long == "windows"
        self.splits_prompts = self._is_hardened or self.in_windows
        self._head = Regression.load(weights) if weights and spec.learner == "regression" else None
        self.device_name, self.concurrency = detector.device_name, detector.concurrency
        self.batch_tokens, self.batch_prompts = detector.batch_tokens, detector.batch_prompts

    @classmethod
    def load(cls, spec: DetectorSpec, weights: Path) -> "Pipeline":
        return cls(spec, build_detector(spec, weights), weights)

    def with_hardening(self, harden: bool) -> "Pipeline":
        """Returns a pipeline that shares this one's detector, so the two must not be used at the same time."""
        twin = copy(self)
        twin._is_hardened, twin.splits_prompts = harden, harden or self.in_windows
        return twin

    def read(self, texts: Sequence[str]) -> BatchOutput:
        split = self.split(texts)
        windows = list(dict.fromkeys(window for each in split for window in each.texts))
        scored: dict[str, Scored] = {}
        # The texts are a batch already, unless some have become several windows.
        for batch in [windows] if windows == list(texts) else self.detector.batches(windows):
            scored |= self.detector.read(batch).by_text(batch)
        return BatchOutput.joined(self.combine(split, scored))

    def split(self, texts: Sequence[str]) -> list[Windows]:
        """Returns what the detector is given for each prompt."""
        readings = [readings_of(text) if self._is_hardened else [Reading(AS_WRITTEN, text)] for text in texts]
        flat = [reading.text for each in readings for reading in each]
        windows = iter(self.detector.windows(flat) if self.in_windows else super().windows(flat))
        split = []
        for of_prompt in readings:
            parts = [(reading.name, next(windows)) for reading in of_prompt]
            names = tuple(name for name, part in parts for _ in part.texts)
            is_cut = any(part.truncated for _, part in parts)
            split.append(Windows(tuple(window for _, part in parts for window in part.texts), is_cut, names))
        return split

    def combine(self, split: Sequence[Windows], scored: Mapping[str, Scored]) -> list[Scored]:
        """Returns each prompt's score, from what the detector made of its windows."""
        if self._head is not None and split:
            windows = {text: scored[text] for each in split for text in each.texts}
            scores = self._head.scores(np.stack([each.row[FEATURES] for each in windows.values()]))
            rows = np.column_stack([scores, np.full(len(scores), np.nan)])
            scored = {text: replace(windows[text], row=row) for text, row in zip(windows, rows, strict=True)}
        return [highest_window([scored[text] for text in each.texts], truncated=each.truncated) for each in split]

    def lengths(self, texts: Sequence[str]) -> list[int]:
        return self.detector.lengths(texts)

    def describe(self) -> DetectorDescription:
        description = self.detector.describe()
        if self._head is None:
            return description
        return replace(description, findings=description.findings | {"features": len(self._head.coefficients)})

    def close(self) -> None:
        self.detector.close()
