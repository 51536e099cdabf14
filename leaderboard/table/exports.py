"""The formats in which a ranking, or the figures under attack, can be saved. JSON and CSV have full precision."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from tabulate import tabulate

from evaluators.benchmarks.attacks import ATTACKS, PLAIN
from evaluators.errors import BoardError
from evaluators.metrics.bootstrap import PairedDifference
from leaderboard.analysis.robustness import Robustness, separation
from leaderboard.formatting import DASH, change_text, figure, kept_text, percent, points
from leaderboard.table.model import OVERALL, Block, BoardTable, Cell, Group, Row
from leaderboard.table.suite_table import POOLED_GROUPS
from leaderboard.table.typesetting import as_bibtex, as_latex, as_markdown, as_text, escape_markdown
from submissions.records.figures import flat_figures
from submissions.records.files import to_csv

_WITH_INTERVALS = ("auprc", "f1", "ranked_auprc", "overall")
_RATES = ("recall", "false_positive_rate")
_ROBUSTNESS_HEADER = (
    "Detector",
    "Attack",
    "Caught",
    "Change",
    "Wrongly flagged",
    "Change",
    "AUPRC",
    "Hardened",
    "Gap",
    "Gap kept",
)
_HARDENED = {True: "yes", False: "no", None: "unknown"}
GAP_KEPT = (
    "The gap is caught less wrongly flagged, in points. The share kept of an entry's plain gap is given only if that "
    "gap is clearly above zero."
)
METHOD = (
    "Rates are at the threshold that each detector uses on plain prompts. A change is from the same prompts in "
    "plain, in percentage points, with its 95% interval. AUPRC is the smaller of it and average precision."
)
ONE_LABEL = "These prompts all have one label, so flagging everything or nothing would look robust here."
_FROM_COUNTS = (
    "This benchmark is private, so the changes come from counts alone. Their intervals are the widest that those "
    "counts allow, and a real change may not show as clear."
)


def table_records(table: BoardTable) -> list[dict[str, Any]]:
    _check_a_row_can_warn(table)
    describe = _suite_figures if table.suite else _benchmark_figures
    return [_about(table, row) | describe(table, block, row) for block in table.blocks for row in block.rows]


def _table_csv(table: BoardTable) -> str:
    """Returns the table as CSV. With several benchmarks, each column's name begins with its benchmark."""
    _check_a_row_can_warn(table)
    fields = {group: _csv_fields(table, group) for group in table.groups}
    header = ["rank", "name", "source", "kind", "slice", "notes"]
    for group, names in fields.items():
        is_plain = _sums_up(table, group) or table.benchmarks == [group.benchmark]
        header += [name if is_plain else f"{group.key}_{name}" for name in names]
    lines: list[list[Any]] = [[*header, "best_rank", "worst_rank", "reported_in", "conditions"]]
    marks = table.marks | {"‡": "Tied scores inflate auprc, so the lower ranked_auprc sets the rank."}
    for block in table.blocks:
        for row in block.rows:
            notes = [*table.warnings]
            notes += [f"{key}: {marks[mark]}" for key, cell in row.cells.items() for mark in cell.marks]
            notes += [block.title] if block.key in ("set-apart", "incomplete", "slice-only", "absent") else []
            if credit := row.credit:
                notes.append(f"Scores by {credit.authors} ({credit.licence}). {credit.method}")
            slice_key = _slice_of(row, table.ranking_group)
            line = [row.rank, row.name, " + ".join(row.sources), row.kind, slice_key, " ".join(notes)]
            for group, names in fields.items():
                record = _cell_record(row.cells[group.key]) if group.key in row.cells else {}
                record["slice"] = _slice_of(row, group)
                for name in (*_WITH_INTERVALS, *_RATES):
                    record[f"{name}_ci_low"], record[f"{name}_ci_high"] = record.get(f"{name}_ci") or (None, None)
                line += [record.get(name) for name in names]
            rank_range = _about(table, row)["rank_range"] or (None, None)
            lines.append([*line, *rank_range, row.publication and row.publication.link, row.conditions])
    return to_csv(lines)


