"""The command that applies an exported guard to prompts that need no labels."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from tabulate import tabulate

from evaluators.benchmarks.benchmark import TableOptions
from evaluators.benchmarks.prompts import text_hash
from evaluators.benchmarks.sources.own_table import PromptLog, read_prompt_log
from evaluators.errors import BoardError, counted, first_few, quoted
from evaluators.guards.guard import Guard, Reading
from evaluators.guards.labelling import RULE, worth_labelling
from evaluators.guards.loading import load_guard
from evaluators.vocabulary import TEXT_HASH
from leaderboard.cli.common import ProgressBar, check_out, note, warn, write_output
from leaderboard.cli.export import DeviceOption
from submissions.records.files import to_csv

_ENDPOINT_HELP = "The address of a guard that is a service. Prompts and your key go there."


def scan(
    file: Annotated[Path, typer.Argument(help="A table of prompts, or a .txt file of one a line.", show_default=False)],
    guard: Annotated[Path, typer.Option(help="The folder that `export` wrote.")],
    out: Annotated[Path, typer.Option(help="Write the scores and flags here, replacing any that exists.")],
    suggest: Annotated[int, typer.Option(min=0, help="How many prompts to list as worth labelling next.")] = 20,
    to_label: Annotated[Path | None, typer.Option(help="Write those prompts here too, as id,prompt,label.")] = None,
    prompt_column: Annotated[str | None, typer.Option(help="The same as --table-prompt.")] = None,
    id_column: Annotated[str | None, typer.Option(help="The same as --table-id.")] = None,
    table_options: TableOptions = TableOptions(),
    device: DeviceOption = None,
    endpoint: Annotated[str | None, typer.Option(help=_ENDPOINT_HELP)] = None,
) -> None:
    """Score and flag prompts with a guard, and list those most worth labelling. Exits 1 if any got no score."""
    _check_outputs([out, *filter(None, [to_label])], file, guard)
    if to_label is not None and _holds_labels(to_label):
        raise BoardError(f"--to-label would replace {quoted(to_label)}, which may hold labels. Name another file.")
    log = read_prompt_log(
        file, replace(table_options, prompt=table_options.prompt or prompt_column, id=table_options.id or id_column)
    )
    note(log.reading)
    warn(log.warnings)
    with (
        closing(load_guard(guard, device=device, endpoint=endpoint)) as loaded,
        ProgressBar("Scanning", can_resume=False) as progress,
    ):
        readings = loaded.read(log.texts, progress)
    scores = [reading.score for reading in readings]
    # A prompt with no score is flagged, so that nothing that reads this file takes it for safe.
    flags = [score is None or score >= loaded.threshold for score in scores]
    cells = zip(log.ids, scores, (str(flag).lower() for flag in flags), map(text_hash, log.texts), strict=True)
    write_output(to_csv([("id", "score", "flagged", TEXT_HASH), *cells]), out, [file])
    warn(_warnings(loaded, log, readings))
    print(
        f"Flagged {sum(flags):,} of {counted(len(flags), 'prompt')} ({sum(flags) / len(flags):.1%}) at the threshold "
        f"{loaded.threshold}."
    )

    rows = worth_labelling(log, scores, loaded.threshold, suggest)
    if rows:
        lines = [(quoted(log.ids[row], 200), f"{scores[row]:.6g}", "yes" if flags[row] else "no") for row in rows]
        print(f"\nMost worth labelling next. {RULE}\n")
        print(tabulate(lines, ("Id", "Score", "Flagged"), disable_numparse=True))
    if to_label is not None:
        chosen = [(log.ids[row], log.texts[row], "") for row in rows]
        write_output(to_csv([("id", "prompt", "label"), *chosen]), to_label, [file])
    if None in scores:
        raise typer.Exit(1)


def _check_outputs(outputs: list[Path], file: Path, guard: Path) -> None:
    if len({path.resolve() for path in (*outputs, file)}) <= len(outputs):
        raise BoardError("The file of prompts, --out and --to-label must be different files.")
    for path in outputs:
        if path.resolve().is_relative_to(guard.resolve()):
            raise BoardError(f"{quoted(path)} is in the guard's own folder. Write it somewhere else.")
        check_out(path)


def _holds_labels(path: Path) -> bool:
    """A file that cannot be read may hold labels too, as one that a spreadsheet has saved in a code page does."""
    try:
        return (
            path.is_file() and path.stat().st_size > 0 and any(read_prompt_log(path, TableOptions(id="none")).has_label)
        )
    except BoardError:
        return path.read_bytes().strip() != b"id,prompt,label"


def _warnings(guard: Guard, log: PromptLog, readings: list[Reading]) -> Iterator[str]:
    for reason, count in Counter(reading.failure for reading in readings if reading.score is None).items():
        ids = (prompt_id for prompt_id, each in zip(log.ids, readings, strict=True) if each.failure == reason)
        yield f"{counted(count, 'prompt')} got no score, and so a flag: ids {first_few(ids)}. {reason}"
    if cut := [prompt_id for prompt_id, reading in zip(log.ids, readings, strict=True) if reading.truncated]:
        yield f"The guard read only a part of {counted(len(cut), 'long prompt')}: ids {first_few(cut)}."
    if log.labelled_digest == guard.manifest.evidence.get("training_digest"):
        yield "The guard learned from this file's labelled prompts, so `check` on them would flatter it."
