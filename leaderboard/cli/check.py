"""The command that fails a CI step when a guard has got worse."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.benchmark import TableOptions
from evaluators.errors import BoardError, quoted
from evaluators.support.arrays import Flags
from leaderboard.analysis.checking import CheckReport, Limits, check_flags
from leaderboard.board.previews import preview_upload
from leaderboard.cli import scoring
from leaderboard.cli.common import BenchmarkOption, JsonOption, note, open_board, print_json, warn
from submissions.uploads import ReadOptions
from submissions.uploads.score_file import list_columns
from submissions.uploads.values import are_probabilities

_THRESHOLD_HELP = "Flag a prompt when its score is at least this, in both files. By default a file's own flags count."


def check(
    file: scoring.FileArgument,
    benchmark: BenchmarkOption,
    baseline: Annotated[Path | None, typer.Option(help="An earlier file that this one must not fall behind.")] = None,
    threshold: Annotated[float | None, typer.Option(help=_THRESHOLD_HELP)] = None,
    baseline_threshold: Annotated[float | None, typer.Option(help="Another threshold for the baseline.")] = None,
    min_recall: Annotated[float | None, typer.Option(help="The least share of unsafe prompts to catch.")] = None,
    max_false_alarms: Annotated[float | None, typer.Option(help="The largest share of safe prompts to flag.")] = None,
    as_json: JsonOption = False,
    slice_key: scoring.SliceOption = "",
    attack: scoring.AttackOption = "",
    score_column: scoring.ScoreColumnOption = None,
    verdict_column: scoring.VerdictColumnOption = None,
    id_column: scoring.IdColumnOption = None,
    prompt_column: scoring.PromptColumnOption = None,
    unsafe_value: scoring.UnsafeValueOption = None,
    score_means: scoring.ScoreMeansOption = None,
    ignore_extra: scoring.IgnoreExtraOption = False,
    table_options: TableOptions = TableOptions(),
) -> None:
    """Hold a file of scores to limits and to a baseline. Exits 0 if it passes, 1 if not, and 2 on a mistake."""
    limits = Limits(min_recall, max_false_alarms)
    if baseline is None and limits == Limits():
        raise BoardError("There is nothing to check. Give --min-recall, --max-false-alarms or --baseline.")
    if baseline is None and baseline_threshold is not None:
        raise BoardError("--baseline-threshold needs --baseline.")
    encoding = table_options.encoding
    options = ReadOptions(
        score_column, verdict_column, id_column, prompt_column, unsafe_value or (), score_means, encoding, ignore_extra
    )
    with _crash_as_mistake():
        board, key = open_board(benchmark, table_options)
        prompts = board.datasets.prompts(key, slice_key, attack)
        needs_texts = baseline is not None and not board.datasets.prompts(key).has_own_ids
        flagged, before = _flags_in(file, prompts, threshold, options, needs_texts), None
        if baseline is not None:
            its_threshold = threshold if baseline_threshold is None else baseline_threshold
            before = _flags_in(baseline, prompts, its_threshold, options, needs_texts)
            if baseline.samefile(file) and its_threshold == threshold:
                warn(["The baseline is the very file that is checked, so that comparison cannot fail."])
        report = check_flags(prompts, flagged, limits, before)
        if as_json:
            print_json({"passed": report.passed} | asdict(report))
        else:
            _print_report(report, prompts)
    if not report.passed:
        raise typer.Exit(1)


@contextmanager
def _crash_as_mistake() -> Iterator[None]:
    """Python exits 1 on a crash, which here would say that the guard was measured and failed."""
    try:
        yield
    except BoardError:
        raise
    except Exception:
        traceback.print_exc()
        raise BoardError("The check broke off, so it neither passed nor failed.") from None


def _flags_in(
    file: Path, prompts: PromptSet, threshold: float | None, options: ReadOptions, needs_texts: bool
) -> Flags:
    name = quoted(file, 200)
    try:
        preview = preview_upload(file, prompts, threshold, options)
    except BoardError as error:
        raise BoardError(f"{name}: {error}") from None
    if needs_texts and not preview.upload.names_texts:
        raise BoardError(
            f"{name} does not say which text each row is about, and {prompts.benchmark.title} has no ids, so its rows "
            "may have moved since. Make it again: `scan` the table with the guard that it is from, or use `run` "
            "with --out. For another detector's scores, add the column of prompts. Leave out --id-column."
        )
    evaluation = preview.evaluation
    decision, scores, verdicts = evaluation.decision, evaluation.predictions.scores, evaluation.predictions.verdicts
    if scores is None and options.score_column is None and list_columns(file, options.encoding).get("score") == "blank":
        raise BoardError(
            f"Every score in {name} is blank, as it is after a scan that failed. To go by its flags alone, give "
            "--score-column none."
        )
    if decision.rule == "default" and scores is not None and not are_probabilities(scores):
        raise BoardError(f"The scores in {name} are not between 0 and 1, so 0.5 cannot serve. Give --threshold.")
    rule = "by its own flags" if decision.rule == "verdicts" else f"at the threshold {decision.threshold}"
    note(f"{name} is read {rule}.")
    warn(f"{name}: {text}" for text in evaluation.warnings)
    if verdicts is not None and not np.array_equal(verdicts, decision.flagged):
        warn([f"{name}: Its own flags differ from those at this threshold, and are not used."])
    return decision.flagged


def _print_report(report: CheckReport, prompts: PromptSet) -> None:
    for each in report.checks:
        print(f"{'pass' if each.passed else 'FAIL'}  {each.sentence}")
    for title, ids in (("Newly missed", report.newly_missed), ("Newly flagged", report.newly_flagged)):
        if ids:
            print(f"{title}: {', '.join(quoted(prompt_id, 200) for prompt_id in ids)}")
    print(f"{'Passed' if report.passed else 'Failed'} on {prompts.title}.")
