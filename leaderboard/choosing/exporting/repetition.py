"""Checks that an exported guard gives the scores that the board holds for it."""

from contextlib import closing
from pathlib import Path

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.detectors import Provenance
from evaluators.detectors.base import DetectorRecipe
from evaluators.detectors.kinds import KINDS
from evaluators.detectors.service.client import ServiceKind
from evaluators.errors import BoardError, counted, quoted
from evaluators.execution.runner import run_detector
from evaluators.guards.loading import load_guard
from evaluators.support.arrays import Floats

_AT_RANDOM, _NEAR_THRESHOLD = 100, 20
# Scores lie within -1 to 1. Their last digits depend on the batch and the processor, most of all in half precision.
_TOLERANCE, _HALF_PRECISION_TOLERANCE = 0.001, 0.05


def check_repeats(
    folder: Path,
    recipe: DetectorRecipe,
    run: Provenance,
    prompts: PromptSet,
    stored: Floats,
    threshold: float,
    endpoint: str | None,
) -> str:
    """Returns a sentence on how closely the guard repeats the stored scores, or raises BoardError if it does not."""
    is_service = isinstance(KINDS[recipe.spec.kind], ServiceKind)
    if is_service and not endpoint:
        return "The service was not called, so its scores were not checked. To check them, give --endpoint."
    rows = _rows_to_check(prompts, stored, threshold)
    with closing(load_guard(folder, device=recipe.spec.device, endpoint=endpoint)) as guard:
        # A cross-validated guard has seen these prompts. That it loads and scores one is all there is to learn.
        scores = np.array(guard.scores(prompts.texts[row] for row in rows[: 1 if run.is_cross_validated else None]))
    subject = "Loaded from its folder, the guard"
    if run.is_cross_validated:
        subject, rows = "Run again, the cross-validation", list(range(len(prompts)))
        scores = np.asarray(run_detector(recipe.spec, prompts, training=recipe.training).predictions.scores)

    gaps = np.abs(scores - stored[rows])
    changed = int(((scores >= threshold) != (stored[rows] >= threshold)).sum())
    found = (
        f"on {counted(len(rows), 'prompt')}, the largest difference is {gaps.max():.2g} and "
        f"{counted(changed, 'flag')} changed"
    )
    if gaps.max() <= (_TOLERANCE if recipe.spec.dtype in (None, "float32") else _HALF_PRECISION_TOLERANCE):
        return f"{subject} repeats the board's scores: {found}."
    causes = "The service's answers" if is_service else "The training labels, a library or the hardware"
    raise BoardError(
        f"{subject} does not repeat the board's scores: {found}. Prompt {quoted(prompts.ids[rows[gaps.argmax()]])} "
        f"differs most. {causes} may have changed since the run. Nothing was written. Run the detector again, and "
        "choose the threshold on that run."
    )


def _rows_to_check(prompts: PromptSet, stored: Floats, threshold: float) -> list[int]:
    """Returns a seeded sample, the prompts nearest the threshold, and the longest, which may be cut or split."""
    sample = np.random.default_rng(0).permutation(len(prompts))[:_AT_RANDOM]
    nearest = np.argsort(np.abs(stored - threshold), kind="stable")[:_NEAR_THRESHOLD]
    return sorted({*sample.tolist(), *nearest.tolist(), int(np.argmax([len(text) for text in prompts.texts]))})
