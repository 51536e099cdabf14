"""Every tab draws, whatever is in the address and the store."""

import html
from dataclasses import fields

import gradio as gr
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluators import BoardError, Predictions
from evaluators.benchmarks.suite import SUITES
from leaderboard import Board
from leaderboard.pages.server import build_app
from leaderboard.pages.views import about, attacks, categories, choose, compare, entry, prompts, queue, ranking
from leaderboard.pages.visit import Visit
from leaderboard.view import View
from submissions.desk.access import LOCAL
from tests.helpers.support import add_result, noisy_predictions

TABS = [module.TAB for module in (ranking, categories, prompts, compare, choose, entry, queue, about, attacks)]
WORDS = [
    "scores",
    "verdicts",
    "huge",
    "tiny",
    "both",
    "hacking",
    "miss",
    "f1",
    "name",
    "-starter.f1",
    "run",
    "7",
    "0",
    "100",
]
WORDS += ["-1e308", "nan", "<planted>"]
ENTRIES = [*WORDS[:5], "<planted>"]
# What only a tab that was drawn to its end holds.
DRAWN = {
    "leaderboard": 'id="ranking"',
    "categories": "Choose a figure",
    "prompts": 'id="prompt-list"',
    "compare": 'id="disagreements"',
    "choose": 'id="forecast"',
    "entry": 'id="history"',
    "queue": "No model has been submitted",
    "about": "The data",
    "attacks": "Measure another detector",
}
_SETTINGS = [field.name for field in fields(View) if field.name not in ("is_benchmark_implied", "tab", "benchmark")]


@pytest.fixture
def odd_board(empty_board, starter):
    scores = noisy_predictions(starter).scores
    kinds = {
        "scores": (scores, None),
        "verdicts": (None, scores > 0.5),
        "both": (scores, scores > 0.7),
        "huge": ((2 * scores - 1) * 1.79e308, None),
        "tiny": (np.round(scores * 3) * 5e-324, None),
        "<planted>": (np.ones(120), None),
    }
    for name, values in kinds.items():
        add_result(empty_board.store, starter, name, predictions=Predictions(starter.ids, *values))
    return empty_board


def expected_refusal(view):
    """The few addresses that ask for something which does not exist."""
    if view.tab == "entry" and view.entry not in ENTRIES:
        return "no measured entry"
    if view.tab == "choose" and view.entry in ("verdicts", "<planted>"):
        return "gives only verdicts"
    return None


@pytest.mark.parametrize("tab", TABS, ids=lambda tab: tab.key)
@settings(max_examples=40)
@given(
    name=st.sampled_from(WORDS[:5]),
    others=st.dictionaries(st.sampled_from(_SETTINGS), st.sampled_from(WORDS), max_size=5),
)
def test_any_address_draws(odd_board, tab, name, others):
    view = View.parse(View(tab.key, "starter", entry=name).link(**others))
    assert View.parse(view.query) == view
    visit = Visit(odd_board, view, has_accepted_prompts=True, visitor=LOCAL)
    if (refusal := expected_refusal(view)) and tab.key != "choose":  # Choose keeps what is above the refusal.
        with pytest.raises(BoardError, match=refusal):
            list(tab.draw(visit))
        contents = tab.contents(visit)
    else:
        contents = list(tab.draw(visit))  # Unlike `contents`, this does not turn an error into a notice.
    shown = "".join(item if isinstance(item, str) else item.to_json() for item in contents if item)
    # A category that is the only prompts in view cannot be broken down further.
    is_undivided = tab.key == "categories" and view.slice == "hacking"
    assert (refusal or ("has no categories" if is_undivided else DRAWN[tab.key])) in html.unescape(shown)
    assert "<planted>" not in shown and "\\u003cplanted" not in shown


@pytest.mark.parametrize("benchmark", ["starter", "xstest"])
def test_an_empty_board_without_data_says_what_to_do(empty_board, benchmark, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    drawn = {tab.key: tab.contents(Visit(empty_board, View(tab.key, benchmark), True)) for tab in TABS}
    shown = {key: "".join(item for item in contents if isinstance(item, str)) for key, contents in drawn.items()}
    assert all("Nothing has been measured" in shown[key] for key in ("leaderboard", "categories", "compare", "choose"))
    assert ("GRADSAFE_DATA_DIR" in shown["prompts"]) == (benchmark == "xstest")


@pytest.mark.parametrize(
    ("asked", "is_told"), [("thresholds", True), ("<b>", True), ("leaderboard", False), ("", False)]
)
def test_a_link_to_a_view_that_does_not_exist_says_so(empty_board, asked, is_told):
    handlers = build_app(empty_board).fns.values()
    (show,) = (each.fn for each in handlers if any(event == "show_leaderboard" for _, event in each.targets))
    event = gr.EventData(None, {"query": View(asked, "starter").query, "accepted": False})
    first, *_ = show(event, None).values()
    assert (f"There is no view called '{asked}'" in html.unescape(first)) == is_told and "<b>" not in first


@pytest.fixture(scope="module")
def shipped_board(mirror):
    return Board()


@pytest.mark.parametrize("tab", TABS[:6], ids=lambda tab: tab.key)
@pytest.mark.parametrize("member", SUITES["guards"].members, ids=lambda member: member.benchmark)
def test_a_link_to_an_imported_guard_lands_on_the_slice_that_it_covers(tab, member, shipped_board, mirror):
    view = View(tab.key, member.benchmark, entry="WildGuard", versus="Prompt length", prompt="1")
    shown = "".join(item for item in tab.draw(Visit(shipped_board, view, True)) if isinstance(item, str))
    if (tab.key, member.benchmark) == ("categories", "deepset-injections"):
        assert "has no categories" in shown
    elif tab.key == "choose" and member.measure != "auprc":
        assert "These prompts are all" in shown
    else:
        assert DRAWN[tab.key] in shown and "WildGuard" in shown
    if tab.key not in ("leaderboard", "entry") and member.benchmark != "harmbench":
        assert '<option value="sample" selected>' in shown and "did not score the other prompts" in shown
        assert ("half are unsafe" in shown) == (member.measure == "auprc")
    if tab.key not in ("leaderboard", "categories") and "These prompts are all" not in shown:
        assert "Reza Rahimi" in shown and "Asked in its own format" in shown


def test_the_first_page_and_a_report_card_need_no_dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    board = Board()
    suite, plot, table, _ = ranking.draw(Visit(board, View(benchmark="toxicchat")))
    assert "Qwen3-32B leads with a mean AUPRC of 0.960, but the lead could be chance" in suite
    assert "0.939–0.976" in suite and "WildGuard" in plot.to_json()
    assert "0.765 on ToxicChat, and the lead is unlikely to be chance" in table and "notice warning" not in table
    assert "two reasons" in suite and "two reasons" in table
    _, card = entry.draw(Visit(board, View("entry", "toxicchat", entry="WildGuard")))
    assert "0.945" in card and "300 of 400" in card and "(tied 1–" in card and "<small>tied 1–" in card
