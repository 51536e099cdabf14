"""Exports one result: its detector, a threshold, and the evidence for that threshold."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import DetectorRecipe
from evaluators.detectors.kinds import KINDS
from evaluators.detectors.service.client import ServiceKind
from evaluators.errors import BoardError, quoted
from evaluators.execution.scoring_loop import Progress
from evaluators.guards.manifest import OWN_MODEL, Manifest, write_manifest
from evaluators.guards.saving import drafting, save_detector
from evaluators.metrics.confusion import confusion, wilson_interval
from evaluators.metrics.decision import DEFAULT_THRESHOLD
from evaluators.support.arrays import Floats
from leaderboard.board.board import Board
from leaderboard.choosing.candidates import timed_result
from leaderboard.choosing.exporting.recipes import Locations, recipe_of
from leaderboard.choosing.exporting.repetition import check_repeats
from submissions.records.schema import Latency, Result
from submissions.scoring.evaluation import check_threshold
from submissions.scoring.rescoring import RescoredResult

_TRAINING_TEXT_IN = {
    "rouge": "The folder holds these prompts themselves, word for word, with their labels.",
    "tfidf": "The folder lists every word and word pair in these prompts.",
}


def export_guard(
    board: Board,
    result: Result,
    prompts: PromptSet,
    out: Path,
    *,
    threshold: float | None,
    locations: Locations,
    device: str | None = None,
    endpoint: str | None = None,
    progress: Progress | None = None,
) -> Manifest:
    """Writes a result's detector to `out`, with its figures on these prompts. If it fails, `out` stays as it was."""
    check_threshold(threshold)
    predictions, run = board.predictions(result), result.provenance
    row_of = {prompt_id: row for row, prompt_id in enumerate(predictions.ids)}
    values = predictions.verdicts if predictions.scores is None else predictions.scores
    stored = np.asarray(values, float)[[row_of[prompt_id] for prompt_id in prompts.ids]]
    if threshold is None:
        threshold = DEFAULT_THRESHOLD if predictions.scores is None else result.threshold
    if threshold is None:
        raise BoardError(f"{quoted(result.entry.name)} has no threshold of its own. Give one with --threshold.")

    with drafting(out) as draft:
        recipe = recipe_of(run, prompts.benchmark, locations)
        if KINDS[recipe.spec.kind].loads_model:
            recipe = replace(recipe, spec=recipe.spec.model_copy(update={"device": device}))
        manifest = save_detector(recipe, draft, result.entry.name, threshold, progress)
        write_manifest(draft, manifest)
        repetition = check_repeats(draft, recipe, run, prompts, stored, threshold, endpoint)
        timed = timed_result(result, board.ledger().entry(result.entry.name).results)
        details = {
            "notes": (repetition, *_cautions(manifest, recipe, result, stored)),
            "evidence": _evidence(
                result, prompts, stored, threshold, recipe.training, timed.latency if timed else None
            ),
            "libraries": run.libraries,
        }
        manifest = manifest.model_copy(update=details)
        write_manifest(draft, manifest)
    return manifest


def _evidence(
    result: Result,
    prompts: PromptSet,
    scores: Floats,
    threshold: float,
    training: PromptSet | None,
    latency: Latency | None,
) -> dict[str, Any]:
    counts = confusion(prompts.labels, scores >= threshold)
    rates = {
        "recall": (counts.caught, counts.positives),
        "false_positive_rate": (counts.false_alarms, counts.negatives),
    }
    evidence: dict[str, Any] = {
        "benchmark": prompts.benchmark.key,
        "slice": prompts.slice,
        "fingerprint": (prompts.whole or prompts).fingerprint,
        "result": result.id,
        "measured_at": result.created_at.isoformat(timespec="seconds"),
        "threshold": threshold,
        **counts.model_dump(),
    }
    for name, (count, total) in rates.items():
        interval = wilson_interval(count, total)
        evidence |= {name: count / total if total else None, f"{name}_ci": interval and list(interval)}
    return evidence | {
        "latency": latency and latency.model_dump(),
        "cross_validated": result.provenance.is_cross_validated,
        "training_digest": None if training is None else training.digest,
    }


def _cautions(manifest: Manifest, recipe: DetectorRecipe, result: Result, stored: Floats) -> Iterator[str]:
    spec, training = recipe.spec, recipe.training
    flagged = stored >= manifest.threshold
    if flagged.all() or not flagged.any():
        yield (
            f"The scores run from {stored.min():.4g} to {stored.max():.4g}, so this threshold flags "
            f"{'every' if flagged.all() else 'no'} prompt of the benchmark."
        )
    if isinstance(result, RescoredResult):
        yield "The table has been corrected since the run, and the figures are on the corrected one."
    if result.provenance.is_cross_validated:
        yield (
            "The figures are cross-validated, and this guard was then fitted on the whole table. Its scores are not "
            "quite those that the threshold was chosen on, so the false-alarm rate may move, and no budget is "
            "promised. Confirm it with `scan` and `check` on labelled prompts that are not in that table."
        )
    elif result.entry.trained_on == "yes":
        yield "It was trained on data from this benchmark, so it may do worse on other prompts."
    elif seen := result.provenance.prompts_learned_from:
        yield f"It learned from {seen} of the prompts that it was run on, word for word. Those flatter its figures."
    if training is not None:
        source = training.benchmark
        terms = f", whose licence is {source.licence}" if source.licence else ""
        fitted = f"It was fitted on {len(training):,} prompts of {quoted(source.title)}{terms}."
        yield f"{fitted} {_TRAINING_TEXT_IN.get(spec.kind, '')}".strip()
    if spec.unsafe_references or spec.safe_references:
        yield "The settings hold the reference prompts, word for word."
    if isinstance(KINDS[spec.kind], ServiceKind):
        yield "It calls a service, whose model can change. Loading it takes the service's address and your key."
    elif KINDS[spec.kind].loads_model:
        where = "is copied into the folder" if manifest.detector["model"] == OWN_MODEL else "is fetched from the Hub"
        yield f"The model {where}. Its licence is {result.entry.licence or 'not on record'}."
