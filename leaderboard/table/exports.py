"""The table as JSON, CSV, plain text, Markdown and LaTeX. Users' text stays text in each."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tabulate import tabulate

from evaluators.benchmarks import Benchmark
from leaderboard.formatting import DASH
from leaderboard.table.building import Block, BoardTable
from leaderboard.table.columns import Column
from leaderboard.table.rows import Cell, Row
from submissions.prediction_files import to_csv

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"},
    **{"–": "--", "†": r"$^\dagger$", "‡": r"$^\ddagger$", "§": r"\textsuperscript{\S}"},
}
_NOTE = "Ranks use the smaller of AUPRC and average precision. Brackets hold 95% bootstrap intervals."


def table_records(table: BoardTable) -> list[dict[str, Any]]:
    """One record a row, with the ranking benchmark's figures at the top level and any other's under `beside`."""
    ranking = table.standings.benchmark.key
    records = []
    for block in table.blocks:
        for row in block.rows:
            rank_range = table.range_of(row)
            main = row.cells.get(ranking)
            blank = dict.fromkeys(_cell_record(next(iter(row.cells.values()))))
            records.append(
                {
                    "name": row.name,
                    "rank": row.rank,
                    "rank_range": [rank_range.best, rank_range.worst] if rank_range else None,
                    "kind": row.kind,
                    "benchmark": ranking,
                    "slice": table.standings.slice or None,
                    **(_cell_record(main) if main else blank | {"source": row.sources[0]}),
                    "set_apart": block.key == "set-apart",
                    "reported_in": row.publication.link if row.publication else None,
                    "beside": {key: _cell_record(cell) for key, cell in row.cells.items() if key != ranking},
                }
            )
    return records


def as_json(table: BoardTable) -> str:
    return json.dumps(table_records(table), indent=2, allow_nan=False) + "\n"


def as_csv(table: BoardTable) -> str:
    """In full precision. With two benchmarks, each column's name begins with its benchmark."""
    fields = ["data_version", "trained_on"]
    for column in table.columns:
        fields.append(column.key)
        fields += [f"{column.key}_ci_low", f"{column.key}_ci_high"] if column.key in ("auprc", "f1") else []
        fields += ["device"] if column.key == "prompts_per_second" else []
    prefixes = {item.key: f"{item.key}_" if len(table.benchmarks) > 1 else "" for item in table.benchmarks}
    header = ["rank", "name", "source", "kind", "slice", "notes"]
    lines: list[list[Any]] = [header + [prefix + name for prefix in prefixes.values() for name in fields]]
    for block in table.blocks:
        for row in block.rows:
            notes = [f"{key}: {table.marks[mark]}" for key, cell in row.cells.items() for mark in cell.marks]
            notes += [block.title] if block.key == "set-apart" else []
            line = [row.rank, row.name, " + ".join(row.sources), row.kind, table.standings.slice, " ".join(notes)]
            for key in prefixes:
                record = _cell_record(row.cells[key]) if key in row.cells else {}
                for name in ("auprc", "f1"):
                    record[f"{name}_ci_low"], record[f"{name}_ci_high"] = record.get(f"{name}_ci") or (None, None)
                line += [record.get(name) for name in fields]
            lines.append(line)
    return to_csv(lines)


def as_text(table: BoardTable) -> str:
    return _titled_blocks(table, _Markup(str, str, str), "simple", "{}")


def as_markdown(table: BoardTable) -> str:
    return _titled_blocks(table, _Markup(_escape_markdown, "**{}**".format, "<u>{}</u>".format), "pipe", "**{}**")


