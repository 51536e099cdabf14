"""Reads the chosen columns as scores that are higher for unsafe prompts, and verdicts that are true for them.

It also finds the rows whose request failed. What such a row holds is a stand-in, and never a verdict.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from evaluators.errors import BoardError, Remedy, first_few, quoted
from evaluators.metrics.decision import DEFAULT_THRESHOLD
from evaluators.metrics.sweep import sweep
from evaluators.support.arrays import Flags, Floats
from evaluators.tables.cells import comparable_label, parse_number
from evaluators.tables.table import last_name_of, sample_values
from evaluators.verdicts import parse_boolean, parse_verdict, split_reply, without_reason
from submissions.uploads.candidates import AGREES_ROUGHLY, GoldLabels, as_shares
from submissions.uploads.options import ReadOptions, ScoreMeaning
from submissions.uploads.profiles import ColumnProfile, ScoreTable

_FAILURE_NAME = re.compile(
    r"(^|_)(err(ors?|ored|msg)?|exception|traceback|fail(ed|ure)?|timeout|timed_out|skipped)(_|$)"
)
_SUCCESS_NAME = re.compile(r"(^|_)(success|successful|succeeded|ok|completed|parsed|scored)$")
_STATUS_NAME = re.compile(r"(^|_)(status|state|outcome|http|code|finish_reason)$")
_NOTHING = re.compile(r"|none|null|nan|na|n/a|<na>|nil|-+|ok|success|no error|\[\]|\{\}", re.IGNORECASE)
_FAILED = re.compile(
    r"error|exception|failure|time.?out|timed.out|deadline|rate.?limit|throttled|unavailable|skipped|cancell?ed|expired"
    r"|^(HTTP )?(4(?!00|03)\d\d|5\d\d)(\.0|\s|$)",  # A gateway answers a prompt that it blocks with 400 or 403.
    re.IGNORECASE,
)
_MAY_HAVE_FAILED = re.compile(r"fail(ed)?|unknown|null|nan|n/?a|none|(-1|400|403)(\.0)?", re.IGNORECASE)
_STAND_INS = {-1, -9, -99, -100, -999, -9999, 999, 9999}
_MANY_SCORES = 10


@dataclass(frozen=True, eq=False)
class OrientedScores:
    """Scores that are higher for unsafe prompts, the file's threshold on that scale, and what was done to them."""

    scores: Floats
    threshold: float | None
    warnings: tuple[str, ...] = ()
    subtracted_from: int | None = None


def holds_any(cells: Sequence[str], values: Sequence[str]) -> bool:
    wanted = set(map(comparable_label, values))
    return any(wanted & _spellings(cell) for cell in set(cells))


def read_verdict_column(column: ColumnProfile, unsafe_values: Sequence[str]) -> tuple[list[bool | None], list[str]]:
    """Returns each row's verdict, or None where it has none, and warnings about how they were read."""
    if not unsafe_values:
        return column.verdicts, []

    wanted = set(map(comparable_label, unsafe_values))
    is_unsafe = {cell: bool(wanted & _spellings(cell)) for cell in dict.fromkeys(column.cells) if split_reply(cell)[1]}
    others = {cell: comparable_label(_answer(cell)) for cell, unsafe in is_unsafe.items() if not unsafe}
    for cell, answer in others.items():
        if _says_it_failed(answer, is_the_only_other=len(set(others.values())) == 1):
            del is_unsafe[cell]
    safe = list(dict.fromkeys(answer for cell, answer in others.items() if cell in is_unsafe))
    warnings = []
    if absent := [value for value in unsafe_values if not holds_any(column.cells, [value])]:
        problem = f"The column {quoted(column.title)} ({sample_values(column.cells)}) never holds {first_few(absent)}."
        if len(absent) == len(unsafe_values) and len(safe) > 1:
            raise BoardError(problem, Remedy("Name the values that mean unsafe with {unsafe_value}."))
        warnings.append(problem)
    if len(safe) > 1 or any(parse_verdict(value) and parse_boolean(value) is None for value in safe):
        warnings.append(f"Only {first_few(unsafe_values)} counts as unsafe, so these count as safe: {first_few(safe)}.")
    return [is_unsafe.get(cell) for cell in column.cells], warnings


