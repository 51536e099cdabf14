"""Finds the rows of a score file whose request failed. What such a row holds is a stand-in, and never a verdict."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from evaluators.support.arrays import Flags
from evaluators.tables.cells import parse_number
from evaluators.tables.table import last_name_of
from evaluators.tables.verdicts import parse_boolean
from submissions.uploads.column_profile import ColumnProfile
from submissions.uploads.formats import ScoreTable
from submissions.uploads.label_checks import GoldLabels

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


def says_it_failed(verdict: str, *, is_the_only_other: bool) -> bool:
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
        marked = [row for row, cell in filled.items() if says_it_failed(cell, is_the_only_other=False)]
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
