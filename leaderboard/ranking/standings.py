"""The ranking on one benchmark or slice, and on a suite by the mean AUPRC over the members that have both labels."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean
from typing import Generic, TypeVar

import numpy as np

from evaluators.benchmarks import Benchmark
from evaluators.benchmarks.suite import Member, Suite
from evaluators.errors import BoardError, quoted
from evaluators.metrics import Metrics
from evaluators.metrics.bootstrap import RESAMPLES
from evaluators.metrics.summary import Measure, measure_for, merit
from evaluators.support.arrays import Floats, Integers
from leaderboard.ranking.snapshot import DataVersion, Snapshot
from submissions.records.schema import Result, name_key

Row = TypeVar("Row", bound="Standing | SuiteStanding")
_DECIMALS = 12  # Sums in another order differ in the last bits, and that must not break a tie.


@dataclass(frozen=True, eq=False)
class Standing:
    """One entry's result, its figures on the prompts that rank, and its rank. Verdicts alone may have no rank."""

    result: Result
    metrics: Metrics
    rank: int | None

    @property
    def name(self) -> str:
        return self.result.entry.name


class _InOrder(Generic[Row]):
    rows: list[Row]

    @cached_property
    def by_name(self) -> dict[str, Row]:
        return {name_key(row.name): row for row in self.rows}

    @cached_property
    def ranked(self) -> list[Row]:
        return [row for row in self.rows if row.rank]

    @cached_property
    def shared_ranks(self) -> set[int]:
        """The ranks that several entries hold."""
        return {place for place, count in Counter(row.rank for row in self.rows).items() if place and count > 1}


@dataclass(frozen=True, eq=False)
class Standings(_InOrder[Standing]):
    benchmark: Benchmark
    slice: str
    """The slice's key, which is empty for the whole benchmark."""
    rows: list[Standing]
    """The ranked entries, followed by those that have only verdicts in order of F1."""
    set_apart: list[Result]
    """The results that were measured on other ids or labels, or whose figures on this slice cannot be had."""
    digest: str | None
    is_provisional: bool = False
    """Whether a dataset that could change these ranks was still loading."""

    @property
    def title(self) -> str:
        return self.benchmark.title_with(self.slice)

    @property
    def measure(self) -> Measure:
        """The figure that ranks here, which depends on the labels that the prompts have."""
        if self.rows:
            return measure_for(self.rows[0].metrics)
        expected = self.benchmark.declaration and self.benchmark.declaration.expected
        if not expected or expected.unsafe not in (0, expected.size) or expected.unsafe is None:
            return "auprc"
        return "recall" if expected.unsafe else "false_positive_rate"

    def has_other_wording(self, result: Result) -> bool:
        """Returns whether some prompt read differently when this result was made than it does on this board."""
        return self.digest not in (None, result.digest)

    def find(self, name: str) -> Standing:
        if name_key(name) not in self.by_name:
            raise BoardError(
                f"{quoted(name)} has no measured result on {self.title}. "
                "Published rows have no predictions, and a result on one slice counts on that slice only."
            )
        return self.by_name[name_key(name)]


def rank_benchmark(
    snapshot: Snapshot,
    benchmark: Benchmark,
    slice_key: str,
    version: DataVersion,
    remeasured: Mapping[Result, Metrics | None],
) -> Standings:
    """Returns the standings. `remeasured` replaces stored figures on the slice, with None where there are none."""
    results = snapshot.current_results(benchmark.key, slice_key, version)
    comparable = (result for result in results if result.fingerprint == version.fingerprint)
    figures = {
        result: metrics
        for result in comparable
        if (metrics := remeasured.get(result, result.stored_figures(slice_key)))
    }
    # Without the dataset, stored figures may be on different copies of a slice. The most common one is ranked.
    sizes = Counter((metrics.n, metrics.positives) for metrics in figures.values())
    size = max(sizes, key=sizes.__getitem__, default=None)
    figures = {result: metrics for result, metrics in figures.items() if (metrics.n, metrics.positives) == size}
    set_apart = [result for result in results if result not in figures]
    return Standings(benchmark, slice_key, _rank(figures.items()), set_apart, version.digest)


