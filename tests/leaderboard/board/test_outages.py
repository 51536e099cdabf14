"""While the Hub fails, nothing waits long, nothing partial passes for whole, and nothing wrong outlasts the failure."""

import json
import math
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

import httpx
import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from starlette.applications import Starlette
from starlette.testclient import TestClient

from evaluators import BoardError
from evaluators.benchmarks import DatasetUnavailableError, slices, under_attack
from leaderboard import Board
from leaderboard.analysis import prompts as analysis
from leaderboard.analysis.categories import break_down
from leaderboard.analysis.entries import entry_record
from leaderboard.analysis.robustness import robustness
from leaderboard.board import datasets
from leaderboard.board.ranks import leader_ranges
from leaderboard.board.waiting import (
    COMMANDS,
    DOWNLOADS,
    PAGES,
    Background,
    StillLoadingError,
    answering,
    describe_gaps,
)
from leaderboard.pages.downloads import download_routes
from leaderboard.pages.views import about, attacks, categories, compare, entry, prompts, ranking
from leaderboard.table.suite_table import whole_suite_table
from leaderboard.view import View
from submissions.stores import StoreError
from submissions.stores.hub import Backoff, HubStore
from tests.helpers.every_route import once_loaded
from tests.helpers.serving import serving, wait_for
from tests.helpers.support import board_command, made_up_result
from tests.helpers.views import words_of

REPO, NAMES = "operator/results", ("good", "fair", "poor")


def store_bare_results(sets):
    """Stores results with neither resamples nor figures by category, so that most views need their predictions."""
    made = [made_up_result(each, name, skill=3 - n, seed=n) for each in sets for n, name in enumerate(NAMES)]
    bare = [result.model_copy(update={"resamples": {}, "slices": {}}) for result, _ in made]
    HubStore(REPO).append(bare, {result.id: predictions for result, predictions in made})


def fresh_board():
    board = Board(HubStore(REPO, patience_seconds=1))
    board.store.read()
    return board


@pytest.fixture(autouse=True)
def no_pauses(empty_board, monkeypatch):
    """A failure is tried again at once, so that a test need not wait after an outage."""
    monkeypatch.setattr(Backoff, "_admit", lambda _: False)
    monkeypatch.setattr("leaderboard.board.ranks._RETRY_SECONDS", 0)


@pytest.fixture
def board(hub, starter):
    store_bare_results([starter, under_attack(starter, "rot13")])
    return fresh_board()


def fail_one_fetch_of(hub, board, name):
    for result in board.ledger().entry(name).results:
        hub.fail(f"predictions/.*{result.id}", 429, times=math.inf)


def end_outage(hub, board):
    """A request shares any fetch that is under way, so those that began in the outage must end first."""
    wait(list(board.source.cache._under_way.values()))
    hub.faults.clear()


def first_category(board):
    return next(iter(board.datasets.slices("starter")))


ANSWERS = {
    "ranges of ranks": lambda board: leader_ranges(board, board.standings("starter")),
    "ranks on a slice": lambda board: [
        (r.name, r.rank) for r in board.standings("starter", first_category(board)).rows
    ],
    "categories": lambda board: break_down(board, "starter", board.standings("starter").rows, "auprc"),
    "attacks": lambda board: [each.weakest_point for each in robustness(board, "starter").entries],
    "hardest prompts": lambda board: analysis.hardest_first(board, board.standings("starter")).rows,
    "verdicts": lambda board: analysis.verdicts_on(board, "1", [row.result for row in board.standings("starter").rows]),
    "an entry": lambda board: entry_record(board, "fair"),
}


@pytest.mark.parametrize("answer", ANSWERS.values(), ids=ANSWERS)
def test_an_answer_is_refused_while_one_file_cannot_be_had_and_is_whole_afterwards(hub, board, answer):
    whole = answer(fresh_board())
    fail_one_fetch_of(hub, board, "fair")
    with pytest.raises(StoreError, match="HTTP 429"):
        answer(board)
    end_outage(hub, board)
    assert answer(board) == whole


