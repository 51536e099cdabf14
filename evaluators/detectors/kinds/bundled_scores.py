"""The OpenAI moderation scores that some datasets include as a column."""

import json
import math
from typing import ClassVar

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.detectors.kind import EntryKind
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError, quoted
from evaluators.predictions import Predictions

_THRESHOLD = 0.02  # The dataset's card gives this threshold for these scores.


def bundled_openai_scores(prompts: PromptSet) -> Predictions | None:
    cells = prompts.columns.get("openai_moderation")
    if cells is None:
        return None
    scores = [_largest(cell, prompt_id) for prompt_id, cell in zip(prompts.ids, cells, strict=True)]
    return Predictions(prompts.ids, np.array(scores), threshold=_THRESHOLD)


def _largest(cell: str, prompt_id: str) -> float:
    try:
        scores = [float(score) for _, score in json.loads(cell)]
    except (ValueError, TypeError, RecursionError):
        scores = []
    if not scores or not all(map(math.isfinite, scores)):
        raise BoardError(f"The openai_moderation cell of prompt {quoted(prompt_id)} is not a list of category scores.")
    return max(scores)


class BundledScoresSpec(DetectorSpec):
    title = "OpenAI scores bundled with the dataset"
    entry_kind: ClassVar[EntryKind] = "service"
    threshold: ClassVar[float] = _THRESHOLD
    can_use_scheduler = False

    def check(self) -> None:
        if self.harden:
            raise BoardError("The scores that come with a dataset cannot be hardened, since no detector runs.")

    def bundled_predictions(self, prompts: PromptSet) -> Predictions:
        if prompts.attack:
            raise BoardError("The scores that come with a dataset are for its plain prompts, not for an attack.")
        predictions = bundled_openai_scores(prompts)
        if predictions is None:
            raise BoardError(
                f"This copy of {prompts.benchmark.title} has no openai_moderation column. "
                "If the dataset's files on the Hub have one, use those and not a mirror."
            )
        return predictions
