"""The Compare tab."""

from collections.abc import Iterator, Sequence

from evaluators.benchmarks.attacks import ATTACKS
from evaluators.benchmarks.suite import SUITES
from leaderboard.analysis.comparison import Comparison, compare, compare_on_suite
from leaderboard.analysis.entries import why_absent
from leaderboard.analysis.operating_points import curves_of
from leaderboard.analysis.prompts import prompt_at
from leaderboard.board.ranks import suite_standings
from leaderboard.figures.charts import look_of, precision_recall_chart, roc_chart
from leaderboard.pages.visit import Content, Tab, Visit, suite_in
from leaderboard.ranking.standings import Standing
from leaderboard.view import paged
from submissions.records.schema import name_key

_DISAGREEMENTS_A_PAGE = 10


def draw(visit: Visit) -> Iterator[Content]:
    visit = visit.with_known("suite", SUITES).with_known("attack", ATTACKS)
    view = visit.view
    # A link that names a detector and nothing else is about the default benchmark.
    suite = suite_in(visit.board, view) if view.suite or not (view.entry or view.versus) else ""
    yield from _draw_suite(visit.with_view(suite=suite)) if suite else _draw_benchmark(visit)


def _draw_suite(visit: Visit) -> Iterator[Content]:
    board, standings = visit.board, suite_standings(visit.board, visit.view.suite)
    averaged = standings.suite.averaged
    names = [row.name for row in standings.rows if row.results.keys() >= set(averaged)]
    places = [(each.benchmark, each.slice) for each in averaged]
    visit, names, attacks = _under_the_attack(visit, names, places)
    visit = _with_two_of(visit, names, places)
    yield visit.render(
        "compare.controls", suite=standings.key, names=names, attacks=attacks, chosen=_chosen(visit, names, places)
    )
    if names:
        found = compare_on_suite(board, standings, visit.view.entry, visit.view.versus, visit.view.attack)
        yield visit.render("compare.conclusion", found=found, names=names, drawn={})
        yield from (None, None, _differences(visit, found))


def _draw_benchmark(visit: Visit) -> Iterator[Content]:
    visit = visit.on_a_known_slice(visit.view.entry, visit.view.versus)
    board, standings = visit.board, visit.standings
    places = [(standings.benchmark.key, standings.slice)]
    visit, names, attacks = _under_the_attack(visit, [row.name for row in standings.rows], places)
    visit = _with_two_of(visit, names, places)
    chosen = _chosen(visit, names, places)
    yield visit.render("compare.controls", suite="", names=names, attacks=attacks, chosen=chosen)
    if not names:
        return

    found = compare(board, standings, visit.view.entry, visit.view.versus, visit.view.attack)
    extra = [standings.by_name[key] for key in map(name_key, visit.view.curves) if key in standings.by_name]
    has_curves = chosen[0].metrics.has_both_labels and not found.attack
    curves = curves_of(board, list(dict.fromkeys([*chosen, *extra])), standings.slice) if has_curves else []
    drawn = {curve.name: look_of(place) for place, curve in enumerate(curves)}
    yield visit.render("compare.conclusion", found=found, names=names, drawn=drawn)
    yield precision_recall_chart(curves) if curves else None
    yield roc_chart(curves) if curves else None
    yield _differences(visit, found)


def _under_the_attack(
    visit: Visit, names: list[str], places: Sequence[tuple[str, str]]
) -> tuple[Visit, list[str], dict[str, str]]:
    """Returns the names that met the address's attack at all these places, and the attacks that any of them met."""
    results = [visit.board.snapshot().attacked_results(*place) for place in places]
    met = {
        name: set.intersection(*({each.attack_name for each in there.get(name_key(name), ())} for there in results))
        for name in names
    }
    attacks = {key: attack.title for key, attack in ATTACKS.items() if any(key in each for each in met.values())}
    if (attack := visit.view.attack) and attack not in attacks:
        reason = f"No detector has been measured here under “{ATTACKS[attack].title}”, so this shows the plain prompts."
        return visit.swapping(reason, attack=""), names, attacks
    return visit, [name for name in names if not attack or attack in met[name]], attacks


def _with_two_of(visit: Visit, names: Sequence[str], places: Sequence[tuple[str, str]]) -> Visit:
    """Returns the visit with both detectors chosen among these, saying why if the address named another."""
    if not names:
        return visit
    by_key = {name_key(name): name for name in names}
    named_b = by_key.get(name_key(visit.view.versus))
    a = by_key.get(name_key(visit.view.entry)) or next((name for name in names if name != named_b), names[0])
    b = named_b or next((name for name in names if name != a), a)
    for asked, shown in ((visit.view.entry, a), (visit.view.versus, b)):
        if asked and name_key(asked) != name_key(shown):
            visit = visit.swapping(f"{_why_not(visit, places, asked)} This shows {shown} instead.", threshold="")
    return visit.with_view(entry=a, versus=b)


def _chosen(visit: Visit, names: Sequence[str], places: Sequence[tuple[str, str]]) -> list[Standing]:
    """Returns the two detectors' rows at the first place."""
    return [visit.board.standings(*places[0]).find(name) for name in (visit.view.entry, visit.view.versus) if names]


def _why_not(visit: Visit, places: Sequence[tuple[str, str]], name: str) -> str:
    for standings in (visit.board.standings(*place) for place in places):
        if name_key(name) not in standings.by_name:
            return why_absent(visit.board, standings, name)
    return f"{name} has not been measured here under this attack."


def _differences(visit: Visit, found: Comparison) -> str:
    sides = [
        (name, paged(right, visit.view.list_page, _DISAGREEMENTS_A_PAGE))
        for name, right in ((found.a, found.only_a_right), (found.b, found.only_b_right))
    ]
    return visit.render(
        "compare.differences",
        found=found,
        sides=[(name, page, [prompt_at(found.prompts, row) for row in page.items]) for name, page in sides],
        page=max((page for _, page in sides), key=lambda page: page.total),
    )


TAB = Tab("compare", "Compare", ("html", "html", "plot pair", "html"), draw)