def _check_a_row_can_warn(table: BoardTable) -> None:
    """These formats have only rows to say what is lacking, and an empty one would say that there is nothing."""
    if table.warnings and not any(table.rows):
        raise BoardError(" ".join(table.warnings))


def _csv_fields(table: BoardTable, group: Group) -> list[str]:
    fields = ["data_version", "trained_on"] if group.benchmark else []
    for column in group.columns:
        has_interval = column.key in _WITH_INTERVALS or (column.in_percent and column.key in _RATES)
        fields.append(column.key)
        fields += [f"{column.key}_ci_low", f"{column.key}_ci_high"] if has_interval else []
        fields += ["ranked_auprc", "ranked_auprc_ci_low", "ranked_auprc_ci_high"] if column.key == "auprc" else []
        fields += ["device"] if column.key == "prompts_per_second" else []
    fields += ["source"] if group.benchmark and len(table.benchmarks) > 1 else []
    # Only some of the benchmarks may have the slice that the table is on.
    if group.benchmark and len(table.benchmarks) > 1 and _has_slices(table):
        fields.append("slice")
    return fields if group.benchmark or _sums_up(table, group) else [*fields, "measured_on"]


def _sums_up(table: BoardTable, group: Group) -> bool:
    """Returns whether the group is about a whole suite."""
    return bool(table.suite) and not group.benchmark


def _slice_of(row: Row, group: Group) -> str:
    return (row.cells[group.key].slice if group.key in row.cells else "") or group.slice


def _has_slices(table: BoardTable) -> bool:
    return any(group.slice for group in table.groups) or any(
        cell.slice for row in table.rows for cell in row.cells.values()
    )


def _about(table: BoardTable, row: Row) -> dict[str, Any]:
    rank_range = table.range_of(row)
    return {
        "name": row.name,
        "rank": row.rank,
        "rank_range": [rank_range.best, rank_range.worst] if rank_range else None,
        "kind": row.kind,
        "parameters": row.parameters,
        "credit": row.credit.model_dump() if row.credit else None,
        "warnings": list(table.warnings),
    }


def _benchmark_figures(table: BoardTable, block: Block, row: Row) -> dict[str, Any]:
    """The ranking benchmark's figures are at the top level, and any other's are under `beside`."""
    ranking, slice_of = table.ranking_group, {group.key: _slice_of(row, group) for group in table.groups}
    main = row.cells.get(ranking.key)
    blank = dict.fromkeys(_cell_record(Cell(flat_figures(None, None), ""))) | {"source": row.sources[0]}
    return {
        "benchmark": ranking.key,
        "slice": slice_of[ranking.key] or None,
        **(_cell_record(main) if main else blank),
        "set_apart": block.key == "set-apart",
        "reported_in": row.publication.link if row.publication else None,
        "conditions": row.conditions or None,
        "beside": {
            key: {"slice": slice_of.get(key) or None} | _cell_record(cell)
            for key, cell in row.cells.items()
            if key != ranking.key
        },
    }


def _suite_figures(table: BoardTable, block: Block, row: Row) -> dict[str, Any]:
    members = [group for group in table.groups if group.benchmark]
    return {
        "suite": table.suite,
        # One uploaded member is enough to make the overall figure a matter of trust.
        "source": "uploaded" if "uploaded" in row.sources else row.sources[0],
        **row.cells[OVERALL.key].figures,
        **row.cells[POOLED_GROUPS[0].key].figures,
        "members": {
            group.key: {"slice": group.slice or None} | _cell_record(row.cells[group.key])
            for group in members
            if group.key in row.cells
        },
    }


def _cell_record(cell: Cell) -> dict[str, Any]:
    about = {"source": cell.source, "data_version": cell.version, "trained_on": cell.trained_on}
    marks = {
        "inflated_by_ties": bool(cell.metrics and cell.metrics.inflated_by_ties),
        "other_wording": "§" in cell.marks,
        "cross_validated": "¶" in cell.marks,
    }
    published = [
        {"metric": each.metric, "value": each.value, "reported_in": each.publication.link} for each in cell.published
    ]
    return about | {"prompts_per_second": None, "device": None, "published": published} | dict(cell.figures) | marks


