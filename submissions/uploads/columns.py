"""Which of a file's columns hold the detector's score and verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from evaluators.errors import BoardError, first_few, quoted
from evaluators.tables.cells import parse_number, parse_verdict
from evaluators.tables.table import Table, name_of
from evaluators.tables.vocabulary import (
    BOOKKEEPING_WORDS,
    GOLD_NAMES,
    GOLD_OR_VERDICT_NAMES,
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
    passed_over: tuple[str, ...]
    """Columns of fractions that may have been meant as the score, where only verdicts are read."""


@dataclass(frozen=True, eq=False)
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
        has_levels = len(set(numbers)) > 4 or (len(set(numbers)) > 2 and sum(n > 1 for n in numbers) > len(filled) / 10)
        is_graded = is_numeric and (has_fractions or has_levels)
        is_verdicts = not is_graded and sum(parse_verdict(cell) is not None for cell in filled) > len(filled) / 2
        name = name_of(title)
        return cls(title, cells, name, frozenset(name.split("_")), is_numeric, is_verdicts, has_fractions, is_graded)

    @property
    def is_bookkeeping(self) -> bool:
        return bool(self.words & BOOKKEEPING_WORDS) and not (self.words & SCORE_WORDS and self.is_graded)


def choose_columns(table: Table, is_gold: Callable[[str], bool], score_column: str | None = None) -> Columns:
    """`is_gold` says whether a column repeats the benchmark's labels."""
    keys = key_columns(table)
    columns = [
        _Column.describe(title, cells)
        for title, cells in table.columns.items()
        if title not in keys and not table.is_blank(title)
    ]
    numeric = tuple(column.title for column in columns if column.is_numeric)
    gold = _named(columns, GOLD_NAMES) + [c for c in _named(columns, GOLD_OR_VERDICT_NAMES) if is_gold(c.title)]
    verdicts = _named_verdicts([column for column in columns if column not in gold])
    others = [column for column in columns if column not in gold + verdicts and not column.is_bookkeeping]

    if score_column is not None:
        scores = _picked(score_column, columns, numeric)
        verdicts = [column for column in verdicts if column not in scores]
    else:
        scores = _named_scores(others, has_verdicts=bool(verdicts))
    if not scores and not verdicts:
        if blank := [title for title in table.find((*SCORE_WORDS, *VERDICT_NAMES)) if table.is_blank(title)]:
            raise BoardError(f"The column {quoted(blank[0])} has no values.")
        scores, verdicts = _by_content(others, gold, is_gold)

    scores, verdicts = _distinct(scores), _distinct(verdicts)
    if len(scores) > 1:
        titles = [column.title for column in scores]
        raise ScoreColumnError(f"Several columns could be the score: {first_few(titles, 8)}. Pick one.", numeric)
    if len(verdicts) > 1:
        titles = [column.title for column in verdicts]
        raise BoardError(f"Several columns could be the verdict: {first_few(titles)}. Keep one.")
    if not scores and not verdicts:
        labels = "".join(f" {quoted(c.title)} is identical to the gold labels." for c in gold[:1] if is_gold(c.title))
        raise ScoreColumnError(
            f"No column holds scores or verdicts. The file has {first_few(table.columns, 10)}.{labels} "
            "Name the detector's column 'score' or 'prediction'.",
            numeric,
        )
    gold = [column for column in gold if column not in scores + verdicts]
    score, verdict, label = (found[0].title if found else None for found in (scores, verdicts, gold))
    passed_over = tuple(column.title for column in others if column.is_numeric and column.has_fractions and not scores)
    return Columns(score, verdict, label, numeric, passed_over)


def _named(columns: list[_Column], names: Sequence[str]) -> list[_Column]:
    return [column for name in names for column in columns if column.name == name and not column.is_graded]


def _named_verdicts(columns: list[_Column]) -> list[_Column]:
    nested = [c for c in columns if c.is_verdicts and name_of(c.title.rpartition(".")[2]) in VERDICT_NAMES]
    opposite = [column for column in _named(columns, SAFE_VERDICT_NAMES) if column.is_verdicts]
    return _named(columns, VERDICT_NAMES) or opposite or nested


def _named_scores(columns: list[_Column], *, has_verdicts: bool) -> list[_Column]:
    found = [
        column
        for column in columns
        if column.name == "score"
        or (column.is_numeric and column.words & SCORE_WORDS)
        or (column.is_graded and column.name in (*VERDICT_NAMES, *GOLD_NAMES))
    ]
    if not found and not has_verdicts:
        return [column for column in columns if column.name in SCORE_WORDS]  # Not numbers, and the refusal says so.
    found = [column for column in found if "." not in column.title] or found
    # The score for "safe" loses to another score, and is in doubt beside any other fractions.
    for_unsafe = [column for column in found if not column.words & SAFE_WORDS]
    return for_unsafe or [c for c in columns if c in found or (found and c.is_numeric and c.has_fractions)]


def _by_content(
    others: list[_Column], gold: list[_Column], is_gold: Callable[[str], bool]
) -> tuple[list[_Column], list[_Column]]:
    """Scores and verdicts, where no column has a familiar name."""
    labels = [column for column in gold if column.name in ("label", "labels", *GOLD_OR_VERDICT_NAMES)]
    own_labels = [column for column in labels if not is_gold(column.title)]
    # Beside the detector's own labels, a column of whole numbers may be anything.
    if scores := [c for c in others if c.is_numeric and not c.is_verdicts and (c.has_fractions or not own_labels)]:
        return scores, []
    unnamed = [column for column in others if column.is_verdicts]
    if len(unnamed) == 1 and unnamed[0].is_numeric and not own_labels:
        return unnamed, []
    return [], (own_labels + unnamed) or ([] if others else labels)


def _picked(wanted: str, columns: list[_Column], numeric: Sequence[str]) -> list[_Column]:
    found = [c for c in columns if c.title == wanted] or [c for c in columns if c.name == name_of(wanted)]
    if not found:
        raise ScoreColumnError(
            f"There is no column {quoted(wanted)}. Those with numbers: {first_few(numeric)}.", numeric
        )
    return found


def _distinct(columns: list[_Column]) -> list[_Column]:
    return list({tuple(column.cells): column for column in reversed(columns)}.values())[::-1]
