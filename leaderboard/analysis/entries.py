"""Everything on record about one entry, and the slices on which it can be shown."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from evaluators.benchmarks.benchmark import OWN_PREFIX
from evaluators.benchmarks.suite import SUITES, Member
from evaluators.errors import BoardError, quoted
from leaderboard.board.board import Board
from leaderboard.board.fetching import figures_by_slice
from leaderboard.board.ranks import suite_standings
from leaderboard.ranking.standings import Standing, Standings, SuiteStanding, SuiteStandings
from leaderboard.shipped.published import ReportedFigure, published_for
from submissions.records.figures import flat_figures
from submissions.records.ledger import Entry
from submissions.records.schema import EntryDetails, Result, Withdrawal, name_key
from submissions.scoring.rescoring import RescoredResult, as_stored


@dataclass(frozen=True)
class CurrentResult:
    result: Result
    standings: Standings
    standing: Standing | None
    """It is None if the result is set apart."""


def visible_entry(board: Board, name: str) -> Entry:
    """Returns an entry, or raises BoardError if it is hidden or has no results, or if the store cannot tell."""
    entry = board.entry(name)
    if entry.hidden or not entry.results:
        if trouble := board.store_trouble():
            raise type(trouble)(f"The entry {quoted(name)} cannot be looked up just now. {trouble.cause}")
        was_withdrawn = not entry.hidden and any(isinstance(record, Result) for record in entry.history)
        raise BoardError(f"There is no measured entry called {quoted(name)}.{' It was withdrawn.' * was_withdrawn}")
    return entry


def entry_names(board: Board) -> list[str]:
    entries = board.ledger().entries.values()
    return sorted(
        (entry.results[-1].entry.name for entry in entries if entry.results and not entry.hidden), key=name_key
    )


def entry_details(entry: Entry) -> EntryDetails:
    """Returns the latest details, with the size, licence and training data that any of the entry's results gave."""
    latest_first = [result.entry for result in reversed(entry.results)]
    marked = [result.benchmark for result in entry.results if result.entry.trained_on == "yes"]
    listed = [key for details in latest_first for key in details.trained_on_benchmarks]
    return latest_first[0].model_copy(
        update={
            "parameters": next((details.parameters for details in latest_first if details.parameters), None),
            "licence": next((details.licence for details in latest_first if details.licence), ""),
            "trained_on_benchmarks": tuple(dict.fromkeys([*listed, *marked])),
        }
    )


def current_results(board: Board, entry: Entry) -> list[CurrentResult]:
    """Returns the entry's current result on each of this board's benchmarks, and on each slice that it scored alone."""
    found = []
    for benchmark in board.datasets.benchmarks:
        for slice_key in sorted({result.slice for result in entry.results if result.benchmark == benchmark}):
            if (latest := entry.current(benchmark, slice_key=slice_key)) is None:
                continue
            standings = board.standings(benchmark, slice_key)
            standing = standings.by_name.get(name_key(latest.entry.name))
            result = standing.result if standing else latest
            if result.slice == slice_key:  # Or a later result on the whole benchmark has superseded it.
                found.append(CurrentResult(result, standings, standing))
    return found


def suite_results(board: Board, name: str) -> list[tuple[SuiteStandings, SuiteStanding]]:
    """Returns the entry's standing in each suite in which it is ranked."""
    suites = [suite_standings(board, key) for key in SUITES]
    return [(each, row) for each in suites if (row := each.by_name.get(name_key(name))) and row.rank]


def lacking_members(board: Board, names: Iterable[str]) -> dict[str, dict[str, list[Member]]]:
    """Returns, by an entry's name and by each suite of which it has only a part, the members that it lacks."""
    suites = [suite_standings(board, key) for key in SUITES]
    rows = {name: [(each, each.by_name.get(name_key(name))) for each in suites] for name in names}
    return {
        name: {each.key: each.lacking(row) for each, row in found if row and each.lacking(row)}
        for name, found in rows.items()
    }


def lacking_sentence(board: Board, name: str, benchmark: str) -> str:
    """Returns what the entry lacks of the first unfinished suite that has this benchmark, or nothing."""
    for key, members in lacking_members(board, [name])[name].items():
        if any(member.benchmark == benchmark for member in SUITES[key].members):
            titles = (board.datasets.benchmark(each.benchmark).title_with(each.slice) for each in members)
            return f"Of the {SUITES[key].title} suite it lacks {', '.join(titles)}."
    return ""


def beside_published(board: Board, name: str) -> list[tuple[ReportedFigure, float | None]]:
    """Returns each figure that was published for the entry on prompts that it has scored, with its own figure there."""
    entry, pairs = board.ledger().entry(name), []
    for each in published_for(name):
        slice_key = each.slice or ""
        has_scored = entry.current(each.benchmark, slice_key=slice_key)
        if has_scored and (row := board.standings(each.benchmark, slice_key).by_name.get(name_key(name))):
            pairs.append((each, getattr(row.metrics, each.metric)))
    return pairs


def download_name(file_name: str, *about: str) -> str:
    """Returns a file's name after those of the entry and the prompts that it is about. It is safe in a command."""
    words = re.findall(r"\w+(?:\.\w+)*", " ".join(name_key(each.removeprefix(OWN_PREFIX)) for each in about))
    return "-".join([*words, file_name])


