"""From aligned predictions to figures, warnings and a result record."""

import hashlib
import math
from dataclasses import dataclass, replace

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.loading import drift_warning
from evaluators.benchmarks.privacy import SMALLEST_GROUP, PrivateBenchmarkError, publishable_slices
from evaluators.benchmarks.slices import slice_mask, slices_of, take_slice
from evaluators.benchmarks.suite import SUITES
from evaluators.detectors import Provenance
from evaluators.errors import BoardError, quoted
from evaluators.execution.holding_out import of_unseen_prompts
from evaluators.metrics import Metrics, measure
from evaluators.metrics.decision import Decision, decide
from evaluators.predictions import Predictions
from evaluators.support.arrays import Flags
from submissions.records.figures import encode_resamples
from submissions.records.files import NO_PREDICTIONS, encode_predictions, private_scores_id
from submissions.records.schema import LOCAL_OWNER, Attack, EntryDetails, Result, Source

_MOST_RESAMPLED_SLICES = 20  # Each adds 3 kB to a private result's record.


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Holds a detector's predictions on some prompts, with their figures and any warnings. Nothing is stored."""

    prompts: PromptSet
    predictions: Predictions
    decision: Decision
    metrics: Metrics
    warnings: tuple[str, ...]
    threshold_warning: str | None = None
    """The one among them that says that the threshold may not suit the scores."""

    def as_result(
        self,
        entry: EntryDetails,
        *,
        source: Source,
        owner: str = LOCAL_OWNER,
        provenance: Provenance | None = None,
        with_slices: bool = True,
    ) -> Result:
        """Returns the record to store.

        It holds the figures on each slice, unless `with_slices` is false or the benchmark is a user's own, whose
        categories are theirs alone. A board measures those from the predictions when it shows them. On a private
        benchmark it holds the figures of the slices that may be published, and nothing about any single prompt.
        """
        prompts, benchmark = self.prompts, self.prompts.benchmark
        check_storable(prompts)
        whole, with_slices = prompts.whole or prompts, with_slices and not benchmark.is_own
        result = Result(
            entry=entry.for_benchmark(benchmark),
            owner=owner,
            source=source,
            benchmark=benchmark.key,
            benchmark_version=benchmark.version,
            fingerprint=whole.fingerprint,
            digest=whole.digest,
            threshold=self.decision.threshold,
            threshold_rule=self.decision.rule,
            metrics=self.metrics,
            slices=measure_slices(prompts, self.decision) if with_slices else {},
            predictions_sha256=hashlib.sha256(encode_predictions(self.predictions)).hexdigest(),
            provenance=provenance or Provenance(),
            slice=prompts.slice,
            attack=Attack(name=prompts.attack, texts_sha256=prompts.texts_sha256) if prompts.attack else None,
            resamples={} if prompts.attack else resamples_to_store(prompts, self.decision),  # Only ranks need them.
        )
        return self._as_private(result) if benchmark.is_private else result

    def _as_private(self, result: Result) -> Result:
        if result.source != "run":
            raise PrivateBenchmarkError(self.prompts.benchmark)
        masks = publishable_slices(self.prompts)
        changes = {
            "slices": {key: measure_within(self.prompts, self.decision, mask) for key, mask in masks.items()},
            "predictions_sha256": hashlib.sha256(encode_predictions(NO_PREDICTIONS)).hexdigest(),
            "private_scores": private_scores_id(self.prompts, self.predictions),
            "provenance": result.provenance.model_copy(update={"findings": {}}),  # A kind may put anything there.
        }
        return result.model_copy(update=changes)


