"""The table as plain text and Markdown, and the wording that LaTeX shares with them. Users' text stays text."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tabulate import tabulate

from leaderboard.formatting import DASH
from leaderboard.table.model import Block, BoardTable, Group, Row


@dataclass(frozen=True)
class Markup:
    """How one format escapes text, and how it marks the best and the second figure."""

    escape: Callable[[str], str]
    best: Callable[[str], str]
    second: Callable[[str], str]


def as_text(table: BoardTable) -> str:
    """Returns the table for a terminal."""
    return _titled_blocks(table, Markup(str, str, str), "simple")


def as_markdown(table: BoardTable) -> str:
    """Returns the table in Markdown, with the best figures in bold and the second underlined."""
    return _titled_blocks(table, Markup(escape_markdown, "**{}**".format, "<u>{}</u>".format), "pipe")


def leading_titles(table: BoardTable) -> list[str]:
    """Returns the headings of the columns that come before the figures."""
    return ["Rank", "Detector", "Source", *([] if table.suite else ["Data"])]


def typeset(table: BoardTable, groups: Sequence[Group], block: Block, row: Row, markup: Markup) -> list[str]:
    """Returns the texts of one row, with its figures under these groups."""
    rank_range = table.range_of(row)
    rank = f"{row.rank or DASH}{f' [{rank_range}]' if rank_range else ' (tied)' * table.is_tied(row)}"
    source = row.publication.title if row.publication and not block.link else " + ".join(row.sources)
    versions = ", ".join(filter(None, (row.cells[group.key].version for group in groups if group.key in row.cells)))
    line = [markup.escape(text) for text in (rank, row.name, source, versions)[: len(leading_titles(table))]]
    for group in groups:
        cell = row.cells.get(group.key)
        for column in group.columns:
            if cell is None:
                line.append(markup.escape(DASH))
                continue
            emphasis = block.emphasis(group.key, cell, column)
            emphasise = {"best": markup.best, "second": markup.second}.get(emphasis, str)
            after = cell.marks if column is group.columns[0] else ""
            # A suite's table gives the interval of the overall figure alone, or it would be too wide to read.
            detail = "" if table.suite and group.benchmark else cell.detail(column)
            if detail := detail or ("" if group.benchmark else cell.remark):
                after += f" [{detail}]"
            if papers := cell.papers_auprc(column):
                after += f" ({papers} with ties)"
            line.append(emphasise(markup.escape(cell.text(column))) + markup.escape(after))
    return line


def notes_of(table: BoardTable) -> list[str]:
    """Returns the sentences that go under a table, or in its caption."""
    notes = [f"Ranked on {table.title}.", *table.warnings, *table.notes]
    which = "Each AUPRC shown is" if table.suite else "Ranks use"
    notes += [f"{which} the smaller of AUPRC and average precision."] if table.measure == "auprc" else []
    notes += ["Brackets hold 95% intervals."]
    notes += ["Beside a rank are the ranks that the data cannot rule out."] if table.rank_ranges else []
    notes += [f"Imported scores are by {each.authors} ({each.link}, {each.licence})." for each in table.credits]
    return notes + [f"{mark} {meaning}" for mark, meaning in table.marks.items()]


def _titled_blocks(table: BoardTable, markup: Markup, style: str) -> str:
    header = leading_titles(table) + [
        markup.escape(f"{group.title} {column.title}".strip() if column is group.columns[0] else column.title)
        for group in table.groups
        for column in group.columns
    ]
    parts = []
    for block in (block for block in table.blocks if block.rows):
        rows = [typeset(table, table.groups, block, row, markup) for row in block.rows]
        title = markup.best(markup.escape(block.title)) + (f" <{block.link}>" if block.link else "")
        parts += [title, tabulate(rows, header, tablefmt=style, disable_numparse=True)]
    return "\n\n".join([*(parts or ["No results."]), " ".join(map(markup.escape, notes_of(table)))]) + "\n"


def escape_markdown(text: str) -> str:
    """Returns the text so that Markdown shows it as it is."""
    if re.fullmatch(
        r"[\d†‡§¶]* \[[\d.–+%]+\]( \([\d.]+ with ties\))?", text
    ):  # Brackets around plain figures make no link, and stay readable.
        return text
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([\\`*_\[\]|$~@]|:(?=//)|(?<=www)\.)", r"\\\1", text)
