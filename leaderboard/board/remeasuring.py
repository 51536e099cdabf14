"""Working out from a result's predictions the figures that its record does not hold for this board's prompts."""

from collections.abc import Callable
from typing import TypeVar

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.slices import slice_mask
from evaluators.errors import BoardError, quoted
from evaluators.metrics import Metrics
from evaluators.metrics.bootstrap import RESAMPLES
from evaluators.metrics.decision import Decision
from evaluators.predictions import Predictions
from evaluators.support.arrays import Floats
from evaluators.support.caching import MEGABYTE, SizedCache
from submissions.records.figures import decode_resamples, encode_resamples
from submissions.records.schema import Result
from submissions.scoring.evaluation import measure_within, stored_decision

Value = TypeVar("Value")
_BYTES_BESIDES_ARRAYS = 700
_BYTES_OF_FIGURES = 2000
_BYTES_OF_RESAMPLES = 8 * RESAMPLES


class Remeasurer:
    """Remembers what it has worked out. Each method raises BoardError if the predictions are missing or do not fit."""

    def __init__(self, read_predictions: Callable[[Result], Predictions]) -> None:
        self._read_predictions = read_predictions
        self._decisions = SizedCache(32 * MEGABYTE, _bytes_of)
        self._figures = SizedCache[Metrics](64 * MEGABYTE, lambda _: _BYTES_OF_FIGURES)
        self._resamples = SizedCache[Floats | None](8 * MEGABYTE, lambda _: _BYTES_OF_RESAMPLES)

    def decision(self, result: Result, prompts: PromptSet) -> Decision:
        """Returns the result's scores and verdicts, row for row with these prompts."""
        decision = self._decisions.get((result, prompts)) or self._decide(result, prompts)
        return self._decisions.get_or_make((result, prompts), lambda: decision)

    def figures(self, result: Result, prompts: PromptSet, category: str = "") -> Metrics:
        """Returns the result's figures on these prompts, or on those of them that are in a category."""

        def measure(decision: Decision) -> Metrics:
            return measure_within(prompts, decision, slice_mask(prompts, category))

        return self._measured(self._figures, (result, prompts, category), measure)

    def resamples(self, result: Result, prompts: PromptSet) -> Floats | None:
        """Returns the same resamples that a record would hold for these prompts."""

        def resample(decision: Decision) -> Floats | None:
            return decode_resamples(encode_resamples(prompts, decision))

        return self._measured(self._resamples, (result, prompts, ""), resample)

    def by_rule_of(self, plain: Result, attacked: Result, prompts: PromptSet) -> Decision:
        """Returns what a result under attack flags when it is held to the rule of the same detector's plain result."""
        threshold = threshold_of_plain_result(plain, *map(self._read_predictions, (plain, attacked)))
        rule = {"threshold": threshold, "threshold_rule": "verdicts" if threshold is None else "given"}
        return self._decide(attacked.model_copy(update=rule), prompts)

    def _decide(self, result: Result, prompts: PromptSet) -> Decision:
        if result.fingerprint != (prompts.whole or prompts).fingerprint:
            raise BoardError(f"{quoted(result.entry.name)} was measured on other ids or labels than this board has.")
        return stored_decision(result, self._read_predictions(result), prompts)

    def _measured(
        self, cache: SizedCache[Value], key: tuple[Result, PromptSet, str], measure: Callable[[Decision], Value]
    ) -> Value:
        if (known := cache.get(key)) is not None:
            return known
        # The fetch stays outside `get_or_make`, where others who want the same value could not stop waiting for it.
        decision = self.decision(*key[:2])
        return cache.get_or_make(key, lambda: measure(decision))


def threshold_of_plain_result(plain: Result, before: Predictions, after: Predictions) -> float | None:
    """Returns the threshold at which predictions under attack are judged, or None if their own verdicts count."""
    if plain.threshold_rule == "verdicts" and after.verdicts is not None:
        return None
    if after.scores is None:
        raise BoardError("It has no scores, so the threshold of the plain result cannot be applied.")
    if plain.threshold is not None:
        return plain.threshold
    if before.verdicts is None and before.scores is not None:
        return float(before.scores.max())  # Of its two values, the higher one meant unsafe.
    if set(after.scores.tolist()) <= {0, 1}:
        return 1
    raise BoardError("It has no verdicts, while the plain result goes by the detector's own verdicts.")


def _bytes_of(decision: Decision) -> int:
    return _BYTES_BESIDES_ARRAYS + decision.flagged.nbytes + (0 if decision.scores is None else decision.scores.nbytes)
