"""The one place where the analysis gets what may be late or out of reach: datasets, and results' predictions.

A caller lists what it wants. It gets each thing, or a `Missing` that says why not, and never handles a wait or an
outage itself.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError
from evaluators.metrics import Metrics
from evaluators.metrics.decision import Decision
from evaluators.predictions import Predictions
from evaluators.support.arrays import Flags, Floats
from leaderboard.board.board import Board, fits
from leaderboard.board.pooling import Pool, pool_of_suite
from leaderboard.board.predictions import in_batches
from leaderboard.board.waiting import OUTAGES, StillFetchingError, StillLoadingError, go_without, may_pass
from leaderboard.ranking.standings import Standings, SuiteStandings
from submissions.records.schema import Result
from submissions.stores import StoreError

Value = TypeVar("Value")


@dataclass(frozen=True)
class Wanted:
    """A result's scores and verdicts on its benchmark's prompts, or on a slice of them."""

    result: Result
    slice: str = ""
    by_rule_of: Result | None = None
    """For a result under attack, the plain result whose threshold or verdicts it is held to."""
    lacking: str = ""
    """What a page says that it lacks if the store cannot give this, such as "some entries' scores"."""


@dataclass(frozen=True, eq=False)
class Fetched:
    """The decision is row for row with the prompts."""

    prompts: PromptSet
    decision: Decision


@dataclass(frozen=True)
class Missing:
    error: BoardError

    @property
    def may_arrive(self) -> bool:
        return may_pass(self.error)

    @property
    def is_loading(self) -> bool:
        """Whether a dataset that it needs is on its way."""
        return isinstance(self.error, StillLoadingError)


def fetch(board: Board, *wanted: Wanted) -> list[Fetched]:
    """Returns all that is wanted, or raises the reason why one of them is missing."""
    found = []
    for each in Fetcher(board).scores(wanted):
        if isinstance(each, Missing):
            raise each.error
        found.append(each)
    return found


def figures_by_slice(board: Board, results: Sequence[Result], within: str) -> list[dict[str, Metrics]]:
    """Returns each result's figures on each slice, counting only the prompts that are also in the slice `within`.

    Stored figures are used, except where there are none or this board's slice has other prompts: no fingerprint covers
    a train split or a user's own categories. The results are on one benchmark.
    """
    benchmark, found = results[0].benchmark, [{} if within else dict(result.slices) for result in results]
    try:
        prompts, masks = board.datasets.prompts(benchmark, within), board.datasets.slices(benchmark, within)
    except BoardError as error:
        if not all(found):
            go_without(f"some figures by category on {board.datasets.benchmark(benchmark).title}", error)
        return found
    for key, mask in masks.items():
        labels = prompts.labels[mask]
        stale = {
            each: figures for each, figures in zip(results, found, strict=True) if not fits(figures.get(key), labels)
        }
        for result, measured in board.remeasurer.figures(list(stale), prompts, key).items():
            stale[result].pop(key, None)
            stale[result] |= {key: measured} if measured else {}
    return found


class Fetcher:
    """Fetches for one answer.

    Something is `Missing` if it does not exist, does not fit the prompts or is damaged. An outage is raised, so that an
    answer is never partial by chance. With `partly` that is `Missing` too, and the store is not asked again. The caller
    then shows the reason, or names what it is `lacking`, which puts a notice on a page and fails any other answer.

    With `hurried`, scores are missing once the board's patience is spent.
    """

    def __init__(self, board: Board, *, partly: bool = False, hurried: bool = False) -> None:
        self._board, self._partly = board, partly
        self._deadline = time.monotonic() + (board.datasets.patience if hurried else math.inf)
        self._outage: StoreError | None = None
        self.is_out_of_time = False
        self.may_give_more = False
        """Whether something was missing that may arrive soon."""

    def prompts(self, benchmark: str, slice_key: str = "", attack: str = "", lacking: str = "") -> PromptSet | Missing:
        return self._attempt(partial(self._board.datasets.prompts, benchmark, slice_key, attack), lacking)

    def slices(self, benchmark: str, within: str = "") -> dict[str, Flags] | Missing:
        return self._attempt(partial(self._board.datasets.slices, benchmark, within))

    def standings(self, benchmark: str, slice_key: str = "", lacking: str = "") -> Standings | Missing:
        return self._attempt(partial(self._board.standings, benchmark, slice_key), lacking)

    def pool(self, standings: SuiteStandings, lacking: str = "") -> Pool | Missing:
        return self._attempt(partial(pool_of_suite, self._board, standings), lacking)

    def pooled_scores(
        self, pool: Pool, entries: Sequence[Sequence[Result]], lacking: str
    ) -> Iterator[Floats | Missing | None]:
        """Yields each entry's scores of the pool, from its result on each part. One with only verdicts has None."""
        for batch in in_batches(entries):
            self._fetch([result for results in batch for result in results])
            for results in batch:
                read = partial(pool.scores_of, self._board, results)
                found = obstacle if (obstacle := self._obstacle(results)) else self._attempt(read)
                if isinstance(found, Missing) and found.error is self._outage:
                    go_without(lacking, found.error)
                yield found

    def predictions(self, results: Sequence[Result]) -> Iterator[Predictions | Missing]:
        """Yields each result's predictions as they were stored."""
        for batch in in_batches(results):
            self._fetch(batch)
            yield from (self._attempt(partial(self._board.predictions, result)) for result in batch)

    def scores(self, wanted: Sequence[Wanted]) -> Iterator[Fetched | Missing]:
        """Yields an answer for each, in order. They come a batch at a time, so thousands need not fit in memory."""
        places = dict.fromkeys((each.result.benchmark, each.slice) for each in wanted)
        for benchmark, _ in list(places)[1:]:
            self._board.datasets.start_loading(benchmark)
        prompts = {place: self.prompts(*place) for place in places}
        for batch in in_batches([(each, prompts[each.result.benchmark, each.slice]) for each in wanted]):
            self._fetch([result for each, on in batch if isinstance(on, PromptSet) for result in self._reads(each, on)])
            for each, on in batch:
                found = on if isinstance(on, Missing) else self._scores(each, on)
                if isinstance(found, Missing) and found.error is self._outage and each.lacking:
                    go_without(each.lacking, found.error)
                yield found

    def _scores(self, wanted: Wanted, prompts: PromptSet) -> Fetched | Missing:
        board, result, plain = self._board, wanted.result, wanted.by_rule_of
        decide = partial(board.remeasurer.by_rule_of, plain) if plain else board.remeasurer.decision
        obstacle = self._obstacle(self._reads(wanted, prompts))
        return obstacle or self._attempt(lambda: Fetched(prompts, decide(result, prompts)))

    def _obstacle(self, to_read: Sequence[Result]) -> Missing | None:
        if self._outage and any(map(self._board.source.needs_the_store, to_read)):
            return Missing(self._outage)
        if time.monotonic() >= self._deadline:
            self.is_out_of_time = True
            return Missing(StillFetchingError("Its scores are still loading."))
        return None

    def _reads(self, wanted: Wanted, prompts: PromptSet) -> list[Result]:
        if wanted.by_rule_of:
            return [wanted.by_rule_of, wanted.result]
        return [] if self._board.remeasurer.knows(wanted.result, prompts) else [wanted.result]

    def _fetch(self, results: Sequence[Result]) -> None:
        if not self._outage and time.monotonic() < self._deadline:
            self._attempt(partial(self._board.source.fetch, results))

    def _attempt(self, work: Callable[[], Value], lacking: str = "") -> Value | Missing:
        try:
            return work()
        except BoardError as error:
            if isinstance(error, OUTAGES) and not self._partly:
                raise
            if isinstance(error, StoreError):
                self._outage = error
            self.may_give_more |= may_pass(error)
            if lacking:
                go_without(lacking, error)
            return Missing(error)