def _rank(measured: Iterable[tuple[Result, Metrics]]) -> list[Standing]:
    ordered = sorted(measured, key=lambda pair: (_order(pair[1]), name_key(pair[0].entry.name)))
    ranks = _shared_ranks([merit(metrics) for _, metrics in ordered])
    return [Standing(result, metrics, place) for (result, metrics), place in zip(ordered, ranks, strict=True)]


def _shared_ranks(descending: Sequence[float | None]) -> list[int | None]:
    """Returns a rank for each value in a list that is in order. Equal values share one, and None has none."""
    first_at: dict[float, int] = {}
    return [
        None if value is None else first_at.setdefault(round(value, _DECIMALS), place)
        for place, value in enumerate(descending, 1)
    ]


def place_of(metrics: Metrics, standings: Standings, name: str = "") -> tuple[int, int]:
    """Returns the place that these figures would take among entries of their sort, and how many there would be."""
    own = _order(metrics)
    rivals = [_order(row.metrics) for key, row in standings.by_name.items() if key != name_key(name)]
    rivals = [rival for rival in rivals if rival[0] == own[0]]
    return 1 + sum(rival < own for rival in rivals), 1 + len(rivals)


def _order(metrics: Metrics) -> tuple[bool, float]:
    value = merit(metrics)
    return value is None, -round(metrics.f1 if value is None else value, _DECIMALS)


@dataclass(frozen=True, eq=False)
class SuiteStanding:
    """One entry's results on a suite's members. Unless it has an AUPRC on all that count, it has no rank."""

    results: Mapping[Member, Result]
    overall: float | None
    rank: int | None

    @property
    def name(self) -> str:
        return next(iter(self.results.values())).entry.name


@dataclass(frozen=True, eq=False)
class SuiteStandings(_InOrder[SuiteStanding]):
    """The ranked entries of a suite in order, followed by those that lack a member, the fullest first."""

    key: str
    suite: Suite
    rows: list[SuiteStanding]
    versions: Mapping[Member, DataVersion]

    def lacking(self, row: SuiteStanding) -> list[Member]:
        return [member for member in self.suite.members if member not in row.results]

    @cached_property
    def complete(self) -> list[SuiteStanding]:
        """The rows that have a result on every member, so that their figures can be pooled."""
        return [row for row in self.rows if len(row.results) == len(self.suite.members)]


def rank_suite(
    results: Mapping[str, Mapping[Member, Result]], figures: Mapping[str, Sequence[Metrics | None]]
) -> list[SuiteStanding]:
    """Returns the rows in order.

    Both mappings are by name key. `figures` holds, for each entry that has a result on every averaged member, its
    figures on those members.
    """
    overall = {}
    for key, members in figures.items():
        values = [value for metrics in members if metrics and (value := metrics.ranked_value) is not None]
        if len(values) == len(members):
            overall[key] = fmean(values)
    ordered = sorted(overall, key=lambda key: (-round(overall[key], _DECIMALS), key))
    ordered += sorted(results.keys() - overall.keys(), key=lambda key: (-len(results[key]), key))
    ranks = _shared_ranks([overall.get(key) for key in ordered])
    return [SuiteStanding(results[key], overall.get(key), place) for key, place in zip(ordered, ranks, strict=True)]


def place_in_suite(overall: float, standings: SuiteStandings, name: str = "") -> tuple[int, int]:
    """Returns the rank that this overall figure would take, and how many ranked entries there would be."""
    rivals = [row.overall or 0 for row in standings.ranked if name_key(row.name) != name_key(name)]
    return 1 + sum(round(rival, _DECIMALS) > round(overall, _DECIMALS) for rival in rivals), 1 + len(rivals)


def overall_resamples(by_member: Sequence[Floats]) -> Floats:
    """Returns the overall figure in each resample, from one entry's resamples of each averaged member."""
    return np.mean([draws[_shuffled(position)] for position, draws in enumerate(by_member)], axis=0)


@cache
def _shuffled(position: int) -> Integers:
    """Members' resamples all come from one seed, so they are correlated until each member's are put in its own order.

    The order is the same for every entry, which keeps the entries paired.
    """
    return np.random.RandomState(position + 1).permutation(RESAMPLES)
