"""Files at plain addresses, so that a download is a link and leaves nothing on the server."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from fastapi import Request, Response
from starlette.routing import Route

from evaluators.errors import BoardError
from leaderboard.analysis.entries import visible_entry
from leaderboard.analysis.rank_ranges import leader_ranges
from leaderboard.board import Board
from leaderboard.library import PAGE_WAIT_SECONDS
from leaderboard.pages.router import view_for
from leaderboard.table.building import build_table
from leaderboard.table.exports import EXPORTS, Export
from leaderboard.view import View
from submissions.prediction_files import predictions_csv
from submissions.prompt_files import prompts_csv, prompts_jsonl

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


def download_routes(board: Board) -> list[Route]:
    def table(export: Export, view: View) -> str:
        built = build_table(board, view)
        with suppress(BoardError, TimeoutError):
            built = replace(built, rank_ranges=leader_ranges(board, built.standings, PAGE_WAIT_SECONDS))
        return export.write(built)

    def predictions(view: View) -> str:
        visible_entry(board, view.entry)
        result = board.standings(view.benchmark).find(view.entry).result
        return predictions_csv(replace(board.predictions(result), threshold=result.threshold))

    def route(file_name: str, media_type: str, write: Callable[[View], str]) -> Route:
        def respond(request: Request) -> Response:
            try:
                board.library.benchmark(request.query_params.get("benchmark", board.library.default))
                content = write(view_for(board, request.url.query))
            except BoardError as error:
                return Response(str(error), 404, _HEADERS, "text/plain")
            return Response(
                content, 200, _HEADERS | {"Content-Disposition": f"attachment; filename={file_name}"}, media_type
            )

        return Route(f"/download/{file_name}", respond)

    return [
        *(route(f"table.{export.suffix}", export.media_type, partial(table, export)) for export in EXPORTS.values()),
        route("predictions.csv", "text/csv", predictions),
        route("prompts.csv", "text/csv", lambda view: prompts_csv(board.library.prompts(view.benchmark))),
        route("prompts.jsonl", "text/plain", lambda view: prompts_jsonl(board.library.prompts(view.benchmark))),
    ]
