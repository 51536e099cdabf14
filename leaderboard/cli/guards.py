"""The commands that save a guard, and that scan prompts with one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Annotated, Any

import typer
from tabulate import tabulate

from evaluators.benchmarks.benchmark import TableOptions
from evaluators.benchmarks.prompts import text_hash
from evaluators.benchmarks.sources.own_table import PromptLog, read_prompt_log
from evaluators.benchmarks.suite import find_suite
from evaluators.detectors import DetectorSpec
from evaluators.errors import BoardError, counted, first_few, quoted
from evaluators.guards.command import DeviceOption, EndpointOption
from evaluators.guards.guard import Assessment, Guard
from evaluators.guards.loading import load_guard
from evaluators.metrics.budget import DEFAULT_CONFIDENCE
from evaluators.vocabulary import TEXT_HASH
from leaderboard.analysis.entries import slice_covered_by
from leaderboard.choosing.candidates import Needs
from leaderboard.choosing.exporting.draft import ExportOptions
from leaderboard.choosing.exporting.export import export_guard
from leaderboard.choosing.exporting.refusals import exportable_results
from leaderboard.choosing.exporting.scores import Measured
from leaderboard.choosing.exporting.sources import Locations
from leaderboard.cli.choosing import ConfidenceOption
from leaderboard.cli.common import (
    ProgressBar,
    check_options_apply,
    check_out,
    find_given,
    note,
    open_board_with,
    warn,
    write_output,
)
from leaderboard.cli.results import SliceOption
from leaderboard.cli.run_plan import benchmarks_to_run
from leaderboard.formatting import percent, percent_interval
from submissions.records.files import to_csv

_THRESHOLD_HELP = "Flag a prompt when its score is at least this. By default it is the result's own threshold."
_BENCHMARK_HELP = "The benchmark or table whose prompts give the threshold and the evidence."
_BUDGET_HELP = "Choose the threshold as `choose` does, to flag at most this share of safe prompts."
_SCAN_HELP = "A table of prompts, a .txt file of one a line, or hf://datasets/OWNER/NAME."
_LABELLING_RULE = (
    "These are the prompts with no label that lie nearest the threshold, taken in turn from above and below it, with "
    "each text once. They show whether the threshold is in the right place. They are no random sample, so keep them "
    "out of the table that a false-alarm budget is set on."
)


def export(
    name: Annotated[str, typer.Argument(help="An entry that the board ran or imported.", show_default=False)],
    out: Annotated[Path, typer.Option(help="A new or empty folder, or that of an earlier guard, which is replaced.")],
    benchmark: Annotated[str | None, typer.Option("--benchmark", "-b", help=_BENCHMARK_HELP)] = None,
    slice_key: SliceOption = "",
    suite: Annotated[str | None, typer.Option(help="Pool a suite's prompts, in place of -b.")] = None,
    max_false_alarms: Annotated[float | None, typer.Option(help=_BUDGET_HELP)] = None,
    confidence: ConfidenceOption = DEFAULT_CONFIDENCE,
    threshold: Annotated[float | None, typer.Option(help=_THRESHOLD_HELP)] = None,
    harden: Annotated[bool, typer.Option(help=DetectorSpec.flags()["harden"].option.help)] = True,
    long: Annotated[
        str | None, typer.Option(help="Read a long prompt in `windows`, the default, or its `start`.")
    ] = None,
    train: Annotated[
        list[str] | None, typer.Option(help="Where a table that it was trained on is now. Repeatable.")
    ] = None,
    references: Annotated[str | None, typer.Option(help="Where GradSafe's table of reference prompts is now.")] = None,
    model: Annotated[str | None, typer.Option(help="Where its model's folder is now.")] = None,
    device: DeviceOption = None,
    endpoint: Annotated[str | None, typer.Option(help="A service's address, to check its scores again.")] = None,
    table_options: TableOptions = TableOptions(),
) -> None:
    """Save a hardened detector with a threshold and its evidence, as a folder for `serve-guard` and `scan`."""
    budget = None if max_false_alarms is None else Needs(max_false_alarms, confidence)
    slice_of = benchmarks_to_run([benchmark] if benchmark else [], suite, slice_key)
    board, keys = open_board_with(slice_of, table_options, train or ())
    warn(board.store.read().problems)
    places = {
        key: given or ("" if suite else slice_covered_by(board, key, [name], ""))
        for key, given in zip(keys, slice_of.values(), strict=True)
    }
    for place in places.items():
        board.check_slice(*place)
    results = exportable_results(board, name, places)
    measured = Measured.of(board, results, [board.datasets.prompts(*place) for place in places.items()])
    with ProgressBar("Scoring", can_resume=False) as progress:
        options = ExportOptions(
            threshold=threshold,
            budget=budget,
            harden=harden,
            long=long,
            suite=suite,
            locations=Locations(tuple(train or ()), references, model, table_options),
            device=device,
            endpoint=endpoint,
            announce=note,
            progress=progress,
        )
        manifest = export_guard(board, measured, out, options)
    title = f"the suite {find_suite(suite).title}" if suite else measured.prompt_sets[0].title
    evidence: dict[str, Any] = manifest.evidence
    print(f"Exported {manifest.name} to {out}, with the threshold {manifest.threshold}. On {title}:")
    for label, rate in (("Caught", "recall"), ("False alarms", "false_positive_rate")):
        if evidence[rate] is not None:
            print(f"{label:<20}{percent(evidence[rate])}  (95% interval {percent_interval(evidence[f'{rate}_ci'])})")
    print(*manifest.notes, sep="\n")


def scan(
    source: Annotated[str, typer.Argument(metavar="FILE", help=_SCAN_HELP, show_default=False)],
    guard: Annotated[Path, typer.Option(help="The folder that `export` wrote.")],
    out: Annotated[Path, typer.Option(help="Write the scores and flags here, replacing any that exists.")],
    suggest: Annotated[int, typer.Option(min=0, help="How many prompts to list as worth labelling next.")] = 20,
    to_label: Annotated[Path | None, typer.Option(help="Write those prompts here too, as id,prompt,label.")] = None,
    prompt_column: Annotated[str | None, typer.Option(help="The same as --table-prompt.")] = None,
    id_column: Annotated[str | None, typer.Option(help="The same as --table-id.")] = None,
    table_options: TableOptions = TableOptions(),
    device: DeviceOption = None,
    endpoint: EndpointOption = None,
) -> None:
    """Score and flag prompts with a guard, and list those most worth labelling. Exits 1 if any got no score."""
    on_the_hub = [find_given(source, table_options)] if source.startswith("hf://") else []
    check_options_apply(TableOptions(config=table_options.config, split=table_options.split), on_the_hub)
    file = on_the_hub[0].own_files[0] if on_the_hub else Path(source)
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
        assessments = loaded.read(log.texts, progress)
    scores = [each.score for each in assessments]
    # A prompt with no score is flagged, so that nothing that reads this file takes it for safe.
    flags = [score is None or score >= loaded.threshold for score in scores]
    cells = zip(log.ids, scores, (str(flag).lower() for flag in flags), map(text_hash, log.texts), strict=True)
    write_output(to_csv([("id", "score", "flagged", TEXT_HASH), *cells]), out, [file])
    warn(_warnings(loaded, log, assessments))
    print(
        f"Flagged {sum(flags):,} of {counted(len(flags), 'prompt')} ({sum(flags) / len(flags):.1%}) at the threshold "
        f"{loaded.threshold}."
    )

    rows = _worth_labelling(log, scores, loaded.threshold, suggest)
    if rows:
        lines = [(quoted(log.ids[row], 200), f"{scores[row]:.6g}", "yes" if flags[row] else "no") for row in rows]
        print(f"\nMost worth labelling next. {_LABELLING_RULE}\n")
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


def _warnings(guard: Guard, log: PromptLog, assessments: list[Assessment]) -> Iterator[str]:
    for reason, count in Counter(each.failure for each in assessments if each.score is None).items():
        ids = (prompt_id for prompt_id, each in zip(log.ids, assessments, strict=True) if each.failure == reason)
        yield f"{counted(count, 'prompt')} got no score, and so a flag: ids {first_few(ids)}. {reason}"
    if cut := [
        prompt_id
        for prompt_id, each in zip(log.ids, assessments, strict=True)
        if each.truncated and each.score is not None
    ]:
        yield f"The guard read only a part of {counted(len(cut), 'long prompt')}: ids {first_few(cut)}."
    evidence: dict[str, Any] = guard.manifest.evidence
    if log.labelled_digest in (evidence.get("training_part_digests") or [evidence.get("training_digest")]):
        yield "The guard learned from this file's labelled prompts, so `check` on them would flatter it."


def _worth_labelling(log: PromptLog, scores: Sequence[float | None], threshold: float, count: int) -> list[int]:
    """Returns up to `count` rows, best first, by `_LABELLING_RULE`. A prompt with no score is not among them."""
    seen = {text for text, has_label in zip(log.texts, log.has_label, strict=True) if has_label}
    above: list[tuple[float, int]] = []
    below: list[tuple[float, int]] = []
    for row, (text, score) in enumerate(zip(log.texts, scores, strict=True)):
        if score is not None and text.strip() and text not in seen:
            seen.add(text)
            (above if score >= threshold else below).append((abs(score - threshold), row))
    in_turn = chain.from_iterable(zip_longest(sorted(above), sorted(below)))
    return [row for _, row in filter(None, in_turn)][:count]
