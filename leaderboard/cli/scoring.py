"""Commands about score files."""

from pathlib import Path
from typing import Annotated

import typer

from evaluators.errors import counted
from evaluators.tables.cells import protect_from_formula
from leaderboard.cli.common import (
    BenchmarkOption,
    DescriptionOption,
    JsonOption,
    KindOption,
    LinkOption,
    ThresholdOption,
    TrainedOnOption,
    check_out,
    note,
    open_board,
    print_evaluation,
    write_output,
)
from leaderboard.library import COMMAND_WAIT_SECONDS
from leaderboard.previews import Preview, preview_upload
from submissions.prompt_files import prompts_csv, prompts_jsonl
from submissions.records import EntryDetails, validated

FileArgument = Annotated[Path, typer.Argument(help="A score, a verdict or both for each prompt.", show_default=False)]
ScoreColumnOption = Annotated[str | None, typer.Option(help="The column of scores, where several could be.")]


def prompts(
    benchmark: BenchmarkOption,
    out: Annotated[Path | None, typer.Option(help="Write here instead of to standard output.")] = None,
) -> None:
    """Write the id,prompt file to run a detector on: CSV, or JSON Lines if --out ends in .jsonl."""
    check_out(out, benchmark)
    board, key = open_board(benchmark)
    loaded = board.library.prompts(key, COMMAND_WAIT_SECONDS)
    if out and out.suffix.lower() == ".jsonl":
        write_output(prompts_jsonl(loaded), out)
        return
    write_output(prompts_csv(loaded), out)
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
) -> None:
    """Print a file's metrics. Stores nothing."""
    board, key = open_board(benchmark)
    _show(preview_upload(file, board.library.prompts(key, COMMAND_WAIT_SECONDS), threshold, score_column), as_json)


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
) -> None:
    """Score a file and store the result."""
    entry = validated(EntryDetails, name=name, kind=kind, trained_on=trained_on, link=link, description=description)
    board, key = open_board(benchmark)
    preview = preview_upload(file, board.library.prompts(key, COMMAND_WAIT_SECONDS), threshold, score_column)
    preview.store(board, entry)
    _show(preview, as_json)
    board.library.preload([key], 0, with_carried=True)
    note(f"Stored as {entry.name}. {preview.place(board, entry.name, stored=True)}")


def _show(preview: Preview, as_json: bool) -> None:
    note("; ".join(f"{title}: {value}" for title, value in preview.upload.reading.items()))
    print_evaluation(preview.evaluation, as_json)
