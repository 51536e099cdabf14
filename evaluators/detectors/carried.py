"""The OpenAI moderation scores that ToxicChat's files carry."""

import json
import math

import numpy as np

from evaluators.benchmarks.prompts import PromptSet
from evaluators.detectors.kinds import KINDS
from evaluators.errors import BoardError, quoted
from evaluators.predictions import Predictions


def carried_openai_scores(prompts: PromptSet) -> Predictions | None:
    """Each prompt's largest category score, or None if the data has no `openai_moderation` column."""
    cells = prompts.columns.get("openai_moderation")
    if cells is None:
        return None
    scores = [_largest(cell, prompt_id) for prompt_id, cell in zip(prompts.ids, cells, strict=True)]
    return Predictions(prompts.ids, np.array(scores), threshold=KINDS["toxicchat-openai"].threshold)


def _largest(cell: str, prompt_id: str) -> float:
    try:
        scores = [float(score) for _, score in json.loads(cell)]
    except (ValueError, TypeError, RecursionError):
        scores = []
    if not scores or not all(map(math.isfinite, scores)):
        raise BoardError(f"The openai_moderation cell of prompt {quoted(prompt_id)} is not a list of category scores.")
    return max(scores)
