"""Finding the slice on which an entry can be shown, for entries that scored only part of a benchmark."""

from collections import defaultdict
from collections.abc import Iterable

from evaluators.errors import quoted
from leaderboard.board.board import Board
from leaderboard.ranking.standings import Standings
from submissions.records.schema import name_key


def slice_covered_by(board: Board, benchmark: str, names: Iterable[str], wanted: str) -> str:
    """Returns the wanted slice if these entries all cover it, and otherwise a slice that they do all cover, if any."""
    entries = [board.ledger().entry(name) for name in names if name]
    results = [[each for each in entry.results if each.benchmark == benchmark and not each.attack] for entry in entries]
    results = [each for each in results if each]
    candidates = [wanted, *(result.slice for each in results for result in reversed(each))]
    covered = (key for key in candidates if all(any(result.covers(key) for result in each) for each in results))
    return next(covered, wanted)


def why_absent(board: Board, standings: Standings, name: str) -> str:
    """Returns a sentence that says why an entry has no row in these standings."""
    entry, benchmark = board.ledger().entry(name), standings.benchmark
    if entry.hidden or not entry.results:
        if trouble := board.store_trouble():
            return f"The entry {quoted(name)} cannot be looked up just now. {trouble}"
        return f"There is no measured entry called {quoted(name)}."
    name = entry.results[-1].entry.name
    if any(name_key(result.entry.name) == name_key(name) for result in standings.set_apart):
        return f"{name} was measured on another copy of {standings.title}, whose ids or labels differ."
    slices = {result.slice for result in entry.results if result.benchmark == benchmark.key and not result.attack}
    if not slices or "" in slices:
        return f"{name} has no result on {standings.title}."
    scored = " and ".join(f"“{benchmark.slice_title(key)}”" for key in sorted(slices))
    return f"{name} has no result on {standings.title}, since it scored only the slice {scored}."


def partial_entries(board: Board, benchmark: str) -> dict[str, int]:
    """Returns, for each slice, how many entries scored it without scoring the whole benchmark."""
    names: dict[str, set[str]] = defaultdict(set)
    for result in board.snapshot().results_on(benchmark):
        names[result.slice].add(name_key(result.entry.name))
    whole = names.pop("", set())
    return {key: len(found - whole) for key, found in names.items() if found - whole}
