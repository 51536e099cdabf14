"""The commands that hand out prompts, and that score and submit a detector's file."""

from pathlib import Path
from typing import Annotated

import typer

from evaluators.benchmarks.attacks import ATTACKS
from evaluators.benchmarks.benchmark import TableOptions
from evaluators.errors import counted
from evaluators.tables.cells import protect_from_formula
from leaderboard.board.previews import Preview, preview_upload
from leaderboard.cli.common import (
    BenchmarkOption,
    DescriptionOption,
    JsonOption,
    KindOption,
    LicenceOption,
    LinkOption,
    ParametersOption,
    ThresholdOption,
    TrainedOnBenchmarkOption,
    TrainedOnOption,
    check_out,
    note,
    open_board,
    print_evaluation,
    write_output,
)
from leaderboard.cli.run_plan import training_benchmark_keys
from submissions.records.files import prompts_csv, prompts_jsonl
from submissions.records.schema import EntryDetails, parse_parameters, validated
from submissions.uploads import ReadOptions

FileArgument = Annotated[Path, typer.Argument(help="A score, a verdict or both for each prompt.", show_default=False)]
SliceOption = Annotated[str, typer.Option("--slice", help="One slice of the benchmark, instead of all its prompts.")]
AttackOption = Annotated[str, typer.Option(help=f"The prompts as one attack rewrites them: {', '.join(ATTACKS)}.")]


def prompts(
    benchmark: BenchmarkOption,
    out: Annotated[Path | None, typer.Option(help="Write here instead of to standard output.")] = None,
    slice_key: SliceOption = "",
    table_options: TableOptions = TableOptions(),
    attack: AttackOption = "",
) -> None:
    """Write the id,prompt file to run a detector on: CSV, or JSON Lines if --out ends in .jsonl."""
    check_out(out, benchmark)
    board, key = open_board(benchmark, table_options)
    loaded = board.datasets.prompts(key, slice_key, attack)
    is_csv = not (out and out.suffix.lower() == ".jsonl")
    write_output(prompts_csv(loaded) if is_csv else prompts_jsonl(loaded), out, loaded.benchmark.own_files)
    if is_csv and (guarded := sum(protect_from_formula(text) != text for text in loaded.texts)):
        note(
            f"Warning: {counted(guarded, 'prompt')} would run as a spreadsheet formula and got a leading apostrophe. "
            "For the exact texts, use --out FILE.jsonl."
        )


def score(
    file: FileArgument,
    benchmark: BenchmarkOption,
    threshold: ThresholdOption = None,
    as_json: JsonOption = False,
    slice_key: SliceOption = "",
    read_options: ReadOptions = ReadOptions(),
    table_options: TableOptions = TableOptions(),
    attack: AttackOption = "",
) -> None:
    """Print a file's metrics. Stores nothing."""
    board, key = open_board(benchmark, table_options)
    _show(preview_upload(file, board.datasets.prompts(key, slice_key, attack), threshold, read_options), as_json)


def submit(
    file: FileArgument,
    benchmark: BenchmarkOption,
    name: Annotated[str, typer.Option(help="The entry's name. Use the same one on every benchmark.")],
    threshold: ThresholdOption = None,
    kind: KindOption = "other",
    trained_on: TrainedOnOption = "unknown",
    link: LinkOption = "",
    description: DescriptionOption = "",
    as_json: JsonOption = False,
    slice_key: SliceOption = "",
    read_options: ReadOptions = ReadOptions(),
    table_options: TableOptions = TableOptions(),
    parameters: ParametersOption = None,
    licence: LicenceOption = "",
    trained_on_benchmark: TrainedOnBenchmarkOption = None,
    attack: AttackOption = "",
) -> None:
    """Score a file and store the result."""
    board, key = open_board(benchmark, table_options)
    entry = validated(
        EntryDetails,
        name=name,
        kind=kind,
        trained_on=trained_on,
        link=link,
        description=description,
        parameters=parse_parameters(parameters),
        licence=licence,
        trained_on_benchmarks=training_benchmark_keys(board, trained_on_benchmark or ()),
    )
    preview = preview_upload(file, board.datasets.prompts(key, slice_key, attack), threshold, read_options)
    preview = preview.under_name(board, entry.name)
    preview.check_direction(read_options)
    preview.store(board, entry)
    _show(preview, as_json)
    note(f"Stored as {entry.name}. {preview.place(board, entry.name, stored=True)}")


def _show(preview: Preview, as_json: bool) -> None:
    note("; ".join(f"{title}: {value}" for title, value in preview.upload.reading.items()))
    print_evaluation(preview.evaluation, as_json)
