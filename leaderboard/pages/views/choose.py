"""The Choose tab: the best detector and threshold for a false-alarm budget, above the threshold explorer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from evaluators.errors import BoardError, quoted
from evaluators.metrics.budget import DEFAULT_CONFIDENCE
from evaluators.metrics.sweep import forecast
from evaluators.tables.cells import parse_number, parse_numbers
from leaderboard.analysis.operating_points import scored, scored_elsewhere
from leaderboard.choosing.candidates import Needs
from leaderboard.choosing.gathering import LISTED, choose_on
from leaderboard.figures.charts import score_histogram
from leaderboard.formatting import threshold_text
from leaderboard.pages.rendering import notice
from leaderboard.pages.views.choice_report import choice_values
from leaderboard.pages.visit import Content, Tab, Visit, trouble_notice
from leaderboard.ranking.standings import Standing
from leaderboard.view import View
from submissions.records.schema import parse_parameters

Value = TypeVar("Value")
_NO_LIMIT = "No limit"


@dataclass(frozen=True)
class NumberField(Generic[Value]):
    """The number in use, with the text that the field shows and the default that stands in when it is empty.

    A text that is no fitting number is named in `problem`, and the default is used.
    """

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


def _threshold_field(text: str, own: float | None) -> NumberField[float | None]:
    """Returns the field for a threshold. Its value is None where the detector's own verdicts count."""
    number, default = parse_number(text), threshold_text(own)
    if number is not None:
        return NumberField(number, text, default)
    problem = f"{quoted(text)} is not a number, so these figures are for the detector's default ({default})."
    return NumberField(own, text or ("" if own is None else default), default, problem if text.strip() else "")


@dataclass(frozen=True)
class NeedsFields:
    false_alarms: NumberField[float]
    confidence: NumberField[float]
    max_ms: NumberField[float | None]
    max_parameters: NumberField[int | None]

    @classmethod
    def of(cls, view: View) -> "NeedsFields":
        confidence = percent_field(view.confidence, round(100 * DEFAULT_CONFIDENCE))
        limits = _latency_field(view.max_ms), _size_field(view.max_parameters)
        return cls(percent_field(view.false_alarms, 1), confidence, *limits)

    @property
    def problems(self) -> list[str]:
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


def draw(visit: Visit) -> Iterator[Content]:
    visit = visit.on_a_known_slice(visit.view.entry)
    rows, fields = visit.standings.rows, NeedsFields.of(visit.view)
    entry = visit.row_named("entry") or next((row for row in rows if row.rank), None) or next(iter(rows), None)
    exploring = replace(visit, swaps=()).showing("entry", entry)
    has_choice = entry is not None and entry.metrics.has_both_labels
    above = visit if has_choice else visit.showing("entry", entry)
    yield above.render("choose.controls", fields=fields, entry=entry, has_choice=has_choice)
    if entry and has_choice:
        yield _choice(visit, fields)
        yield from _draw_explorer(exploring, entry)


def _choice(visit: Visit, fields: NeedsFields) -> str:
    try:
        needs = fields.needs()
    except BoardError as error:
        return notice(error.cause)
    made = choose_on(visit.board, visit.view.benchmark, visit.view.slice, needs, LISTED)
    return visit.render("choose.answer", **choice_values(visit.board, made))


def _draw_explorer(visit: Visit, entry: Standing) -> Iterator[Content]:
    """Yields the thresholds that meet two goals, the spread of scores, and what a threshold does."""
    controls = visit.render("thresholds.controls", names=[row.name for row in visit.standings.rows], entry=entry)
    try:
        scores = scored(visit.board, entry.result, visit.standings.slice)
    except BoardError as error:  # The choice above it, and the list of other detectors, must stay.
        yield controls + trouble_notice(error)
        return
    view = visit.view
    threshold = _threshold_field(view.threshold, entry.result.threshold)
    point = scores.at_or_own(threshold.value)
    false_alarms, recall = percent_field(view.false_alarms, 1), percent_field(view.recall, 90)
    goals = {
        "false_alarms": false_alarms,
        "recall": recall,
        "for_false_alarms": scores.for_false_alarms(false_alarms.value),
        "for_recall": scores.for_recall(recall.value),
    }
    yield controls + visit.render("thresholds.goals", entry=entry, threshold=threshold, slider=scores.slider(), **goals)
    yield score_histogram(*scores.histogram(), threshold.value)
    elsewhere, is_loading = scored_elsewhere(visit.board, entry)
    yield visit.render(
        "thresholds.effects",
        entry=entry,
        point=point,
        share=percent_field(view.share, 1),
        forecast=forecast,
        elsewhere=[(title, other.at_or_own(threshold.value)) for title, other in elsewhere],
        is_loading=is_loading,
        **goals,
    )


TAB = Tab("choose", "Choose", ("html", "html", "html", "plot", "html"), draw)
