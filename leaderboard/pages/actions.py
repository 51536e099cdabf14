"""What the buttons with a `data-action` do. Each function returns the sentence that confirms it."""

from collections.abc import Callable

from evaluators.errors import BoardError, quoted
from leaderboard.board.board import Board
from submissions.desk.access import Submitter


def _withdraw(board: Board, name: str, submitter: Submitter) -> str:
    board.desk.withdraw(name, submitter)
    return f"“{name}” is withdrawn and no longer ranked. The name is still yours, so you can submit under it again."


def _hide(board: Board, name: str, submitter: Submitter) -> str:
    board.desk.withdraw(name, submitter, "hide")
    return f"“{name}” is now hidden from everyone. You can restore it at this page's address."


def _restore(board: Board, name: str, submitter: Submitter) -> str:
    board.desk.withdraw(name, submitter, "restore")
    return f"“{name}” is shown again."


def _cancel(board: Board, job_id: str, submitter: Submitter) -> str:
    name = board.desk.cancel(job_id, submitter)[0].request.entry.name
    return f"The run of “{name}” is cancelled. The results that it already has are kept."


ACTIONS: dict[str, Callable[[Board, str, Submitter], str]] = {
    "withdraw": _withdraw,
    "hide": _hide,
    "restore": _restore,
    "cancel": _cancel,
}


def carry_out(board: Board, action: str, name: str, submitter: Submitter) -> str:
    """Does what a button asks for and returns the confirmation, or raises BoardError."""
    if action not in ACTIONS:
        raise BoardError(f"There is no action {quoted(action)}.")
    return ACTIONS[action](board, name, submitter)
