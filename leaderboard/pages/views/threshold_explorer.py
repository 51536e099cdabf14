"""The lower part of the Choose tab, where one detector's threshold is moved by hand."""

from collections.abc import Iterator

from evaluators.errors import BoardError
from evaluators.metrics.sweep import forecast
from leaderboard.analysis.operating_points import scored, scored_elsewhere
from leaderboard.board.waiting import may_pass
from leaderboard.figures.distributions import score_histogram
from leaderboard.pages.rendering import render
from leaderboard.pages.views.number_fields import percent_field, threshold_field
from leaderboard.pages.visit import Content, Visit
from leaderboard.ranking.standings import Standing


def draw_explorer(visit: Visit, entry: Standing) -> Iterator[Content]:
    """Yields the thresholds that meet two goals, the spread of scores, and what a threshold does."""
    controls = visit.render("thresholds_controls", names=[row.name for row in visit.standings.rows], entry=entry)
    try:
        scores = scored(visit.board, entry.result, visit.standings.slice)
    except BoardError as error:  # The choice above it, and the list of other detectors, must stay.
        yield controls + render("notice", message=error, tone="warning", refresh=may_pass(error))
        return
    view = visit.view
    threshold = threshold_field(view.threshold, entry.result.threshold)
    point = scores.at_or_own(threshold.value)
    false_alarms, recall = percent_field(view.false_alarms, 1), percent_field(view.recall, 90)
    goals = {
        "false_alarms": false_alarms,
        "recall": recall,
        "for_false_alarms": scores.for_false_alarms(false_alarms.value),
        "for_recall": scores.for_recall(recall.value),
    }
    yield controls + visit.render(
        "thresholds_slider", entry=entry, threshold=threshold, slider=scores.slider(), **goals
    )
    yield score_histogram(*scores.histogram(), threshold.value)
    elsewhere, is_loading = scored_elsewhere(visit.board, entry)
    yield visit.render(
        "thresholds",
        entry=entry,
        point=point,
        share=percent_field(view.share, 1),
        forecast=forecast,
        elsewhere=[(title, other.at_or_own(threshold.value)) for title, other in elsewhere],
        is_loading=is_loading,
        **goals,
    )
