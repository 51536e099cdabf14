"""The list of the visitor's own entries."""

from collections.abc import Iterator

from leaderboard.analysis.entries import lacking_members
from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.view import paged


def draw(visit: Visit) -> Iterator[Content]:
    """Lists first the entry that was changed last."""
    owner = visit.visitor and visit.visitor.owner
    entries = [each for each in visit.board.ledger().entries.values() if each.results and each.owner == owner]
    page = paged(sorted(entries, key=lambda each: each.history[-1].created_at, reverse=True), visit.view.list_page)
    lacking = lacking_members(visit.board, [each.results[-1].entry.name for each in page.items])
    yield visit.render("own_entries", page=page, lacking=lacking)


TAB = Tab("your-entries", "Your entries", ("html",), draw, is_about_a_benchmark=False)
