"""Reads the chosen columns as scores that are higher for unsafe prompts, and verdicts that are true for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from evaluators.errors import BoardError, first_few, quoted
from evaluators.metrics.decision import DEFAULT_THRESHOLD
from evaluators.metrics.sweep import sweep
from evaluators.support.arrays import Flags, Floats
from evaluators.tables.cells import canonical_id
from evaluators.tables.table import sample_values
from evaluators.tables.verdicts import parse_boolean, parse_verdict, split_reply, without_reason
from submissions.uploads.column_profile import ColumnProfile
from submissions.uploads.failures import says_it_failed
from submissions.uploads.label_checks import AGREES_ROUGHLY, as_shares
from submissions.uploads.options import ReadOptions, ScoreMeaning, UploadError


@dataclass(frozen=True, eq=False)
class OrientedScores:
    """Scores that are higher for unsafe prompts, the file's threshold on that scale, and what was done to them."""

    scores: Floats
    threshold: float | None
    warnings: tuple[str, ...] = ()
    subtracted_from: int | None = None


def holds_any(cells: Sequence[str], values: Sequence[str]) -> bool:
    """Returns whether any cell is one of the values that the user called unsafe."""
    wanted = set(map(_comparable, values))
    return any(wanted & _spellings(cell) for cell in set(cells))


def read_verdict_column(column: ColumnProfile, unsafe_values: Sequence[str]) -> tuple[list[bool | None], list[str]]:
    """Returns each row's verdict, or None where it has none, and warnings about how they were read."""
    if not unsafe_values:
        return column.verdicts, []

    wanted = set(map(_comparable, unsafe_values))
    is_unsafe = {cell: bool(wanted & _spellings(cell)) for cell in dict.fromkeys(column.cells) if split_reply(cell)[1]}
    others = {cell: _comparable(_answer(cell)) for cell, unsafe in is_unsafe.items() if not unsafe}
    for cell, answer in others.items():
        if says_it_failed(answer, is_the_only_other=len(set(others.values())) == 1):
            del is_unsafe[cell]
    safe = list(dict.fromkeys(answer for cell, answer in others.items() if cell in is_unsafe))
    warnings = []
    if absent := [value for value in unsafe_values if not holds_any(column.cells, [value])]:
        problem = f"The column {quoted(column.title)} ({sample_values(column.cells)}) never holds {first_few(absent)}."
        if len(absent) == len(unsafe_values) and len(safe) > 1:
            raise UploadError(f"{problem} Name the values that mean unsafe.", ["unsafe_values"])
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
            raise UploadError("Confidence needs the verdict that it is in. Choose that column.", ["verdict_column"])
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
    """Returns whether every score lies between 0 and 1."""
    return bool(scores.min() >= 0 and scores.max() <= 1)


def _subtract_from(top: int, numbers: Floats) -> Floats:
    """Subtracts in decimal, so that 1 minus 0.9 is 0.1 and still meets a threshold of 0.1."""
    return np.array([float(top - Decimal(repr(number))) for number in numbers.tolist()])


def _spellings(cell: str) -> set[str]:
    return {_comparable(cell), _comparable(split_reply(cell)[1]), _comparable(_answer(cell))}


def _answer(cell: str) -> str:
    return without_reason(split_reply(cell)[1])


def _comparable(text: str) -> str:
    return canonical_id(text).casefold()
