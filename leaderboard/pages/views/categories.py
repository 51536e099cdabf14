"""The Leaderboard's view by category."""

from collections.abc import Iterator

from leaderboard.analysis.categories import MEASURES, break_down
from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.view import paged


def draw(visit: Visit) -> Iterator[Content]:
    visit = visit.in_the_picked_suite().on_a_known_slice(visit.view.entry).with_known("measure", MEASURES)
    visit = visit.with_view(measure=visit.view.measure or "auprc")
    board, view = visit.board, visit.view
    page = paged(visit.standings.rows, view.list_page)
    if view.slice and page.items:
        board.datasets.slices(view.benchmark, view.slice)  # No record holds a slice's categories, so this must load.
    breakdowns = break_down(board, view.benchmark, page.items, view.measure, view.slice)
    is_mixed = any(category.safe and category.unsafe for item in breakdowns for category in item.categories)
    yield visit.render("categories.controls", measures=MEASURES if is_mixed else {}, page=page, breakdowns=breakdowns)
    if breakdowns:
        yield visit.render("categories.tables", page=page, breakdowns=breakdowns)


TAB = Tab("categories", "Categories", ("html", "html"), draw)
