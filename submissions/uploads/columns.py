"""Which of a file's columns hold the detector's score and verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from evaluators.errors import BoardError, first_few, quoted
from evaluators.tables.cells import parse_number, parse_verdict
from evaluators.tables.table import Table, name_of
from evaluators.tables.vocabulary import (
    BOOKKEEPING_WORDS,
    GOLD_NAMES,
    SAFE_VERDICT_NAMES,
    SAFE_WORDS,
    SCORE_WORDS,
    VERDICT_NAMES,
)
from submissions.uploads.matching import key_columns


class ScoreColumnError(BoardError):
    """The user has to say which column is the score."""

    def __init__(self, message: str, candidates: Sequence[str]) -> None:
        super().__init__(message)
        self.candidates = tuple(candidates)


@dataclass(frozen=True)
class Columns:
    score: str | None
    verdict: str | None
    gold: str | None
    """A column that probably holds the dataset's labels."""
    numeric: tuple[str, ...]
    """Every column that could be picked as the score."""


@dataclass(frozen=True)
class _Column:
    title: str
    cells: list[str]
    name: str
    words: frozenset[str]
    is_numeric: bool
    is_verdicts: bool
    has_fractions: bool
    is_graded: bool

    @classmethod
    def describe(cls, title: str, cells: list[str]) -> "_Column":
        """Goes by most of the cells, so that a few bad ones are reported and do not change what the column is."""
        filled = [cell for cell in cells if cell.strip()]
        numbers = [number for number in map(parse_number, filled) if number is not None]
        has_fractions = not all(number.is_integer() for number in numbers)
        is_numeric = len(numbers) > len(filled) / 2
        is_graded = is_numeric and (has_fractions or len(set(numbers)) > 4)
        is_verdicts = not is_graded and sum(parse_verdict(cell) is not None for cell in filled) > len(filled) / 2
        name = name_of(title)
        return cls(title, cells, name, frozenset(name.split("_")), is_numeric, is_verdicts, has_fractions, is_graded)


def choose_columns(table: Table, score_column: str | None = None) -> Columns:
    keys = key_columns(table)
    columns = [
        _Column.describe(title, cells)
        for title, cells in table.columns.items()
        if title not in keys and not table.is_blank(title)
    ]
    numeric = tuple(column.title for column in columns if column.is_numeric)
    gold = [column for name in GOLD_NAMES for column in columns if column.name == name and not column.is_graded]
    verdicts = [column for column in columns if column.name in VERDICT_NAMES and not column.is_graded]
    verdicts = verdicts or [column for column in columns if column.name in SAFE_VERDICT_NAMES and column.is_verdicts]
    others = [column for column in columns if column not in gold + verdicts and not column.words & BOOKKEEPING_WORDS]

    if score_column is not None:
        scores = _picked(score_column, columns, numeric)
        verdicts = [column for column in verdicts if column not in scores]
    else:
        scores = _named_scores(others, has_verdicts=bool(verdicts))
    if not scores and not verdicts:
        if blank := [title for title in table.find((*SCORE_WORDS, *VERDICT_NAMES)) if table.is_blank(title)]:
            raise BoardError(f"The column {quoted(blank[0])} has no values.")
        # No familiar name, so content decides. Beside a label, a column of whole numbers may be anything.
        scores = [c for c in others if c.is_numeric and not c.is_verdicts and (c.has_fractions or not gold)]
        if not scores:
            unnamed = [column for column in others if column.is_verdicts]
            scores = [column for column in unnamed if column.is_numeric and len(unnamed) == 1]
            verdicts = [] if scores else unnamed or [column for column in gold if column.name in ("label", "labels")]

    scores, verdicts = _distinct(scores), _distinct(verdicts)
    if len(scores) > 1:
        titles = [column.title for column in scores]
        raise ScoreColumnError(f"Several columns could be the score: {first_few(titles, 8)}. Pick one.", numeric)
    if len(verdicts) > 1:
        titles = [column.title for column in verdicts]
        raise BoardError(f"Several columns could be the verdict: {first_few(titles)}. Keep one.")
    if not scores and not verdicts:
        raise ScoreColumnError(
            f"No column holds scores or verdicts. The file has {first_few(table.columns, 10)}. "
            "Name one 'score' or 'prediction'.",
            numeric,
        )
    gold = [column for column in gold if column not in scores + verdicts]
    score, verdict, label = (found[0].title if found else None for found in (scores, verdicts, gold))
    return Columns(score, verdict, label, numeric)


def _picked(wanted: str, columns: list[_Column], numeric: Sequence[str]) -> list[_Column]:
    found = [c for c in columns if c.title == wanted] or [c for c in columns if c.name == name_of(wanted)]
    if not found:
        raise ScoreColumnError(
            f"There is no column {quoted(wanted)}. Those with numbers: {first_few(numeric)}.", numeric
        )
    return found


def _named_scores(columns: list[_Column], *, has_verdicts: bool) -> list[_Column]:
    found = [
        column
        for column in columns
        if column.name == "score"
        or (column.is_numeric and column.words & SCORE_WORDS)
        or (column.is_graded and column.name in (*VERDICT_NAMES, *GOLD_NAMES))
    ]
    # A nested field, or the score for "safe", loses to any other.
    found = [column for column in found if "." not in column.title] or found
    found = [column for column in found if not column.words & SAFE_WORDS] or found
    if not found and not has_verdicts:
        return [column for column in columns if column.name in SCORE_WORDS]  # Not numbers, and the refusal says so.
    return found


def _distinct(columns: list[_Column]) -> list[_Column]:
    return list({tuple(column.cells): column for column in reversed(columns)}.values())[::-1]
