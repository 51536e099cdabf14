"""Numbers that a visitor types into a view. What is not a fitting number is named, and the default is used."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from evaluators.errors import quoted
from evaluators.tables.cells import parse_number
from leaderboard.formatting import threshold_text

Value = TypeVar("Value")


@dataclass(frozen=True)
class NumberField(Generic[Value]):
    """The number in use, with the text that the field shows and the default that stands in when it is empty."""

    value: Value
    text: str
    placeholder: str
    problem: str = ""


def percent_field(text: str, default: int) -> NumberField[float]:
    """Returns a field that is typed in percent. Its value is a share from 0 to 1."""
    number = parse_number(text.strip().removesuffix("%"))
    if number is not None and 0 <= number <= 100:
        return NumberField(number / 100, text, str(default))
    problem = f"{quoted(text)} is not a number from 0 to 100, so these figures are for {default}%."
    return NumberField(default / 100, text or str(default), str(default), problem if text.strip() else "")


def threshold_field(text: str, own: float | None) -> NumberField[float | None]:
    """Returns the field for a threshold. Its value is None where the detector's own verdicts count."""
    number, default = parse_number(text), threshold_text(own)
    if number is not None:
        return NumberField(number, text, default)
    problem = f"{quoted(text)} is not a number, so these figures are for the detector's default ({default})."
    return NumberField(own, text or ("" if own is None else default), default, problem if text.strip() else "")
