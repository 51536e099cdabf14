"""What is wanted comes side by side and in order, or with the reason why it is missing."""

import math
import threading

import pytest

from evaluators import BoardError
from leaderboard import Board
from leaderboard.board.fetching import Fetched, Fetcher, Missing, Wanted, fetch, figures_by_slice
from leaderboard.board.waiting import API_READS, PAGES, answering
from submissions.stores import StoreError
from submissions.stores.hub import HubStore
from tests.helpers.support import add_result, noisy_predictions


@pytest.fixture
def results(hub, empty_board, starter):
    store = HubStore("operator/results")
    return [add_result(store, starter, f"entry {seed}", seed=seed) for seed in range(3)]


@pytest.fixture
def board(results):
    board = Board(HubStore("operator/results", patience_seconds=1))
    board.store.read()
    return board


def files_asked_for(hub):
    return [path for _, path, _ in hub.requests if "/predictions/" in path]


@pytest.fixture
def only_side_by_side(board, results, monkeypatch):
    """No file comes until all three have been asked for."""
    all_have_begun, read = threading.Barrier(len(results), timeout=30), board.store.predictions

    def read_with_the_others(result):
        all_have_begun.wait()
        return read(result)

    monkeypatch.setattr(board.store, "predictions", read_with_the_others)


def test_figures_that_no_record_holds_are_fetched_at_the_same_time(board, results, only_side_by_side):
    bare = [result.model_copy(update={"slices": {}}) for result in results]
    assert figures_by_slice(board, bare, "") == [result.slices for result in results] != [{}] * 3


def test_what_is_wanted_is_fetched_at_the_same_time(board, results, starter, only_side_by_side):
    mask = board.datasets.slices("starter")["hacking"]
    for seed, found in enumerate(fetch(board, *(Wanted(result, "hacking") for result in results))):
        assert found.prompts.labels.tolist() == starter.labels[mask].tolist()
        assert found.decision.scores.tolist() == noisy_predictions(starter, seed=seed).scores[mask].tolist()


def test_a_damaged_file_is_missing_and_the_others_come(hub, board, results):
    hub.fail(f"predictions/.*{results[1].id}", 404, times=math.inf)
    found = list(Fetcher(board).scores([Wanted(result) for result in results]))
    assert [type(each) for each in found] == [Fetched, Missing, Fetched] and not found[1].may_arrive
    with pytest.raises(BoardError, match="missing or damaged"):
        fetch(board, *map(Wanted, results))


def test_after_an_outage_a_page_gets_what_is_at_hand_and_the_store_is_left_alone(hub, board, results):
    board.predictions(results[0])
    hub.fail(".", 429, times=math.inf)
    wanted = [Wanted(result, lacking=f"the scores of {result.entry.name}") for result in results]
    with answering(PAGES) as request:
        fetcher = Fetcher(board, partly=True)
        (first,) = fetcher.scores(wanted[1:2])
        hub.requests.clear()
        assert [type(each) for each in fetcher.scores(wanted)] == [Fetched, Missing, Missing]
    assert first.may_arrive and not files_asked_for(hub)
    assert list(request.gaps) == ["the scores of entry 1", "the scores of entry 2"]
    with answering(API_READS), pytest.raises(StoreError):
        list(Fetcher(board, partly=True).scores(wanted))