def why_not_current(entry: Entry, result: Result, shown: Iterable[CurrentResult]) -> str:
    """Returns "withdrawn" or "replaced" for a result in an entry's history that no longer counts, or else nothing."""
    if result.id not in {each.id for each in entry.results}:
        return "withdrawn"
    # Among plain results, one on the board's own copy of a benchmark outranks a later one on another.
    current = [each.result for each in shown if each.result.benchmark == result.benchmark and not result.attack]
    latest = entry.current(result.benchmark, slice_key=result.slice, attack=result.attack_name)
    return "" if result.id in {each.id for each in current or filter(None, [latest])} else "replaced"


def repeating_command(result: Result) -> str:
    """Returns the command that repeats a run or, for any other result, that scores its downloaded predictions."""
    if result.provenance.command:
        return result.provenance.command
    options = _place_flags(result.benchmark, result.slice)
    options += [f"--threshold={result.threshold!r}"] if result.threshold_rule in ("given", "own") else []
    file_name = download_name("predictions.csv", result.entry.name, result.benchmark)
    return shlex.join(["gradsafe-board", "score", file_name, *options])


def attack_command(benchmark: str, slice_key: str) -> str:
    """Returns an example of the command that measures a guard on plain prompts and under every attack."""
    where = _place_flags(benchmark, slice_key)
    guard = ["judge", "--model", "allenai/wildguard", "--preset", "wildguard"]
    return shlex.join(["gradsafe-board", "run", *guard, *where, "--attack", "all", "--name", "WildGuard, run here"])


def _place_flags(benchmark: str, slice_key: str) -> list[str]:
    flags = ["-b", "YOUR_TABLE" if benchmark.startswith(OWN_PREFIX) else benchmark]
    return [*flags, f"--slice={slice_key}"] if slice_key else flags


def shown_settings(result: Result) -> dict[str, Any]:
    """Returns a run's settings without the hashes of the prompts that it learned from.

    Earlier releases did not key those, and a record does not say whether the prompts were private.
    """
    return {name: value for name, value in result.provenance.settings.items() if not name.endswith("_digest")}


def entry_record(board: Board, name: str) -> dict[str, Any]:
    """Returns an entry as the API gives it. A result on one slice is under `BENCHMARK/SLICE`."""
    entry = visible_entry(board, name)
    results = {}
    for current in current_results(board, entry):
        result, standing = current.result, current.standing
        (by_slice,) = figures_by_slice(board, [result], result.slice)
        results["/".join(filter(None, [result.benchmark, result.slice]))] = _result_record(result) | {
            "rank": standing.rank if standing else None,
            "slices": {key: flat_figures(item, result.threshold) for key, item in by_slice.items()},
            "command": repeating_command(result),
            "scored_again": isinstance(result, RescoredResult),
        }
    return {
        "name": entry.results[-1].entry.name,
        "owner": entry.owner,
        "results": results,
        "suites": {each.key: {"overall": row.overall, "rank": row.rank} for each, row in suite_results(board, name)},
        "history": [
            record.model_dump(mode="json") if isinstance(record, Withdrawal) else _result_record(as_stored(record))
            for record in entry.history
        ],
    }


def _result_record(result: Result) -> dict[str, Any]:
    fields = result.model_dump(mode="json", exclude={"metrics", "slices", "resamples"})
    fields["provenance"]["settings"] = shown_settings(result)
    for name in ("weights", "held_out_weights"):  # Those names are hashes of the training prompts too.
        del fields["provenance"][name]
    return fields | flat_figures(result.metrics, result.threshold)


def slice_covered_by(board: Board, benchmark: str, names: Iterable[str], wanted: str) -> str:
    """Returns the wanted slice if these entries all cover it, and otherwise a slice that they do all cover, if any."""
    entries = [board.ledger().entry(name) for name in names if name]
    results = [[each for each in entry.results if each.benchmark == benchmark and not each.attack] for entry in entries]
    results = [each for each in results if each]
    candidates = [wanted, *(result.slice for each in results for result in reversed(each))]
    covered = (key for key in candidates if all(any(result.covers(key) for result in each) for each in results))
    return next(covered, wanted)


def why_absent(board: Board, standings: Standings, name: str) -> str:
    entry, benchmark = board.ledger().entry(name), standings.benchmark
    if entry.hidden or not entry.results:
        if trouble := board.store_trouble():
            return f"The entry {quoted(name)} cannot be looked up just now. {trouble.cause}"
        return f"There is no measured entry called {quoted(name)}."
    name = entry.results[-1].entry.name
    if any(name_key(result.entry.name) == name_key(name) for result in standings.set_apart):
        return f"{name} was measured on another copy of {standings.title}, whose ids or labels differ."
    slices = {result.slice for result in entry.results if result.benchmark == benchmark.key and not result.attack}
    if not slices or "" in slices:
        return f"{name} has no result on {standings.title}."
    scored = " and ".join(f"“{benchmark.slice_title(key)}”" for key in sorted(slices))
    return f"{name} has no result on {standings.title}, since it scored only the slice {scored}."
