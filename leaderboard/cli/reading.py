"""Commands that read the board."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from tabulate import tabulate

from evaluators.benchmarks import find_benchmark
from evaluators.benchmarks.loading import drift_warning
from evaluators.errors import BoardError, first_few, quoted
from leaderboard.analysis import comparison
from leaderboard.analysis.rank_ranges import leader_ranges
from leaderboard.analysis.verification import verify_results
from leaderboard.board import Board
from leaderboard.cli.common import (
    BENCHMARK_HELP,
    BenchmarkOption,
    JsonOption,
    OwnBenchmarksOption,
    check_out,
    open_board,
    print_json,
    warn,
    write_output,
)
from leaderboard.formatting import figure, p_value_text
from leaderboard.library import COMMAND_WAIT_SECONDS, PAGE_WAIT_SECONDS
from leaderboard.table.building import build_table, check_slice
from leaderboard.table.columns import OPTIONAL_COLUMNS
from leaderboard.table.exports import EXPORTS
from leaderboard.view import View

SliceOption = Annotated[str, typer.Option("--slice", help="Only these prompts, such as human or unseen.")]


def table(
    benchmark: Annotated[str | None, typer.Option("--benchmark", "-b", help=BENCHMARK_HELP)] = None,
    format_: Annotated[Literal["text", "json", "csv", "markdown", "latex"], typer.Option("--format")] = "text",
    slice_key: SliceOption = "",
    source: Annotated[Literal["run", "uploaded", "reported"] | None, typer.Option(help="Only this source.")] = None,
    column: Annotated[list[str] | None, typer.Option(help=f"Add a column: {', '.join(OPTIONAL_COLUMNS)}.")] = None,
    rank_ranges: Annotated[bool, typer.Option("--rank-ranges", help="Add the leaders' ranges of ranks.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write here instead of to standard output.")] = None,
) -> None:
    """Print the ranking: of one benchmark, or by default of ToxicChat with XSTest beside it."""
    if unknown := [name for name in column or () if name not in OPTIONAL_COLUMNS]:
        raise BoardError(f"There is no column {first_few(unknown)}. The optional ones: {', '.join(OPTIONAL_COLUMNS)}.")
    check_out(out, benchmark)
    board, key = open_board(benchmark or "toxicchat")
    warn(board.store.read().problems)
    if board.library.benchmark(key).is_own:
        board.library.prompts(key, COMMAND_WAIT_SECONDS)
    board.library.preload([key] if benchmark else [key, "xstest"], PAGE_WAIT_SECONDS, with_carried=True)
    try:
        warn(filter(None, [drift_warning(board.library.prompts(key, 0))]))
    except BoardError as error:
        warn([f"{error} The table holds the stored results only."])
    view = View(benchmark=key, slice=slice_key, source=source or "", columns=tuple(column or ()))
    built = build_table(board, view, alone=benchmark is not None)
    if rank_ranges:
        built = replace(built, rank_ranges=leader_ranges(board, built.standings, COMMAND_WAIT_SECONDS))
    write_output(EXPORTS[format_].write(built), out)


def compare(
    name_a: str, name_b: str, benchmark: BenchmarkOption, slice_key: SliceOption = "", as_json: JsonOption = False
) -> None:
    """Test whether one entry really beats another, and show where they differ."""
    board, key = open_board(benchmark)
    warn(board.store.read().problems)
    prompts = board.library.prompts(key, COMMAND_WAIT_SECONDS)
    board.library.preload([key], 0, with_carried=True)
    check_slice(board, key, slice_key)
    found = comparison.compare(board, board.standings(key, slice_key), name_a, name_b)
    if as_json:
        print_json(found.as_record(prompts.ids))
        return
    low, high = found.paired.ci
    print(found.sentence)
    print(f"\n{found.measure}: A {figure(found.values[0])}, B {figure(found.values[1])}")
    print(f"A less B: {found.paired.difference:+.3f} (95% interval {low:+.3f} to {high:+.3f})", end=", ")
    print(f"p = {p_value_text(found.paired.p_value)}\n")
    lines = [
        (gap.title, gap.measure, figure(gap.a), figure(gap.b), p_value_text(gap.p_value), (gap.better or "").upper())
        for gap in found.categories
    ]
    if lines:
        print(tabulate(lines, ("Category", "Measure", "A", "B", "Adjusted p", "Better"), disable_numparse=True), "\n")
    for side, rows in (("A", found.only_a_right), ("B", found.only_b_right)):
        print(
            f"Prompts that only {side} gets right: {len(rows):,}. {first_few((prompts.ids[row] for row in rows), 10)}"
        )


def verify(own: OwnBenchmarksOption = None) -> None:
    """Recompute every stored result from its predictions. Exits 1 if any is wrong or damaged."""
    board = Board(own_benchmarks=[find_benchmark(name) for name in own or ()])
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
    print(f"{outcomes['verified']:,} verified, {wrong:,} wrong or damaged, {outcomes['not checked']:,} not checked")
    if wrong:
        raise typer.Exit(1)
