"""Connects the address to the views, and the buttons to the desk for whoever is asking.

The scripts in `static/` keep the address, and ask for a view to be drawn.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr

from evaluators.errors import BoardError, quoted
from leaderboard.board.board import Board
from leaderboard.board.withdrawing import withdraw_at, withdraw_result
from leaderboard.pages.rendering import notice, render
from leaderboard.pages.visit import Tab, Visit
from leaderboard.view import View
from submissions.desk.access import LOCAL, Submitter, hub_submitter
from submissions.queue.worker import Worker
from submissions.settings import on_a_space
from submissions.stores.hub_client import username_of

STATIC = Path(__file__).with_name("static")
PAGE_PATIENCE_SECONDS = 2.0
PAGE_ONLY: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}
WRITES: dict[str, Any] = {"concurrency_id": "writes", "concurrency_limit": 4}
_SCRIPTS = ("address.js", "redraws.js", "board.js")


def html(value: str = "", **options: Any) -> gr.HTML:
    """Returns a component that shows our own HTML in our own style."""
    return gr.HTML(value, apply_default_css=False, js_on_load=None, elem_classes="board", **options)


def view_for(board: Board, query: str) -> View:
    view, key_for = View.parse(query), board.datasets.key_for
    benchmark = key_for(view.benchmark or board.datasets.default)
    beside, is_implied = tuple(map(key_for, view.beside)), not (view.benchmark or view.slice)
    return replace(view, benchmark=benchmark, beside=beside, is_benchmark_implied=is_implied)


class Router:
    """Lays out the header and each view, and answers the page's requests to draw one."""

    def __init__(
        self, board: Board, worker: Worker | None, views: Sequence[Tab], tabs_of: Mapping[str, Sequence[str]]
    ) -> None:
        self.board, self.worker = board.with_patience(PAGE_PATIENCE_SECONDS), worker
        self._known_views = tabs_of.keys()
        constants = {
            "events": [f"show_{view.key}" for view in views],  # Gradio offers only the events that a script names.
            "tabsOf": tabs_of,
            "declaredSlices": {
                key: [] if each.is_private else list(each.slice_rules)
                for key, each in board.datasets.benchmarks.items()
            },
        }
        script = "".join(f"const {name} = {json.dumps(value)};\n" for name, value in constants.items())
        script += "".join((STATIC / name).read_text(encoding="utf-8") for name in _SCRIPTS)
        self._header = gr.HTML(render("frame.header"), js_on_load=script, apply_default_css=False, elem_classes="board")
        self._handle_actions(html(elem_id="outcome"))

    def add_tab(self, first: Tab, *others: Tab) -> None:
        """Adds a tab that is named after its first view. It shows one of its views at a time."""
        with gr.Tab(first.title, id=first.key, elem_id=first.key):
            for view in (first, *others):
                classes = [f"view-{view.key}", *(["shares-tab"] if others else [])]
                with gr.Column(elem_id=None if view is first else view.key, elem_classes=classes, min_width=0):
                    self._handle_drawing(view, _add_slots(view))

    def _handle_drawing(self, tab: Tab, slots: Sequence[gr.components.Component]) -> None:
        def show(event: gr.EventData, profile: gr.OAuthProfile | None) -> dict[Any, Any]:
            asked = view_for(self.board, str(event.query))
            view = replace(asked, tab=tab.key)
            visit = Visit(self.board, view, bool(event.accepted), visitor(self.board, profile), self.worker)
            contents = tab.contents(visit)
            if tab.is_about_a_benchmark and not tab.places_table_notes and (notes := visit.notes_on_own_table()):
                contents[0] = f"{contents[0] or ''}{render('frame.table_notes', notes=notes)}"
            if asked.tab not in self._known_views:
                swap = notice(f"There is no view called {quoted(asked.tab)}, so this shows the {tab.title}.", "info")
                contents[0] = f"{swap}{contents[0] or ''}"
            contents += [None] * (len(slots) - len(contents))
            return {
                slot: content or "" if isinstance(slot, gr.HTML) else gr.update(value=content, visible=bool(content))
                for slot, content in zip(slots, contents, strict=True)
            }

        # Reads skip the queue: they are quick, and must not wait behind uploads.
        listen = getattr(self._header, f"show_{tab.key}")
        _report(listen(show, outputs=slots, queue=False, trigger_mode="multiple", **PAGE_ONLY), "settle")

    def _handle_actions(self, outcome: gr.HTML) -> None:
        def act(event: gr.EventData, profile: gr.OAuthProfile | None) -> str:
            try:
                done = _carry_out(self.board, str(event.action), str(event.name), submitter(self.board, profile))
            except BoardError as error:
                return notice(error, "error")
            return notice(done, "success")

        _report(self._header.act(act, outputs=outcome, **WRITES, **PAGE_ONLY), "acted")


def _report(event: Any, listener: str) -> None:
    """Tells a function of the page's script whether the event was answered."""
    event.success(None, js=f"() => window.board.{listener}(true)", **PAGE_ONLY)
    event.failure(None, js=f"() => window.board.{listener}(false)", **PAGE_ONLY)


def _add_slots(tab: Tab) -> list[gr.components.Component]:
    slots: list[gr.components.Component] = []
    for kind in tab.slots:
        if kind == "html":
            slots.append(html("" if slots else render("frame.loading")))
        elif kind == "plot pair":
            with gr.Row():
                slots += [_plot(min_width=320), _plot(min_width=320)]
        else:
            slots.append(_plot())
    return slots


def _plot(**options: Any) -> gr.Plot:
    return gr.Plot(show_label=False, container=False, visible=False, **options)


def visitor(board: Board, profile: gr.OAuthProfile | None) -> Submitter | None:
    """Returns the signed-in user or None on a Space. Anywhere else, only the owner reaches a board that can write."""
    if not on_a_space():
        return None if board.read_only_because else LOCAL
    return hub_submitter(profile.username, board.settings.operators) if profile else None


def submitter(board: Board, profile: gr.OAuthProfile | None, token: gr.OAuthToken | None = None) -> Submitter:
    """Returns who is submitting, or raises BoardError if submissions are closed or the caller is unknown.

    Every handler that writes calls this itself, since any handler can be reached without its page.
    """
    if board.desk.closed_because:
        raise BoardError(board.desk.closed_because)
    if known := visitor(board, profile):
        return known
    if token is None:
        raise BoardError("Sign in with Hugging Face first. From the API, pass oauth_token to the client.")
    return hub_submitter(username_of(token.token), board.settings.operators)


def _carry_out(board: Board, action: str, name: str, submitter: Submitter) -> str:
    """Does what a `data-action` asks, and returns the words that confirm it.

    For `cancel` the name is a job's id, and for `withdraw-result` it follows the result's id.
    """
    match action:
        case "withdraw":
            return withdraw_at(board, name, ("", "", ""), submitter)
        case "withdraw-result":
            result_id, _, name = name.partition(" ")
            return withdraw_result(board, name, result_id, submitter)
        case "hide":
            board.desk.withdraw(name, submitter, "hide")
            return f"“{name}” is now hidden from everyone. You can restore it at this page's address."
        case "restore":
            board.desk.withdraw(name, submitter, "restore")
            return f"“{name}” is shown again."
        case "cancel":
            name = board.desk.cancel(name, submitter)[0].request.entry.name
            return f"The run of “{name}” is cancelled. The results that it already has are kept."
    raise BoardError(f"There is no action {quoted(action)}.")
