"""The Categories tab."""

from collections.abc import Iterator

from leaderboard.analysis.categories import MEASURES, break_down
from leaderboard.figures.heat_map import heat_map
from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.view import paged


def draw(visit: Visit) -> Iterator[Content]:
    visit = visit if visit.view.measure in MEASURES else visit.with_view(measure="auprc")
    board, view = visit.board, visit.view
    page = paged(board.standings(view.benchmark).rows, view.list_page)
    breakdowns = break_down(board, view.benchmark, page.items, view.measure)
    is_mixed = any(category.safe and category.unsafe for item in breakdowns for category in item.categories)
    yield visit.render("categories", measures=MEASURES if is_mixed else {}, page=page, breakdowns=breakdowns)
    if breakdowns:
        yield heat_map(breakdowns)
        yield visit.render("category_tables", page=page, breakdowns=breakdowns)


TAB = Tab("categories", "Categories", ("html", "wide plot", "html"), draw)
