"""A board: the operator's store on top of the shipped results, with the benchmarks that they are about."""

import copy
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from cachetools.keys import hashkey

from evaluators.benchmarks import Benchmark
from evaluators.benchmarks.privacy import PrivateBenchmarkError
from evaluators.benchmarks.slices import slice_titles
from evaluators.errors import BoardError, first_few, quoted
from evaluators.metrics import Metrics
from evaluators.metrics.decision import Decision
from evaluators.predictions import Predictions
from evaluators.support.arrays import Flags
from evaluators.support.caching import SizedCache
from leaderboard.board.corrections import Corrections
from leaderboard.board.datasets import DatasetCache
from leaderboard.board.predictions import PredictionSource
from leaderboard.board.remeasuring import Remeasurer
from leaderboard.board.waiting import StillFetchingError, StillLoadingError, allows_gaps, go_without, note_gap
from leaderboard.ranking.snapshot import DataVersion, Snapshot, without_public_past
from leaderboard.ranking.standings import Standings, rank_benchmark
from leaderboard.shipped import SHIPPED_RESULTS
from leaderboard.shipped.published import PAPER
from submissions.desk.desk import Desk
from submissions.records.ledger import Entry, Ledger
from submissions.records.schema import Result, name_key
from submissions.settings import Settings, load_settings
from submissions.stores import Store, StoreError, open_store
from submissions.stores.saved_tables import SavedTables, ScoredTexts

_REMEMBERED_ROWS = 60_000


@dataclass(frozen=True)
class _ClosedDesk(Desk):
    reason: str = ""

    @property
    def closed_because(self) -> str:
        return self.reason


