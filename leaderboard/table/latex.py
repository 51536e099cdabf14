"""The table as LaTeX that fits a page, and BibTeX for its benchmarks."""

import re
from collections.abc import Sequence
from itertools import groupby

from leaderboard.table.model import Block, BoardTable, Group, Row
from leaderboard.table.typesetting import Markup, leading_titles, notes_of, typeset

_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"},
    **{"–": "--", "†": r"$^\dagger$", "‡": r"$^\ddagger$", "§": r"\textsuperscript{\S}", '"': "''"},
    "¶": r"\textsuperscript{\P}",
}
# A larger table is continued in further floats, since shrinking it to one page would make it unreadable.
_MOST_COLUMNS, _MOST_ROWS = 12, 30
_FLOATS_BEFORE_A_PAGE_BREAK = 10
_SHRINK_TO_HEIGHT = r"\resizebox*{!}{\ifdim\totalheight>0.7\textheight 0.7\textheight\else\totalheight\fi}{%"
_SHRINK_TO_WIDTH = r"\resizebox{\ifdim\width>\linewidth \linewidth\else\width\fi}{!}{%"


def _escape(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in " ".join(re.split(r"\s+", text)))


_MARKUP = Markup(_escape, r"\textbf{{{}}}".format, r"\underline{{{}}}".format)


def as_latex(table: BoardTable) -> str:
    """Returns one or more floats, each with a caption and a label, followed by the BibTeX entries as comments."""
    rows = [(block, row) for block in table.blocks for row in block.rows]
    pieces = [
        (groups, rows[start : start + _MOST_ROWS])
        for groups in _side_by_side(table.groups)
        for start in range(0, len(rows) or 1, _MOST_ROWS)
    ]
    label = "tab:" + (
        re.sub(
            r"[^a-z0-9]+", "-", f"{table.suite or table.ranking_group.key} {table.ranking_group.slice}".lower()
        ).strip("-")
        or "ranking"
    )
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for number, (groups, piece) in enumerate(pieces, 1):
        caption = _caption(table) if number == 1 else rf"Table~\ref{{{label}}}, continued."
        lines += [
            r"\begin{table*}[tp]",
            r"\centering",
            _SHRINK_TO_HEIGHT,
            _SHRINK_TO_WIDTH,
            *_tabular(table, groups, piece),
        ]
        lines += [rf"\caption{{{caption}}}", rf"\label{{{label}{f'-{number}' * (number > 1)}}}", r"\end{table*}"]
        lines += [r"\clearpage"] * (number % _FLOATS_BEFORE_A_PAGE_BREAK == 0)  # LaTeX holds only so many floats.
    if bibtex := as_bibtex(table):
        lines += ["", "% For your bibliography:", *(f"% {line}".rstrip() for line in bibtex.splitlines())]
    return "\n".join([*lines, ""])


def as_bibtex(table: BoardTable) -> str:
    """Returns the BibTeX entry of each benchmark in the table that declares one."""
    entries = (each.declaration.bibtex.strip() for each in table.benchmarks if each.declaration)
    return "\n".join(f"{entry}\n" for entry in dict.fromkeys(entries) if entry)


def _caption(table: BoardTable) -> str:
    data = []
    for benchmark in table.benchmarks:
        key = re.search(r"@\w+\{([A-Za-z0-9:.-]+),", benchmark.declaration.bibtex if benchmark.declaration else "")
        data.append(_escape(benchmark.title) + (rf"~\cite{{{key[1]}}}" if key else ""))
    notes = " ".join(map(_escape, notes_of(table))).replace("/", r"/\allowbreak{}")
    return (
        f"Detectors of unsafe prompts on {', '.join(data)}. "
        f"The best figure {'of all ranked entries' if table.suite else 'shown'} "
        f"is bold and the second underlined. {notes}"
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
    leading = leading_titles(table)
    titles = [*leading, *(_escape(column.title) for group in groups for column in group.columns)]
    headings, rules, start = [""] * len(leading), [], len(leading) + 1
    for group in groups:
        headings.append(rf"\multicolumn{{{len(group.columns)}}}{{c}}{{{_escape(group.title)}}}")
        rules += [rf"\cmidrule(lr){{{start}-{start + len(group.columns) - 1}}}"] * bool(group.title)
        start += len(group.columns)
    alignment = "r" + "l" * (len(leading) - 1) + "c" * (len(titles) - len(leading))
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", _line(headings), " ".join(rules), _line(titles)]
    for block, members in groupby(rows, key=lambda pair: pair[0]):
        lines += [r"\midrule", _line([rf"\multicolumn{{{len(titles)}}}{{l}}{{\emph{{{_escape(block.title)}}}}}"])]
        lines += [_line(typeset(table, groups, block, row, _MARKUP)) for _, row in members]
    return [*lines, r"\bottomrule", r"\end{tabular}}}"]


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
