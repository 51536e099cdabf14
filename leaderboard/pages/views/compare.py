"""The Compare tab."""

from collections.abc import Iterator

from leaderboard.analysis.comparison import compare
from leaderboard.analysis.operating_points import curves_of
from leaderboard.analysis.prompts import prompt_at
from leaderboard.figures.charts import look_of, precision_recall_chart, roc_chart
from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.view import paged
from submissions.records.schema import name_key

_DISAGREEMENTS_A_PAGE = 10


def draw(visit: Visit) -> Iterator[Content]:
    visit = visit.in_the_picked_suite().on_a_known_slice(visit.view.entry, visit.view.versus)
    board, standings, rows = visit.board, visit.standings, visit.standings.rows
    if not rows:
        yield visit.render("compare.controls", names=[], chosen=[])
        return
    named_b = visit.row_named("versus")
    a = visit.row_named("entry") or next((row for row in rows if row is not named_b), rows[0])
    b = named_b or next((row for row in rows if row is not a), a)
    visit = visit.showing("entry", a).showing("versus", b)
    yield visit.render("compare.controls", names=[row.name for row in rows], chosen=[a, b])

    found = compare(board, standings, a.name, b.name)
    extra = [standings.by_name[key] for key in map(name_key, visit.view.curves) if key in standings.by_name]
    curves = curves_of(board, list(dict.fromkeys([a, b, *extra])), standings.slice) if a.metrics.has_both_labels else []
    drawn = {curve.name: look_of(place) for place, curve in enumerate(curves)}
    yield visit.render("compare.conclusion", found=found, names=[row.name for row in rows], drawn=drawn)
    yield precision_recall_chart(curves) if curves else None
    yield roc_chart(curves) if curves else None

    sides = [
        (name, paged(right, visit.view.list_page, _DISAGREEMENTS_A_PAGE))
        for name, right in ((a.name, found.only_a_right), (b.name, found.only_b_right))
    ]
    yield visit.render(
        "compare.differences",
        found=found,
        sides=[(name, page, [prompt_at(found.prompts, row) for row in page.items]) for name, page in sides],
        page=max((page for _, page in sides), key=lambda page: page.total),
    )


TAB = Tab("compare", "Compare", ("html", "html", "plot pair", "html"), draw)