@pytest.mark.parametrize("page", [categories, attacks, prompts, compare, ranking])
def test_a_page_says_what_is_unavailable_and_is_whole_afterwards(hub, board, page, monkeypatch):
    monkeypatch.setattr(ranking, "_WAIT_SECONDS", 60)
    whole = words_of(page, fresh_board(), benchmark="starter")
    fail_one_fetch_of(hub, board, "fair")
    shown = words_of(page, board, benchmark="starter")
    assert "scores for single prompts are unavailable just now" in shown and "be chance." not in shown
    end_outage(hub, board)
    assert words_of(page, board, benchmark="starter") == whole


def test_a_suite_has_no_ranges_of_ranks_while_one_entrys_are_missing(hub, toxicchat, xstest):
    store_bare_results([toxicchat, xstest])
    board = fresh_board()
    for key in ("toxicchat", "xstest"):
        board.standings(key), board.datasets.prompts(key)
    fail_one_fetch_of(hub, board, "fair")
    with pytest.raises(StoreError):
        whole_suite_table(board, View(suite="paper"))
    shown = words_of(ranking, board, suite="paper", benchmark="starter")
    assert "at 5% false alarms; the suite's intervals and ranges of ranks" in shown and "1–2" not in shown
    end_outage(hub, board)
    ranges = whole_suite_table(board, View(suite="paper")).rank_ranges
    assert {name: str(each) for name, each in ranges.items()} == {"good": "1", "fair": "2", "poor": "3"}


def test_a_store_that_was_never_read_is_not_taken_for_an_empty_one(hub, board):
    hub.fail(".", 429, times=math.inf)
    unread = Board(HubStore(REPO, patience_seconds=1))
    for page in (entry, compare):
        shown = words_of(page, unread, benchmark="starter", entry="fair")
        assert "it lacks every submitted result" in shown and "There is no measured entry" not in shown
    assert "The entry 'fair' cannot be looked up just now" in words_of(entry, unread, entry="fair")
    assert "incomplete" not in words_of(about, unread)
    downloads = TestClient(Starlette(routes=download_routes(unread)))
    for name in ("table.csv", "suite.csv", "robustness.csv", "predictions.csv"):
        assert downloads.get(f"/download/{name}?benchmark=starter&entry=fair").status_code == 503
    assert downloads.get("/download/prompts.csv?benchmark=starter").status_code == 200


def test_an_entry_is_said_not_to_exist_only_while_the_store_can_be_read(hub, board):
    assert "There is no measured entry" in words_of(entry, board, entry="new")
    hub.fail(".", 429, times=math.inf)
    with pytest.raises(StoreError):
        board.store.read()
    for page in (entry, compare):
        assert "'new' cannot be looked up just now" in words_of(page, board, benchmark="starter", entry="new")
    assert "incomplete" not in words_of(compare, board, benchmark="xstest")


