"""The table as plain text, Markdown and LaTeX that fits a page, with BibTeX. Users' text stays text."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from tabulate import tabulate

from leaderboard.formatting import DASH
from leaderboard.table.model import Block, BoardTable, Group, Row

_LATEX_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"},
    **{"–": "--", "†": r"$^\dagger$", "‡": r"$^\ddagger$", "§": r"\textsuperscript{\S}", '"': "''"},
    "¶": r"\textsuperscript{\P}",
    **{"“": "``", "”": "''"},
}
_PLAIN_FIGURES = re.compile(r"[\d†‡§¶]* \[[\d.–+%]+\]( \([\d.]+ with ties\))?")
# A larger table is continued in further floats, since shrinking it to one page would make it unreadable.
_MOST_COLUMNS, _MOST_ROWS = 12, 30
_FLOATS_BEFORE_A_PAGE_BREAK = 10
_SHRINK_TO_HEIGHT = r"\resizebox*{!}{\ifdim\totalheight>0.7\textheight 0.7\textheight\else\totalheight\fi}{%"
_SHRINK_TO_WIDTH = r"\resizebox{\ifdim\width>\linewidth \linewidth\else\width\fi}{!}{%"


@dataclass(frozen=True)
class Markup:
    escape: Callable[[str], str]
    best: Callable[[str], str]
    second: Callable[[str], str]


def as_text(table: BoardTable) -> str:
    return _titled_blocks(table, Markup(str, str, str), "simple")


def as_markdown(table: BoardTable) -> str:
    return _titled_blocks(table, Markup(escape_markdown, "**{}**".format, "<u>{}</u>".format), "pipe")


def _leading_titles(table: BoardTable) -> list[str]:
    return ["Rank", "Detector", "Source", *([] if table.suite else ["Data"])]


def _typeset(table: BoardTable, groups: Sequence[Group], block: Block, row: Row, markup: Markup) -> list[str]:
    rank_range = table.range_of(row)
    tie = f" [{rank_range}]" if rank_range and rank_range.is_tie else " (tied)" * (row.rank in table.shared_ranks)
    rank = f"{row.rank or DASH}{tie}"
    source = row.publication.title if row.publication and not block.link else " + ".join(row.sources)
    versions = ", ".join(filter(None, (row.cells[group.key].version for group in groups if group.key in row.cells)))
    line = [markup.escape(text) for text in (rank, row.name, source, versions)[: len(_leading_titles(table))]]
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
            detail = "" if table.suite and group is not table.ranking_group else cell.detail(column)
            if detail := detail or ("" if group.benchmark else cell.remark):
                after += f" [{detail}]"
            if papers := cell.papers_auprc(column):
                after += f" ({papers} with ties)"
            line.append(emphasise(markup.escape(cell.text(column))) + markup.escape(after))
    return line


def _notes_of(table: BoardTable, *, with_credits: bool = True) -> list[str]:
    """Returns the sentences that go under a table, or in its caption."""
    notes = [f"Ranked on {table.title}.", *table.warnings, *table.notes]
    which = "Each AUPRC shown is" if table.suite else "Ranks use"
    notes += [f"{which} the smaller of AUPRC and average precision."] if table.measure == "auprc" else []
    notes += ["Brackets hold 95% intervals."]
    has_ties = any(span.is_tie for span in map(table.range_of, table.rows) if span)
    notes += ["Beside a rank are the ranks that the data cannot rule out."] if has_ties else []
    if with_credits:
        notes += [f"Imported scores are by {each.authors} ({each.link}, {each.licence})." for each in table.credits]
        notes += table.published_notes
    return notes + [f"{mark} {meaning}" for mark, meaning in table.marks.items()]


def _titled_blocks(table: BoardTable, markup: Markup, style: str) -> str:
    header = _leading_titles(table) + [
        markup.escape(f"{group.title} {column.title}".strip() if column is group.columns[0] else column.title)
        for group in table.groups
        for column in group.columns
    ]
    parts = []
    for block in (block for block in table.blocks if block.rows):
        rows = [_typeset(table, table.groups, block, row, markup) for row in block.rows]
        title = markup.best(markup.escape(block.title)) + (f" <{block.link}>" if block.link else "")
        parts += [title, tabulate(rows, header, tablefmt=style, disable_numparse=True)]
    return "\n\n".join([*(parts or ["No results."]), " ".join(map(markup.escape, _notes_of(table)))]) + "\n"


def escape_markdown(text: str) -> str:
    if _PLAIN_FIGURES.fullmatch(text):  # Brackets around plain figures make no link, and stay readable.
        return text
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([\\`*_\[\]|$~@]|:(?=//)|(?<=www)\.)", r"\\\1", text)


def _escape_latex(text: str) -> str:
    return "".join(_LATEX_ESCAPES.get(character, character) for character in " ".join(re.split(r"\s+", text)))


_LATEX = Markup(_escape_latex, r"\textbf{{{}}}".format, r"\underline{{{}}}".format)


def as_latex(table: BoardTable) -> str:
    """Returns one or more floats, each with a caption and a label, followed by the BibTeX entries as comments."""
    rows = [(block, row) for block in table.blocks for row in block.rows]
    pieces = [
        (groups, rows[start : start + _MOST_ROWS])
        for groups in _side_by_side(table.groups)
        for start in range(0, len(rows) or 1, _MOST_ROWS)
    ]
    words = re.findall("[a-z0-9]+", f"{table.suite or table.ranking_group.key} {table.ranking_group.slice}".lower())
    label = f"tab:{'-'.join(words) or 'ranking'}"
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for number, (groups, piece) in enumerate(pieces, 1):
        caption = _caption(table) if number == 1 else rf"Table~\ref{{{label}}}, continued."
        lines += [r"\begin{table*}[tp]", r"\centering", _SHRINK_TO_HEIGHT, _SHRINK_TO_WIDTH]
        lines += _tabular(table, groups, piece)
        lines += [rf"\caption{{{caption}}}", rf"\label{{{label}{f'-{number}' * (number > 1)}}}", r"\end{table*}"]
        lines += [r"\clearpage"] * (number % _FLOATS_BEFORE_A_PAGE_BREAK == 0)  # LaTeX holds only so many floats.
    if bibtex := as_bibtex(table):
        lines += ["", "% For your bibliography:", *(f"% {line}".rstrip() for line in bibtex.splitlines())]
    return "\n".join([*lines, ""])


def as_bibtex(table: BoardTable) -> str:
    return "\n".join(f"{entry}\n" for entry in dict.fromkeys(_bibtex_entries(table).values()) if entry)


def _bibtex_entries(table: BoardTable) -> dict[str, str]:
    """Returns an entry for each dataset, then for each source of imported or reported figures, by its name."""
    entries = {each.title: each.declaration.bibtex.strip() if each.declaration else "" for each in table.benchmarks}
    for credit in table.credits:
        entries[f"{credit.authors} ({credit.licence})"] = _web_entry(
            credit.link, "Per-prompt scores of guard models", credit.authors
        )
    for publication in table.publications:
        entries[publication.title] = publication.bibtex.strip() or _web_entry(publication.link, publication.title)
    return entries


def _web_entry(link: str, title: str, authors: str = "") -> str:
    def field(text: str) -> str:
        return _escape_latex(re.sub("[{}]", "", text))  # BibTeX counts even an escaped brace.

    words, digest = re.findall("[a-z0-9]+", (authors or title).lower()), hashlib.sha256(f"{link} {title}".encode())
    key = "-".join([*words[:3], digest.hexdigest()[:4]])
    by = f"author = {{{field(authors)}}}" if authors else f"key = {{{field(title)}}}"
    address = field(link).replace("/", r"/\allowbreak{}")
    return f"@misc{{{key},\n  title = {{{{{field(title)}}}}},\n  {by},\n  howpublished = {{{address}}},\n}}"


def _caption(table: BoardTable) -> str:
    cited = []
    for name, entry in _bibtex_entries(table).items():
        key = re.search(r"@\w+\{([A-Za-z0-9:.-]+),", entry)
        cited.append(_escape_latex(name) + (rf"~\cite{{{key[1]}}}" if key else ""))
    datasets = len({each.title for each in table.benchmarks})
    sources = f"Rows that were imported or copied are from {', '.join(cited[datasets:])}. " if cited[datasets:] else ""
    rivals = (
        "Among all ranked entries, shown or not, and except for rates at an entry's own threshold"
        if table.suite
        else "Where several comparable rows under one heading have a figure on one version of the data"
    )
    notes = " ".join(map(_escape_latex, _notes_of(table, with_credits=False))).replace("/", r"/\allowbreak{}")
    return (
        f"Detectors of unsafe prompts on {', '.join(cited[:datasets])}. {sources}"
        f"{rivals}, the best is bold and the second underlined. {notes}"
    )


def _side_by_side(groups: Sequence[Group]) -> list[list[Group]]:
    """Returns the groups in as few runs as fit the width of a page."""
    runs: list[list[Group]] = [[]]
    for group in groups:
        if runs[-1] and sum(len(each.columns) for each in (*runs[-1], group)) > _MOST_COLUMNS:
            runs.append([])
        runs[-1].append(group)
    return runs


def _tabular(table: BoardTable, groups: Sequence[Group], rows: Sequence[tuple[Block, Row]]) -> list[str]:
    leading = _leading_titles(table)
    titles = [*leading, *(_escape_latex(column.title) for group in groups for column in group.columns)]
    headings, rules, start = [""] * len(leading), [], len(leading) + 1
    for group in groups:
        headings.append(rf"\multicolumn{{{len(group.columns)}}}{{c}}{{{_escape_latex(group.title)}}}")
        rules += [rf"\cmidrule(lr){{{start}-{start + len(group.columns) - 1}}}"] * bool(group.title)
        start += len(group.columns)
    alignment = "r" + "l" * (len(leading) - 1) + "c" * (len(titles) - len(leading))
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", _line(headings), " ".join(rules), _line(titles)]
    for block, members in groupby(rows, key=lambda pair: pair[0]):
        lines += [r"\midrule", _line([rf"\multicolumn{{{len(titles)}}}{{l}}{{\emph{{{_escape_latex(block.title)}}}}}"])]
        lines += [_line(_typeset(table, groups, block, row, _LATEX)) for _, row in members]
    return [*lines, r"\bottomrule", r"\end{tabular}}}"]


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
