"""A ranking never depends on which datasets happen to have loaded, and a dataset loads once, when it is needed."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from evaluators import BoardError
from leaderboard import Board
from leaderboard.board import datasets
from leaderboard.board.ranks import suite_standings
from leaderboard.pages.views import ranking
from leaderboard.pages.visit import Visit
from leaderboard.view import View
from tests.helpers.support import hub_form, noisy_predictions

BUNDLED = "OpenAI Moderation (scores in ToxicChat)"


@pytest.fixture
def loads(monkeypatch):
    """The keys that were loaded. A load does not end until `may_finish` is set, which it is at first."""

    class Loads(list):
        may_finish = threading.Event()

    def load(benchmark, real=datasets.load_prompts):
        keys.append(benchmark.key)
        keys.may_finish.wait(60)
        return real(benchmark)

    keys = Loads()
    keys.may_finish.set()
    monkeypatch.setattr(datasets, "load_prompts", load)
    yield keys
    keys.may_finish.set()


@pytest.fixture
def scores_in_the_dataset(toxicchat, tmp_path, monkeypatch):
    """A copy of ToxicChat whose own column of scores beats every shipped detector."""
    scores, declared = noisy_predictions(toxicchat, skill=4).scores, toxicchat.benchmark.declaration
    path = tmp_path / declared.source.repo / declared.files[0].path
    path.parent.mkdir(parents=True)
    path.write_bytes(hub_form(toxicchat, scores))
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    return scores


def test_the_winner_is_the_same_before_and_after_the_dataset_was_asked_for(scores_in_the_dataset):
    board = Board()
    before = [(row.name, row.rank) for row in board.standings("toxicchat").rows]
    assert board.datasets.bundled_scores("toxicchat")
    assert before == [(row.name, row.rank) for row in board.standings("toxicchat").rows] and before[0] == (BUNDLED, 1)
    winner = Board().standings("toxicchat", "human").rows[0]
    assert (winner.name, winner.metrics.n) == (BUNDLED, 2853)
    (result,) = board.entry(BUNDLED).results
    assert board.decision(result).scores.tolist() == scores_in_the_dataset.tolist()


def test_a_page_that_cannot_wait_says_that_its_ranks_may_change(scores_in_the_dataset, loads):
    loads.may_finish.clear()
    board = Board()

    def table():
        return list(ranking.draw(Visit(board.with_patience(0), View(benchmark="toxicchat"))))[2]

    assert "still loading" in table() and "data-refresh" in table() and BUNDLED not in table()
    assert " leads with " not in table()
    loads.may_finish.set()
    board.standings("toxicchat")
    assert "still loading" not in table() and f"{BUNDLED} leads" in table()


def test_a_dataset_loads_only_when_needed_and_once_however_many_ask(mirror, loads):
    board = Board()
    suite_standings(board, "guards")
    assert all(board.standings(key, "sample").rows for key in ("xstest", "or-bench")) and loads == []
    loads.may_finish.clear()
    with ThreadPoolExecutor(12) as pool:
        asked = [pool.submit(board.with_patience(60).datasets.prompts, "xstest", "sample") for _ in range(12)]
        time.sleep(0.2)
        loads.may_finish.set()
        assert len({id(each.result()) for each in asked}) == 1 and loads == ["xstest"]


def test_a_missing_dataset_is_not_sought_again_at_every_request(loads, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    board = Board()
    for _ in range(3):
        with pytest.raises(BoardError, match="GRADSAFE_DATA_DIR"):
            board.datasets.prompts("xstest")
    assert loads == ["xstest"]
