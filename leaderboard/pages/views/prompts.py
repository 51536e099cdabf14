"""The Prompts tab."""

from collections.abc import Iterator

from evaluators.benchmarks.slices import slice_mask, slice_titles
from evaluators.errors import BoardError
from evaluators.tables.cells import parse_number
from leaderboard.analysis import prompts as analysis
from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.view import paged


def draw(visit: Visit) -> Iterator[Content]:
    visit = visit.in_the_picked_suite()
    board, benchmark = visit.board, visit.view.benchmark
    if not visit.may_show_prompts:
        yield visit.render("prompts.warning")
        return
    visit = visit.on_a_known_slice(visit.view.entry)
    standings, entry = visit.standings, visit.named_row()
    visit = visit.showing(entry).with_known("outcome", analysis.OUTCOMES)
    categories = _categories(visit)
    visit = visit.with_known("category", categories)
    offered = [key for key in categories if visit.benchmark.is_category(key) or key == visit.view.category]
    yield visit.render(
        "prompts.controls",
        detectors={"": "All detectors together"} | {row.name: row.name for row in standings.rows},
        categories={"": "Any"} | {key: categories[key] for key in offered},
        chosen=[entry] if entry else [],
        outcomes=analysis.OUTCOMES,
    )

    view, prompts = visit.view, board.datasets.prompts(benchmark, standings.slice)
    decision = board.decision(entry.result, standings.slice) if entry else None
    has_scores = decision is not None and decision.scores is not None
    threshold = parse_number(view.threshold) if has_scores else None
    if decision:
        listing = analysis.mistakes_first(prompts.labels, decision, threshold)
    else:
        listing = analysis.hardest_first(board, standings)
    within = slice_mask(prompts, view.category)
    listing = analysis.narrowed(listing, prompts, within, view.outcome, view.find)
    page = paged(listing.rows, view.list_page)
    yield visit.render(
        "prompts.browser",
        entry=entry,
        threshold=threshold,
        listing=listing,
        page=page,
        listed=[(row, analysis.prompt_at(prompts, row)) for row in page.items],
        outcomes=analysis.OUTCOMES,
        detail=_detail(visit, threshold) if view.prompt else None,
    )


def _categories(visit: Visit) -> dict[str, str]:
    """Returns the categories of the dataset or, while that cannot be had, those that the records name."""
    try:
        return slice_titles(visit.board.datasets.prompts(visit.view.benchmark, visit.view.slice))
    except BoardError:
        return visit.board.slice_titles(visit.view.benchmark)


def _detail(visit: Visit, threshold: float | None) -> dict[str, object] | None:
    prompts = visit.board.datasets.prompts(visit.view.benchmark)
    row = prompts.row_of.get(visit.view.prompt)
    if row is None:
        return None
    results = analysis.results_with_prompt(visit.board, visit.standings, prompts.ids[row])
    page = paged(sorted(results, key=lambda result: result.entry.name != visit.view.entry), visit.view.verdicts_page)
    return {
        "prompt": analysis.prompt_at(prompts, row),
        "row": visit.board.datasets.prompts(visit.view.benchmark, visit.view.slice).row_of.get(prompts.ids[row]),
        "was_scored": any(each.entry.name == visit.view.entry for each in results),
        "page": page,
        "verdicts": analysis.verdicts_on(visit.board, prompts.ids[row], page.items, {visit.view.entry: threshold}),
        "on_other_wording": {each.entry.name for each in page.items if visit.standings.has_other_wording(each)},
        "opposites": analysis.nearest_opposites(prompts, row) if prompts.labels.any() != prompts.labels.all() else None,
    }


TAB = Tab("prompts", "Prompts", ("html", "html"), draw)
