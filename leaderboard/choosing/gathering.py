"""Gathers from a board what `make_choice` needs, on one benchmark or on a suite's prompts together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError, quoted
from evaluators.metrics import Metrics
from evaluators.support.arrays import Integers
from evaluators.support.caching import MEGABYTE, SizedCache
from leaderboard.board.board import Board
from leaderboard.board.fetching import Fetched, Fetcher, Missing, Wanted
from leaderboard.board.pooling import Pool, have_one_scale, pool_of_benchmark, pool_of_suite
from leaderboard.board.ranks import member_figures, suite_standings
from leaderboard.choosing.candidates import Candidate, Needs, Reason, timed_result
from leaderboard.choosing.choice import Choice, Option, Read, make_choice
from leaderboard.choosing.licences import terms_of
from leaderboard.choosing.thresholds import LabelledScores, number_safe_prompts
from submissions.records.schema import Result, name_key

LISTED = 25
"""How many options a page or a report lists."""
_LACKING = "some entries' scores"
_REMEMBERED = SizedCache[LabelledScores](64 * MEGABYTE, lambda scores: scores.nbytes)


@dataclass(frozen=True)
class Exclusion:
    name: str
    reason: Reason
    detail: str = ""


@dataclass(frozen=True, eq=False)
class BoardChoice:
    """A choice, with the prompts that it was made on and the entries that took part."""

    choice: Choice
    pool: Pool
    candidates: Mapping[str, Candidate]
    """By the key of each name."""
    absent: Sequence[Exclusion]
    """The entries that have results here, but not on all these prompts."""
    is_loading: bool
    """Whether the board's patience ran out before every entry was read, so that asking again may give more."""


def choose_on(
    board: Board, benchmark: str, slice_key: str, needs: Needs, limit: int | None = None, *, suite: str = ""
) -> BoardChoice:
    """Returns the choice on the suite or else on the benchmark, or raises BoardError if they cannot support one."""
    pool, candidates, absent = _on_suite(board, suite) if suite else _on_benchmark(board, benchmark, slice_key)
    if pool.labels.all() or not pool.labels.any():
        label, unknown = ("unsafe", "its false alarms") if pool.labels.any() else ("safe", "what it catches")
        raise BoardError(
            f"The prompts of {pool.title} are all {label}, so they cannot show {unknown} for any detector. "
            "Choose on prompts with both labels."
        )
    fetcher = Fetcher(board, partly=True, hurried=True)
    choice = make_choice(candidates, _safe_numbers(pool), needs, partial(_read, fetcher, pool), limit)
    return BoardChoice(choice, pool, {name_key(each.name): each for each in candidates}, absent, fetcher.is_out_of_time)


def prompts_of(board: Board, pool: Pool) -> list[PromptSet]:
    return [board.datasets.prompts(part.benchmark.key, part.slice) for part in pool.parts]


def option_of(board: Board, made: BoardChoice, candidate: Candidate) -> Option:
    """Returns a candidate at its threshold for the budget, whether or not it qualifies, or raises BoardError."""
    if not have_one_scale(candidate.results):
        raise BoardError(
            f"The results of {quoted(candidate.name)} are not all of one detector, so it has no one threshold."
        )
    (scores,) = _read(Fetcher(board), made.pool, [candidate])
    if isinstance(scores, str):
        why = (
            "gives only verdicts, so it has no threshold to move"
            if scores == "verdicts"
            else "has scores that cannot be read"
        )
        raise BoardError(f"{quoted(candidate.name)} {why}.")
    return Option.of(candidate, scores, made.choice.allowance)


def _on_benchmark(board: Board, benchmark: str, slice_key: str) -> tuple[Pool, list[Candidate], list[Exclusion]]:
    board.check_slice(benchmark, slice_key)
    standings, pool = board.standings(benchmark, slice_key), pool_of_benchmark(board, benchmark, slice_key)
    present = {*standings.by_name, *(name_key(result.entry.name) for result in standings.set_apart)}
    on_slices = {
        result.entry.name: result.slice
        for result in board.snapshot().results_on(benchmark)
        if result.slice and name_key(result.entry.name) not in present
    }
    absent = [Exclusion(name, "slice_only", standings.benchmark.slice_title(key)) for name, key in on_slices.items()]
    absent += [Exclusion(result.entry.name, "set_apart") for result in standings.set_apart]
    return pool, [_candidate(board, [row.result], [row.metrics]) for row in standings.rows], absent


def _on_suite(board: Board, suite: str) -> tuple[Pool, list[Candidate], list[Exclusion]]:
    standings = suite_standings(board, suite)
    rows = standings.complete
    columns = [member_figures(board, each, [row.results[each] for row in rows]) for each in standings.suite.members]
    candidates = {
        row: _candidate(board, list(row.results.values()), list(filter(None, figures)))
        for row, figures in zip(rows, zip(*columns, strict=True), strict=True)
        if all(figures)
    }
    absent = [Exclusion(row.name, "slice_only") for row in standings.rows if row not in candidates]
    return pool_of_suite(board, standings), list(candidates.values()), absent


def _candidate(board: Board, results: Sequence[Result], figures: Sequence[Metrics]) -> Candidate:
    first, latency = results[0], None
    history = board.ledger().entry(first.entry.name).results
    if (timed := timed_result(first, history)) and timed.latency:
        known = board.datasets.benchmarks.get(timed.benchmark)
        title = timed.latency.prompts or (known.title if known else "other prompts")
        latency = timed.latency.model_copy(update={"prompts": title})
    sizes = (each.entry.parameters for each in (first, *reversed(history)))
    return Candidate(tuple(results), figures, latency, next(filter(None, sizes), None), partial(terms_of, board, first))


@lru_cache(maxsize=32)
def _safe_numbers(pool: Pool) -> Integers:
    return number_safe_prompts(pool.copy_keys, pool.labels)


def _read(fetcher: Fetcher, pool: Pool, candidates: Sequence[Candidate]) -> list[Read]:
    """Each entry's scores are remembered, and a whole choice never is."""
    keys = {each: (pool, *(result.id for result in each.results)) for each in candidates}
    scores: dict[Candidate, Read] = {each: _REMEMBERED.get(key) or "unfetched" for each, key in keys.items()}
    new = [each for each in candidates if scores[each] == "unfetched"]
    for each, found in zip(new, (_read_pooled if pool.suite else _read_alone)(fetcher, pool, new), strict=True):
        scores[each] = found
        if not isinstance(found, str):
            _REMEMBERED.keep(keys[each], found)
    return list(scores.values())


def _read_alone(fetcher: Fetcher, pool: Pool, candidates: Sequence[Candidate]) -> Iterator[Read]:
    for found in fetcher.scores([Wanted(each.result, pool.parts[0].slice, lacking=_LACKING) for each in candidates]):
        if isinstance(found, Fetched) and (scores := found.decision.scores) is not None:
            yield LabelledScores.of(pool.labels, scores, _safe_numbers(pool), found.decision.held_out_scores)
        else:
            yield "verdicts" if isinstance(found, Fetched) else "unfetched"


def _read_pooled(fetcher: Fetcher, pool: Pool, candidates: Sequence[Candidate]) -> Iterator[Read]:
    for scores in fetcher.pooled_scores(pool, [each.results for each in candidates], _LACKING):
        if scores is None or isinstance(scores, Missing):
            yield "verdicts" if scores is None else "unfetched"
        else:
            yield LabelledScores.of(pool.labels, scores, _safe_numbers(pool))
