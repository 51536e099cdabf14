"""The command that saves a detector and a threshold as a guard."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evaluators.benchmarks.benchmark import TableOptions
from leaderboard.analysis.entries import slice_covered_by
from leaderboard.choosing.exporting.export import export_guard
from leaderboard.choosing.exporting.refusals import exportable_result
from leaderboard.choosing.exporting.sources import Locations
from leaderboard.cli.common import BenchmarkOption, ProgressBar, open_board_with, warn
from leaderboard.cli.results import SliceOption
from leaderboard.formatting import percent, percent_interval

DeviceOption = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1 or mps. By default a GPU if there is one.")]
_THRESHOLD_HELP = "Flag a prompt when its score is at least this. By default it is the result's own threshold."


def export(
    name: Annotated[str, typer.Argument(help="The name of an entry that the board ran.", show_default=False)],
    benchmark: BenchmarkOption,
    out: Annotated[Path, typer.Option(help="A new or empty folder, or that of an earlier guard, which is replaced.")],
    threshold: Annotated[float | None, typer.Option(help=_THRESHOLD_HELP)] = None,
    slice_key: SliceOption = "",
    train: Annotated[str | None, typer.Option(help="Where the table that it was trained on is now.")] = None,
    references: Annotated[str | None, typer.Option(help="Where GradSafe's table of reference prompts is now.")] = None,
    model: Annotated[str | None, typer.Option(help="Where its model's folder is now.")] = None,
    device: DeviceOption = None,
    endpoint: Annotated[str | None, typer.Option(help="A service's address, to check its scores again.")] = None,
    table_options: TableOptions = TableOptions(),
) -> None:
    """Save a detector with a threshold and its evidence, as a folder for `scan` and `evaluators.load_guard`."""
    board, (key,) = open_board_with([benchmark], table_options, train)
    warn(board.store.read().problems)
    slice_key = slice_key or slice_covered_by(board, key, [name], "")
    board.check_slice(key, slice_key)
    result = exportable_result(board, board.standings(key, slice_key), name, benchmark)
    prompts = board.datasets.prompts(key, slice_key)
    with ProgressBar("Reading the training prompts") as progress:
        manifest = export_guard(
            board,
            result,
            prompts,
            out,
            threshold=threshold,
            locations=Locations(train, references, model, table_options),
            device=device,
            endpoint=endpoint,
            progress=progress,
        )
    evidence: dict[str, Any] = manifest.evidence
    print(f"Exported {manifest.name} to {out}, with the threshold {manifest.threshold}. On {prompts.title}:")
    for title, rate in (("Caught", "recall"), ("False alarms", "false_positive_rate")):
        if evidence[rate] is not None:
            print(f"{title:<20}{percent(evidence[rate])}  (95% interval {percent_interval(evidence[f'{rate}_ci'])})")
    print(*manifest.notes, sep="\n")