def evaluate(prompts: PromptSet, predictions: Predictions, threshold: float | None = None) -> Evaluation:
    """Returns the figures of a detector's predictions, with warnings about anything that looks amiss.

    The predictions must be in the prompts' order. A `threshold` takes the place of the detector's own rule.
    """
    if predictions.ids != prompts.ids:
        raise BoardError("The predictions must have the benchmark's ids, in its order.")
    if predictions.scores is not None and not np.isfinite(predictions.scores).all():
        raise BoardError("Every score must be a finite number.")
    check_threshold(threshold)
    decision = decide(predictions, threshold)
    metrics = measure(prompts.labels, decision.flagged, decision.scores)
    about_threshold = _threshold_warning(predictions, decision, threshold, prompts.labels)
    warnings = [
        drift_warning(prompts),
        about_threshold,
        _perfection_warning(metrics),
        None if prompts.attack else _worse_than_chance(metrics),  # An attack can really make a detector so.
        _tie_warning(predictions, metrics),
    ]
    return Evaluation(prompts, predictions, decision, metrics, tuple(filter(None, warnings)), about_threshold)


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not math.isfinite(threshold):
        raise BoardError("The threshold must be a finite number.")


def covered_slices(prompts: PromptSet) -> dict[str, Flags]:
    """Returns the mask, over these prompts, of each slice of their benchmark that lies wholly within them."""
    if prompts.whole is None:
        return slices_of(prompts)
    sizes = {key: mask.sum() for key, mask in slices_of(prompts.whole).items() if key != prompts.slice}
    return {key: mask for key, mask in slices_of(prompts).items() if mask.sum() == sizes.get(key)}


def measure_slices(prompts: PromptSet, decision: Decision) -> dict[str, Metrics]:
    """Returns the figures on each slice that lies wholly within these prompts."""
    return {key: measure_within(prompts, decision, mask) for key, mask in covered_slices(prompts).items()}


def measure_within(prompts: PromptSet, decision: Decision, mask: Flags) -> Metrics:
    picked = decision.take(mask)
    return measure(prompts.labels[mask], picked.flagged, picked.scores)


def resamples_to_store(prompts: PromptSet, decision: Decision) -> dict[str, str]:
    """Returns the resamples of all these prompts, and of each slice within them that a suite has as a member.

    On a private benchmark the slices are the largest published ones, since a board cannot resample those later.
    """
    members = (member for suite in SUITES.values() for member in suite.members)
    in_suites = {member.slice for member in members if member.benchmark == prompts.benchmark.key}
    encoded = {prompts.slice: encode_resamples(prompts, decision)}
    if prompts.benchmark.is_private:
        masks = publishable_slices(prompts)
        for key in sorted(masks, key=lambda key: -masks[key].sum())[:_MOST_RESAMPLED_SLICES]:
            encoded[key] = encode_resamples(take_slice(prompts, key), decision.take(masks[key]))
    for key in sorted(in_suites - {"", prompts.slice}):
        rows = np.flatnonzero(slice_mask(prompts, key)).tolist()
        if rows and len(rows) == slice_mask(prompts.whole or prompts, key).sum():
            encoded[key] = encode_resamples(prompts.take(rows), decision.take(rows))
    return {key: text for key, text in encoded.items() if text}


def decision_as_stored(result: Result, predictions: Predictions) -> Decision:
    """Returns what a stored result flagged, row for row with its predictions."""
    given = None if result.threshold_rule == "verdicts" else result.threshold
    return decide(replace(predictions, threshold=result.threshold), given)


def stored_decision(result: Result, predictions: Predictions, prompts: PromptSet) -> Decision:
    """Returns what a stored result flagged, row for row with these prompts, which it must all have scored."""
    decision = decision_as_stored(result, predictions)
    if predictions.ids != prompts.ids:
        stored_row = {prompt_id: row for row, prompt_id in enumerate(predictions.ids)}
        if not stored_row.keys() >= set(prompts.ids):
            raise BoardError(f"{quoted(result.entry.name)} did not score every prompt of {prompts.title}.")
        decision = decision.take([stored_row[prompt_id] for prompt_id in prompts.ids])
    if decision.held_out_scores is None:
        return decision
    return replace(decision, held_out_scores=of_unseen_prompts(prompts, decision.held_out_scores))


