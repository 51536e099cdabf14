"""Gathers from a board what `make_choice` needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError
from evaluators.support.arrays import Integers
from evaluators.support.caching import MEGABYTE, SizedCache
from leaderboard.board.board import Board
from leaderboard.board.fetching import Fetched, Fetcher, Wanted
from leaderboard.choosing.candidates import Candidate, Needs, timed_result
from leaderboard.choosing.choice import Choice, make_choice
from leaderboard.choosing.thresholds import LabelledScores, number_safe_prompts
from leaderboard.ranking.standings import Standing, Standings
from submissions.records.ledger import Ledger
from submissions.records.schema import name_key

LISTED = 25
"""How many options a page or a report lists."""
_REMEMBERED = SizedCache[LabelledScores](64 * MEGABYTE, lambda scores: scores.nbytes)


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
    fetcher = Fetcher(board, partly=True, hurried=True)
    safe_numbers = number_safe_prompts(prompts.texts, prompts.labels)
    choice = make_choice(candidates, safe_numbers, needs, partial(_read, fetcher, prompts, safe_numbers), limit)
    return BoardChoice(choice, standings, prompts, _on_other_slices(board, standings), fetcher.is_out_of_time)


def _candidate(board: Board, ledger: Ledger, row: Standing) -> Candidate:
    results, latency = ledger.entry(row.name).results, None
    if (timed := timed_result(row.result, results)) and timed.latency:
        known = board.datasets.benchmarks.get(timed.benchmark)
        title = timed.latency.prompts or (known.title if known else "other prompts")
        latency = timed.latency.model_copy(update={"prompts": title})
    sizes = (each.entry.parameters for each in (row.result, *reversed(results)))
    return Candidate(row, latency, next(filter(None, sizes), None))


def _on_other_slices(board: Board, standings: Standings) -> dict[str, str]:
    present = {*standings.by_name, *(name_key(result.entry.name) for result in standings.set_apart)}
    on_slices = (result for result in board.snapshot().results_on(standings.benchmark.key) if result.slice)
    return {result.entry.name: result.slice for result in on_slices if name_key(result.entry.name) not in present}


def _read(
    fetcher: Fetcher, prompts: PromptSet, safe_numbers: Integers, candidates: Sequence[Candidate]
) -> list[LabelledScores | None]:
    """Each entry's scores are remembered, and a whole choice never is."""
    scores = {each: _REMEMBERED.get((each.row.result.id, prompts)) for each in candidates}
    new = [each for each in candidates if scores[each] is None]
    wanted = [Wanted(each.row.result, prompts.slice, lacking="some entries' scores") for each in new]
    for each, found in zip(new, fetcher.scores(wanted), strict=True):
        if isinstance(found, Fetched) and found.decision.scores is not None:
            held_out = found.decision.held_out_scores
            split = partial(LabelledScores.of, prompts.labels, found.decision.scores, safe_numbers, held_out)
            scores[each] = _REMEMBERED.get_or_make((each.row.result.id, prompts), split)
    return list(scores.values())
