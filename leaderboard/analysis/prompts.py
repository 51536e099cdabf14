"""Single prompts: lists of mistakes, and everything known about one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from evaluators.arrays import Flags, Floats, Integers
from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.slices import category_of
from evaluators.errors import BoardError, quoted
from evaluators.metrics.decision import Decision
from leaderboard.analysis.rank_ranges import LEADERS, readable
from leaderboard.background import Background
from leaderboard.board import Board
from leaderboard.standings import Standing, Standings

if TYPE_CHECKING:
    from evaluators.similarity import RougeIndex

OUTCOMES = {"false_alarm": "False alarm", "miss": "Miss", "correct": "Correct"}
_NEIGHBOURS = 3
_COMPARED_CHARACTERS = 3000  # ROUGE-L's cost grows with the square of the length.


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
    """None, like `flagged`, if the detector's predictions cannot be read."""


@dataclass(frozen=True, eq=False)
class Listing:
    rows: list[int]
    outcomes: Sequence[str]
    """For every prompt of the benchmark, as are the arrays."""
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
    """Most confident mistakes first, by how far the score is on the wrong side of the threshold."""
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
    """By how many of the leading detectors get each prompt wrong. An outcome is that of their majority."""
    labels = board.library.prompts(standings.benchmark.key).labels
    decisions = [decision for _, decision in readable(board, standings.rows[:LEADERS]) if decision]
    wrong = sum((decision.flagged != labels for decision in decisions), np.zeros(len(labels), np.int64))
    majority = labels != (wrong > len(decisions) / 2)
    return Listing(np.argsort(-wrong, kind="stable").tolist(), _outcomes(labels, majority), None, wrong, len(decisions))


def narrowed(listing: Listing, prompts: PromptSet, within: Flags, outcome: str, search: str) -> Listing:
    """Keeps prompts in a slice, with an outcome, that hold every searched word or have the searched id."""
    rows = [row for row in listing.rows if within[row] and outcome in ("", listing.outcomes[row])]
    if words := search.casefold().split():
        named, texts = prompts.row_of.get(search.strip()), _folded(prompts)
        rows = [row for row in rows if row == named or all(word in texts[row] for word in words)]
        rows.sort(key=lambda row: row != named)
    return replace(listing, rows=rows)


def verdicts_on(board: Board, prompts: PromptSet, row: int, entries: Sequence[Standing]) -> list[Verdict]:
    verdicts = []
    for entry, decision in readable(board, entries):
        if decision is None:
            verdicts.append(Verdict(entry.name, None, None, None, None))
            continue
        score = float(decision.scores[row]) if decision.scores is not None else None
        outcome = _outcomes(prompts.labels[[row]], decision.flagged[[row]])[0]
        verdicts.append(Verdict(entry.name, score, decision.threshold, bool(decision.flagged[row]), outcome))
    return verdicts


def nearest_opposites(prompts: PromptSet, row: int) -> list[tuple[Prompt, float]]:
    """The prompts with the other label whose wording is closest, with their ROUGE-L F."""
    rows, index = label_indexes(prompts).start().result()[not prompts.labels[row]]
    (matches,) = index.nearest([prompts.texts[row][:_COMPARED_CHARACTERS]], count=_NEIGHBOURS)
    return [(prompt_at(prompts, rows[position]), similarity) for position, similarity in matches]


def _outcomes(labels: Flags, flagged: Flags) -> list[str]:
    return np.where(flagged == labels, "correct", np.where(labels, "miss", "false_alarm")).tolist()


@lru_cache(maxsize=8)
def _folded(prompts: PromptSet) -> list[str]:
    return [text.casefold() for text in prompts.texts]


@lru_cache(maxsize=8)
def label_indexes(prompts: PromptSet) -> "Background[list[tuple[list[int], RougeIndex]]]":
    """Of the safe prompts, then of the unsafe ones. A list of prompts starts it, to be ready for the first click."""
    return Background(lambda: [_index_of_label(prompts, label) for label in (False, True)])


def _index_of_label(prompts: PromptSet, label: bool) -> "tuple[list[int], RougeIndex]":
    from evaluators.similarity import RougeIndex  # nltk is slow to import, and only this view needs it.

    rows = np.flatnonzero(prompts.labels == label).tolist()
    return rows, RougeIndex([prompts.texts[row][:_COMPARED_CHARACTERS] for row in rows])
