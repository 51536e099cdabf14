"""An entry's page, which is its report card over all benchmarks."""

from collections.abc import Iterator

from leaderboard.analysis import entries
from leaderboard.analysis.table_notes import result_notes
from leaderboard.board.board import Board
from leaderboard.board.ranks import ranges_or_none, suite_ranges
from leaderboard.board.waiting import StillLoadingError, go_without
from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.ranking.standings import Standings, SuiteStandings
from leaderboard.table.model import COLUMNS
from submissions.records.schema import name_key
from submissions.scoring.rescoring import as_stored

_WAIT_SECONDS = 0.1


def draw(visit: Visit) -> Iterator[Content]:
    visit = visit.in_the_picked_suite()
    board, names = visit.board, entries.entry_names(visit.board)
    name = visit.view.entry or next(iter([row.name for row in visit.on_a_known_slice().standings.rows[:1]] + names), "")
    known = board.entry(name)
    name = known.results[-1].entry.name if known.results else name
    listed = {each: each for each in (*names, *([name] if known.results and not known.hidden else []))}
    yield visit.with_view(entry=name).render("entry.controls", names=listed, entry=known)
    if name:
        entry = entries.visible_entry(board, name)
        results = entries.current_results(board, entry)
        for standings in (each.standings for each in results if each.standings.is_provisional):
            loading = StillLoadingError(f"{standings.benchmark.title} is still loading.")
            go_without(f"the final rank on {standings.title}", loading)
        attacked = {result.benchmark for result in entry.results if result.attack}
        yield visit.render(
            "entry.card",
            entry=entry,
            details=entries.entry_details(entry),
            credit=entry.results[-1].credit,
            results=results,
            published=entries.beside_published(board, name),
            columns=COLUMNS,
            lacking=entries.lacking_members(board, [name])[name],
            why_not_current=entries.why_not_current,
            ties={each.result: _ties(board, each.standings, name) for each in results if each.standing},
            under_attack=[key for key in board.datasets.benchmarks if key in attacked],
            suites=[(each, row, _ties(board, each, name)) for each, row in entries.suite_results(board, name)],
            notes_of=result_notes,
            as_stored=as_stored,
            command_of=entries.repeating_command,
            settings_of=entries.shown_settings,
            is_shipped=board.desk.is_reserved(name),
        )


def _ties(board: Board, standings: Standings | SuiteStandings, name: str) -> str:
    """Returns the words that go beside a rank, such as "tied 1–3", or nothing if no other entry could have it."""
    if isinstance(standings, Standings):
        ranges = ranges_or_none(board, standings, f"the ties on {standings.title}", _WAIT_SECONDS)
    else:
        ranges, _ = suite_ranges(board, standings)
    row = standings.by_name[name_key(name)]
    if (found := ranges.get(row.name)) and found.is_tie:
        return f"tied {found}"
    return "tied" if row.rank in standings.shared_ranks else ""


TAB = Tab("entry", "Entry", ("html", "html"), draw, is_about_a_benchmark=False)
