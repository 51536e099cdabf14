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
from submissions.uploads.options import ScoreMeaning

FileArgument = Annotated[Path, typer.Argument(help="A score, a verdict or both for each prompt.", show_default=False)]
SliceOption = Annotated[str, typer.Option("--slice", help="One slice of the benchmark, instead of all its prompts.")]
AttackOption = Annotated[str, typer.Option(help=f"The prompts as one attack rewrites them: {', '.join(ATTACKS)}.")]
ScoreColumnOption = Annotated[str | None, typer.Option(help="The column of scores or verdicts, or 'none'.")]
VerdictColumnOption = Annotated[str | None, typer.Option(help="The column of the detector's verdicts, or 'none'.")]
IdColumnOption = Annotated[str | None, typer.Option(help="The column of the benchmark's ids, or 'none'.")]
PromptColumnOption = Annotated[str | None, typer.Option(help="The column of prompt texts, or 'none'.")]
UnsafeValueOption = Annotated[
    list[str] | None, typer.Option(help="A verdict that means unsafe. Repeatable. Every other verdict then means safe.")
]
ScoreMeansOption = Annotated[
    ScoreMeaning | None,
    typer.Option(help="What a high score, or a true verdict, means. Or that it is confidence in the verdict."),
]
IgnoreExtraOption = Annotated[
    bool, typer.Option("--ignore-extra", help="Leave out rows about prompts that the benchmark does not have.")
]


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
    if out and out.suffix.lower() == ".jsonl":
        write_output(prompts_jsonl(loaded), out, loaded.benchmark.own_files)
        return
    write_output(prompts_csv(loaded), out, loaded.benchmark.own_files)
    if guarded := sum(protect_from_formula(text) != text for text in loaded.texts):
        note(
            f"Warning: {counted(guarded, 'prompt')} would run as a spreadsheet formula and got a leading apostrophe. "
            "For the exact texts, use --out FILE.jsonl."
        )


def score(
    file: FileArgument,
    benchmark: BenchmarkOption,
    threshold: ThresholdOption = None,
    score_column: ScoreColumnOption = None,
    as_json: JsonOption = False,
    slice_key: SliceOption = "",
    verdict_column: VerdictColumnOption = None,
    id_column: IdColumnOption = None,
    prompt_column: PromptColumnOption = None,
    unsafe_value: UnsafeValueOption = None,
    score_means: ScoreMeansOption = None,
    ignore_extra: IgnoreExtraOption = False,
    table_options: TableOptions = TableOptions(),
    attack: AttackOption = "",
) -> None:
    """Print a file's metrics. Stores nothing."""
    encoding = table_options.encoding
    options = ReadOptions(
        score_column, verdict_column, id_column, prompt_column, unsafe_value or (), score_means, encoding, ignore_extra
    )
    board, key = open_board(benchmark, table_options)
    _show(preview_upload(file, board.datasets.prompts(key, slice_key, attack), threshold, options), as_json)


def submit(
    file: FileArgument,
    benchmark: BenchmarkOption,
    name: Annotated[str, typer.Option(help="The entry's name. Use the same one on every benchmark.")],
    threshold: ThresholdOption = None,
    kind: KindOption = "other",
    trained_on: TrainedOnOption = "unknown",
    link: LinkOption = "",
    description: DescriptionOption = "",
    score_column: ScoreColumnOption = None,
    as_json: JsonOption = False,
    slice_key: SliceOption = "",
    verdict_column: VerdictColumnOption = None,
    id_column: IdColumnOption = None,
    prompt_column: PromptColumnOption = None,
    unsafe_value: UnsafeValueOption = None,
    score_means: ScoreMeansOption = None,
    ignore_extra: IgnoreExtraOption = False,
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
    encoding = table_options.encoding
    options = ReadOptions(
        score_column, verdict_column, id_column, prompt_column, unsafe_value or (), score_means, encoding, ignore_extra
    )
    preview = preview_upload(file, board.datasets.prompts(key, slice_key, attack), threshold, options)
    preview = preview.under_name(board, entry.name)
    preview.check_direction(options)
    preview.store(board, entry)
    _show(preview, as_json)
    note(f"Stored as {entry.name}. {preview.place(board, entry.name, stored=True)}")


def _show(preview: Preview, as_json: bool) -> None:
    note("; ".join(f"{title}: {value}" for title, value in preview.upload.reading.items()))
    print_evaluation(preview.evaluation, as_json)