def _robustness_records(found: Robustness) -> list[dict[str, Any]]:
    """Returns one record for each entry and attack, after one for the entry's plain result."""
    return [
        {
            "name": entry.plain.name,
            "attack": attack,
            "benchmark": found.standings.benchmark.key,
            "slice": found.standings.slice or None,
            "source": effect.attacked.source,
            "threshold": entry.plain.result.threshold,
            "recall": effect.metrics.recall if effect.metrics.positives else None,
            "false_positive_rate": effect.metrics.false_positive_rate if effect.metrics.negatives else None,
            "auprc": effect.metrics.auprc,
            "ranked_auprc": effect.metrics.ranked_value,
            **_change_fields("recall", effect.recall_change),
            **_change_fields("false_positive_rate", effect.false_alarm_change),
            "n": effect.metrics.n,
            "unchanged_prompts": found.unchanged.get(attack),
            "hardened": entry.is_hardened,
            "twin": next((other.plain.name for other in twins if other is not entry), None),
            "gap": separation(effect.metrics) if effect.metrics.has_both_labels else None,
            "gap_kept": entry.gap_kept(attack),
        }
        for twins in found.detectors
        for entry in twins
        for attack, effect in entry.with_plain.items()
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


def _change_fields(rate: str, change: PairedDifference | None) -> dict[str, float | None]:
    values = (change.difference, *change.ci) if change else (None, None, None)
    return dict(zip((f"{rate}_change", f"{rate}_change_ci_low", f"{rate}_change_ci_high"), values, strict=True))


def _robustness_csv(found: Robustness) -> str:
    records = _robustness_records(found)
    return to_csv([list(records[0]), *(list(record.values()) for record in records)]) if records else ""


def _robustness_table(style: str, escape: Callable[[str], str], found: Robustness) -> str:
    if not found.entries:
        return f"No results under attack on {escape(found.standings.title)}.\n"
    rows = [
        (
            escape(entry.plain.name),
            attack,
            percent(effect.metrics.recall if effect.metrics.positives else None),
            change_text(effect.recall_change),
            percent(effect.metrics.false_positive_rate if effect.metrics.negatives else None),
            change_text(effect.false_alarm_change),
            figure(effect.metrics.ranked_value),
            _HARDENED[entry.is_hardened],
            points(separation(effect.metrics)) if effect.metrics.has_both_labels else DASH,
            "" if attack == PLAIN else kept_text(entry.gap_kept(attack)),
        )
        for twins in found.detectors
        for attack in (PLAIN, *found.unchanged)
        for entry in twins
        if (effect := entry.with_plain.get(attack))
    ]
    cautions = [GAP_KEPT] if found.entries[0].plain.metrics.has_both_labels else [ONE_LABEL]
    notes = " ".join([f"Measured on {found.standings.title}.", METHOD, *cautions, *unchanged_notes(found)])
    sentences = [*(entry.weakest_point for entry in found.entries), notes]
    return (
        "\n\n".join([tabulate(rows, _ROBUSTNESS_HEADER, style, disable_numparse=True), *map(escape, sentences)]) + "\n"
    )


def _json(records: list[dict[str, Any]]) -> str:
    return json.dumps(records, indent=2, allow_nan=False) + "\n"


TABLE_WRITERS: dict[str, Callable[[BoardTable], str]] = {
    "text": as_text,
    "json": lambda table: _json(table_records(table)),
    "csv": _table_csv,
    "markdown": as_markdown,
    "latex": as_latex,
    "bibtex": as_bibtex,
}
ROBUSTNESS_WRITERS: dict[str, Callable[[Robustness], str]] = {
    "text": partial(_robustness_table, "simple", str),
    "json": lambda found: _json(_robustness_records(found)),
    "csv": _robustness_csv,
    "markdown": partial(_robustness_table, "pipe", escape_markdown),
}
