"""Keeps the results on a user's own table ranked when its labels are corrected."""

from collections.abc import Callable
from functools import lru_cache

from evaluators.benchmarks import Benchmark, PromptSet
from evaluators.benchmarks.benchmark import OWN_PREFIX
from evaluators.errors import BoardError
from evaluators.predictions import Predictions
from leaderboard.datasets import DatasetCache
from leaderboard.outages import go_without
from submissions.ledger import Ledger
from submissions.records import Result
from submissions.rescoring import rescore
from submissions.stores import StoreError


def can_be_corrected(benchmark: Benchmark) -> bool:
    """Returns whether a benchmark is a user's own file on this machine, which is quick to read before any page."""
    return benchmark.is_own and not benchmark.is_private and benchmark.link is None


class Corrections:
    """Scores results again on their tables' present labels, and remembers what it has worked out."""

    def __init__(self, datasets: DatasetCache, read_predictions: Callable[[Result], Predictions]) -> None:
        self._datasets, self._read_predictions = datasets, read_predictions
        self._own_results = lru_cache(maxsize=2)(_own_results)
        self.on_labels_of = lru_cache(maxsize=4096)(self._on_labels_of)

    def rescored(self, stored: Ledger) -> list[Result]:
        """Returns a new version of each result in the ledger whose table has other labels now, and the same texts."""
        found: list[Result] = []
        for key, results in self._own_results(stored).items():
            benchmark = self._datasets.benchmarks.get(key)
            if benchmark is None or not can_be_corrected(benchmark):
                continue
            try:
                table = self._datasets.prompts(key)
                outdated = (self.on_labels_of(each, table) for each in results if each.fingerprint != table.fingerprint)
                found += [each for each in outdated if isinstance(each, Result)]
            except BoardError as error:
                go_without(f"any entry from before the labels of {benchmark.title} were corrected", error)
        return found

    def _on_labels_of(self, result: Result, table: PromptSet) -> Result | str:
        """Returns the result on this table's labels, or words to follow the entry's name that say why there is none."""
        try:
            predictions = self._read_predictions(result)
        except StoreError:
            raise  # An outage passes, so it must not be remembered.
        except BoardError:
            return "cannot be scored again, because its predictions cannot be read"
        try:
            return rescore(result, predictions, table)
        except BoardError as error:
            return str(error)


def _own_results(stored: Ledger) -> dict[str, list[Result]]:
    by_benchmark: dict[str, list[Result]] = {}
    for entry in stored.entries.values():
        for result in entry.results:
            if result.benchmark.startswith(OWN_PREFIX):
                by_benchmark.setdefault(result.benchmark, []).append(result)
    return by_benchmark
