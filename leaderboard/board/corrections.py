"""Keeps the results on a user's own table ranked when it is corrected, cut or sorted."""

from collections.abc import Callable
from functools import lru_cache
from weakref import WeakKeyDictionary

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.benchmark import OWN_PREFIX
from evaluators.errors import BoardError
from evaluators.predictions import Predictions
from leaderboard.board.datasets import DatasetCache
from leaderboard.board.waiting import go_without
from submissions.records.ledger import Ledger
from submissions.records.schema import Result
from submissions.scoring.rescoring import RescoredResult, has_moved_rows, rescore
from submissions.stores import StoreError
from submissions.stores.saved_tables import ScoredTexts, can_be_corrected

_OF_NO_TABLE = ""
"""Sets apart a result whose table has the same ids and labels, though its rows have moved."""


class Corrections:
    def __init__(
        self, datasets: DatasetCache, read_predictions: Callable[[Result], Predictions], scored_texts: ScoredTexts
    ) -> None:
        self._datasets, self._read_predictions, self.scored_texts = datasets, read_predictions, scored_texts
        self._own_results = lru_cache(maxsize=2)(_own_results)
        # What was worked out for a table goes with it, so a preview or an earlier version leaves nothing behind.
        self._outcomes = WeakKeyDictionary[PromptSet, dict[str, Result | str]]()

    def rescored(self, stored: Ledger) -> list[Result]:
        """Returns a new version of each result whose table has changed, if it still has a score for every prompt."""
        found: list[Result] = []
        for key, results in self._own_results(stored).items():
            benchmark = self._datasets.benchmarks.get(key)
            if benchmark is None or not can_be_corrected(benchmark):
                continue
            try:
                table = self._datasets.prompts(key)
                for result in results:
                    if isinstance(now := self.on_table(result, table), RescoredResult):
                        found.append(now)
                    elif isinstance(now, str) and result.fingerprint == table.fingerprint:
                        found.append(result.model_copy(update={"fingerprint": _OF_NO_TABLE}))
            except BoardError as error:
                go_without(f"any entry from before {benchmark.title} was corrected", error)
        return found

    def on_table(self, result: Result, table: PromptSet) -> Result | str:
        """Returns the result as it stands on this table, or words to follow the entry's name that say why it cannot."""
        known = self._outcomes.setdefault(table, {})
        if result.id not in known:
            known[result.id] = self._work_out(result, table)
        return known[result.id]

    def _work_out(self, result: Result, table: PromptSet) -> Result | str:
        if result.digest == table.digest:
            self.scored_texts.remember(table)  # The result may be from another machine, or from an earlier release.
            if result.fingerprint == table.fingerprint:
                return result
        hashes = self.scored_texts.of(result)
        try:
            return rescore(result, self._predictions(result), table, hashes)
        except StoreError:
            raise  # An outage passes, so it must not be remembered.
        except BoardError as error:
            is_only_reworded = result.fingerprint == table.fingerprint and not has_moved_rows(table, hashes)
            return result if is_only_reworded else error.cause

    def _predictions(self, result: Result) -> Predictions:
        try:
            return self._read_predictions(result)
        except StoreError:
            raise
        except BoardError:
            raise BoardError("cannot be scored again, because its predictions cannot be read") from None


def _own_results(stored: Ledger) -> dict[str, list[Result]]:
    by_benchmark: dict[str, list[Result]] = {}
    for entry in stored.entries.values():
        for result in entry.results:
            if result.benchmark.startswith(OWN_PREFIX):
                by_benchmark.setdefault(result.benchmark, []).append(result)
    return by_benchmark
