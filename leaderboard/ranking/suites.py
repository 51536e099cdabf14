"""The ranking on a suite, by each entry's mean AUPRC over the members that have both labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean

import numpy as np

from evaluators.benchmarks.suite import Member, Suite
from evaluators.metrics import Metrics
from evaluators.metrics.bootstrap import RESAMPLES
from evaluators.support.arrays import Floats, Integers
from leaderboard.ranking.standings import shared_ranks
from submissions.records.schema import Result, name_key


@dataclass(frozen=True, eq=False)
class SuiteStanding:
    """One entry's results on a suite's members. Unless it has an AUPRC on all that count, it has no rank."""

    results: Mapping[Member, Result]
    overall: float | None
    rank: int | None

    @property
    def name(self) -> str:
        """The entry's name."""
        return next(iter(self.results.values())).entry.name


@dataclass(frozen=True, eq=False)
class SuiteStandings:
    """The ranked entries of a suite in order, followed by those that lack a member, the fullest first."""

    key: str
    suite: Suite
    rows: list[SuiteStanding]
    digests: Mapping[Member, str | None]

    @cached_property
    def by_name(self) -> dict[str, SuiteStanding]:
        """The rows by the keys of their names."""
        return {name_key(row.name): row for row in self.rows}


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
    ordered = sorted(overall, key=lambda key: (-round(overall[key], 12), key))
    ordered += sorted(results.keys() - overall.keys(), key=lambda key: (-len(results[key]), key))
    ranks = shared_ranks([overall.get(key) for key in ordered])
    return [SuiteStanding(results[key], overall.get(key), place) for key, place in zip(ordered, ranks, strict=True)]


def overall_resamples(by_member: Sequence[Floats]) -> Floats:
    """Returns the overall figure in each resample, from one entry's resamples of each averaged member."""
    return np.mean([draws[_shuffled(position)] for position, draws in enumerate(by_member)], axis=0)


@cache
def _shuffled(position: int) -> Integers:
    """Members' resamples all come from one seed, so they are correlated until each member's are put in its own order.

    The order is the same for every entry, which keeps the entries paired.
    """
    return np.random.RandomState(position + 1).permutation(RESAMPLES)
