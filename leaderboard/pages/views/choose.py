"""The Choose tab: the best detector and threshold for a false-alarm budget, above the threshold explorer."""

from collections.abc import Iterator
from dataclasses import replace

from evaluators.errors import BoardError
from leaderboard.choosing.gathering import LISTED, choose_on
from leaderboard.pages.rendering import notice
from leaderboard.pages.views.choice_report import choice_values
from leaderboard.pages.views.needs_fields import NeedsFields
from leaderboard.pages.views.threshold_explorer import draw_explorer
from leaderboard.pages.visit import Content, Tab, Visit


def draw(visit: Visit) -> Iterator[Content]:
    """Yields the controls, the choice with its evidence, and then the explorer's parts."""
    visit = visit.on_a_known_slice(visit.view.entry)
    rows, fields = visit.standings.rows, NeedsFields.of(visit.view)
    entry = visit.row_named("entry") or next((row for row in rows if row.rank), None) or next(iter(rows), None)
    exploring = replace(visit, swaps=()).showing("entry", entry)
    has_choice = entry is not None and entry.metrics.has_both_labels
    above = visit if has_choice else visit.showing("entry", entry)
    yield above.render("choose_controls", fields=fields, entry=entry, has_choice=has_choice)
    if entry and has_choice:
        yield _choice(visit, fields)
        yield from draw_explorer(exploring, entry)


def _choice(visit: Visit, fields: NeedsFields) -> str:
    try:
        needs = fields.needs()
    except BoardError as error:
        return notice(error)
    made = choose_on(visit.board, visit.view.benchmark, visit.view.slice, needs, LISTED)
    return visit.render("choose", **choice_values(visit.board, made))


TAB = Tab("choose", "Choose", ("html", "html", "html", "plot", "html"), draw)
