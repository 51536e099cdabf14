"""What the Submit forms share. A form is plain HTML, and `static/forms.js` sends its values here.

The board answers with HTML for the form's named regions, and never with a field's value.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import gradio as gr
from anyio import CapacityLimiter, to_thread
from fastapi.responses import JSONResponse
from gradio.route_utils import API_PREFIX
from starlette.routing import Route

from evaluators.errors import BoardError
from leaderboard.pages.rendering import notice
from leaderboard.pages.router import STATIC
from leaderboard.pages.uploaded_files import MissingUploadError

AUTOMATIC = {"": "Automatic"}
_REQUESTS_AT_ONCE = 4


class Fields:
    """Holds a form's values by name. Anyone can send anything, so whatever is not a list of texts counts as blank."""

    def __init__(self, sent: object) -> None:
        self._sent = sent if isinstance(sent, dict) else {}

    def __getitem__(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def all(self, name: str) -> list[str]:
        """Returns the values of the ticked boxes with this name."""
        values = self._sent.get(name)
        texts = [value for value in values if isinstance(value, str)] if isinstance(values, list) else []
        return [text.encode(errors="replace").decode() for text in texts]


@dataclass
class Answer:
    regions: dict[str, str]
    """The HTML of each region by its name. A region that is not named stays as it is."""
    is_provisional: bool = False
    """Whether something was still loading, so that the form should ask again."""
    is_done: bool = False
    """Whether the submission was taken."""
    unfolds: str = ""
    """The name of a folded section that the user needs now."""
    needs_file: bool = False
    """Whether the board no longer has the form's file, so that the browser should upload it again."""
    empties: str = ""
    """The name of a list whose chosen item the user has just removed."""


Handler = Callable[[Fields, gr.OAuthProfile | None], Answer]


def add_form(html: str, check: Handler, send: Handler, labels: Mapping[str, str]) -> None:
    """Adds a form to the page. `check` answers each change to it, and `send` answers its button.

    `labels` are those of its controls, by the setting that a remedy calls each.
    """
    gr.HTML(
        html,
        js_on_load=(STATIC / "forms.js").read_text(encoding="utf-8"),
        server_functions=[_server_function("check", check, labels), _server_function("send", send, labels)],
        apply_default_css=False,
        elem_classes="board",
    )


def closed_forms_route(reason: str) -> Route:
    """Returns the route that tells any form why it is closed. Its page may be from before the board's key changed."""
    answer = asdict(Answer({"outcome": notice(reason, "error")}))
    return Route(f"{API_PREFIX}/component_server/", lambda _: JSONResponse(answer), methods=["POST"])


def _server_function(name: str, handler: Handler, labels: Mapping[str, str]) -> Callable[..., Any]:
    """These calls pass by Gradio's events, which answer a lost connection by reloading the page."""
    limiter = CapacityLimiter(_REQUESTS_AT_ONCE)

    async def respond(sent: object, request: gr.Request, profile: gr.OAuthProfile | None) -> dict[str, Any]:
        try:
            # Another site's page can send any other type without the browser asking this server first.
            if not request.headers.get("content-type", "").startswith("application/json"):
                raise BoardError("A form's values must be sent as JSON.")
            return asdict(await to_thread.run_sync(handler, Fields(sent), profile, limiter=limiter))
        except BoardError as error:
            outcome = notice(error, "error", labels)
            return asdict(Answer({"outcome": outcome}, needs_file=isinstance(error, MissingUploadError)))

    respond.__name__ = name
    return respond
