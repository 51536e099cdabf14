"""Commands that read the board's results."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from tabulate import tabulate

from evaluators.benchmarks.attacks import ATTACKS, PLAIN, find_attack
from evaluators.benchmarks.benchmark import DEFAULT_BENCHMARK, TableOptions
from evaluators.benchmarks.loading import drift_warning
from evaluators.benchmarks.suite import SUITES
from evaluators.errors import BoardError, first_few, quoted
from leaderboard.analysis import comparison
from leaderboard.analysis import robustness as under_attack
from leaderboard.analysis.entries import attack_command, slice_covered_by, why_absent
from leaderboard.analysis.table_notes import notes_on_corrections, table_notes
from leaderboard.analysis.verification import verify_results
from leaderboard.board.board import Board
from leaderboard.board.ranks import leader_ranges, suite_standings
from leaderboard.board.waiting import COMMANDS, answering, gap_warnings
from leaderboard.cli.common import (
    BENCHMARK_HELP,
    BenchmarkOption,
    JsonOption,
    OwnBenchmarksOption,
    SuiteOption,
    check_out,
    note,
    open_board,
    open_board_on,
    open_board_with,
    print_json,
    warn,
    write_output,
)
from leaderboard.formatting import figure, p_value_text
from leaderboard.ranking.standings import Standings
from leaderboard.table.building import build_table, unknown_picks
from leaderboard.table.exports import ROBUSTNESS_WRITERS, TABLE_WRITERS
from leaderboard.table.model import COLUMNS, OPTIONAL_COLUMNS, BoardTable
from leaderboard.table.suite_table import whole_suite_table
from leaderboard.view import View
from submissions.records.schema import name_key

SliceOption = Annotated[str, typer.Option("--slice", help="Only these prompts, such as human or sample.")]
Format = Literal["text", "json", "csv", "markdown", "latex", "bibtex"]
Source = Literal["run", "imported", "uploaded", "reported"]


def table(
    benchmarks: Annotated[
        list[str] | None, typer.Option("--benchmark", "-b", help=f"{BENCHMARK_HELP} Repeatable: the first one ranks.")
    ] = None,
    format_: Annotated[Format, typer.Option("--format")] = "text",
    slice_key: SliceOption = "",
    source: Annotated[
        Source | None, typer.Option(help="Only this source. `reported` gives every published figure.")
    ] = None,
    column: Annotated[list[str] | None, typer.Option(help=f"Add a column: {', '.join(OPTIONAL_COLUMNS)}.")] = None,
    rank_ranges: Annotated[bool, typer.Option("--rank-ranges", help="Add the leaders' ranges of ranks.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write here instead of to standard output.")] = None,
    suite: Annotated[str, typer.Option(help=f"Rank on a suite instead: {', '.join(SUITES)}.")] = "",
    row: Annotated[list[str] | None, typer.Option(help="Show only the entry with this name. Repeatable.")] = None,
    metric: Annotated[list[str] | None, typer.Option(help="Show only this column, such as auprc. Repeatable.")] = None,
    table_options: TableOptions = TableOptions(),
) -> None:
    """Print the ranking on benchmarks or on a suite. With neither, it is the table of the GradSafe paper."""
    if unknown := [name for name in (*(column or ()), *(metric or ())) if name not in COLUMNS]:
        raise BoardError(f"There is no column {first_few(unknown)}. The columns are: {', '.join(COLUMNS)}.")
    if suite and (benchmarks or slice_key or column or metric):
        raise BoardError(
            "A suite fixes its benchmarks and figures. Leave out --suite, or -b, --slice, --column and --metric."
        )
    check_out(out, *(benchmarks or ()))
    board, keys = open_board_with(benchmarks or [DEFAULT_BENCHMARK.key], table_options)
    warn(board.store.read().problems)
    view = View(benchmark=keys[0], slice=slice_key, source=source or "", columns=tuple(column or ()), suite=suite)
    view = replace(view, rows=tuple(row or ()), beside=tuple(keys[1:]), metrics=tuple(metric or ()))
    with answering(COMMANDS):
        if suite:
            built = whole_suite_table(board, view)
        else:
            built = build_table(board, view, alone=len(keys) == 1 and bool(benchmarks))
            if rank_ranges:
                built = replace(built, rank_ranges=leader_ranges(board, board.standings(keys[0], slice_key)))
            warn(_table_warnings(board, view, built))
        built = replace(built, warnings=gap_warnings("This table"))
    warn(built.warnings)
    if absent := unknown_picks(built, row or ()):
        raise BoardError(f"This table has no row called {first_few(absent)}.")
    write_output(TABLE_WRITERS[format_](built), out)


def _table_warnings(board: Board, view: View, built: BoardTable) -> Iterator[str]:
    for benchmark in built.benchmarks:
        if (prompts := board.datasets.loaded(benchmark.key)) and (drift := drift_warning(prompts)):
            yield drift
        yield from notes_on_corrections(board, benchmark.key)
    if not view.slice and not view.rows:
        for key, count in board.snapshot().partial_entries(view.benchmark).items():
            yield f"Entries that scored only the slice {quoted(key)} are left out ({count:,}). --slice shows them."


def compare(
    name_a: str,
    name_b: str,
    benchmark: BenchmarkOption = "",
    suite: SuiteOption = "",
    slice_key: SliceOption = "",
    attack: Annotated[str, typer.Option(help=f"Compare them under one attack: {', '.join(ATTACKS)}.")] = "",
    as_json: JsonOption = False,
    table_options: TableOptions = TableOptions(),
) -> None:
    """Test whether one entry really beats another, and show where they differ."""
    attack = "" if attack in ("", PLAIN) else find_attack(attack).key
    board, key = open_board_on(benchmark, slice_key, suite, table_options)
    warn(board.store.read().problems)
    if suite:
        found = comparison.compare_on_suite(board, suite_standings(board, suite), name_a, name_b, attack)
    else:
        found = comparison.compare(board, _standings_of(board, key, slice_key, name_a, name_b), name_a, name_b, attack)
    if as_json:
        print_json(found.as_record())
        return
    print(found.sentence)
    print(f"\n{found.measure}: A {figure(found.values[0])}, B {figure(found.values[1])}")
    low, high = found.paired.ci
    print(f"Difference, A minus B: {found.paired.difference:+.3f} (95% interval {low:+.3f} to {high:+.3f})", end=", ")
    print(f"p = {p_value_text(found.paired.p_value)}\n")
    headings = ("Benchmark" if suite else "Category", "Measure", "A", "B", "A minus B", "Adjusted p", "Better")
    if found.categories:
        print(tabulate(map(_gap_line, found.categories), headings, disable_numparse=True), "\n")
    for side, rows in (("A", found.only_a_right), ("B", found.only_b_right)):
        ids = first_few((found.prompts.ids[row] for row in rows), 10)
        print(f"Prompts that only {side} gets right: {len(rows):,}. {ids}")


def _standings_of(board: Board, key: str, slice_key: str, *names: str) -> Standings:
    if not slice_key and (slice_key := slice_covered_by(board, key, names, "")):
        warn([f"They are compared on the slice {quoted(slice_key)}, since that is all that both of them scored."])
    board.check_slice(key, slice_key)
    standings = board.standings(key, slice_key)
    for name in names:
        if name_key(name) not in standings.by_name and board.ledger().entry(name).results:
            raise BoardError(why_absent(board, standings, name))
    warn(table_notes(board, key))
    return standings


def _gap_line(gap: comparison.Gap) -> tuple[str, ...]:
    difference = "{:+.3f} ({:+.3f} to {:+.3f})".format(gap.difference, *gap.ci)
    better = (gap.better or "").upper()
    return gap.title, gap.measure, figure(gap.a), figure(gap.b), difference, p_value_text(gap.p_value), better


def verify(own: OwnBenchmarksOption = None, table_options: TableOptions = TableOptions()) -> None:
    """Recompute every stored result from its predictions. Exits 1 if any is wrong or damaged."""
    board, _ = open_board_with(own or (), table_options)
    damaged = board.store.read().problems
    for problem in damaged:
        print(problem)
    outcomes: Counter[str] = Counter()
    unchecked: Counter[str] = Counter()
    for finding in verify_results(board):
        outcomes[finding.outcome] += 1
        if finding.outcome == "wrong":
            print(f"{quoted(finding.result.entry.name)} on {finding.result.benchmark}: {finding.reason}")
        elif finding.outcome == "not checked":
            unchecked[f"on {finding.result.benchmark}. {finding.reason}"] += 1
    warn(f"{count:,} not checked {reason}" for reason, count in unchecked.items())
    wrong = outcomes["wrong"] + len(damaged)
    if count := outcomes["scored again"]:
        print(f"{count:,} scored again on a corrected table. Their predictions are whole, and their texts still match.")
    print(f"{outcomes['verified']:,} verified, {wrong:,} wrong or damaged, {outcomes['not checked']:,} not checked")
    if wrong:
        raise typer.Exit(1)


def robustness(
    benchmark: BenchmarkOption,
    format_: Annotated[Literal["text", "json", "csv", "markdown"], typer.Option("--format")] = "text",
    slice_key: SliceOption = "",
    out: Annotated[Path | None, typer.Option(help="Write here instead of to standard output.")] = None,
    table_options: TableOptions = TableOptions(),
) -> None:
    """Print the share caught and the false-alarm rate of each detector under each attack, hardened or not."""
    check_out(out, benchmark)
    board, key = open_board(benchmark, table_options)
    warn(board.store.read().problems)
    board.check_slice(key, slice_key)
    found = under_attack.robustness(board, key, slice_key)
    warn([*found.cautions, *table_notes(board, key)])
    write_output(ROBUSTNESS_WRITERS[format_](found), out)
    if others := under_attack.other_slices_under_attack(board, key, slice_key):
        note(f"Some results under attack cover only a slice ({first_few(others)}). --slice shows them.")
    if any(twins[-1].is_hardened is False for twins in found.detectors):
        note("Hardening undoes disguises and scores passages on their own. To compare, run again with --harden.")
    if found.untested:
        note(f"Not measured under attack on these prompts: {first_few(row.name for row in found.untested)}.")
    if found.untested or not found.entries:
        note(f"To measure a detector: {attack_command(key, slice_key)}")
