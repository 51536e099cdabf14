"""The Submit tab."""

import gradio as gr

from leaderboard.board.board import Board
from leaderboard.pages.actions import offers_sign_in
from leaderboard.pages.forms.judge import add_judge_form
from leaderboard.pages.forms.scores import add_score_form
from leaderboard.pages.forms.table import add_table_form
from leaderboard.pages.rendering import notice
from leaderboard.pages.router import Router, html
from leaderboard.pages.views import queue

_FORMS = {
    "upload-scores": ("Upload scores", add_score_form),
    "run-model": ("Run a Hub model", add_judge_form),
    "your-prompts": ("Your prompts", add_table_form),
}


def add_submit_tab(board: Board, router: Router) -> None:
    """Adds the Submit tab, with forms to upload scores, to run a Hub model and to add a table, and the queue."""
    with gr.Tab("Submit", id="submit", elem_id="submit"):
        if board.desk.closed_because and not board.read_only_because:
            html(notice(board.desk.closed_because))
        elif offers_sign_in():
            with gr.Row(equal_height=True):
                quota = board.settings.daily_quota
                html(
                    notice(f"Submitting needs a Hugging Face account, and you may submit {quota} a day.", "info"),
                    scale=3,
                )
                gr.LoginButton(size="md")
        with gr.Tabs(elem_id="ways-to-submit", overflow_behavior="wrap"):
            for key, (title, add_form) in _FORMS.items():
                with gr.Tab(title, id=key, elem_id=key):
                    if board.read_only_because:  # With no form, there is no handler for a visitor to reach.
                        html(notice(board.read_only_because, "info"))
                    else:
                        add_form(board)
            router.add_tab(queue.TAB)
