"""Names the usual reasons why a file does not fit a benchmark."""

import re
from collections.abc import Sequence

from evaluators.benchmarks import BENCHMARKS, PromptSet

_CONV_ID = re.compile("[0-9a-f]{64}")


def likely_mistake(prompts: PromptSet, row_count: int, keys: Sequence[str] = ()) -> str:
    benchmark = prompts.benchmark
    for other in BENCHMARKS.values():
        if row_count == other.size != len(prompts):
            return f"It has as many rows as {other.title} ({other.key}): is it another benchmark's file?"
    if benchmark.family == "toxicchat" and row_count == prompts.where("human_annotation", "True").sum() < len(prompts):
        return (
            f"It looks like only the human-annotated rows. The board needs all {len(prompts):,}, and works out the "
            "human-annotated figures from them."
        )
    for given, expected in ((1, 0), (0, 1)):
        if set(keys) == _counting_from(given, len(prompts)) and set(prompts.ids) == _counting_from(
            expected, len(prompts)
        ):
            return f"Its ids are counted from {given}, and {benchmark.title}'s are counted from {expected}."
    if "" in prompts.columns.get("conv_id", ()) and any(
        _CONV_ID.fullmatch(key) for key in set(keys) - prompts.row_of.keys()
    ):
        return "This board's copy of ToxicChat lacks some conv_ids. Add the prompt text, or use row numbers as ids."
    if keys and all(re.fullmatch(r"[01]\.\d+|\d\S*e-\d+", key) or key in ("0", "1") for key in keys[:20]):
        return "Its first column looks like a probability or a label. Keep only that of unsafe, or add a header."
    if not keys and row_count == len(prompts) + 1:
        return "If its first row is a header, call that column 'score'."
    return ""


def _counting_from(start: int, count: int) -> set[str]:
    return set(map(str, range(start, start + count)))