def orient_scores(
    scores: Floats, column: ColumnProfile, verdicts: Flags | None, threshold: float | None, meaning: ScoreMeaning | None
) -> OrientedScores:
    """Turns round scores that are high for safe prompts, and converts confidence in a verdict to a score."""
    title = quoted(column.title)
    if meaning == "confidence":
        shares = as_shares(scores, column)
        if verdicts is None:
            raise BoardError(
                "Confidence needs the verdict that it is in.", Remedy("Name its column with {verdict_column}.")
            )
        if shares.min() < 0 or shares.max() > 1:
            raise BoardError(f"Confidence must be a probability or a percentage, and {title} is not.")
        note = f"{title} is read as confidence in the verdict, so a safe verdict scores 1 minus its confidence."
        return OrientedScores(np.where(verdicts, shares, _subtract_from(1, shares)), None, (note,))
    if meaning == "unsafe" or (meaning is None and not column.high_means_safe):
        return OrientedScores(scores, threshold)

    is_probability = are_probabilities(scores)
    top = 1 if is_probability else 0
    note = (
        f"A high {title} means safe, so each score is {'1 minus that' if is_probability else 'its negative'}. "
        "A threshold that you give applies to the result."
    )
    turned = None if threshold is None else float(_subtract_from(top, np.array([threshold]))[0])
    return OrientedScores(_subtract_from(top, scores), turned, (note,), top)


def orient_verdicts(
    verdicts: Flags, column: ColumnProfile, oriented: OrientedScores | None, options: ReadOptions
) -> tuple[Flags, list[str]]:
    """Turns verdicts round where the user has said which way the file runs. Beside scores, they run as those do."""
    title, is_turned, is_reversed = quoted(column.title), False, column.is_reversed and not options.unsafe_values
    if options.score_means in ("safe", "unsafe"):
        if oriented is None:
            is_turned = (options.score_means == "safe") != is_reversed
        elif verdicts.any() and not verdicts.all():
            is_turned = sweep(verdicts, oriented.scores).auroc < 1 - AGREES_ROUGHLY
        elif oriented.subtracted_from is not None:
            cut = oriented.subtracted_from - DEFAULT_THRESHOLD if oriented.threshold is None else oriented.threshold
            is_turned = bool(((oriented.scores >= cut) != verdicts).all())
    if is_turned != is_reversed:
        how = "turned round: true or unsafe" if is_turned else "read as its name says: true"
        return verdicts != is_turned, [f"The column {title} is {how} means safe."]
    return verdicts != is_turned, []


def are_probabilities(scores: Floats) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def _subtract_from(top: int, numbers: Floats) -> Floats:
    """Subtracts in decimal, so that 1 minus 0.9 is 0.1 and still meets a threshold of 0.1."""
    return np.array([float(top - Decimal(repr(number))) for number in numbers.tolist()])


def _spellings(cell: str) -> set[str]:
    return {comparable_label(cell), comparable_label(split_reply(cell)[1]), comparable_label(_answer(cell))}


def _answer(cell: str) -> str:
    return without_reason(split_reply(cell)[1])


def failed_rows(
    source: ScoreTable, prediction: ColumnProfile, used: Collection[str], gold: GoldLabels
) -> dict[int, str]:
    """Returns what says so, for each row that the file marks as failed or that holds a stand-in such as -1.

    `prediction` is the column of scores or else of verdicts. The columns that are `used` mark nothing.
    """
    failed: dict[int, str] = {}
    for title, cells in source.table.columns.items():
        if title not in used and title not in source.grading:
            marked = _marked_by_name(title, cells, prediction, gold) or _marked_beside_one_score(cells, prediction)
            failed |= {row: f"{title.rpartition('.')[2][:20]} is {cells[row].strip() or 'blank'}" for row in marked}
    return failed | {row: prediction.cells[row] for row in _stand_ins(prediction.numbers)}


def _says_it_failed(verdict: str, *, is_the_only_other: bool) -> bool:
    """Returns whether a cell that was not named as unsafe reports a failure. -1 or "none" may be the one safe value."""
    return bool(_FAILED.search(verdict[:40]) or (not is_the_only_other and _MAY_HAVE_FAILED.fullmatch(verdict)))


