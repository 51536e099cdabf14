"""The ranking rule."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from evaluators.benchmarks import Benchmark
from evaluators.errors import BoardError, quoted
from evaluators.metrics import Metrics
from submissions.records import Result, name_key

_DECIMALS = 12  # Sums in another order differ in the last bits, and that must not break a tie.


@dataclass(frozen=True, eq=False)
class Standing:
    result: Result
    metrics: Metrics
    rank: int | None

    @property
    def name(self) -> str:
        return self.result.entry.name


@dataclass(frozen=True, eq=False)
class Standings:
    benchmark: Benchmark
    slice: str
    """Empty for all prompts."""
    rows: list[Standing]
    """Ranked entries, then verdict-only ones by F1."""
    set_apart: list[Result]
    """Measured on other ids or labels or, in a slice, on other prompts."""
    digest: str | None

    @cached_property
    def by_name(self) -> dict[str, Standing]:
        return {name_key(row.name): row for row in self.rows}

    def find(self, name: str) -> Standing:
        if name_key(name) not in self.by_name:
            raise BoardError(
                f"{quoted(name)} has no measured result on {self.benchmark.title}. Published rows have no predictions."
            )
        return self.by_name[name_key(name)]


def rank(measured: Iterable[tuple[Result, Metrics]]) -> list[Standing]:
    """Orders by the smaller of AUPRC and average precision. Equal values share a rank."""
    rows: list[Standing] = []
    for result, metrics in sorted(measured, key=lambda pair: (_order(pair[1]), name_key(pair[0].entry.name))):
        tied = rows and _order(rows[-1].metrics) == _order(metrics)
        place = rows[-1].rank if tied else len(rows) + 1
        rows.append(Standing(result, metrics, None if metrics.ranked_value is None else place))
    return rows


def place_of(metrics: Metrics, standings: Standings, name: str = "") -> tuple[int, int]:
    """The place that these figures would take among entries of their sort, and how many there would then be."""
    own = _order(metrics)
    rivals = [_order(row.metrics) for key, row in standings.by_name.items() if key != name_key(name)]
    rivals = [rival for rival in rivals if rival[0] == own[0]]
    return 1 + sum(rival < own for rival in rivals), 1 + len(rivals)


def _order(metrics: Metrics) -> tuple[bool, float]:
    value = metrics.ranked_value
    return value is None, -round(metrics.f1 if value is None else value, _DECIMALS)
