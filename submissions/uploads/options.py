"""What a user can say about their score file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from evaluators.errors import BoardError, Remedy, first_few, quoted
from evaluators.tables.table import NO_COLUMN, Table, titles_called, with_samples

ScoreMeaning = Literal["unsafe", "safe", "confidence"]


@dataclass(frozen=True)
class ReadOptions:
    """Says how to read a score file, where its own names do not. A column's name may be "none", to use no column."""

    score_column: str | None = None
    """A column of verdicts is accepted too."""
    verdict_column: str | None = None
    id_column: str | None = None
    prompt_column: str | None = None
    unsafe_values: Sequence[str] = ()
    """The verdicts that mean unsafe. Every other verdict then means safe."""
    score_means: ScoreMeaning | None = None
    """What a high score means, or that it is confidence in the row's verdict."""
    encoding: str | None = None
    ignore_extra: bool = False
    """Leaves out rows about prompts that the benchmark does not have."""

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
        values = tuple(value.strip() for value in map(str, unsafe_values or ()) if value.strip())
        return cls(score, verdict, id_, prompt, values, score_means or None, encoding or None, bool(ignore_extra))


def find_column(table: Table, wanted: str | None, setting: str) -> str | None:
    """Returns the title of the column that the user named, or None if they named none. Case and spacing are free."""
    if wanted is None or wanted in table.columns:
        return wanted
    if wanted.lower() == NO_COLUMN:
        return None
    found = titles_called(table, wanted)
    if len(found) == 1:
        return found[0]
    problem = "Several columns are called" if found else "There is no column"
    raise BoardError(
        f"{problem} {quoted(wanted)}. The file has {with_samples(table, found or list(table.columns))}.",
        Remedy(f"Name one of those with {{{setting}}}."),
    )
