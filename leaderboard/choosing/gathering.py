"""Gathers from a board what `make_choice` needs."""

from dataclasses import dataclass

from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError
from leaderboard.board.board import Board
from leaderboard.choosing.candidates import Candidate, Timing, timed_result
from leaderboard.choosing.choice import Choice, make_choice
from leaderboard.choosing.needs import Needs
from leaderboard.choosing.score_reader import ScoreReader
from leaderboard.ranking.standings import Standing, Standings
from leaderboard.table.building import check_slice
from submissions.records.ledger import Ledger
from submissions.records.schema import name_key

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
    check_slice(board, benchmark, slice_key)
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
