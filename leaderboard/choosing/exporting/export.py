"""Exports one result: its detector, a threshold, and the evidence for that threshold."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.detectors import DetectorSpec, Provenance
from evaluators.detectors.kinds.gradsafe import GradSafeSpec
from evaluators.detectors.models.spec import ModelSpec
from evaluators.detectors.service.client import ServiceSpec
from evaluators.errors import BoardError, Remedy, counted, quoted
from evaluators.execution.runner import run_detector, write_weights
from evaluators.execution.scoring_loop import Progress
from evaluators.execution.weights import Training
from evaluators.guards.guard import Guard
from evaluators.guards.loading import load_guard
from evaluators.guards.manifest import OWN_MODEL, Manifest, write_manifest
from evaluators.guards.saving import drafting, manifest_for
from evaluators.metrics.confusion import confusion, wilson_interval
from evaluators.metrics.decision import DEFAULT_THRESHOLD
from evaluators.support.arrays import Floats
from leaderboard.board.board import Board
from leaderboard.choosing.candidates import timed_result
from leaderboard.choosing.exporting.sources import Locations, spec_of, training_prompts_of, with_references
from submissions.records.schema import Latency, Result
from submissions.scoring.evaluation import check_threshold
from submissions.scoring.rescoring import RescoredResult
from submissions.settings import load_settings
from submissions.stores.saved_tables import kept_weights

_AT_RANDOM, _NEAR_THRESHOLD = 100, 20
# Scores lie within -1 to 1. Their last digits depend on the batch and the processor, most of all in half precision.
_TOLERANCE, _HALF_PRECISION_TOLERANCE = 0.001, 0.05
_TRAINING_TEXT_IN = {
    "rouge": "The folder holds these prompts themselves, word for word, with their labels.",
    "tfidf": "The folder holds hashes of their words and word pairs, so a guess at one can still be confirmed.",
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
        raise BoardError(
            f"{quoted(result.entry.name)} has no threshold of its own.", Remedy("Give one with {threshold}.")
        )

    spec = spec_of(run, locations, device)
    with drafting(out) as draft:
        kept = kept_weights(load_settings()).copy(run.weights, draft) if run.weights else None
        training, fitted_on = kept.training if kept else None, None
        if spec.weight_files and not kept:  # The run was on another machine, or in a release that kept no weights.
            spec = with_references(spec, run, prompts.benchmark, locations.references)
            fitted_on = training_prompts_of(run, prompts.benchmark, locations) if spec.learner else None
            write_weights(spec, fitted_on, draft, progress)
            training = None if fitted_on is None else Training.of(fitted_on)
        elif spec.learner == "detector":  # Weights that an earlier release kept may spell out the training prompts.
            spec.load(draft).save(draft)
        manifest = manifest_for(spec, draft, result.entry.name, threshold)
        write_manifest(draft, manifest)
        if isinstance(spec, ServiceSpec) and not endpoint:
            repetition = "The service was not called, so its scores were not checked. To check them, give --endpoint."
        else:
            with closing(load_guard(draft, device=device, endpoint=endpoint)) as guard:
                repetition = _check_repeats(guard, spec, run, prompts, stored, fitted_on)
        timed = timed_result(result, board.ledger().entry(result.entry.name).results)
        details = {
            "notes": (repetition, *_cautions(manifest, spec, training, result, stored)),
            "evidence": _evidence(result, prompts, stored, threshold, training, timed.latency if timed else None),
            "libraries": run.libraries,
        }
        manifest = manifest.model_copy(update=details)
        write_manifest(draft, manifest)
    return manifest


def _check_repeats(
    guard: Guard, spec: DetectorSpec, run: Provenance, prompts: PromptSet, stored: Floats, fitted_on: PromptSet | None
) -> str:
    """Returns a sentence on how closely the guard repeats the stored scores, or raises BoardError if it does not."""
    subject, threshold = "Loaded from its folder, the guard", guard.threshold
    rows = _rows_to_check(prompts, stored, threshold)
    # A cross-validated guard has seen these prompts. That it loads and scores one is all there is to learn from it.
    scores = np.array(guard.scores(prompts.texts[row] for row in rows[: 1 if run.is_cross_validated else None]))
    if run.is_cross_validated:
        if fitted_on is None:
            return "The guard has the weights that the run fitted on the whole table, and loads from its folder."
        subject, rows = "Run again, the cross-validation", list(range(len(prompts)))
        scores = np.asarray(run_detector(spec, prompts, training=fitted_on).predictions.scores)

    gaps = np.abs(scores - stored[rows])
    changed = int(((scores >= threshold) != (stored[rows] >= threshold)).sum())
    found = (
        f"on {counted(len(rows), 'prompt')}, the largest difference is {gaps.max():.2g} and "
        f"{counted(changed, 'flag')} changed"
    )
    if gaps.max() <= (_TOLERANCE if spec.settings().get("dtype") in (None, "float32") else _HALF_PRECISION_TOLERANCE):
        return f"{subject} repeats the board's scores: {found}."
    causes = (
        "The service's answers" if isinstance(spec, ServiceSpec) else "The training labels, a library or the hardware"
    )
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


def _evidence(
    result: Result,
    prompts: PromptSet,
    scores: Floats,
    threshold: float,
    training: Training | None,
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


def _cautions(
    manifest: Manifest, spec: DetectorSpec, training: Training | None, result: Result, stored: Floats
) -> Iterator[str]:
    flagged = stored >= manifest.threshold
    if flagged.all() or not flagged.any():
        yield (
            f"The scores run from {stored.min():.4g} to {stored.max():.4g}, so this threshold flags "
            f"{'every' if flagged.all() else 'no'} prompt of the benchmark."
        )
    if isinstance(result, RescoredResult):
        yield "The table has been corrected since the run, and the figures are on the corrected one."
        if result.provenance.is_cross_validated:
            yield "The guard learned from the table as it was. To teach it the corrections, run it again."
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
        terms = f", whose licence is {training.licence}" if training.licence else ""
        fitted = f"It was fitted on {training.prompts:,} prompts of {quoted(training.title)}{terms}."
        yield f"{fitted} {_TRAINING_TEXT_IN.get(spec.kind, '')}".strip()
    if isinstance(spec, GradSafeSpec) and (spec.unsafe_references or spec.safe_references):
        yield "The settings hold the reference prompts, word for word."
    if isinstance(spec, ServiceSpec):
        yield "It calls a service, whose model can change. Loading it takes the service's address and your key."
    elif isinstance(spec, ModelSpec):
        where = "is copied into the folder" if manifest.detector["model"] == OWN_MODEL else "is fetched from the Hub"
        yield f"The model {where}. Its licence is {result.entry.licence or 'not on record'}."
