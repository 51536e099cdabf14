"""The formats that a table can be saved in. JSON and CSV are written here, in full precision."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from evaluators.errors import BoardError
from leaderboard.table.model import OVERALL, SIZE, Block, BoardTable, Cell, Group, Row
from leaderboard.table.typesetting import as_bibtex, as_latex, as_markdown, as_text
from submissions.records.figures import flat_figures
from submissions.records.files import to_csv

Content = TypeVar("Content")
_WITH_INTERVALS = ("auprc", "f1", "ranked_auprc", "overall")
_RATES = ("recall", "false_positive_rate")


def table_records(table: BoardTable) -> list[dict[str, Any]]:
    _check_a_row_can_warn(table)
    describe = _suite_figures if table.suite else _benchmark_figures
    return [_about(table, row) | describe(table, block, row) for block in table.blocks for row in block.rows]


def _as_json(table: BoardTable) -> str:
    return json.dumps(table_records(table), indent=2, allow_nan=False) + "\n"


def _as_csv(table: BoardTable) -> str:
    """Returns the table as CSV. With several benchmarks, each column's name begins with its benchmark."""
    _check_a_row_can_warn(table)
    fields = {group: _csv_fields(table, group) for group in table.groups}
    header = ["rank", "name", "source", "kind", "slice", "notes"]
    for group, names in fields.items():
        is_plain = group.key in (SIZE.key, OVERALL.key) or table.benchmarks == [group.benchmark]
        header += [name if is_plain else f"{group.key}_{name}" for name in names]
    lines: list[list[Any]] = [[*header, "best_rank", "worst_rank", "reported_in", "conditions"]]
    marks = table.marks | {"‡": "Tied scores inflate auprc, so the lower ranked_auprc sets the rank."}
    for block in table.blocks:
        for row in block.rows:
            notes = [*table.warnings]
            notes += [f"{key}: {marks[mark]}" for key, cell in row.cells.items() for mark in cell.marks]
            notes += [block.title] if block.key in ("set-apart", "incomplete") else []
            notes += (
                [f"Scores by {credit.authors} ({credit.licence}). {credit.method}"] if (credit := row.credit) else []
            )
            line = [row.rank, row.name, " + ".join(row.sources), row.kind, table.ranking_group.slice, " ".join(notes)]
            for group, names in fields.items():
                record = _cell_record(row.cells[group.key]) if group.key in row.cells else {}
                record["slice"] = group.slice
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
        has_interval = column.key in _WITH_INTERVALS or column.in_percent
        fields.append(column.key)
        fields += [f"{column.key}_ci_low", f"{column.key}_ci_high"] if has_interval else []
        fields += ["ranked_auprc", "ranked_auprc_ci_low", "ranked_auprc_ci_high"] if column.key == "auprc" else []
        fields += ["device"] if column.key == "prompts_per_second" else []
    fields += ["source"] if group.benchmark and len(table.benchmarks) > 1 else []
    # Only some of the benchmarks may have the slice that the table is on.
    if group.benchmark and len(table.benchmarks) > 1 and any(each.slice for each in table.groups):
        fields.append("slice")
    return fields if group.benchmark or group.key in (SIZE.key, OVERALL.key) else [*fields, "measured_on"]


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
    ranking, slice_of = table.ranking_group, {group.key: group.slice for group in table.groups}
    main = row.cells.get(ranking.key)
    blank = dict.fromkeys(_cell_record(Cell(flat_figures(None, None), ""))) | {"source": row.sources[0]}
    return {
        "benchmark": ranking.key,
        "slice": ranking.slice or None,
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
    return about | {"prompts_per_second": None, "device": None} | dict(cell.figures) | marks


@dataclass(frozen=True)
class Export(Generic[Content]):
    write: Callable[[Content], str]
    suffix: str
    media_type: str


EXPORTS: dict[str, Export[BoardTable]] = {
    "text": Export(as_text, "txt", "text/plain"),
    "json": Export(_as_json, "json", "application/json"),
    "csv": Export(_as_csv, "csv", "text/csv"),
    "markdown": Export(as_markdown, "md", "text/markdown"),
    "latex": Export(as_latex, "tex", "application/x-tex"),
    "bibtex": Export(as_bibtex, "bib", "application/x-bibtex"),
}
