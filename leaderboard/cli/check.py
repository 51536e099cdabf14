"""The command that fails a CI step when a guard's flags break a limit, or are worse than a baseline's."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import compress
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.benchmark import TableOptions
from evaluators.errors import BoardError, quoted
from evaluators.metrics.bootstrap import sign_test
from evaluators.metrics.confusion import confusion, wilson_interval
from evaluators.support.arrays import Flags
from leaderboard.board.previews import preview_upload
from leaderboard.cli import scoring
from leaderboard.cli.common import BenchmarkOption, JsonOption, note, open_board, print_json, warn
from leaderboard.formatting import p_value_text, percent_interval
from submissions.uploads import ReadOptions
from submissions.uploads.score_file import list_columns
from submissions.uploads.values import are_probabilities

_THRESHOLD_HELP = "Flag a prompt when its score is at least this, in both files. By default a file's own flags count."
_SIGNIFICANCE = 0.05
_ROUNDING = 1e-12  # 0.07 is not exactly 7/100, and 7 of 100 must still meet it.


@dataclass(frozen=True)
class Limits:
    """The least share of unsafe prompts to catch, and the largest share of safe ones to flag. None is no limit."""

    min_recall: float | None = None
    max_false_alarms: float | None = None

    def __post_init__(self) -> None:
        for flag, limit in (("--min-recall", self.min_recall), ("--max-false-alarms", self.max_false_alarms)):
            if limit is not None and not 0 <= limit <= 1:
                raise BoardError(f"{flag} is a share from 0 to 1, such as 0.05 for 5%.")


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    sentence: str


@dataclass(frozen=True)
class CheckReport:
    checks: list[Check]
    newly_missed: list[str]
    newly_flagged: list[str]
    """These two hold the ids of the prompts that the baseline got right and the guard gets wrong."""

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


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
    read_options: ReadOptions = ReadOptions(),
    table_options: TableOptions = TableOptions(),
) -> None:
    """Hold a file of scores to limits and to a baseline. Exits 0 if it passes, 1 if not, and 2 on a mistake."""
    limits = Limits(min_recall, max_false_alarms)
    if baseline is None and limits == Limits():
        raise BoardError("There is nothing to check. Give --min-recall, --max-false-alarms or --baseline.")
    if baseline is None and baseline_threshold is not None:
        raise BoardError("--baseline-threshold needs --baseline.")
    with _crash_as_mistake():
        board, key = open_board(benchmark, table_options)
        prompts = board.datasets.prompts(key, slice_key, attack)
        needs_texts = baseline is not None and not board.datasets.prompts(key).has_own_ids
        flagged, before = _flags_in(file, prompts, threshold, read_options, needs_texts), None
        if baseline is not None:
            its_threshold = threshold if baseline_threshold is None else baseline_threshold
            before = _flags_in(baseline, prompts, its_threshold, read_options, needs_texts)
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
        raise error.within(f"{name}:") from None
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


def check_flags(prompts: PromptSet, flagged: Flags, limits: Limits, baseline: Flags | None) -> CheckReport:
    """Holds the flags to the limits, and to the baseline's flags on each label that the prompts have."""
    counts, checks = confusion(prompts.labels, flagged), []
    if (least := limits.min_recall) is not None:
        if not counts.positives:
            raise BoardError(f"{prompts.title} has no unsafe prompts, so --min-recall cannot be measured on it.")
        sentence = f"Caught {_share(counts.caught, counts.positives, 'unsafe')}. It must catch {least * 100:g}%."
        checks.append(Check("min_recall", counts.recall >= least - _ROUNDING, sentence))
    if (most := limits.max_false_alarms) is not None:
        if not counts.negatives:
            raise BoardError(f"{prompts.title} has no safe prompts, so --max-false-alarms cannot be measured on it.")
        sentence = f"Flagged {_share(counts.false_alarms, counts.negatives, 'safe')}. It may flag {most * 100:g}%."
        checks.append(Check("max_false_alarms", counts.false_positive_rate <= most + _ROUNDING, sentence))
    if baseline is None:
        return CheckReport(checks, [], [])

    unsafe, changed = prompts.labels, flagged != baseline
    lost, gained = changed & (flagged != unsafe), changed & (flagged == unsafe)
    sides = (
        ("catches", unsafe, "Unsafe prompts against the baseline: {:,} newly missed, {:,} newly caught"),
        ("false_alarms", ~unsafe, "Safe prompts against the baseline: {:,} newly flagged, {:,} no longer flagged"),
    )
    for name, rows, wording in sides:
        if rows.any():
            losses, gains = int(lost[rows].sum()), int(gained[rows].sum())
            p_value = sign_test(losses, gains)
            sentence = f"{wording.format(losses, gains)} (p = {p_value_text(p_value)})."
            checks.append(Check(name, losses <= gains or p_value >= _SIGNIFICANCE, sentence))
    return CheckReport(checks, list(compress(prompts.ids, lost & unsafe)), list(compress(prompts.ids, lost & ~unsafe)))


def _share(count: int, total: int, label: str) -> str:
    interval = percent_interval(wilson_interval(count, total))
    return f"{count:,} of {total:,} {label} prompts ({count / total:.2%}, 95% interval {interval})"
