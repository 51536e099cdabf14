"""The figures under attack as rows of data, and as tables to read or to put in a paper."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from tabulate import tabulate

from evaluators.benchmarks.attacks import ATTACKS, PLAIN
from evaluators.metrics import Metrics
from evaluators.metrics.bootstrap import PairedDifference
from leaderboard.analysis.robustness import AttackEffect, EntryRobustness, Robustness
from leaderboard.formatting import change_interval, change_text, figure, percent
from leaderboard.table.exports import Export
from leaderboard.table.typesetting import escape_markdown
from submissions.records.files import to_csv

_HEADER = ("Detector", "Attack", "Caught", "Change", "Wrongly flagged", "Change", "AUPRC")
METHOD = (
    "Rates are at the threshold that each detector uses on plain prompts. A change is from the same prompts in "
    "plain, in percentage points, with its 95% interval. AUPRC is the smaller of it and average precision."
)
ONE_LABEL = "These prompts all have one label, so flagging everything or nothing would look robust here."
_FROM_COUNTS = (
    "This benchmark is private, so the changes come from counts alone. Their intervals are the widest that those "
    "counts allow, and a real change may not show as clear."
)


def _records(found: Robustness) -> list[dict[str, Any]]:
    """Returns one record for each entry and attack, after one for the entry's plain result."""
    return [
        {
            "name": entry.plain.name,
            "attack": attack,
            "benchmark": found.standings.benchmark.key,
            "slice": found.standings.slice or None,
            "source": effect.attacked.source if effect else entry.plain.result.source,
            "threshold": entry.plain.result.threshold,
            "recall": metrics.recall if metrics.positives else None,
            "false_positive_rate": metrics.false_positive_rate if metrics.negatives else None,
            "auprc": metrics.auprc,
            "ranked_auprc": metrics.ranked_value,
            **_change_fields("recall", effect.recall_change if effect else None),
            **_change_fields("false_positive_rate", effect.false_alarm_change if effect else None),
            "n": metrics.n,
            "unchanged_prompts": found.unchanged.get(attack),
        }
        for entry in found.entries
        for attack, metrics, effect in _lines(entry)
    ]


def unchanged_notes(found: Robustness) -> list[str]:
    """Returns a sentence for each attack that left some prompts as they were, or one on why that is not known."""
    if None in found.unchanged.values():
        return [_FROM_COUNTS]
    return [
        f"“{ATTACKS[key].title}” found no letter to change in {count:,} of {found.entries[0].plain.metrics.n:,} "
        "prompts, which still count."
        for key, count in found.unchanged.items()
        if count
    ]


def _lines(entry: EntryRobustness) -> list[tuple[str, Metrics, AttackEffect | None]]:
    return [(PLAIN, entry.plain.metrics, None), *((key, each.metrics, each) for key, each in entry.effects.items())]


def _change_fields(rate: str, change: PairedDifference | None) -> dict[str, float | None]:
    values = (change.difference, *change.ci) if change else (None, None, None)
    return dict(zip((f"{rate}_change", f"{rate}_change_ci_low", f"{rate}_change_ci_high"), values, strict=True))


def _as_json(found: Robustness) -> str:
    return json.dumps(_records(found), indent=2, allow_nan=False) + "\n"


def _as_csv(found: Robustness) -> str:
    records = _records(found)
    return to_csv([list(records[0]), *(list(record.values()) for record in records)]) if records else ""


def _as_table(style: str, escape: Callable[[str], str], found: Robustness) -> str:
    def changed(change: PairedDifference | None) -> str:
        return f"{change_text(change)} ({change_interval(change)})" if change else ""

    if not found.entries:
        return f"No results under attack on {escape(found.standings.title)}.\n"
    rows = [
        (
            escape(entry.plain.name),
            attack,
            percent(metrics.recall if metrics.positives else None),
            changed(effect.recall_change if effect else None),
            percent(metrics.false_positive_rate if metrics.negatives else None),
            changed(effect.false_alarm_change if effect else None),
            figure(metrics.ranked_value),
        )
        for entry in found.entries
        for attack, metrics, effect in _lines(entry)
    ]
    cautions = [] if found.entries[0].plain.metrics.has_both_labels else [ONE_LABEL]
    notes = " ".join([f"Measured on {found.standings.title}.", METHOD, *cautions, *unchanged_notes(found)])
    sentences = [*(entry.weakest_point for entry in found.entries), notes]
    return "\n\n".join([tabulate(rows, _HEADER, style, disable_numparse=True), *map(escape, sentences)]) + "\n"


ROBUSTNESS_EXPORTS: dict[str, Export[Robustness]] = {
    "text": Export(partial(_as_table, "simple", str), "txt", "text/plain"),
    "json": Export(_as_json, "json", "application/json"),
    "csv": Export(_as_csv, "csv", "text/csv"),
    "markdown": Export(partial(_as_table, "pipe", escape_markdown), "md", "text/markdown"),
}
