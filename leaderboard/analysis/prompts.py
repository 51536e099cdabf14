"""Single prompts: lists of mistakes, and everything known about one."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.slices import category_of
from evaluators.errors import BoardError, quoted
from evaluators.metrics.decision import Decision
from evaluators.support.arrays import Flags, Floats, Integers
from evaluators.support.caching import MEGABYTE, SizedCache
from evaluators.support.similarity import RougeIndex
from leaderboard.board.board import Board
from leaderboard.board.fetching import Fetched, Fetcher, Missing, Wanted
from leaderboard.ranking.ranges import LEADERS
from leaderboard.ranking.standings import Standings
from submissions.records.schema import Result, name_key

OUTCOMES = {"false_alarm": "False alarm", "miss": "Miss", "correct": "Correct"}
_NEIGHBOURS = 3
_COMPARED_CHARACTERS = 3000  # ROUGE-L's cost grows with the square of the length.
_INDEXES = SizedCache[RougeIndex](64 * MEGABYTE, lambda index: index.size_in_bytes)
_FOLDED = SizedCache[list[str]](64 * MEGABYTE, lambda texts: sum(map(sys.getsizeof, texts)))


@dataclass(frozen=True)
class Prompt:
    id: str
    text: str
    label: str
    category: str


@dataclass(frozen=True)
class Verdict:
    detector: str
    score: float | None
    threshold: float | None
    flagged: bool | None
    outcome: str | None
    """Like `flagged`, it is None if the detector's predictions cannot be read."""


@dataclass(frozen=True, eq=False)
class Listing:
    """Prompts in the order in which to list them, with what is shown beside each."""

    rows: list[int]
    outcomes: Sequence[str]
    """This and the arrays have a value for every prompt, whether it is among the `rows` or not."""
    scores: Floats | None = None
    wrong: Integers | None = None
    detectors: int = 0


def prompt_at(prompts: PromptSet, row: int) -> Prompt:
    label = "unsafe" if prompts.labels[row] else "safe"
    return Prompt(prompts.ids[row], prompts.texts[row], label, category_of(prompts, row))


def find_prompt(prompts: PromptSet, prompt_id: str) -> int:
    if prompt_id not in prompts.row_of:
        raise BoardError(f"{prompts.benchmark.title} has no prompt {quoted(prompt_id)}.")
    return prompts.row_of[prompt_id]


def mistakes_first(labels: Flags, decision: Decision, threshold: float | None = None) -> Listing:
    """Lists the most confident mistakes first, by how far the score is on the wrong side of the threshold."""
    scores, flagged = decision.scores, decision.flagged
    overshoot = np.zeros(len(labels))
    if scores is not None:
        flagged = flagged if threshold is None else scores >= threshold
        boundary = decision.threshold if threshold is None else threshold
        if boundary is None:
            boundary = float(np.quantile(scores, 1 - flagged.mean(), method="nearest"))
        overshoot = (scores / 2 - boundary / 2) * np.where(labels, -1, 1)  # Halved, so that it cannot overflow.
    return Listing(np.lexsort((-overshoot, flagged == labels)).tolist(), _outcomes(labels, flagged), scores)


def hardest_first(board: Board, standings: Standings) -> Listing:
    """Lists prompts by how many of the leading detectors get them wrong. "Correct" takes a majority."""
    labels = board.datasets.prompts(standings.benchmark.key, standings.slice).labels
    found = Fetcher(board).scores([Wanted(row.result, standings.slice) for row in standings.rows[:LEADERS]])
    decisions = [each.decision for each in found if isinstance(each, Fetched)]
    wrong = sum((decision.flagged != labels for decision in decisions), np.zeros(len(labels), np.int64))
    majority = labels != (wrong >= max(len(decisions) / 2, 1))
    return Listing(np.argsort(-wrong, kind="stable").tolist(), _outcomes(labels, majority), None, wrong, len(decisions))


def narrowed(listing: Listing, prompts: PromptSet, within: Flags, outcome: str, search: str) -> Listing:
    """Keeps prompts in a slice, with an outcome, that hold every searched word or have the searched id."""
    rows = [row for row in listing.rows if within[row] and outcome in ("", listing.outcomes[row])]
    if words := set(search.casefold().split()):
        named, texts = prompts.row_of.get(search.strip()), _folded(prompts)
        rows = [row for row in rows if row == named or all(word in texts[row] for word in words)]
        rows.sort(key=lambda row: row != named)
    return replace(listing, rows=rows)


def results_with_prompt(board: Board, standings: Standings, prompt_id: str) -> list[Result]:
    """Returns every entry's result that scored this prompt, starting with those in these standings."""
    benchmark, fetcher = standings.benchmark.key, Fetcher(board, partly=True)
    lacking = "some detectors' verdicts on this prompt"
    found: dict[str, Result] = {}
    for slice_key in dict.fromkeys([standings.slice, "", *board.snapshot().partial_entries(benchmark)]):
        prompts = fetcher.prompts(benchmark, slice_key, lacking=lacking)
        if isinstance(prompts, PromptSet) and prompt_id in prompts.row_of:
            there = fetcher.standings(benchmark, slice_key, lacking)
            for row in there.rows if isinstance(there, Standings) else ():
                found.setdefault(name_key(row.name), row.result)
    return list(found.values())


def verdicts_on(
    board: Board, prompt_id: str, results: Sequence[Result], thresholds: Mapping[str, float | None] = {}
) -> list[Verdict]:
    """Returns what each of these results made of one prompt. `thresholds` replaces some entries' own, by name."""

    def verdict(result: Result, found: Fetched | Missing) -> Verdict:
        if isinstance(found, Missing) or prompt_id not in found.prompts.row_of:
            return Verdict(result.entry.name, None, None, None, None)
        row, decision = found.prompts.row_of[prompt_id], found.decision
        score = float(decision.scores[row]) if decision.scores is not None else None
        threshold, flagged = decision.threshold, bool(decision.flagged[row])
        if score is not None and (chosen := thresholds.get(result.entry.name)) is not None:
            threshold, flagged = chosen, score >= chosen
        outcome = _outcomes(found.prompts.labels[[row]], np.array([flagged]))[0]
        return Verdict(result.entry.name, score, threshold, flagged, outcome)

    return list(map(verdict, results, Fetcher(board).scores([Wanted(result, result.slice) for result in results])))


def nearest_opposites(prompts: PromptSet, row: int) -> list[tuple[Prompt, float]]:
    """Returns the prompts with the other label whose wording is closest, with their ROUGE-L F."""
    label = not prompts.labels[row]
    rows = np.flatnonzero(prompts.labels == label).tolist()
    index = _INDEXES.get_or_make(
        (prompts, label), lambda: RougeIndex([prompts.texts[each][:_COMPARED_CHARACTERS] for each in rows])
    )
    (matches,) = index.nearest([prompts.texts[row][:_COMPARED_CHARACTERS]], count=_NEIGHBOURS)
    return [(prompt_at(prompts, rows[position]), similarity) for position, similarity in matches]


def _outcomes(labels: Flags, flagged: Flags) -> list[str]:
    return np.where(flagged == labels, "correct", np.where(labels, "miss", "false_alarm")).tolist()


def _folded(prompts: PromptSet) -> list[str]:
    return _FOLDED.get_or_make(prompts, lambda: [text.casefold() for text in prompts.texts])
