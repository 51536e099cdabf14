"""The command that shows what attacks do to each detector."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from evaluators.benchmarks.benchmark import TableOptions
from evaluators.errors import first_few
from leaderboard.analysis import robustness as analysis
from leaderboard.analysis.entries import attack_command
from leaderboard.analysis.table_notes import table_notes
from leaderboard.cli.common import BenchmarkOption, check_out, note, open_board, warn, write_output
from leaderboard.cli.results import SliceOption
from leaderboard.table.building import check_slice
from leaderboard.table.robustness_exports import ROBUSTNESS_EXPORTS


def robustness(
    benchmark: BenchmarkOption,
    format_: Annotated[Literal["text", "json", "csv", "markdown"], typer.Option("--format")] = "text",
    slice_key: SliceOption = "",
    out: Annotated[Path | None, typer.Option(help="Write here instead of to standard output.")] = None,
    table_options: TableOptions = TableOptions(),
) -> None:
    """Print the share caught and the false-alarm rate of each detector under each attack."""
    check_out(out, benchmark)
    board, key = open_board(benchmark, table_options)
    warn(board.store.read().problems)
    check_slice(board, key, slice_key)
    found = analysis.robustness(board, key, slice_key)
    warn([*found.cautions, *table_notes(board, key)])
    write_output(ROBUSTNESS_EXPORTS[format_].write(found), out)
    if others := analysis.other_slices_under_attack(board, key, slice_key):
        note(f"Some results under attack cover only a slice ({first_few(others)}). --slice shows them.")
    if found.untested:
        note(f"Not measured under attack on these prompts: {first_few(row.name for row in found.untested)}.")
    if found.untested or not found.entries:
        note(f"To measure a detector: {attack_command(found.standings.benchmark, slice_key)}")
