"""The Entry tab."""

from collections.abc import Iterator

from leaderboard.analysis.entries import current_results, entry_names, repeating_command, visible_entry
from leaderboard.pages.visit import Content, Tab, Visit


def draw(visit: Visit) -> Iterator[Content]:
    board, names = visit.board, entry_names(visit.board)
    leaders = [row.name for row in board.standings(visit.view.benchmark).rows[:1]]
    name = visit.view.entry or next(iter(leaders + names), "")
    known = board.ledger().entry(name)
    yield visit.with_view(entry=known.results[-1].entry.name if known.results else name).render(
        "entry_controls", names=names, entry=known
    )
    if name:
        entry = visible_entry(board, name)
        yield visit.render(
            "entry",
            entry=entry,
            details=entry.results[-1].entry,
            results=[
                (result, standing, repeating_command(result)) for result, standing in current_results(board, entry)
            ],
            is_shipped=board.desk.is_reserved(name),
        )


TAB = Tab("entry", "Entry", ("html", "html"), draw)