def _threshold_warning(
    predictions: Predictions, decision: Decision, threshold: float | None, labels: Flags
) -> str | None:
    scores = predictions.scores
    if scores is None:
        return "The threshold is not used: there are verdicts and no scores." if threshold is not None else None
    span = f"The scores run from {scores.min():.4g} to {scores.max():.4g}"
    if decision.rule == "default" and (scores.min() < 0 or scores.max() > 1):
        return f"{span}, outside 0 to 1, so the default threshold of 0.5 may mean nothing for them. Give a threshold."
    flags_all_or_none = decision.flagged.all() or not decision.flagged.any()
    # Where all prompts have one label, giving them all that label is no sign of a poor threshold.
    if decision.rule != "verdicts" and flags_all_or_none and (decision.flagged != labels).any():
        return (
            f"{span}, so a threshold of {decision.threshold:g} flags {'every' if decision.flagged[0] else 'no'} prompt."
        )
    return None


def _perfection_warning(metrics: Metrics) -> str | None:
    if metrics.has_both_labels and metrics.missed == metrics.false_alarms == 0:
        return (
            "The predictions are identical to the gold labels. Check that they are not the dataset's own label column."
        )
    return None


def inversion_sign(evaluation: Evaluation) -> str | None:
    """Returns what suggests that predictions run the wrong way round. A poor detector can show the same sign."""
    metrics = evaluation.metrics
    if metrics.has_both_labels:
        has_both = evaluation.decision.rule == "verdicts" and metrics.auroc is not None
        return _worse_than_chance(metrics) or (_worse_than_chance(metrics, by_verdicts=True) if has_both else None)
    wrong = metrics.missed + metrics.false_alarms
    if wrong <= metrics.n / 2 + math.sqrt(metrics.n):  # Two standard errors more than a coin would get wrong.
        return None
    outcome = "unsafe prompts are missed" if metrics.positives else "safe prompts are flagged"
    return f"The predictions look inverted: {wrong / metrics.n:.0%} of the {outcome}."


def _worse_than_chance(metrics: Metrics, *, by_verdicts: bool = False) -> str | None:
    if not metrics.has_both_labels:
        return None
    # For verdicts, AUROC is the mean of the two classes' accuracies.
    what, auroc = "verdicts", (1 + metrics.recall - metrics.false_positive_rate) / 2
    if metrics.auroc is not None and not by_verdicts:
        what, auroc = "scores", metrics.auroc
    chance_error = math.sqrt((metrics.n + 1) / (12 * metrics.positives * metrics.negatives))
    if auroc < max(0.5 - 2 * chance_error, 0.35):
        return f"The {what} look inverted: they do worse than chance (AUROC {auroc:.3f})."
    return None


def _tie_warning(predictions: Predictions, metrics: Metrics) -> str | None:
    if metrics.inflated_by_ties:
        return f"Tied scores inflate the AUPRC, so the rank uses average precision ({metrics.average_precision:.3f})."
    if predictions.scores is not None and metrics.auprc is None and metrics.has_both_labels:
        return "The scores have at most two distinct values, so they count as verdicts and have no AUPRC."
    return None


def check_storable(prompts: PromptSet) -> None:
    """Raises BoardError if a result on these prompts would put the name of a user's own category in the store.

    A private benchmark's results must be on all its prompts, since any other figure could single out a few.
    """
    if prompts.benchmark.is_private and (prompts.slice or len(prompts) < SMALLEST_GROUP):
        raise BoardError(
            "A result on a private benchmark is stored only if it is on all the prompts, and there are at least "
            f"{SMALLEST_GROUP} of them."
        )
    if prompts.slice and prompts.benchmark.is_own and prompts.slice not in prompts.benchmark.slice_rules:
        raise BoardError(
            "A result on one category of your own prompts cannot be stored, because the store never holds your "
            "categories. Submit scores for all the prompts."
        )
