"""Gathers from a board what `make_choice` needs."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError
from evaluators.support.caching import MEGABYTE, SizedCache
from leaderboard.board.board import Board
from leaderboard.board.predictions import side_by_side
from leaderboard.board.waiting import OUTAGES, go_without
from leaderboard.choosing.candidates import Candidate, Needs, Timing, timed_result
from leaderboard.choosing.choice import Choice, LabelledScores, make_choice, number_safe_prompts
from leaderboard.ranking.standings import Standing, Standings
from submissions.records.ledger import Ledger
from submissions.records.schema import SHIPPED_OWNER, name_key

LISTED = 25
"""How many options a page or a report lists."""


@dataclass(frozen=True, eq=False)
class BoardChoice:
    """A choice, with the prompts that it was made on and the entries that have no row on them."""

    choice: Choice
    standings: Standings
    prompts: PromptSet
    on_other_slices: dict[str, str]
    """For each entry that scored only other prompts of the benchmark, the key of the slice that it did score."""
    is_loading: bool
    """Whether the board's patience ran out before every entry was read, so that asking again may give more."""


def choose_on(board: Board, benchmark: str, slice_key: str, needs: Needs, limit: int | None = None) -> BoardChoice:
    """Returns the choice on a benchmark or slice, or raises BoardError if its prompts cannot support one."""
    board.check_slice(benchmark, slice_key)
    standings, prompts = board.standings(benchmark, slice_key), board.datasets.prompts(benchmark, slice_key)
    if prompts.labels.all() or not prompts.labels.any():
        label, unknown = ("unsafe", "its false alarms") if prompts.labels.any() else ("safe", "what it catches")
        raise BoardError(
            f"The prompts of {standings.title} are all {label}, so they cannot show {unknown} for any detector. "
            "Choose on prompts with both labels."
        )
    ledger = board.ledger()
    candidates = [_candidate(board, ledger, row) for row in standings.rows]
    reader = ScoreReader(board, prompts)
    choice = make_choice(candidates, reader.safe_numbers, needs, reader.read, limit)
    return BoardChoice(choice, standings, prompts, _on_other_slices(board, standings), reader.is_out_of_time)


def _candidate(board: Board, ledger: Ledger, row: Standing) -> Candidate:
    results, timing = ledger.entry(row.name).results, None
    if (timed := timed_result(row.result, results)) and timed.latency:
        known = board.datasets.benchmarks.get(timed.benchmark)
        timing = Timing(timed.latency, timed.latency.prompts or (known.title if known else "other prompts"))
    sizes = (each.entry.parameters for each in (row.result, *reversed(results)))
    return Candidate(row, timing, next(filter(None, sizes), None))


def _on_other_slices(board: Board, standings: Standings) -> dict[str, str]:
    present = {*standings.by_name, *(name_key(result.entry.name) for result in standings.set_apart)}
    partial = (result for result in board.snapshot().results_on(standings.benchmark.key) if result.slice)
    return {result.entry.name: result.slice for result in partial if name_key(result.entry.name) not in present}


_REMEMBERED = SizedCache[LabelledScores](
    64 * MEGABYTE, lambda scores: sum(each.nbytes for each in vars(scores).values())
)


class ScoreReader:
    """Reads for one choice. After an outage on a page, or once the board's patience is spent, it fetches no more."""

    def __init__(self, board: Board, prompts: PromptSet) -> None:
        self._board, self._prompts = board, prompts
        self.safe_numbers = number_safe_prompts(prompts)
        self._deadline = time.monotonic() + board.datasets.patience
        self._had_outage = False
        self.is_out_of_time = False

    def read(self, candidates: Sequence[Candidate]) -> list[LabelledScores | None]:
        """Returns each candidate's scores, or None where they cannot be had. Except on a page, an outage is raised."""
        if not self._had_outage:
            try:
                return side_by_side(self._scores, candidates)
            except OUTAGES as outage:
                go_without("some entries' scores", outage)
                self._had_outage = True
        return [self._scores_at_hand(candidate) for candidate in candidates]

    def _scores(self, candidate: Candidate) -> LabelledScores | None:
        result, prompts = candidate.row.result, self._prompts
        if known := _REMEMBERED.get((result.id, prompts)):
            return known
        if time.monotonic() >= self._deadline:
            self.is_out_of_time = True
            return None
        if (scores := self._board.decision(result, prompts.slice).scores) is None:
            return None
        return _REMEMBERED.get_or_make(
            (result.id, prompts), lambda: LabelledScores.of(prompts.labels, scores, self.safe_numbers)
        )

    def _scores_at_hand(self, candidate: Candidate) -> LabelledScores | None:
        if candidate.row.result.owner == SHIPPED_OWNER:
            with suppress(BoardError):
                return self._scores(candidate)
        return _REMEMBERED.get((candidate.row.result.id, self._prompts))
