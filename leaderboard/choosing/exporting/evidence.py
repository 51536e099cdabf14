"""What a guard's folder says about it: the measured rates, and notes for whoever deploys it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evaluators.detectors import DetectorSpec
from evaluators.detectors.kinds.gradsafe import GradSafeSpec
from evaluators.detectors.models.spec import ModelSpec
from evaluators.detectors.service.client import ServiceSpec
from evaluators.errors import counted, quoted
from evaluators.execution.weights import Training
from evaluators.guards.manifest import OWN_MODEL, Manifest
from evaluators.metrics.confusion import confusion, wilson_interval
from evaluators.support.arrays import Floats
from leaderboard.choosing.exporting.scores import REFUSED, Measured
from submissions.scoring.rescoring import RescoredResult


def sources(measured: Measured, suite: str | None) -> dict[str, Any]:
    """Says which prompts and which results the figures come from."""
    members = [
        {
            "benchmark": prompts.benchmark.key,
            "slice": prompts.slice,
            "fingerprint": (prompts.whole or prompts).fingerprint,
            "result": result.id,
            "measured_at": result.created_at.isoformat(timespec="seconds"),
        }
        for result, prompts in zip(measured.results, measured.prompt_sets, strict=True)
    ]
    return {"suite": suite, "members": members} if suite else members[0]


def figures(measured: Measured, scores: Floats, threshold: float) -> dict[str, Any]:
    has_score = ~np.isnan(scores)
    counts = confusion(measured.labels[has_score], scores[has_score] >= threshold)
    rates = {
        "recall": (counts.caught, counts.positives),
        "false_positive_rate": (counts.false_alarms, counts.negatives),
    }
    found: dict[str, Any] = {"threshold": threshold, **counts.model_dump()}
    for name, (count, total) in rates.items():
        interval = wilson_interval(count, total)
        found |= {name: count / total if total else None, f"{name}_ci": interval and list(interval)}
    return found


def notes_on_figures(measured: Measured, scores: Floats, threshold: float) -> Iterator[str]:
    scores = scores[~np.isnan(scores)]
    flagged, results = scores >= threshold, measured.results
    if flagged.all() or not flagged.any():
        yield (
            f"The scores run from {scores.min():.4g} to {scores.max():.4g}, so this threshold flags "
            f"{'every' if flagged.all() else 'no'} prompt of the benchmark."
        )
    if refused := int((scores == REFUSED).sum()):
        yield f"It refuses {counted(refused, 'prompt')} as too long, and the figures count those as flagged."
    if isinstance(results[0], RescoredResult):
        yield "The table has been corrected since the run, and the figures are on the corrected one."
        if measured.run.is_cross_validated:
            yield "The guard learned from the table as it was. To teach it the corrections, run it again."
    if measured.is_held_out:
        yield (
            "The threshold and the false alarms come from this guard's own scores of safe prompts that it did not "
            "learn from. It learned from the unsafe prompts, so the recall is cross-validated: each was scored by a "
            "copy that was fitted without it, at that copy's own threshold for the budget."
        )
    elif measured.run.is_cross_validated:
        yield (
            "The figures are cross-validated, and this guard was then fitted on the whole table. So its false-alarm "
            "rate may move, and no budget is promised. Confirm it with `scan` and `check` "
            "on labelled prompts that are not in that table. A threshold that `choose` promises is for another fit, "
            "which is exported with the budget in place of the threshold."
        )
    elif any(result.entry.trained_on == "yes" for result in results):
        which = "this benchmark" if len(results) == 1 else "one of these benchmarks"
        yield f"It was trained on data from {which}, so it may do worse on other prompts."
    elif seen := sum(result.provenance.prompts_learned_from for result in results):
        yield f"It learned from {seen} of the prompts that it was run on, word for word. Those flatter its figures."


def notes_on_folder(manifest: Manifest, spec: DetectorSpec, training: Training | None, licence: str) -> Iterator[str]:
    if training is not None:
        terms = f", whose licence is {training.licence}" if training.licence else ""
        held = " The folder holds these prompts themselves, word for word." if spec.weights_are_prompts else ""
        credit = "".join(f" For {title}, credit {whom}." for title, whom in training.credits.items())
        yield f"It was fitted on {training.prompts:,} prompts of {quoted(training.title, 1000)}{terms}.{held}{credit}"
    if isinstance(spec, GradSafeSpec) and (spec.unsafe_references or spec.safe_references):
        yield "The folder holds your reference prompts, word for word."
    if isinstance(spec, GradSafeSpec) and spec.has_own_table:
        yield "The folder holds your reference prompts as their gradients, from which their words may be recovered."
    if isinstance(spec, ServiceSpec):
        yield "It calls a service, whose model can change. Loading it takes the service's address and your key."
    elif isinstance(spec, ModelSpec):
        where = "is copied into the folder" if manifest.detector["model"] == OWN_MODEL else "is fetched from the Hub"
        yield f"The model {where}. Its licence is {licence or 'not on record'}."
