"""Files at plain addresses, so that a download is a link and leaves nothing on the server."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from urllib.parse import quote

from fastapi import Request, Response
from starlette.routing import Route

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.suite import SUITES
from evaluators.errors import BoardError
from leaderboard.analysis.entries import download_name, slice_covered_by, visible_entry
from leaderboard.analysis.robustness import Robustness, robustness
from leaderboard.board.board import Board
from leaderboard.board.ranks import ranges_or_none
from leaderboard.board.waiting import DOWNLOADS, answering, gap_warnings, may_pass
from leaderboard.choosing.gathering import LISTED, choose_on
from leaderboard.pages.router import view_for
from leaderboard.pages.views.choice_report import report_html
from leaderboard.pages.views.choose import needs_in
from leaderboard.pages.visit import suite_in
from leaderboard.table.building import build_table
from leaderboard.table.exports import ROBUSTNESS_WRITERS, TABLE_WRITERS
from leaderboard.table.model import BoardTable
from leaderboard.table.suite_table import whole_suite_table
from leaderboard.view import View
from submissions.records.files import predictions_csv, prompts_csv, prompts_jsonl

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_FILE_TYPES = {
    "text": ("txt", "text/plain"),
    "json": ("json", "application/json"),
    "csv": ("csv", "text/csv"),
    "markdown": ("md", "text/markdown"),
    "latex": ("tex", "application/x-tex"),
    "bibtex": ("bib", "application/x-bibtex"),
}


def download_routes(board: Board) -> list[Route]:
    """Returns the routes under `/download/`. Each reads the same parameters as the page's address."""

    def table(write: Callable[[BoardTable], str], view: View) -> str:
        built = build_table(board, view)
        ranges = ranges_or_none(board, board.standings(view.benchmark, view.slice), "the ranges of ranks")
        return write(replace(built, rank_ranges=ranges, warnings=gap_warnings("This table")))

    def suite(write: Callable[[BoardTable], str], view: View) -> str:
        return write(replace(whole_suite_table(board, view), warnings=gap_warnings("This table")))

    def under_attack(write: Callable[[Robustness], str], view: View) -> str:
        board.check_slice(view.benchmark, view.slice)
        return write(robustness(board, view.benchmark, view.slice))

    def prompts(view: View) -> PromptSet:
        if view.suite and view.is_benchmark_implied:
            return board.datasets.suite_prompts(view.suite, view.attack)
        return board.datasets.prompts(view.benchmark, view.slice, view.attack)

    def predictions(view: View) -> str:
        visible_entry(board, view.entry)
        slice_key = slice_covered_by(board, view.benchmark, [view.entry], view.slice)
        result = board.standings(view.benchmark, slice_key).find(view.entry).result
        return predictions_csv(replace(board.predictions(result), threshold=result.threshold))

    def report(view: View) -> str:
        made = choose_on(board, view.benchmark, view.slice, needs_in(view), LISTED, suite=suite_in(board, view))
        return report_html(board, made)

    def route(file_name: str, media_type: str, write: Callable[[View], str]) -> Route:
        def respond(request: Request) -> Response:
            view = view_for(board, request.url.query)
            try:
                board.datasets.benchmark(view.benchmark)
                with answering(DOWNLOADS):
                    if not file_name.startswith("prompts."):
                        board.check_store_was_read()
                    content, warnings = write(view), gap_warnings("This answer")
            except BoardError as error:
                return Response(error.with_controls({}), 503 if may_pass(error) else 404, _HEADERS, "text/plain")
            saved_as = download_name(file_name, *_subject_of(board, file_name.partition(".")[0], view))
            disposition = f"attachment; filename*=UTF-8''{quote(saved_as)}"
            headers = _HEADERS | {"Content-Disposition": disposition}
            if warnings:
                headers["X-Board-Warning"] = quote(" ".join(warnings), safe=" ,.:;()'")
            return Response(content, 200, headers, media_type)

        return Route(f"/download/{file_name}", respond)

    def routes(name: str, build: Callable[..., str], writers: Mapping[str, object]) -> Iterator[Route]:
        for key, write in writers.items():
            suffix, media_type = _FILE_TYPES[key]
            yield route(f"{name}.{suffix}", media_type, partial(build, write))

    return [
        *routes("table", table, TABLE_WRITERS),
        *routes("suite", suite, TABLE_WRITERS),
        *routes("robustness", under_attack, ROBUSTNESS_WRITERS),
        route("report.html", "text/html", report),
        route("predictions.csv", "text/csv", predictions),
        route("prompts.csv", "text/csv", lambda view: prompts_csv(prompts(view))),
        route("prompts.jsonl", "text/plain", lambda view: prompts_jsonl(prompts(view))),
    ]


def _subject_of(board: Board, download: str, view: View) -> list[str]:
    """Returns what a download is about, so that several of them can be told apart."""
    place = [view.benchmark, view.slice]
    match download:
        case "predictions":
            return [view.entry, view.benchmark]
        case "prompts":
            return [*([view.suite] if view.suite and view.is_benchmark_implied else place), view.attack]
        case "suite":
            return [view.suite or next(iter(SUITES))]
        case "report" if suite := suite_in(board, view):
            return [suite]
    return place
