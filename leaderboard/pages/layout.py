"""The six tabs, and the views that each holds."""

import gradio as gr

from leaderboard.board.board import Board
from leaderboard.pages.forms import add_submit_tab
from leaderboard.pages.router import Router
from leaderboard.pages.views import about, attacks, categories, choose, compare, entry, prompts, queue, ranking
from submissions.queue.worker import Worker

DRAWN_VIEWS = [module.TAB for module in (ranking, categories, attacks, entry, choose, prompts, compare, queue, about)]
# For each value of `tab` in an address, the ids of the tab and of the inner tab that show it.
# A click on a tab opens the first of its views.
TABS_OF = {
    "leaderboard": ["leaderboard"],
    "categories": ["leaderboard"],
    "attacks": ["leaderboard"],
    "entry": ["leaderboard"],
    "choose": ["choose"],
    "prompts": ["prompts"],
    "compare": ["compare"],
    "submit": ["submit", "upload-scores"],
    "run-model": ["submit", "run-model"],
    "your-prompts": ["submit", "your-prompts"],
    "queue": ["submit", "queue"],
    "about": ["about"],
}
FORMER_VIEWS = {"thresholds": "choose"}


def add_pages(board: Board, worker: Worker | None) -> None:
    """Adds the header and the tabs to the app that is being built."""
    router = Router(board, worker, DRAWN_VIEWS, TABS_OF, FORMER_VIEWS)
    with gr.Tabs(elem_id="tabs", overflow_behavior="wrap"):
        router.add_tab(ranking.TAB, categories.TAB, attacks.TAB, entry.TAB)
        for view in (choose.TAB, prompts.TAB, compare.TAB):
            router.add_tab(view)
        add_submit_tab(board, router)
        router.add_tab(about.TAB)
