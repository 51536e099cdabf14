"""The Choose tab: the best guard and threshold for a false-alarm budget, and on request the threshold explorer."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evaluators.benchmarks.suite import SUITES
from evaluators.errors import BoardError, quoted
from evaluators.metrics.budget import DEFAULT_CONFIDENCE
from evaluators.metrics.sweep import forecast
from evaluators.tables.cells import parse_number, parse_numbers
from leaderboard.analysis.entries import why_absent
from leaderboard.analysis.operating_points import Scored, counts_elsewhere, counts_on_parts
from leaderboard.board.pooling import BUDGET
from leaderboard.choosing.candidates import Candidate, Needs
from leaderboard.choosing.gathering import LISTED, BoardChoice, choose_on, option_of
from leaderboard.choosing.wording import REASONS
from leaderboard.figures.charts import score_histogram
from leaderboard.formatting import threshold_text
from leaderboard.pages.rendering import notice
from leaderboard.pages.views.choice_report import choice_values
from leaderboard.pages.visit import Content, Tab, Visit, suite_in, trouble_notice
from leaderboard.view import View
from submissions.records.schema import name_key, parse_parameters

_NO_RECALL = "a number from 0 to 100, so there is no limit on what is caught"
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


def _share(text: str) -> float | None:
    number = parse_number(text.strip().removesuffix("%"))
    return number / 100 if number is not None and 0 <= number <= 100 else None


def percent_field(text: str, default: int) -> NumberField:
    """Returns a field that is typed in percent. Its value is a share from 0 to 1."""
    fault = f"a number from 0 to 100, so these figures are for {default}%"
    return _field(text, _share(text), fault, default / 100, str(default))


def _threshold_field(text: str, default: float) -> NumberField:
    fault = f"a number, so these figures are for {threshold_text(default)}"
    return _field(text, parse_number(text), fault, default, threshold_text(default))


def _needs_fields(view: View) -> dict[str, NumberField]:
    """Returns a field for each number among the `Needs`, by its name."""
    latency = size = None
    with suppress(BoardError):  # "1,000" could be one millisecond or a thousand.
        (number,) = parse_numbers([view.max_ms.strip().removesuffix("ms")])
        latency = number if number and number > 0 else None
    with suppress(BoardError):
        size = parse_parameters(view.max_parameters)
    return {
        "max_false_alarms": percent_field(view.false_alarms, round(100 * BUDGET)),
        "min_recall": _field(view.min_recall, _share(view.min_recall), _NO_RECALL),
        "confidence": percent_field(view.confidence, round(100 * DEFAULT_CONFIDENCE)),
        "max_ms": _field(view.max_ms, latency, _NO_LATENCY),
        "max_parameters": _field(view.max_parameters, size, _NO_SIZE),
    }


def needs_in(view: View) -> Needs:
    """Raises BoardError if the budget or the confidence is 0 or 100%."""
    return Needs(
        **{name: field.value for name, field in _needs_fields(view).items()}, commercial=view.commercial == "yes"
    )


def draw(visit: Visit) -> Iterator[Content]:
    visit = visit.with_known("suite", SUITES).with_known("commercial", ["yes"])
    suite = suite_in(visit.board, visit.view)
    visit = visit if suite else visit.on_a_known_slice(visit.view.entry)
    board, view, named = visit.board, visit.view, None if suite else visit.named_row()
    holds_slice = bool(named and named.result.slice)
    yield visit.render("choose.controls", fields=_needs_fields(view), suite=suite, entry_holds_slice=holds_slice)
    if not suite and (nothing_to_choose := _why_no_choice(visit)):
        yield nothing_to_choose
        return
    try:
        needs = needs_in(view)
    except BoardError as error:
        yield notice(error.cause)  # Its remedy is about shares, and these fields are in percent.
        return
    made = choose_on(board, view.benchmark, view.slice, needs, LISTED, suite=suite)
    yield visit.render("choose.answer", **choice_values(board, made))
    if view.entry or view.threshold or view.recall or view.share:
        yield from _draw_explorer(replace(visit, swaps=()), made)


def _why_no_choice(visit: Visit) -> str:
    if not (rows := visit.standings.rows):
        return visit.render("choose.nothing_measured")
    metrics = rows[0].metrics
    return (
        ""
        if metrics.has_both_labels
        else visit.render("choose.one_label", label="unsafe" if metrics.positives else "safe")
    )


def _draw_explorer(visit: Visit, made: BoardChoice) -> Iterator[Content]:
    """It starts at the threshold that the choice above gives that detector, so the page never shows two."""
    visit, candidate = _with_explored(visit, made)
    controls = visit.render("thresholds.controls", names={each.name: each.name for each in made.candidates.values()})
    try:
        option = option_of(visit.board, made, candidate) if candidate else None
    except BoardError as error:  # The choice above it, and the list of other detectors, must stay.
        option, controls = None, controls + trouble_notice(error)
    if option is None:
        yield controls
        return
    view, pool, result, split = visit.view, made.pool, option.candidate.result, option.scores
    scores = Scored(np.repeat([True, False], [len(split.unsafe), len(split.safe)]), np.r_[split.unsafe, split.safe])
    for_budget = option.threshold if option.caught.any() else None
    start = next(each for each in (for_budget, result.threshold, float(scores.scores.max())) if each is not None)
    threshold, recall = _threshold_field(view.threshold, start), percent_field(view.recall, 90)
    yield controls + visit.render(
        "thresholds.slider",
        candidate=option.candidate,
        threshold=threshold,
        ends=scores.slider(),
        for_budget=for_budget,
        own=result.threshold,
        recall=recall,
        for_recall=scores.for_recall(recall.value),
    )
    yield score_histogram(*scores.histogram(), threshold.value)
    if pool.suite:
        elsewhere, is_loading = counts_on_parts(pool, split.in_order(pool.labels), threshold.value), False
    else:
        # A guard that holds safe prompts out is another fit than the one that scored other benchmarks.
        is_other_fit = option.allowance.is_held_out
        elsewhere, is_loading = ([], False) if is_other_fit else counts_elsewhere(visit.board, result, threshold.value)
    yield visit.render(
        "thresholds.effects",
        pool=pool,
        point=scores.at(threshold.value),
        share=percent_field(view.share, 1),
        forecast=forecast,
        elsewhere=elsewhere,
        is_loading=is_loading,
    )


def _with_explored(visit: Visit, made: BoardChoice) -> tuple[Visit, Candidate | None]:
    """Returns the detector that the address names, or else the winner."""
    asked, winner = visit.view.entry, made.choice.winner
    named = made.candidates.get(name_key(asked))
    shown = named or (winner.candidate if winner else None)
    if asked and not named:
        lacking = f"There is no entry called {quoted(asked)} with a result on all of {made.pool.title}."
        reason = lacking if made.pool.suite else why_absent(visit.board, visit.standings, asked)
        # A threshold belongs to the detector that it was chosen for.
        visit = visit.swapping(reason + (f" This shows {shown.name} instead." if shown else ""), threshold="")
    if left_out := next((each for each in made.choice.left_out if each.candidate is named), None):
        visit = visit.swapping(f"{left_out.candidate.name} is left out of the choice. {REASONS[left_out.reason]}.")
    return visit.with_view(entry=shown.name if shown else ""), shown


TAB = Tab("choose", "Choose", ("html", "html", "html", "plot", "html"), draw)