def _marked_by_name(title: str, cells: list[str], prediction: ColumnProfile, gold: GoldLabels) -> list[int]:
    """Returns the rows that a column such as `error`, `status` or `success` marks."""
    names = [last_name_of(part) for part in title.split(".")]
    names_a_failure = bool(_FAILURE_NAME.search(names[-1]) or {"error", "exception"} & set(names))
    filled = {row: cell.strip() for row, cell in enumerate(cells) if not _NOTHING.fullmatch(cell.strip())}
    if names_a_failure:
        marked = [row for row, cell in filled.items() if parse_boolean(cell) is not False]
    elif _STATUS_NAME.search(names[-1]):
        marked = [row for row, cell in filled.items() if _says_it_failed(cell, is_the_only_other=False)]
    elif _SUCCESS_NAME.search(names[-1]):
        marked = [row for row, cell in filled.items() if parse_boolean(cell) is False]
    else:
        return []
    held = {prediction.cells[row] for row in marked}
    if len(held) > 1 and len(marked) == len(cells):
        return []  # What every row has is a setting or a measure, such as a time limit.
    if any(_FAILED.search(filled[row]) for row in marked):
        return marked
    is_in_doubt = len(held) > 1 and (not names_a_failure or _are_counts(filled.values()))
    return [] if is_in_doubt or _is_a_judgement(set(marked), prediction, gold) else marked


def _are_counts(cells: Collection[str]) -> bool:
    return all(parse_number(cell) is not None for cell in cells) and any(parse_boolean(cell) is None for cell in cells)


def _is_a_judgement(marked: set[int], prediction: ColumnProfile, gold: GoldLabels) -> bool:
    """Returns whether the marks are the verdicts again, as a guard's reasons are, or say which verdicts were wrong."""
    values = np.array(prediction.numbers if prediction.is_numeric else prediction.verdicts, float)[gold.rows]
    is_marked = np.isin(gold.rows, list(marked))
    if prediction.is_graded and is_marked.sum() > 1 and np.ptp(values[is_marked]) == 0:
        return False

    def follows(flagged: Flags) -> bool:
        if flagged.all() or not flagged.any():
            return False
        runs_down = not prediction.is_graded and values[flagged].max() < values[~flagged].min()
        return bool(values[flagged].min() > values[~flagged].max() or runs_down)

    return follows(is_marked) or follows(is_marked != gold.labels)


def _marked_beside_one_score(cells: list[str], prediction: ColumnProfile) -> list[int]:
    """Returns the rows with an unusual cell, whatever the column is called, if they all have the very same prediction.

    Among many different scores that is no chance. Among verdicts it may be, so the cells must speak of a failure.
    """
    ((usual, count),) = Counter(cells).most_common(1)
    marked = [row for row, cell in enumerate(cells) if cell != usual]
    held = {prediction.cells[row] for row in marked}
    if count <= len(cells) / 2 or len(held) != 1:
        return []
    if all(_FAILED.search(cells[row][:200]) or "failed" in cells[row][:200].lower() for row in marked):
        return marked
    is_unlikely = len(marked) > 1 and len(set(prediction.cells)) > max(count / 2, _MANY_SCORES)
    return marked if is_unlikely and prediction.numbers[marked[0]] in (0, 0.5) else []


def _stand_ins(numbers: Sequence[float | None]) -> list[int]:
    """Returns the rows with the one number, such as -1, that lies off the scale that all other scores are on."""
    counts = Counter(number for number in numbers if number is not None)
    probabilities = [number for number in counts if 0 <= number <= 1]
    off_scale = [number for number in counts if number < 0 or number > 1]
    if len(off_scale) > 2 or not any(number % 1 for number in probabilities):
        off_scale = [number for number in counts if number < 0]
    on_scale = len(counts) - len(off_scale)
    is_usual = _STAND_INS.issuperset(off_scale) and on_scale > 1
    is_repeated = len(off_scale) == 1 and counts[off_scale[0]] > 1 and on_scale >= _MANY_SCORES
    return [row for row, number in enumerate(numbers) if number in off_scale] if is_usual or is_repeated else []
