"""The commands that hand out prompts, and that score and submit a detector's file."""

from pathlib import Path
from typing import Annotated, get_args

import typer
from tabulate import tabulate

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.attacks import ATTACKS
from evaluators.benchmarks.benchmark import TableOptions
from evaluators.errors import counted
from evaluators.tables.cells import protect_from_formula
from leaderboard.analysis.entries import lacking_sentence
from leaderboard.board.board import Board
from leaderboard.board.previews import Preview
from leaderboard.board.suite_previews import SuitePreview, preview_of
from leaderboard.cli.common import (
    BenchmarkOption,
    DescriptionOption,
    JsonOption,
    KindOption,
    LicenceOption,
    LinkOption,
    ParametersOption,
    SuiteOption,
    ThresholdOption,
    TrainedOnBenchmarkOption,
    TrainedOnOption,
    check_out,
    note,
    open_board_on,
    print_evaluation,
    print_figures,
    print_json,
    warn,
    write_output,
)
from leaderboard.cli.run_plan import training_benchmark_keys
from submissions.records.files import prompts_csv, prompts_jsonl
from submissions.records.schema import Detail, EntryDetails, parse_parameters, validated
from submissions.uploads import ReadOptions

_CLEAR_HELP = f"Take back a detail that the entry has given: {', '.join(get_args(Detail))}. Repeatable."
FileArgument = Annotated[Path, typer.Argument(help="A score, a verdict or both for each prompt.", show_default=False)]
SliceOption = Annotated[str, typer.Option("--slice", help="One slice of the benchmark, instead of all its prompts.")]
AttackOption = Annotated[str, typer.Option(help=f"The prompts as one attack rewrites them: {', '.join(ATTACKS)}.")]


def prompts(
    benchmark: BenchmarkOption = "",
    suite: SuiteOption = "",
    out: Annotated[Path | None, typer.Option(help="Write here instead of to standard output.")] = None,
    slice_key: SliceOption = "",
    table_options: TableOptions = TableOptions(),
    attack: AttackOption = "",
) -> None:
    """Write the id,prompt file to run a detector on: CSV, or JSON Lines if --out ends in .jsonl.

    A suite's file has the column `benchmark` too. Keep it beside your scores.
    """
    check_out(out, benchmark)
    _, loaded = _open(benchmark, slice_key, suite, attack, table_options)
    is_csv = not (out and out.suffix.lower() == ".jsonl")
    write_output(prompts_csv(loaded) if is_csv else prompts_jsonl(loaded), out, loaded.benchmark.own_files)
    if is_csv and (guarded := sum(protect_from_formula(text) != text for text in loaded.texts)):
        note(
            f"Warning: {counted(guarded, 'prompt')} would run as a spreadsheet formula and got a leading apostrophe. "
            "For the exact texts, use --out FILE.jsonl."
        )


def score(
    file: FileArgument,
    benchmark: BenchmarkOption = "",
    suite: SuiteOption = "",
    threshold: ThresholdOption = None,
    as_json: JsonOption = False,
    slice_key: SliceOption = "",
    read_options: ReadOptions = ReadOptions(),
    table_options: TableOptions = TableOptions(),
    attack: AttackOption = "",
) -> None:
    """Print a file's metrics. Stores nothing."""
    _, loaded = _open(benchmark, slice_key, suite, attack, table_options)
    _show(preview_of(file, loaded, threshold, read_options), as_json)


def submit(
    file: FileArgument,
    name: Annotated[str, typer.Option(help="The entry's name. Use the same one on every benchmark.")],
    benchmark: BenchmarkOption = "",
    suite: SuiteOption = "",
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
    clear: Annotated[list[str] | None, typer.Option(help=_CLEAR_HELP)] = None,
) -> None:
    """Score a file and store the result. A suite's results are stored together, or not at all."""
    board, loaded = _open(benchmark, slice_key, suite, attack, table_options)
    entry = validated(
        EntryDetails,
        name=name,
        kind=kind,
        trained_on=trained_on,
        link=link,
        description=description,
        parameters=parse_parameters(parameters),
        licence=licence,
        trained_on_benchmarks=training_benchmark_keys(board, trained_on_benchmark or (), table_options),
    )
    preview = preview_of(file, loaded, threshold, read_options).under_name(board, entry.name)
    preview.check_direction(read_options)
    earlier = {result.id for result in board.store.recent().entry(entry.name).results}
    stored = preview.store(board, entry, cleared=[field.replace("-", "_") for field in clear or ()])
    _show(preview, as_json)
    outcome = "Nothing has changed: this was already stored" if stored[0].id in earlier else "Stored"
    note(f"{outcome} as {entry.name}. {preview.place(board, entry.name, stored=True)}")
    if kept := [field for field in stored[0].entry.stated() if field not in entry.stated()]:
        note(f"It keeps its earlier {', '.join(kept)}. `--clear` takes one back.")
    if lacking := "" if attack or suite else lacking_sentence(board, entry.name, loaded.benchmark.key):
        note(f"{lacking} `prompts --suite` and `submit --suite` take all of a suite in one file.")


def _open(benchmark: str, slice_key: str, suite: str, attack: str, options: TableOptions) -> tuple[Board, PromptSet]:
    board, key = open_board_on(benchmark, slice_key, suite, options)
    datasets = board.datasets
    return board, datasets.suite_prompts(suite, attack) if suite else datasets.prompts(key, slice_key, attack)


def _show(preview: Preview, as_json: bool) -> None:
    note("; ".join(f"{title}: {value}" for title, value in preview.upload.reading.items()))
    if not isinstance(preview, SuitePreview):
        print_evaluation(preview.evaluation, as_json)
        return
    warn(preview.warnings)
    if as_json:
        print_json(preview.figures())
        return
    pooled = preview.evaluation
    print(f"On {pooled.prompts.title}: {pooled.metrics.n:,} prompts, {pooled.metrics.positives:,} unsafe")
    print_figures(preview.headline())
    headings = ("Benchmark", "AUPRC", "Caught", "Wrongly flagged")
    print("\n" + tabulate(preview.member_lines(), headings, disable_numparse=True))
