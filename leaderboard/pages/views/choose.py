"""The Choose tab: the best detector and threshold for a false-alarm budget, above the threshold explorer."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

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

_NO_LATENCY = "a plain number of milliseconds above 0, so there is no limit on latency"
_NO_SIZE = "a size with its unit, such as 135M or 7B, so there is no limit on size"


@dataclass(frozen=True)
class NumberField:
    """The number in use, with the text that the field shows and the default that stands in when it is empty.

    A text that is no fitting number is named in `problem`, and the default is used.
    """

    value: Any
    text: str
    placeholder: str
    problem: str = ""


def _field(text: str, number: float | None, fault: str, default: Any = None, shown: str = "No limit") -> NumberField:
    if number is not None:
        return NumberField(number, text, shown)
    problem = f"{quoted(text)} is not {fault}." if text.strip() else ""
    return NumberField(default, text or ("" if default is None else shown), shown, problem)


def percent_field(text: str, default: int) -> NumberField:
    """Returns a field that is typed in percent. Its value is a share from 0 to 1."""
    number = parse_number(text.strip().removesuffix("%"))
    share = number / 100 if number is not None and 0 <= number <= 100 else None
    fault = f"a number from 0 to 100, so these figures are for {default}%"
    return _field(text, share, fault, default / 100, str(default))


def _threshold_field(text: str, own: float | None) -> NumberField:
    """Its value is None where the detector's own verdicts count."""
    fault = f"a number, so these figures are for the detector's default ({threshold_text(own)})"
    return _field(text, parse_number(text), fault, own, threshold_text(own))


def _needs_fields(view: View) -> dict[str, NumberField]:
    """Returns a field for each of the `Needs`, by its name."""
    latency = size = None
    with suppress(BoardError):  # "1,000" could be one millisecond or a thousand.
        (number,) = parse_numbers([view.max_ms.strip().removesuffix("ms")])
        latency = number if number and number > 0 else None
    with suppress(BoardError):
        size = parse_parameters(view.max_parameters)
    return {
        "max_false_alarms": percent_field(view.false_alarms, 1),
        "confidence": percent_field(view.confidence, round(100 * DEFAULT_CONFIDENCE)),
        "max_ms": _field(view.max_ms, latency, _NO_LATENCY),
        "max_parameters": _field(view.max_parameters, size, _NO_SIZE),
    }


def needs_in(view: View) -> Needs:
    """Raises BoardError if the budget or the confidence is 0 or 100%."""
    return Needs(**{name: field.value for name, field in _needs_fields(view).items()})


def draw(visit: Visit) -> Iterator[Content]:
    visit = visit.on_a_known_slice(visit.view.entry)
    rows = visit.standings.rows
    entry = visit.row_named("entry") or next((row for row in rows if row.rank), None) or next(iter(rows), None)
    exploring = replace(visit, swaps=()).showing("entry", entry)
    has_choice = entry is not None and entry.metrics.has_both_labels
    above = visit if has_choice else visit.showing("entry", entry)
    yield above.render("choose.controls", fields=_needs_fields(visit.view), entry=entry, has_choice=has_choice)
    if entry and has_choice:
        yield _choice(visit)
        yield from _draw_explorer(exploring, entry)


def _choice(visit: Visit) -> str:
    try:
        needs = needs_in(visit.view)
    except BoardError as error:
        return notice(error.cause)  # Its remedy is about shares, and these fields are in percent.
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