def test_an_entry_inside_a_missing_dataset_is_not_said_not_to_exist(empty_board, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    shown = words_of(entry, empty_board, entry="OpenAI Moderation (scores in ToxicChat)")
    assert "split is not available" in shown and "There is no measured entry" not in shown
    shown = words_of(ranking, empty_board, benchmark="toxicchat")
    assert "it lacks the entry “OpenAI Moderation (scores in ToxicChat)”. ToxicChat" in shown
    assert "This table is incomplete: it lacks the entry “OpenAI Moderation" in board_command("table").err


LACKS = "is incomplete: it lacks the entry “OpenAI Moderation (scores in ToxicChat)”. ToxicChat"


def test_the_api_and_the_downloads_give_the_shipped_results_and_name_what_a_missing_dataset_leaves_out(tmp_path):
    with serving("--no-worker", GRADSAFE_DATA_DIR=tmp_path) as server:
        get = partial(httpx.get, params={"benchmark": "toxicchat", "entry": "Prompt length"}, timeout=60)
        for suffix in ("json", "csv", "txt", "md", "tex", "bib"):
            answer = once_loaded(partial(get, f"{server.url}download/table.{suffix}")).raise_for_status()
            assert LACKS in unquote(answer.headers["X-Board-Warning"])
            text = json.dumps(answer.json(), ensure_ascii=False) if suffix == "json" else answer.text
            text = text.replace("``", "“").replace("''", "”")
            assert suffix == "bib" or (LACKS in text and "Prompt length" in text), suffix
        assert get(f"{server.url}download/predictions.csv").status_code == 200
        assert (
            "X-Board-Warning" not in get(f"{server.url}download/prompts.csv", params={"benchmark": "starter"}).headers
        )
        nothing_else = get(f"{server.url}download/table.json", params={"search": "scores in ToxicChat"})
        assert nothing_else.is_error and LACKS in nothing_else.text

        with closing(Client(server.url, verbose=False)) as client:
            rows = client.predict(benchmark="toxicchat", api_name="/table")
            assert rows[0]["rank"] == 1 and all(
                len(row["warnings"]) == 1 and LACKS in row["warnings"][0] for row in rows
            )
            assert "OpenAI Moderation" in client.predict(name="Prompt length", api_name="/entry")["warnings"][0]
            assert all(row["warnings"] == [] for row in client.predict(benchmark="starter", api_name="/table"))
            with pytest.raises(AppError, match="it lacks the entry"):
                client.predict(benchmark="toxicchat", source="uploaded", api_name="/table")


def test_any_command_or_program_is_told_once_what_a_missing_dataset_leaves_out(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    assert LACKS in json.loads(board_command("table", "--format", "json").out)[0]["warnings"][0]
    board = Board()
    board.standings("toxicchat"), board.standings("toxicchat")
    assert caplog.text.count(LACKS) == 1
    command = [sys.executable, "-m", "leaderboard", "robustness", "-b", "toxicchat"]
    assert f"Warning: This answer {LACKS}" in subprocess.run(command, capture_output=True, text=True).stderr


def test_45_visitors_cause_one_fetch_of_each_file_and_at_most_16_of_them_wait(hub, board, monkeypatch):
    board.datasets.prompts("starter")
    may_answer, fetched, fetch = threading.Event(), [], board.store.predictions

    def hang(result):
        fetched.append(result.id)
        may_answer.wait(120)
        return fetch(result)

    monkeypatch.setattr(board.store, "predictions", hang)
    monkeypatch.setattr("leaderboard.pages.visit.PAGES", replace(PAGES, seconds=120))
    with ThreadPoolExecutor(45) as pool:
        visits = [pool.submit(words_of, prompts, board, benchmark="starter") for _ in range(45)]
        try:
            wait_for(lambda: sum(visit.done() for visit in visits) == 29, 60)
        finally:
            may_answer.set()
    shown = [visit.result() for visit in visits]
    assert sum("the Hub has not answered yet" in each for each in shown) == 29
    assert sum("of the 3 leading detectors" in each for each in shown) == 16 and len(fetched) == 3


def test_a_request_waits_in_vain_only_once_however_many_datasets_hang(empty_board, monkeypatch):
    waits = []
    monkeypatch.delenv("GRADSAFE_DATA_DIR", raising=False)
    monkeypatch.setattr(datasets, "load_prompts", lambda _: time.sleep(30))

    def wait_in_full(_, seconds):
        waits.append(seconds)
        time.sleep(seconds)
        raise TimeoutError

    monkeypatch.setattr(Background, "result", wait_in_full)
    with answering(replace(DOWNLOADS, seconds=0.1)):
        for key in ("toxicchat", "xstest", "harmbench"):
            with pytest.raises(StillLoadingError):
                empty_board.datasets.prompts(key)
        with pytest.raises(StillLoadingError):
            empty_board.standings("toxicchat")
    assert waits == [0.1, 0, 0, 0]


def test_a_slice_is_back_once_its_train_split_is(empty_board, toxicchat, monkeypatch):
    def unavailable(*_):
        raise DatasetUnavailableError("The train split is not available.")

    monkeypatch.setattr(datasets, "Background", lambda work: Background(work, retry_seconds=0))
    with monkeypatch.context() as outage:
        outage.setattr(slices, "load_prompts", unavailable)
        with answering(COMMANDS) as command:
            assert "unseen" not in empty_board.datasets.slices("toxicchat")
        assert "The train split is not available." in describe_gaps("It", command.gaps)
    assert "unseen" in empty_board.datasets.slices("toxicchat")


def test_a_damaged_file_is_no_outage_and_is_not_asked_for_again(hub, board):
    hub.fail(f"predictions/.*{board.standings('starter').find('fair').result.id}", 404, times=math.inf)
    assert [verdict.outcome is None for verdict in ANSWERS["verdicts"](board)] == [False, True, False]
    hub.requests.clear()
    with pytest.raises(BoardError, match="missing or damaged"):
        board.decision(board.standings("starter").find("fair").result)
    assert not [path for _, path, _ in hub.requests if "predictions" in path]
