"""Who is asking, and what the buttons with a `data-action` do for them.

Every handler that writes calls `submitter` itself, since any handler can be reached without its page.
"""

import os

import gradio as gr

from evaluators.errors import BoardError, quoted
from leaderboard.board.board import Board
from submissions.desk.access import LOCAL, Submitter, hub_submitter
from submissions.settings import on_a_space
from submissions.stores.hub_client import username_of


def offers_sign_in() -> bool:
    """Anywhere but on a real Space, Gradio's button would sign every visitor in as the operator."""
    return gr.utils.get_space() is not None and bool(os.environ.get("OAUTH_CLIENT_ID"))


def visitor(board: Board, profile: gr.OAuthProfile | None) -> Submitter | None:
    """Returns the signed-in user or None on a Space. Anywhere else, only the owner reaches a board that can write."""
    if not on_a_space():
        return None if board.read_only_because else LOCAL
    return hub_submitter(profile.username, board.settings.operators) if profile else None


def submitter(board: Board, profile: gr.OAuthProfile | None, token: gr.OAuthToken | None = None) -> Submitter:
    """Returns who is submitting, or raises BoardError if submissions are closed or the caller is unknown."""
    if board.desk.closed_because:
        raise BoardError(board.desk.closed_because)
    if known := visitor(board, profile):
        return known
    if token is None:
        raise BoardError("Sign in with Hugging Face first. From the API, pass oauth_token to the client.")
    return hub_submitter(username_of(token.token), board.settings.operators)


def carry_out(board: Board, action: str, name: str, submitter: Submitter) -> str:
    """Does what a button asks for, and returns the sentence that confirms it. For `cancel`, the name is a job's id."""
    match action:
        case "withdraw":
            board.desk.withdraw(name, submitter)
            return (
                f"“{name}” is withdrawn and no longer ranked. "
                "The name is still yours, so you can submit under it again."
            )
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
