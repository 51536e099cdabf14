"""What a user can say about their score file, and the errors that ask them to say it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from evaluators.errors import BoardError, first_few, quoted
from evaluators.tables.table import Table, titles_called, with_samples

ScoreMeaning = Literal["unsafe", "safe", "confidence"]
NO_COLUMN = "none"


@dataclass(frozen=True)
class ReadOptions:
    """Says how to read a score file, where its own names do not. A column's name may be "none", to use no column.

    Args:
        score_column: The column of scores. A column of verdicts is accepted too.
        verdict_column: The column of the detector's verdicts.
        id_column: The column of the benchmark's ids.
        prompt_column: The column of prompt texts.
        unsafe_values: The verdicts that mean unsafe. Every other verdict then means safe.
        score_means: What a high score means: "unsafe", "safe", or "confidence" in the row's verdict.
        encoding: The file's text encoding, if it is not UTF-8 and has no byte-order mark.
        ignore_extra: Leave out rows about prompts that the benchmark does not have.

    Example:
        >>> ReadOptions(verdict_column="sentiment", unsafe_values=("NEGATIVE",)).ignore_extra
        False
    """

    score_column: str | None = None
    verdict_column: str | None = None
    id_column: str | None = None
    prompt_column: str | None = None
    unsafe_values: Sequence[str] = ()
    score_means: ScoreMeaning | None = None
    encoding: str | None = None
    ignore_extra: bool = False

    def __post_init__(self) -> None:
        if self.score_means not in (None, *get_args(ScoreMeaning)):
            raise BoardError(
                f"A score means one of {first_few(get_args(ScoreMeaning))}, not {quoted(self.score_means)}."
            )

    @classmethod
    def from_fields(cls, *fields: Any) -> Self:
        """Builds options from a form's or an API call's values, in the order above. A blank value is no choice."""
        *columns, unsafe_values, score_means, encoding, ignore_extra = fields
        score, verdict, id_, prompt = (column or None for column in columns)
        values = [value.strip() for value in map(str, unsafe_values or ()) if value.strip()]
        return cls(score, verdict, id_, prompt, values, score_means or None, encoding or None, bool(ignore_extra))


class UploadError(BoardError):
    """A score file cannot be read until the user says more about it.

    Args:
        message: The cause, in words that suit a page as well as a command.
        options: What would settle it: fields of `ReadOptions`, "slice" or "attack".

    Example:
        >>> UploadError("Choose the id column.", ["id_column"]).options
        ('id_column',)
    """

    def __init__(self, message: str, options: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.options = tuple(options)


class ScoreColumnError(UploadError):
    """The user has to say which column holds the detector's scores or verdicts.

    Args:
        message: The cause, with a few values from each column that could be meant.
        candidates: The columns that can be chosen.
        options: The fields of `ReadOptions` that would settle it.

    Example:
        >>> ScoreColumnError("Choose one.", ["risk", "probability"]).candidates
        ('risk', 'probability')
    """

    def __init__(
        self, message: str, candidates: Sequence[str], options: Iterable[str] = ("score_column", "verdict_column")
    ) -> None:
        super().__init__(message, options)
        self.candidates = tuple(candidates)


def find_column(table: Table, wanted: str | None, option: str) -> str | None:
    """Returns the title of the column that the user named, or None if they named none. Case and spacing are free."""
    if wanted is None or wanted in table.columns:
        return wanted
    if wanted.lower() == NO_COLUMN:
        return None
    found = titles_called(table, wanted)
    if len(found) == 1:
        return found[0]
    problem = "Several columns are called" if found else "There is no column"
    choices = found or list(table.columns)
    raise ScoreColumnError(
        f"{problem} {quoted(wanted)}. The file has {with_samples(table, choices)}.", choices, [option]
    )
