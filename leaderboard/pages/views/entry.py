"""An entry's page, which is its report card over all benchmarks."""

from collections.abc import Iterator, Sequence

from evaluators.errors import BoardError
from leaderboard.analysis import entries
from leaderboard.analysis.table_notes import result_notes
from leaderboard.board.board import Board
from leaderboard.board.ranks import leader_ranges, resamples_of
from leaderboard.board.waiting import StillLoadingError, go_without
from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.ranking.ranges import LEADERS, Contender, RankRange, ranges_of
from leaderboard.ranking.standings import SuiteStanding, SuiteStandings, ranks_held_by_several
from submissions.scoring.rescoring import as_stored

_WAIT_SECONDS = 0.1


def draw(visit: Visit) -> Iterator[Content]:
    """Yields the list of entries to choose from, and the chosen one's report card."""
    board, names = visit.board, entries.entry_names(visit.board)
    name = visit.view.entry or next(iter([row.name for row in visit.on_a_known_slice().standings.rows[:1]] + names), "")
    known = board.entry(name)
    name = known.results[-1].entry.name if known.results else name
    listed = {each: each for each in (*names, *([name] if known.results and not known.hidden else []))}
    yield visit.with_view(entry=name).render("entry_controls", names=listed, entry=known)
    if name:
        entry = entries.visible_entry(board, name)
        results = entries.current_results(board, entry)
        attacked = {result.benchmark for result in entry.results if result.attack}
        yield visit.render(
            "entry",
            entry=entry,
            details=entries.entry_details(entry),
            credit=entry.results[-1].credit,
            results=results,
            ties={each.result: _ties_on_benchmark(board, each) for each in results if each.standing},
            under_attack=[key for key in board.datasets.benchmarks if key in attacked],
            suites=[(each, row, _ties_in_suite(board, each, row)) for each, row in entries.suite_results(board, name)],
            notes_of=result_notes,
            as_stored=as_stored,
            command_of=entries.repeating_command,
            settings_of=entries.shown_settings,
            is_shipped=board.desk.is_reserved(name),
        )


def _ties_on_benchmark(board: Board, current: entries.CurrentResult) -> str:
    standings, name = board.standings(current.result.benchmark, current.result.slice), current.result.entry.name
    ranges = {}
    try:
        ranges = leader_ranges(board, standings, _WAIT_SECONDS)
    except TimeoutError:
        go_without(f"the ties on {standings.title}", StillLoadingError("The ties are still being worked out."))
    except BoardError as error:
        go_without(f"the ties on {standings.title}", error)
    return _ties(ranges.get(name), standings.find(name).rank, [row.rank for row in standings.rows])


def _ties_in_suite(board: Board, standings: SuiteStandings, row: SuiteStanding) -> str:
    ranked = [each for each in standings.rows if each.rank]
    pairs = zip(ranked[:LEADERS], resamples_of(board, standings, ranked[:LEADERS]), strict=True)
    ranges = ranges_of([Contender(each.name, each.overall or 0, draws) for each, draws in pairs], len(ranked))
    return _ties(ranges.get(row.name), row.rank, [each.rank for each in standings.rows])


def _ties(found: RankRange | None, rank: int | None, ranks: Sequence[int | None]) -> str:
    """Returns the words that go beside a rank, such as "tied 1–3", or nothing if no other entry could have it."""
    if found and (found.best < found.worst or found.open_ended):
        return f"tied {found}"
    return "tied" if rank in ranks_held_by_several(ranks) else ""


TAB = Tab("entry", "Entry", ("html", "html"), draw, is_about_a_benchmark=False)
