"""The fields in which a visitor types a budget and limits."""

from dataclasses import dataclass

from evaluators.errors import BoardError, quoted
from evaluators.metrics.budget import DEFAULT_CONFIDENCE
from evaluators.tables.cells import parse_numbers
from leaderboard.choosing.needs import Needs
from leaderboard.pages.views.number_fields import NumberField, percent_field
from leaderboard.view import View
from submissions.records.schema import parse_parameters

_NO_LIMIT = "No limit"


@dataclass(frozen=True)
class NeedsFields:
    """Holds each field's number, with a sentence where the text in the address is no fitting number."""

    false_alarms: NumberField[float]
    confidence: NumberField[float]
    max_ms: NumberField[float | None]
    max_parameters: NumberField[int | None]

    @classmethod
    def of(cls, view: View) -> "NeedsFields":
        """Returns the fields of an address."""
        confidence = percent_field(view.confidence, round(100 * DEFAULT_CONFIDENCE))
        limits = _latency_field(view.max_ms), _size_field(view.max_parameters)
        return cls(percent_field(view.false_alarms, 1), confidence, *limits)

    @property
    def problems(self) -> list[str]:
        """A sentence for each field whose text is not used."""
        fields = (self.false_alarms, self.confidence, self.max_ms, self.max_parameters)
        return [field.problem for field in fields if field.problem]

    def needs(self) -> Needs:
        """Returns the needs, or raises BoardError if the budget or the confidence is 0 or 100%."""
        return Needs(self.false_alarms.value, self.confidence.value, self.max_ms.value, self.max_parameters.value)


def _latency_field(text: str) -> NumberField[float | None]:
    try:
        (number,) = parse_numbers([text.strip().removesuffix("ms")])
    except BoardError:  # "1,000" could be one millisecond or a thousand.
        number = None
    if number is not None and number > 0:
        return NumberField(number, text, _NO_LIMIT)
    problem = f"{quoted(text)} is not a plain number of milliseconds above 0, so there is no limit on latency."
    return NumberField(None, text, _NO_LIMIT, problem if text.strip() else "")


def _size_field(text: str) -> NumberField[int | None]:
    try:
        return NumberField(parse_parameters(text), text, _NO_LIMIT)
    except BoardError:
        problem = f"{quoted(text)} is not a size with its unit, such as 135M or 7B, so there is no limit on size."
        return NumberField(None, text, _NO_LIMIT, problem)
