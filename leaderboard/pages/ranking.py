"""The Leaderboard tab."""

from collections.abc import Iterator
from dataclasses import replace

from evaluators.benchmarks.loading import drift_warning
from evaluators.errors import BoardError
from leaderboard.analysis.rank_ranges import leader_ranges
from leaderboard.figures.ranking import ranking_chart
from leaderboard.library import StillLoadingError
from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.table.building import build_table
from leaderboard.table.columns import OPTIONAL_COLUMNS
from leaderboard.view import paged

_CHARTED = 15
_WAIT_SECONDS = 0.03


def draw(visit: Visit) -> Iterator[Content]:
    visit, slices, _ = visit.on_a_rankable_slice()
    board, view = visit.board, visit.view
    table = build_table(board, view)
    notices, pending = board.notices(), board.store.is_loading
    try:
        notices += filter(None, [drift_warning(board.library.prompts(view.benchmark, _WAIT_SECONDS))])
        table = replace(table, rank_ranges=leader_ranges(board, table.standings, _WAIT_SECONDS))
    except TimeoutError:
        pending = True
    except BoardError as error:
        notices.append(f"{error} Stored results still show, without ranges of ranks.")
        pending |= isinstance(error, StillLoadingError)

    page = paged(table.blocks[0].rows, view.list_page)
    ranked = [(row.name, row.cells[view.benchmark].metrics) for row in page.items if row.rank][:_CHARTED]
    yield visit.render(
        "ranking",
        table=table,
        page=page,
        slices=slices,
        notices=notices,
        pending=pending,
        optional_columns=OPTIONAL_COLUMNS,
        charted=len(ranked),
    )
    yield ranking_chart([(name, metrics) for name, metrics in ranked if metrics]) if ranked else None


TAB = Tab("leaderboard", "Leaderboard", ("html", "plot"), draw)
