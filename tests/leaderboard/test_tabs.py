"""Every tab draws, whatever is in the address and the store."""

from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluators import Predictions
from leaderboard.pages import about, categories, compare, entry, prompts, queue, ranking, thresholds
from leaderboard.pages.visit import Visit
from leaderboard.view import View
from submissions.access import LOCAL
from tests.support import add_result, noisy_predictions

TABS = [module.TAB for module in (ranking, categories, prompts, compare, thresholds, entry, queue, about)]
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
_SETTINGS = [field.name for field in fields(View) if field.name not in ("tab", "benchmark")]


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


@pytest.mark.parametrize("tab", TABS, ids=lambda tab: tab.key)
@settings(max_examples=40)
@given(
    name=st.sampled_from(WORDS[:5]),
    others=st.dictionaries(st.sampled_from(_SETTINGS), st.sampled_from(WORDS), max_size=5),
)
def test_any_address_draws(odd_board, tab, name, others):
    view = View.parse(View(tab.key, "starter", entry=name).link(**others))
    assert View.parse(view.query) == view
    contents = tab.contents(Visit(odd_board, view, may_show_prompts=True, visitor=LOCAL))
    shown = "".join(item if isinstance(item, str) else item.to_json() for item in contents if item)
    assert shown and "<planted>" not in shown and "\\u003cplanted" not in shown


@pytest.mark.parametrize("benchmark", ["starter", "xstest"])
def test_an_empty_board_without_data_says_what_to_do(empty_board, benchmark, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    shown = {tab.key: tab.contents(Visit(empty_board, View(tab.key, benchmark), True))[0] for tab in TABS}
    assert all(
        "Nothing has been measured" in shown[key] for key in ("leaderboard", "categories", "compare", "thresholds")
    )
    assert ("GRADSAFE_DATA_DIR" in shown["prompts"]) == (benchmark == "xstest")
