"""Names the usual reasons why a file does not fit a benchmark."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from evaluators.benchmarks import BENCHMARKS, PromptSet
from evaluators.benchmarks.slices import slices_of
from evaluators.errors import BoardError, Remedy, quoted

_MOST_SLICES_NAMED = 3


def likely_mistake(
    prompts: PromptSet, row_count: int, keys: Sequence[str] = (), found: Collection[int] = ()
) -> BoardError | None:
    """Returns the likely cause, given what the file's rows call their prompts and which prompts were `found`."""
    whole = prompts.whole or prompts
    if cause := counted_from_wrong_number(whole, keys):
        return BoardError(cause)
    if cause := _slice_with_these_rows(prompts, row_count, keys, found):
        return BoardError(cause, Remedy("To score those rows alone, choose that slice with {slice}."))
    for other in BENCHMARKS.values():
        if row_count == other.size != len(whole):
            return BoardError(f"It has as many rows as {other.title} ({other.key}): is it another benchmark's file?")
    known = {len(other_id) for other_id in whole.other_ids}
    if 0 in known and any(key.isalnum() and len(key) in known for key in set(keys) - whole.row_of.keys()):
        return BoardError(
            f"This board's copy of {whole.title} lacks some of the dataset's own ids. "
            "Add the prompt text, or use row numbers as ids."
        )
    if keys and all(re.fullmatch(r"[01]\.\d+|\d\S*e-\d+", key) or key in ("0", "1") for key in keys[:20]):
        return BoardError(
            "Its first column looks like a probability or a label. Keep only that of unsafe, or add a header."
        )
    if not keys and row_count == len(prompts) + 1:
        return BoardError("If its first row is a header, call that column 'score'.")
    return None


def counted_from_wrong_number(prompts: PromptSet, keys: Sequence[str]) -> str:
    """Returns a sentence if the file counts its ids from 0 and the benchmark from 1, or the reverse."""
    for given, expected in ((1, 0), (0, 1)):
        if len(set(keys)) == len(prompts) and counts_from(given, keys) and counts_from(expected, prompts.ids):
            return f"Its ids are counted from {given}, and {prompts.title}'s are counted from {expected}."
    return ""


def _slice_with_these_rows(prompts: PromptSet, row_count: int, keys: Sequence[str], found: Collection[int]) -> str:
    whole = prompts.whole or prompts
    if row_count >= len(whole):
        return ""
    rows = {whole.row_of[prompts.ids[row]] for row in found} | {
        whole.row_of[key] for key in keys if key in whole.row_of
    }
    texts = {whole.texts[row] for row in rows}
    exact, same_size = [], []
    for key, mask in slices_of(whole).items():
        if key == prompts.slice:
            continue
        members = np.flatnonzero(mask).tolist()
        # A row that is matched by text also serves that text's copies outside the slice.
        has_its_prompts = rows.issuperset(members) and row_count == len(members)
        if has_its_prompts or set(keys) == set(map(str, members)) or texts == {whole.texts[row] for row in members}:
            exact.append(key)
        elif row_count == len(members):
            same_size.append(key)
    if exact:
        title = whole.benchmark.slice_title(exact[0])
        return f"It holds only the {title[:1].lower()}{title[1:]} rows, which are the slice {quoted(exact[0])}."
    # Without ids, or with a numbering of its own, the count of rows is all that there is to go by.
    is_numbered = not rows or counts_from(0, keys) or counts_from(1, keys)
    if is_numbered and 0 < len(same_size) <= _MOST_SLICES_NAMED:
        names = " or ".join(f"{quoted(key)} ({whole.benchmark.slice_title(key)})" for key in same_size)
        return f"It has as many rows as the slice {names}."
    return ""


def counting_from(start: int, count: int) -> list[str]:
    return list(map(str, range(start, start + count)))


def counts_from(start: int, keys: Sequence[str]) -> bool:
    """Returns whether the keys are consecutive whole numbers from `start`, in any order and perhaps repeated."""
    return set(keys) == set(counting_from(start, len(set(keys))))
