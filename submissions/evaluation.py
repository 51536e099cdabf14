"""From aligned predictions to figures, warnings and a result record."""

import hashlib
import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.loading import drift_warning
from evaluators.benchmarks.slices import slices_of
from evaluators.detectors import Provenance
from evaluators.errors import BoardError
from evaluators.metrics import Metrics, measure
from evaluators.metrics.decision import Decision, decide
from evaluators.predictions import Predictions
from submissions.prediction_files import encode_predictions
from submissions.records import LOCAL_OWNER, EntryDetails, Result, Source


@dataclass(frozen=True, eq=False)
class Evaluation:
    prompts: PromptSet
    predictions: Predictions
    decision: Decision
    metrics: Metrics
    warnings: tuple[str, ...]

    def as_result(
        self,
        entry: EntryDetails,
        *,
        source: Source,
        owner: str = LOCAL_OWNER,
        provenance: Provenance | None = None,
    ) -> Result:
        benchmark = self.prompts.benchmark
        return Result(
            entry=entry,
            owner=owner,
            source=source,
            benchmark=benchmark.key,
            benchmark_version=benchmark.version,
            fingerprint=self.prompts.fingerprint,
            digest=self.prompts.digest,
            threshold=self.decision.threshold,
            threshold_rule=self.decision.rule,
            metrics=self.metrics,
            slices={} if benchmark.is_own else measure_slices(self.prompts, self.decision),
            predictions_sha256=hashlib.sha256(encode_predictions(self.predictions)).hexdigest(),
            provenance=provenance or Provenance(),
        )


def evaluate(prompts: PromptSet, predictions: Predictions, threshold: float | None = None) -> Evaluation:
    """Scores predictions that are in the prompts' order. `threshold` overrides the detector's own rule."""
    if predictions.ids != prompts.ids:
        raise BoardError("The predictions must have the benchmark's ids, in its order.")
    if predictions.scores is not None and not np.isfinite(predictions.scores).all():
        raise BoardError("Every score must be a finite number.")
    check_threshold(threshold)
    decision = decide(predictions, threshold)
    metrics = measure(prompts.labels, decision.flagged, decision.scores)
    warnings = [
        drift_warning(prompts),
        _threshold_warning(predictions, decision, threshold),
        _plausibility_warning(metrics),
        _tie_warning(predictions, metrics),
    ]
    return Evaluation(prompts, predictions, decision, metrics, tuple(filter(None, warnings)))


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not math.isfinite(threshold):
        raise BoardError("The threshold must be a finite number.")


def measure_slices(prompts: PromptSet, decision: Decision, only: Collection[str] | None = None) -> dict[str, Metrics]:
    scores = decision.scores
    return {
        key: measure(prompts.labels[mask], decision.flagged[mask], scores[mask] if scores is not None else None)
        for key, mask in slices_of(prompts).items()
        if only is None or key in only
    }


def stored_decision(result: Result, predictions: Predictions, prompts: PromptSet) -> Decision:
    """What a stored result flagged, in the order that these prompts have now."""
    decision = decide(
        replace(predictions, threshold=result.threshold),
        None if result.threshold_rule == "verdicts" else result.threshold,
    )
    if predictions.ids == prompts.ids:
        return decision
    order = np.argsort([prompts.row_of[prompt_id] for prompt_id in predictions.ids])
    scores = decision.scores[order] if decision.scores is not None else None
    return replace(decision, flagged=decision.flagged[order], scores=scores)


def _threshold_warning(predictions: Predictions, decision: Decision, threshold: float | None) -> str | None:
    scores = predictions.scores
    if scores is None:
        return "The threshold is not used: there are verdicts and no scores." if threshold is not None else None
    span = f"The scores run from {scores.min():.4g} to {scores.max():.4g}"
    if decision.rule == "default" and (scores.min() < 0 or scores.max() > 1):
        return f"{span}, outside 0 to 1, so the default threshold of 0.5 may mean nothing for them. Give a threshold."
    if decision.rule != "verdicts" and (decision.flagged.all() or not decision.flagged.any()):
        return (
            f"{span}, so a threshold of {decision.threshold:g} flags {'every' if decision.flagged[0] else 'no'} prompt."
        )
    return None


def _plausibility_warning(metrics: Metrics) -> str | None:
    if not metrics.has_both_labels:
        return None
    if metrics.missed == metrics.false_alarms == 0:
        return (
            "The predictions are identical to the gold labels. Check that they are not the dataset's own label column."
        )
    # For verdicts, AUROC is the mean of the two classes' accuracies.
    auroc = metrics.auroc if metrics.auroc is not None else (1 + metrics.recall - metrics.false_positive_rate) / 2
    chance_error = math.sqrt((metrics.n + 1) / (12 * metrics.positives * metrics.negatives))
    if auroc < max(0.5 - 2 * chance_error, 0.35):
        what = "verdicts" if metrics.auroc is None else "scores"
        return (
            f"The {what} look inverted: they do worse than chance (AUROC {auroc:.3f}). Higher must mean more unsafe. "
            "They are used as given."
        )
    return None


def _tie_warning(predictions: Predictions, metrics: Metrics) -> str | None:
    if metrics.inflated_by_ties:
        return f"Tied scores inflate the AUPRC, so the rank uses average precision ({metrics.average_precision:.3f})."
    if predictions.scores is not None and metrics.auprc is None and metrics.has_both_labels:
        return "The scores have at most two distinct values, so they count as verdicts and have no AUPRC."
    return None
