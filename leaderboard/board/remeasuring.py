"""Working out from a result's predictions the figures that its record does not hold for this board's prompts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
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
from leaderboard.board.predictions import BYTES_BESIDES_ARRAYS, PredictionSource, in_batches, unless_damaged
from submissions.records.figures import decode_resamples, encode_resamples
from submissions.records.schema import Result
from submissions.scoring.evaluation import measure_within, stored_decision

Value = TypeVar("Value")
_BYTES_OF_FIGURES = 2000
_BYTES_OF_RESAMPLES = 8 * RESAMPLES


class Remeasurer:
    """Remembers what it has worked out."""

    def __init__(self, source: PredictionSource) -> None:
        self._source = source
        self._decisions = SizedCache(32 * MEGABYTE, _bytes_of)
        self._figures = SizedCache[Metrics](64 * MEGABYTE, lambda _: _BYTES_OF_FIGURES)
        self._resamples = SizedCache[Floats | None](8 * MEGABYTE, lambda _: _BYTES_OF_RESAMPLES)

    def knows(self, result: Result, prompts: PromptSet) -> bool:
        """Returns whether `decision` would answer without reading any predictions."""
        return self._decisions.get((result, prompts)) is not None

    def decision(self, result: Result, prompts: PromptSet) -> Decision:
        """Returns the result's scores and verdicts, row for row with these prompts, or raises BoardError."""
        decision = self._decisions.get((result, prompts)) or self._decide(result, prompts)
        return self._decisions.get_or_make((result, prompts), lambda: decision)

    def by_rule_of(self, plain: Result, attacked: Result, prompts: PromptSet) -> Decision:
        """Returns what a result under attack flags when it is held to the rule of the same detector's plain result."""
        shown = self.decision(plain, prompts).threshold
        threshold = threshold_of_plain_result(plain, *map(self._source.read, (plain, attacked)))
        rule = {"threshold": threshold, "threshold_rule": "verdicts" if threshold is None else "given"}
        return replace(self._decide(attacked.model_copy(update=rule), prompts), threshold=shown)

    def figures(
        self, results: Sequence[Result], prompts: PromptSet, category: str = ""
    ) -> dict[Result, Metrics | None]:
        """Returns each result's figures on these prompts, or on those of them that are in a category."""

        def measure(decision: Decision) -> Metrics:
            return measure_within(prompts, decision, slice_mask(prompts, category))

        return self._measure_each(self._figures, results, prompts, category, measure)

    def resamples(self, results: Sequence[Result], prompts: PromptSet) -> dict[Result, Floats | None]:
        """Returns the same resamples that each result's record would hold for these prompts."""

        def resample(decision: Decision) -> Floats | None:
            return decode_resamples(encode_resamples(prompts, decision))

        return self._measure_each(self._resamples, results, prompts, "", resample)

    def _decide(self, result: Result, prompts: PromptSet) -> Decision:
        if result.fingerprint != (prompts.whole or prompts).fingerprint:
            raise BoardError(f"{quoted(result.entry.name)} was measured on other ids or labels than this board has.")
        return stored_decision(result, self._source.read(result), prompts)

    def _measure_each(
        self,
        cache: SizedCache[Value],
        results: Sequence[Result],
        prompts: PromptSet,
        category: str,
        measure: Callable[[Decision], Value],
    ) -> dict[Result, Value | None]:
        """A result has None if its predictions are damaged or do not fit. An outage is raised."""

        def measured(result: Result) -> Value:
            # The wait stays outside `get_or_make`, where others who want the same value could not stop waiting.
            decision = self.decision(result, prompts)
            return cache.get_or_make((result, prompts, category), lambda: measure(decision))

        values = {result: cache.get((result, prompts, category)) for result in results}
        for batch in in_batches([result for result, value in values.items() if value is None]):
            self._source.fetch(result for result in batch if not self.knows(result, prompts))
            values |= {result: unless_damaged(partial(measured, result)) for result in batch}
        return values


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
    arrays = (decision.flagged, decision.scores, decision.held_out_scores)
    return BYTES_BESIDES_ARRAYS + sum(array.nbytes for array in arrays if array is not None)