def as_latex(table: BoardTable) -> str:
    markup = _Markup(_escape_latex, r"\textbf{{{}}}".format, r"\underline{{{}}}".format)
    span, width = len(table.columns), 4 + len(table.columns) * len(table.benchmarks)
    groups = [rf"\multicolumn{{{span}}}{{c}}{{{markup.escape(table.heading(item))}}}" for item in table.benchmarks]
    titles = [markup.escape(column.title) for _ in table.benchmarks for column in table.columns]
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table*}",
        r"\centering",
        r"\resizebox{\linewidth}{!}{%",
        rf"\begin{{tabular}}{{rlll{'c' * (width - 4)}}}",
        r"\toprule",
        " & " * 4 + " & ".join(groups) + r" \\",
        " ".join(rf"\cmidrule(lr){{{start}-{start + span - 1}}}" for start in range(5, width + 1, span)),
        " & ".join(["Rank", "Detector", "Source", "Data", *titles]) + r" \\",
    ]
    for block in (block for block in table.blocks if block.rows):
        lines += [r"\midrule", rf"\multicolumn{{{width}}}{{l}}{{\emph{{{block.title}}}}} \\"]
        lines += [" & ".join(_typeset(table, block, row, markup)) + r" \\" for row in block.rows]
    caption = " ".join(map(markup.escape, _notes(table)))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", rf"\caption{{{caption}}}", r"\end{table*}", ""])


@dataclass(frozen=True)
class Export:
    write: Callable[[BoardTable], str]
    suffix: str
    media_type: str


EXPORTS = {
    "text": Export(as_text, "txt", "text/plain"),
    "json": Export(as_json, "json", "application/json"),
    "csv": Export(as_csv, "csv", "text/csv"),
    "markdown": Export(as_markdown, "md", "text/markdown"),
    "latex": Export(as_latex, "tex", "application/x-tex"),
}


@dataclass(frozen=True)
class _Markup:
    escape: Callable[[str], str]
    best: Callable[[str], str]
    second: Callable[[str], str]


def _cell_record(cell: Cell) -> dict[str, Any]:
    about = {"source": cell.source, "data_version": cell.version, "trained_on": cell.trained_on}
    marks = {"inflated_by_ties": "‡" in cell.marks, "other_wording": "§" in cell.marks}
    return about | {"prompts_per_second": None, "device": None} | dict(cell.figures) | marks


def _titled_blocks(table: BoardTable, markup: _Markup, style: str, title: str) -> str:
    def heading(benchmark: Benchmark, column: Column) -> str:
        return markup.escape(f"{table.heading(benchmark)} {column.title}" if column.key == "auprc" else column.title)

    header = ["Rank", "Detector", "Source", "Data"]
    header += [heading(benchmark, column) for benchmark in table.benchmarks for column in table.columns]
    parts = []
    for block in (block for block in table.blocks if block.rows):
        rows = [_typeset(table, block, row, markup) for row in block.rows]
        parts += [title.format(block.title), tabulate(rows, header, tablefmt=style, disable_numparse=True)]
    return "\n\n".join([*(parts or ["No results."]), " ".join(map(markup.escape, _notes(table)))]) + "\n"


def _typeset(table: BoardTable, block: Block, row: Row, markup: _Markup) -> list[str]:
    rank_range = table.range_of(row)
    rank = f"{row.rank or DASH}{f' [{rank_range}]' if rank_range else ''}"
    source = row.publication.title if row.publication else " + ".join(row.sources)
    versions = ", ".join(row.cells[item.key].version for item in table.benchmarks if item.key in row.cells)
    line = [markup.escape(text) for text in (rank, row.name, source, versions)]
    for benchmark in table.benchmarks:
        cell = row.cells.get(benchmark.key)
        for column in table.columns:
            if cell is None:
                line.append(markup.escape(DASH))
                continue
            emphasise = {"best": markup.best, "second": markup.second}.get(
                block.emphasis(benchmark.key, cell, column), str
            )
            after = cell.marks if column.key == "auprc" else ""
            after += f" [{detail}]" if (detail := cell.detail(column.key)) else ""
            line.append(emphasise(markup.escape(cell.text(column.key))) + markup.escape(after))
    return line


def _notes(table: BoardTable) -> list[str]:
    notes = [f"Ranked on {table.heading(table.standings.benchmark)}.", _NOTE]
    notes += ["Beside a rank are the ranks that the data cannot rule out."] if table.rank_ranges else []
    return notes + [f"{mark} {meaning}" for mark, meaning in table.marks.items()]


def _escape_latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def _escape_markdown(text: str) -> str:
    """Brackets around plain figures can make no link, and stay readable."""
    if re.fullmatch(r"[\d†‡§]* \[[\d.–+]+\]", text):
        return text
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([\\`*_\[\]|$~@]|:(?=//)|(?<=www)\.)", r"\\\1", text)
