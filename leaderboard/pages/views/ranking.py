"""The Leaderboard's first view: a suite's ranking, and beneath it the table of one benchmark with its controls."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import get_args

from evaluators.benchmarks.loading import drift_warning
from evaluators.benchmarks.suite import SUITES
from evaluators.errors import BoardError
from leaderboard.analysis.pooled import pooled_figures
from leaderboard.board.ranks import leader_ranges, suite_standings
from leaderboard.board.waiting import StillLoadingError, may_pass
from leaderboard.figures.charts import SizedEntry, quality_against_size, ranking_chart
from leaderboard.formatting import KIND_TITLES, SOURCE_TITLES, figure, lead_figure
from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.ranking.ranges import lead_sentence
from leaderboard.shipped.runs import RUNS
from leaderboard.table.building import benchmarks_beside, pickable_rows, shown_standings, table_of
from leaderboard.table.model import COLUMNS, OPTIONAL_COLUMNS, OVERALL, BoardTable
from leaderboard.table.rows import count_other_figures
from leaderboard.table.suite_table import SORTS, build_suite_table, in_order, pooled_sentences
from leaderboard.view import paged
from submissions.records.schema import TrainedOn

_CHARTED = 15
_WAIT_SECONDS = 0.03
_NO_TEST = "whether the lead could be chance cannot be tested without the data"
_STILL_TESTING = "whether the lead could be chance is still being worked out"
# Plotly checks every property of a new figure, and most visitors see the same two.
_size_plot = lru_cache(maxsize=8)(quality_against_size)
_ranking_chart = lru_cache(maxsize=8)(ranking_chart)


def draw(visit: Visit) -> Iterator[Content]:
    visit = visit.with_known("suite", SUITES).with_known("source", SOURCE_TITLES).with_known("kind", KIND_TITLES)
    visit = visit.with_known("trained", get_args(TrainedOn)).with_known(
        "suite_sort", [*SORTS, *(f"-{key}" for key in SORTS)]
    )
    # Someone who serves their own prompts has come for those, so a suite is then shown only on request.
    wants_suite = bool(visit.view.suite) or not visit.is_on_an_own_board
    yield from _draw_suite(visit) if wants_suite else ("", None)
    yield from _draw_benchmark(visit.on_a_known_slice())


def _draw_suite(visit: Visit) -> Iterator[Content]:
    standings = suite_standings(visit.board, visit.view.suite or next(iter(SUITES)))
    pooled = pooled_figures(visit.board, standings)
    page = paged(in_order(standings, pooled, visit.view.suite_sort), visit.view.suite_page)
    table = build_suite_table(visit.board, standings, pooled, page.items)
    ranked = standings.ranked
    best = f"a mean AUPRC of {figure(ranked[0].overall)}" if ranked else ""
    lead = lead_sentence([(row.name, row.rank or 0) for row in ranked], best, table.rank_ranges, _NO_TEST)
    sized = [
        SizedEntry(row.name, row.rank, row.parameters, row.cells[OVERALL.key].figures[OVERALL.key], row.kind == "guard")
        for row in table.rows
        if row.rank and row.parameters
    ]
    yield visit.render(
        "suite",
        table=table,
        lead=f"{lead} {pooled_sentences(standings, pooled)}".strip(),
        notices=visit.board.notices(),  # The table below has them too, since a link may open at it.
        is_loading=pooled.is_loading,
        page=page,
        sorts=SORTS,
        lacking={row.name: standings.lacking(row) for row in page.items},
        is_plotted=len(sized) > 1,
        entry_notes=_notes_on(table),
    )
    yield _size_plot(tuple(sized)) if len(sized) > 1 else None


def _draw_benchmark(visit: Visit) -> Iterator[Content]:
    board, view = visit.board, visit.view
    boards = shown_standings(board, view)
    table, standings = table_of(board, view, boards), boards[0]
    notices, pending = [*visit.swaps, *board.notices()], board.store.is_loading
    untested = _NO_TEST
    if loaded := board.datasets.loaded(view.benchmark):
        notices += filter(None, [drift_warning(loaded)])
    for each in (each for each in boards if each.is_provisional):
        notices.append(f"{each.benchmark.title} is still loading. Its rows and ranks below may change when it has.")
        pending = True
    try:
        table = replace(table, rank_ranges=leader_ranges(board, standings, _WAIT_SECONDS))
    except StillLoadingError:
        pending, untested = True, _STILL_TESTING
    except BoardError as error:
        notices.append(f"{error.cause} Stored results still show, without ranges of ranks.")
        pending |= may_pass(error)

    ranked = standings.ranked
    best = f"{lead_figure(ranked[0].metrics)} on {standings.title}" if ranked else ""
    lead = lead_sentence([(row.name, row.rank or 0) for row in ranked], best, table.rank_ranges, untested)
    page = paged(table.blocks[0].rows, view.list_page)
    bars = [row for row in page.items if row.rank and table.measure == "auprc"][:_CHARTED]
    charted = [(row.name, standings.find(row.name).metrics) for row in bars]
    is_listed = any(block.key == "published" for block in table.blocks)
    yield visit.render(
        "ranking",
        table=table,
        standings=standings,
        page=page,
        lead="" if standings.is_provisional else lead,  # The true leader may be among the rows that have yet to load.
        notices=notices,
        pending=pending,
        awaits_ranges=untested == _STILL_TESTING,
        optional_columns=OPTIONAL_COLUMNS,
        all_columns=COLUMNS,
        beside=benchmarks_beside(board, view),
        pickable=pickable_rows(board, view, boards) if view.pick else {},
        more_figures=0 if is_listed or view.slice or view.rows else count_other_figures(table.benchmarks),
        charted=len(charted),
        entry_notes=[*visit.notes_on_own_table(), *_notes_on(table)],
    )
    yield _ranking_chart(tuple(charted)) if charted else None


def _notes_on(table: BoardTable) -> list[str]:
    """Returns what a reader should know about the shipped entries that a table shows."""
    shown = {row.name for row in table.rows if row.sources[:1] == ["run"]}
    return list(dict.fromkeys(entry.note for entry in RUNS if entry.note and entry.name in shown))


TAB = Tab("leaderboard", "Leaderboard", ("html", "plot", "html", "plot"), draw, places_table_notes=True)
