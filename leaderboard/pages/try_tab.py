"""The Try tab. Its prompt goes in the body of one plain request, past Gradio's events and the page's address."""

import gradio as gr
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from evaluators.benchmarks.attacks import ATTACKS
from evaluators.errors import BoardError
from leaderboard.board.board import Board
from leaderboard.pages.rendering import notice, render
from leaderboard.pages.router import STATIC, html
from leaderboard.trying.limits import MOST_CHARACTERS, visitor_at
from leaderboard.trying.trials import NONE_LIVE, Trial, Trials
from leaderboard.view import View

_MAX_BODY_BYTES = 20 * MOST_CHARACTERS  # JSON may take twelve bytes to spell one character.


class _Sent(BaseModel):
    text: str
    attack: str = ""


def add_try_tab(board: Board, trials: Trials) -> None:
    with gr.Tab("Try", id="try", elem_id="try"):
        if not (board.settings.live_guards or trials.own_guards_on(board)):
            html(notice(NONE_LIVE, "info"))
            return
        gr.HTML(
            render("try.form", attacks=ATTACKS.values(), most_characters=MOST_CHARACTERS),
            js_on_load=(STATIC / "try.js").read_text(encoding="utf-8"),
            apply_default_css=False,
            elem_classes="board",
        )


def try_route(board: Board, trials: Trials) -> Route:
    """Its answer is HTML for the tab. While guards are loading it shows how far they are, and the page asks again."""

    def answer(body: bytes, visitor: str) -> dict[str, object]:
        try:
            sent = _Sent.model_validate_json(body)
        except ValidationError:
            raise BoardError("The prompt could not be read as text.") from None
        trial, guards = Trial.of(sent.text, sent.attack), trials.offered_on(board)
        if any(guard.is_awaited for guard in guards):
            return {"html": render("try.loading", guards=guards), "is_loading": True}
        rows = trials.verdicts(guards, trial, visitor)
        return {"html": render("try.verdicts", trial=trial, rows=rows, view=View())}

    async def respond(request: Request) -> Response:
        try:
            content = await run_in_threadpool(answer, await request.body(), visitor_of(request))
        except BoardError as error:
            content = {"html": notice(error, "error")}
        return JSONResponse(content, headers={"Cache-Control": "no-store"})

    return Route("/try/verdicts", respond, methods=["POST"], max_body_size=_MAX_BODY_BYTES)


def visitor_of(request: Request | gr.Request | None) -> str:
    if request is None or request.client is None:
        return ""
    return visitor_at(request.client.host, request.headers.getlist("x-forwarded-for"))
