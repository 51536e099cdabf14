"""The prompts of a suite's members in one list, on which a detector has a single threshold, as it has in service."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from evaluators.benchmarks import Benchmark, PromptSet
from evaluators.benchmarks.suite import SUITES, Member
from evaluators.errors import BoardError, quoted
from evaluators.metrics.sweep import point_for_false_alarms, sweep
from evaluators.predictions import Predictions
from evaluators.support.arrays import Flags, Floats
from leaderboard.board.board import Board
from leaderboard.ranking.snapshot import DataVersion
from leaderboard.ranking.standings import SuiteStandings
from leaderboard.shipped.labels import Labels, shipped_labels
from submissions.records.schema import Result

BUDGET = 0.05
"""The share of false alarms at which a suite's table compares entries, and at which the Choose tab opens."""
_REMEMBERED = 32


@dataclass(frozen=True, eq=False)
class Part:
    """The prompts of one benchmark or slice."""

    benchmark: Benchmark
    slice: str
    labels: Labels
    digest: str | None

    @property
    def title(self) -> str:
        return self.benchmark.title_with(self.slice)


@dataclass(frozen=True, eq=False)
class Pool:
    """It is the same object for as long as its prompts are, so what is worked out on it can be remembered."""

    suite: str
    """It is empty if the only part is a benchmark that stands alone."""
    parts: tuple[Part, ...]

    @property
    def title(self) -> str:
        return f"the {SUITES[self.suite].title} suite" if self.suite else self.parts[0].title

    @cached_property
    def labels(self) -> Flags:
        return np.concatenate([part.labels.is_unsafe for part in self.parts])

    @property
    def copy_keys(self) -> list[str]:
        return [key for part in self.parts for key in part.labels.copy_keys]

    def masks(self) -> Iterator[tuple[Part, Flags]]:
        """Yields each part, with the mask of its rows."""
        owners = np.repeat(range(len(self.parts)), [len(part.labels.ids) for part in self.parts])
        return ((part, owners == number) for number, part in enumerate(self.parts))

    def scores_of(self, board: Board, results: Sequence[Result]) -> Floats | None:
        """Returns the scores of one result on each part in one list, or None if some of them are only verdicts."""
        scores = []
        for part, result in zip(self.parts, results, strict=True):
            if (predictions := board.predictions(result)).scores is None:
                return None
            scores.append(predictions.scores[_rows_in(predictions, part, result)])
        return np.concatenate(scores)


def _rows_in(predictions: Predictions, part: Part, result: Result) -> list[int]:
    row_of = {prompt_id: row for row, prompt_id in enumerate(predictions.ids)}
    try:
        return [row_of[prompt_id] for prompt_id in part.labels.ids]
    except KeyError:
        raise BoardError(f"{quoted(result.entry.name)} did not score every prompt of {part.title}.") from None


def recall_within_budget(labels: Flags, scores: Floats) -> float:
    curve = sweep(labels, scores)
    return float(curve.recall[point_for_false_alarms(curve, BUDGET)])


def have_one_scale(results: Sequence[Result]) -> bool:
    """Returns whether one threshold can serve these results. An upload does not say what made it, and is trusted."""
    first, *others = (result.provenance for result in results)
    is_folded = any(run.is_cross_validated for run in (first, *others))
    return not others or not (is_folded or any(first.identity.differences(run.identity) for run in others))


def pool_of_benchmark(board: Board, benchmark: str, slice_key: str) -> Pool:
    return _pool("", (_part_from_dataset(board.datasets.prompts(benchmark, slice_key), slice_key),))


def pool_of_suite(board: Board, standings: SuiteStandings) -> Pool:
    """It needs the datasets, unless their labels ship with the board."""
    versions = standings.versions
    shipped = {each: _shipped_part(board.datasets.benchmark(each.benchmark), each, versions[each]) for each in versions}
    if not all(shipped.values()):
        shipped = dict.fromkeys(shipped)  # Keys of copies compare only if they were made in one way.
        for member in shipped:
            board.datasets.start_loading(member.benchmark)
    parts = (
        part or _part_from_dataset(board.datasets.prompts(member.benchmark, member.slice), member.slice)
        for member, part in shipped.items()
    )
    return _pool(standings.key, tuple(parts))


_pool = lru_cache(_REMEMBERED)(Pool)


@lru_cache(_REMEMBERED)
def _shipped_part(benchmark: Benchmark, member: Member, version: DataVersion) -> Part | None:
    labels = shipped_labels().get((member.benchmark, member.slice))
    is_as_declared = version == DataVersion(benchmark.fingerprint, benchmark.digest)
    return Part(benchmark, member.slice, labels, version.digest) if labels and is_as_declared else None


@lru_cache(_REMEMBERED)
def _part_from_dataset(prompts: PromptSet, slice_key: str) -> Part:
    return Part(prompts.benchmark, slice_key, Labels.of(prompts), (prompts.whole or prompts).digest)
