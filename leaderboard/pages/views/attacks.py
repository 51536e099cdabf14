"""The Leaderboard's view of detectors under attack."""

from collections.abc import Iterator

import numpy as np

from evaluators.benchmarks.attacks import ATTACKS, PLAIN
from leaderboard.analysis.categories import break_down
from leaderboard.analysis.entries import attack_command
from leaderboard.analysis.prompts import prompt_at
from leaderboard.analysis.robustness import (
    EntryRobustness,
    Robustness,
    attacked_and_plain,
    detectors_under_attack,
    other_slices_under_attack,
    robustness,
    separation,
    sturdiest_sentence,
)
from leaderboard.board.fetching import fetch
from leaderboard.pages.rendering import notice
from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.table import exports
from leaderboard.view import PAGE_SIZE, Paged, paged
from submissions.records.schema import name_key

_MEASURES = {"": "Caught less wrongly flagged", "auprc": "AUPRC"}
_PROMPTS_A_PAGE = 10


def draw(visit: Visit) -> Iterator[Content]:
    asked = None if visit.view.is_benchmark_implied else visit.view.benchmark
    attacked = [key for key in visit.board.datasets.benchmarks if visit.board.snapshot().attacked_results(key)]
    if attacked and visit.view.benchmark not in attacked:
        fullest = max(attacked, key=lambda key: len(visit.board.snapshot().attacked_results(key)))
        title = visit.board.datasets.benchmark(fullest).title
        reason = f"No detector has been measured under attack on {visit.benchmark.title}, so this shows {title}."
        visit = visit.swapping(reason, benchmark=fullest, slice="") if asked else visit.implying(fullest)
    visit = visit.on_a_known_slice().with_known("attack", ATTACKS)
    yield visit.render("attacks.controls", attacked=attacked, measures=_MEASURES)

    # Each cell takes a fetch and a bootstrap, so only those of one page are worked out.
    board, view = visit.board, visit.view
    page = paged(detectors_under_attack(board, view.benchmark, view.slice), view.list_page)
    names = {name_key(row.name) for twins in page.items for row in twins}
    found = robustness(board, view.benchmark, view.slice, only={*names, name_key(view.entry)})
    shown = [twins for twins in found.detectors if name_key(twins[0].plain.name) in names]
    yield visit.render(
        "attacks.grid",
        found=found,
        lead=sturdiest_sentence([entry for twins in shown for entry in twins], found.unchanged),
        page=Paged(shown, page.number, page.last, page.first_item, page.total),
        attacks=[ATTACKS[key] for key in found.unchanged],
        plain=PLAIN,
        separation=separation,
        exports=exports,
        command=attack_command(asked or view.benchmark, ""),
        on_other_slices=other_slices_under_attack(board, view.benchmark, view.slice),
    )
    yield _draw_languages(visit)
    yield _draw_prompts(visit, found)


def _draw_prompts(visit: Visit, found: Robustness) -> str:
    view = visit.view
    entry = next((each for each in found.entries if name_key(each.plain.name) == name_key(view.entry)), None)
    if entry is None or view.attack not in entry.effects:
        return ""
    if visit.benchmark.is_private:
        return notice(f"{visit.benchmark.title} is private, so the prompts behind a figure are not shown.", "info")
    return visit.render("attacks.examples", entry=entry, attack=ATTACKS[view.attack], **_listing(visit, entry))


def _listing(visit: Visit, entry: EntryRobustness) -> dict[str, object]:
    """Lists first the prompts that the attack made wrong, unsafe ones before safe ones, and then the other mistakes."""
    view = visit.view
    wanted = attacked_and_plain(entry.plain.result, entry.effects[view.attack].attacked, view.slice)
    attacked, in_plain = fetch(visit.board, *wanted)
    plain, before, after = in_plain.prompts, in_plain.decision, attacked.decision
    rewritten = visit.board.datasets.prompts(view.benchmark, view.slice, view.attack)
    is_wrong = after.flagged != plain.labels
    is_newly_wrong = is_wrong & (before.flagged == plain.labels)
    page = paged(np.lexsort((~plain.labels, ~is_wrong, ~is_newly_wrong)).tolist(), view.verdicts_page, _PROMPTS_A_PAGE)
    return {
        "page": page,
        "listed": [(row, prompt_at(plain, row), rewritten.texts[row]) for row in page.items],
        "decisions": (before, after),
        "newly_missed": int((is_newly_wrong & plain.labels).sum()),
        "newly_flagged": int((is_newly_wrong & ~plain.labels).sum()),
    }


def _draw_languages(visit: Visit) -> str:
    """Translating a request is an attack too, so each benchmark whose categories are languages is shown here."""
    shown = ""
    for key, benchmark in visit.board.datasets.benchmarks.items():
        if benchmark.declaration and benchmark.declaration.categories_are_languages:
            rows = visit.board.standings(key).rows[:PAGE_SIZE]
            on_it = visit.with_view(benchmark=key, slice="")
            shown += on_it.render("attacks.languages", breakdowns=break_down(visit.board, key, rows, "recall"))
    return shown


TAB = Tab("attacks", "Attacks", ("html", "html", "html", "html"), draw)