class Board:
    """Gives the results, ranks and datasets of one leaderboard. Its `desk` takes new results.

    Args:
        store: Where submitted results are kept. By default it is the store in GRADSAFE_STORE.
        own_benchmarks: Benchmarks to offer besides the built-in ones. The first becomes the default.
        shows_private: Whether it hands out a private benchmark's prompts, labels and per-prompt scores. Only the
            operator's own commands ask for that. Without it, whatever needs them raises PrivateBenchmarkError.
        saved_tables: The tables added from the page, for a board that only their owner can reach.
        read_only_because: If it is given, the desk is closed, and says this.

    Example:
        >>> Board().standings("starter").rows[0].rank
        1
    """

    def __init__(
        self,
        store: Store | None = None,
        *,
        own_benchmarks: Sequence[Benchmark] = (),
        settings: Settings | None = None,
        shows_private: bool = False,
        saved_tables: SavedTables | None = None,
        read_only_because: str | None = None,
    ) -> None:
        self.settings = settings or load_settings()
        self.store = store or open_store(self.settings.store)
        self.datasets = DatasetCache(own_benchmarks, shows_private=shows_private, saved=saved_tables)
        self.shipped = open_store(SHIPPED_RESULTS)
        shipped = self.shipped.read()
        self.shipped_results = shipped.results
        self.source = PredictionSource(self.datasets, self.store, self.shipped, {each.id for each in shipped.records})
        self.remeasurer = Remeasurer(self.source)
        self.corrections = Corrections(
            self.datasets, self.predictions, ScoredTexts(SavedTables.beside_store(self.settings))
        )
        reserved = map(name_key, [*self.datasets.bundled_names.values(), *(row.name for row in PAPER.rows)])
        self.read_only_because = read_only_because
        desk = partial(_ClosedDesk, reason=read_only_because) if read_only_because else Desk
        self.desk: Desk = desk(self.store, self.settings, frozenset(reserved), shipped, self.datasets.benchmarks)
        self._taking_snapshot = threading.Lock()
        withheld = set(filter(self.datasets.withholds, self.datasets.benchmarks))
        self._snapshot = lru_cache(maxsize=4)(
            lambda stored, bundled: Snapshot(shipped, without_public_past(stored, withheld), bundled)
        )
        self._standings = SizedCache[Standings](_REMEMBERED_ROWS, _size_of)

    def with_patience(self, seconds: float) -> "Board":
        """Returns a view of this board for pages, which would rather say that a dataset is loading than wait longer."""
        view = copy.copy(self)
        view.datasets = self.datasets.with_patience(seconds)
        return view

    def share_caches_with(self, other: "Board") -> None:
        """Loads no dataset and fetches no predictions a second time, for a board that shows a part of another."""
        self.datasets.share_loads_with(other.datasets)
        self.source.cache = other.source.cache

    def snapshot(self, bundled: Sequence[Result] = ()) -> Snapshot:
        """Returns everything that was stored as of moments ago. It is the same object until something changes."""
        stored = self.store.recent()
        rescored = self.corrections.rescored(stored)
        with self._taking_snapshot:
            return self._snapshot(stored, (*bundled, *rescored))

    def ledger(self) -> Ledger:
        return self.snapshot().ledger

    def entry(self, name: str) -> Entry:
        """Returns the entry with this name, even if its scores come inside a dataset. It is empty if there is none."""
        bundled, failures = [], []
        for key in (key for key, each in self.datasets.bundled_names.items() if name_key(each) == name_key(name)):
            try:
                bundled += self._bundled(key)
            except BoardError as error:
                failures.append(error)
        if failures and not bundled:
            raise failures[0]
        for failure in failures:
            go_without(f"some results of {name}", failure)
        return self.snapshot(bundled).ledger.entry(name)

    def store_trouble(self) -> StoreError | None:
        """Returns why the board may not know of every stored record just now, or None if it does."""
        self.store.recent()
        if self.store.outage:
            return StoreError(self.store.outage)
        return StillFetchingError("Submitted results are still loading.") if self.store.is_loading else None

    def check_store_was_read(self) -> None:
        """Keeps the shipped results from passing for the whole board, or an old view for a current one."""
        if (trouble := self.store_trouble()) and not self.store.recent().records:
            go_without("every submitted result", trouble)
        elif trouble and not allows_gaps():  # A page has this among its notices.
            note_gap("any change since the store was last read", trouble)

    def standings(self, benchmark: str, slice_key: str = "") -> Standings:
        """Returns the ranking on a benchmark, or on one slice of it.

        Where the dataset could change the answer it is loaded first, so the answer never depends on what has been
        asked before. If it cannot be had, the stored figures are ranked alone. If the ranks need predictions that the
        store cannot give just now, StoreError is raised.
        """
        declared = self.datasets.benchmark(benchmark)
        if slice_key and self.datasets.withholds(benchmark) and slice_key not in self.slice_titles(benchmark):
            raise PrivateBenchmarkError(declared)
        bundled, remeasured, bundled_failure = [], {}, None
        try:
            bundled = self._bundled(benchmark)
        except BoardError as error:
            bundled_failure = error
        snapshot = self.snapshot(bundled)
        version, failure = self.version_of(declared, snapshot)
        results = snapshot.current_results(benchmark, slice_key, version)
        comparable = [result for result in results if result.fingerprint == version.fingerprint] if slice_key else []
        try:
            remeasured = self.remeasure(comparable, declared, slice_key)
        except StoreError:
            raise
        except BoardError as error:
            failure = failure or error
        # The snapshot is no part of the key, so a write leaves other benchmarks' ranks alone and no old one is kept.
        standings = self._standings.get_or_make(
            (declared, slice_key, version, hashkey(*results), tuple(remeasured.items())),
            lambda: rank_benchmark(snapshot, declared, slice_key, version, remeasured),
        )
        is_loading = any(isinstance(error, StillLoadingError) for error in (failure, bundled_failure))
        if not (is_loading and allows_gaps()):  # A page tells of provisional ranks beside them.
            if failure:
                go_without(f"any entry whose figures need the data of {declared.title}", failure)
            if bundled_failure:
                go_without(f"the entry “{self.datasets.bundled_names[benchmark]}”", bundled_failure)
        return replace(standings, is_provisional=True) if is_loading else standings

    def version_of(self, benchmark: Benchmark, snapshot: Snapshot) -> tuple[DataVersion, BoardError | None]:
        """Returns the copy of a benchmark that ranks and, if its dataset was needed and missing, why."""
        try:
            return snapshot.declared_version(benchmark) or self.datasets.version(benchmark.key), None
        except BoardError as error:
            return snapshot.version_without_dataset(benchmark), error

    def remeasure(
        self, results: Sequence[Result], benchmark: Benchmark, slice_key: str
    ) -> dict[Result, Metrics | None]:
        """Returns figures on a slice for those results whose stored ones are absent or are on other prompts.

        It raises BoardError if that takes the dataset and the dataset cannot be had.
        """
        rule = benchmark.slice_rules.get(slice_key)
        is_fixed = not slice_key or (rule is not None and rule.follows_from_ids and not benchmark.is_own)
        is_fixed |= benchmark.is_private  # Its fingerprint covers its categories and slices too.
        doubtful = [result for result in results if not (is_fixed and result.stored_figures(slice_key))]
        if not doubtful:
            return {}
        prompts = self.datasets.prompts(benchmark.key, slice_key)
        if not benchmark.is_own:
            doubtful = [each for each in doubtful if not fits(each.stored_figures(slice_key), prompts.labels)]
        return self.remeasurer.figures(doubtful, prompts)

    def slice_titles(self, benchmark: str, *, rankable: bool = False) -> dict[str, str]:
        """Returns the titles of a benchmark's slices by key. With `rankable`, only those that have an AUPRC."""
        declared, results = self.datasets.benchmark(benchmark), self.snapshot().results_on(benchmark)
        if self.datasets.withholds(benchmark):  # Only the slices whose figures were published may be named.
            published = {key: each for row in self.standings(benchmark).rows for key, each in row.result.slices.items()}
            return {
                key: declared.slice_title(key)
                for key, each in published.items()
                if each.has_both_labels or not rankable
            }
        # Records name the categories, so a built-in benchmark's can be listed without its dataset.
        keys = [*declared.slice_rules, *(key for each in results[:50] for key in (*each.slices, each.slice) if key)]
        if declared.is_own:
            with suppress(BoardError):
                keys = [*declared.slice_rules, *slice_titles(self.datasets.prompts(benchmark))]
        titles = {key: declared.slice_title(key) for key in dict.fromkeys(keys)}
        return {key: title for key, title in titles.items() if not rankable or self._has_auprc(benchmark, key)}

    def check_slice(self, benchmark: str, slice_key: str) -> None:
        if slice_key and slice_key not in (slices := self.slice_titles(benchmark)):
            known = first_few(slices, 40) or "none"
            raise BoardError(f"There is no slice {quoted(slice_key)} to rank on. There are: {known}.")

    def predictions(self, result: Result) -> Predictions:
        """Returns a result's predictions in the order in which they were stored, or of its corrected table."""
        return self.source.read(result)

    def decision(self, result: Result, slice_key: str = "") -> Decision:
        """Returns a result's scores and verdicts, row for row with its benchmark's prompts or with a slice's."""
        return self.remeasurer.decision(result, self.datasets.prompts(result.benchmark, slice_key))

    def notices(self) -> list[str]:
        problems = self.store.recent().problems
        notices = [*problems[:3], *([f"{len(problems) - 3:,} more records are left out."] if problems[3:] else [])]
        if self.store.is_loading:
            notices.append("Submitted results are still loading. Reload in a moment to see them.")
        if self.store.outage:
            notices.append(f"{self.store.outage} The board shows what it last had, which may be out of date.")
        elif self.store.write_trouble:
            notices.append(f"{self.store.write_trouble} Until then, nothing can be submitted.")
        return notices

    def _bundled(self, benchmark: str) -> list[Result]:
        found = self.datasets.bundled_scores(benchmark)
        return [found[0]] if found else []

    def _has_auprc(self, benchmark: str, slice_key: str) -> bool:
        return any(row.metrics.has_both_labels for row in self.standings(benchmark, slice_key).rows)


def fits(metrics: Metrics | None, labels: Flags) -> bool:
    """Returns whether stored figures are on as many prompts, and as many unsafe ones, as this board has."""
    return metrics is not None and (metrics.n, metrics.positives) == (len(labels), labels.sum())


def _size_of(standings: Standings) -> int:
    return 10 + len(standings.rows) + len(standings.set_apart)
