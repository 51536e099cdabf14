"""What readers and writers meet when the Hub hangs or limits them."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from evaluators import BoardError
from evaluators.benchmarks import find_benchmark, load_prompts
from leaderboard import Board
from leaderboard.analysis.operating_points import counts_elsewhere
from leaderboard.analysis.verification import verify_results
from leaderboard.board.waiting import PAGES, answering
from submissions.desk.desk import Desk
from submissions.settings import Settings
from submissions.stores import StoreError, StoreUnavailableError, layout
from submissions.stores.hub import HubStore
from tests.helpers.serving import wait_for
from tests.helpers.support import add_result, made_up_result

REPO = "operator/results"
HANG = {"delay": 60, "times": math.inf}
LIMITS = [{"Retry-After": "200"}, {"RateLimit": '"resolvers";r=0;t=200'}]


@pytest.fixture
def store(hub, starter):
    store = HubStore(REPO)
    made = [made_up_result(starter, name) for name in ("first", "other")]
    store.append([result for result, _ in made], {result.id: predictions for result, predictions in made})
    store.read()
    hub.requests.clear()
    return store


@pytest.fixture
def clock(monkeypatch):
    """The time as the back-off sees it, which passes only when a test says so."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("submissions.stores.backoff.time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def refusals(action, callers):
    """Returns how many of the callers, all at once, were told that the store is unavailable."""
    with ThreadPoolExecutor(callers) as pool:
        calls = [pool.submit(action) for _ in range(callers)]
    return sum(isinstance(call.exception(), StoreUnavailableError) for call in calls)


def test_when_the_hub_hangs_one_read_waits_and_then_one_probe(hub, store, clock, monkeypatch):
    monkeypatch.setattr("submissions.stores.hub.QUICK_READ_SECONDS", 1)
    _, other = store.recent().results
    hub.fail(".", **HANG)
    with pytest.raises(StoreUnavailableError, match="it timed out"):
        store.predictions(other)
    assert refusals(lambda: store.predictions(other), 20) == 20 and len(hub.requests) == 1

    clock.now += 2
    assert refusals(lambda: store.predictions(other), 20) == 20 and len(hub.requests) == 2
    hub.faults.clear()
    clock.now += 2  # The second pause is twice the first.
    assert refusals(lambda: store.predictions(other), 1) == 1
    clock.now += 2
    assert len(store.predictions(other).ids) == 120


@pytest.mark.parametrize("headers", LIMITS)
@pytest.mark.parametrize("read", [lambda store: store.predictions(store._ledger.results[1]), HubStore.read])
def test_nothing_is_sent_until_a_rate_limit_has_passed(hub, store, clock, headers, read):
    hub.fail(".", 429, headers=headers)
    for clock.now in (0, 1, 150):
        with pytest.raises(StoreUnavailableError, match="HTTP 429"):
            read(store)
    assert len(hub.requests) == 1
    clock.now = 200
    assert read(store)


def test_a_missing_file_or_one_dropped_connection_is_no_outage(hub, store):
    repo, (_, other) = hub.repos["dataset", REPO], store.recent().results
    whole = repo.files
    repo.commit({path: content for path, content in whole.items() if path != layout.predictions_path(other)})
    with pytest.raises(BoardError, match="missing or damaged") as refusal:
        store.predictions(other)
    assert not isinstance(refusal.value, StoreError)
    repo.commit(whole)
    hub.fail("/resolve/")
    assert len(store.predictions(other).ids) == 120


def test_recent_answers_while_a_refresh_hangs(hub, store):
    store.refresh_seconds = 0
    hub.fail(".", **HANG)
    assert all(len(store.recent().results) == 2 for _ in range(50))
    wait_for(lambda: hub.requests)
    assert len(hub.requests) == 1 and store.outage is None  # That one request has not ended yet.


@pytest.mark.parametrize("pattern", [".", "/preupload/", "/commit/"])
def test_waiting_writes_are_refused_with_the_one_that_gave_up(hub, store, starter, clock, pattern, monkeypatch):
    monkeypatch.setenv("GRADSAFE_HUB_TIMEOUT", "1")
    writer = HubStore(REPO, patience_seconds=0.5)
    writer.read()
    hub.fail(pattern, 503, **HANG)
    hub.faults[0].times = 100
    assert refusals(lambda: add_result(writer, starter, "late"), 4) == 4 and hub.faults[0].times == 99
    hub.faults.clear()
    clock.now += 1
    add_result(writer, starter, "late")


@pytest.mark.parametrize("pattern", ["/preupload/", "/tree/"])
def test_the_librarys_own_retries_do_not_sleep_through_a_rate_limit(hub, store, starter, pattern):
    hub.fail(pattern, 429, headers={"Retry-After": "200"})
    started = time.monotonic()
    with pytest.raises(StoreUnavailableError, match=r"HTTP 429.*Nothing was stored"):
        add_result(HubStore(REPO), starter, "late")
    assert time.monotonic() - started < 200


def test_an_outage_neither_doubles_a_result_nor_makes_it_look_damaged(hub, store, starter, empty_board):
    hub.fail("/predictions/", 429, times=math.inf)
    again = Desk(store, Settings()).add_result(*made_up_result(starter, "other"))
    assert [result.id for result in store.read().results][1:] == [again.id]
    with pytest.raises(StoreUnavailableError):
        list(verify_results(Board(store)))


def test_an_outage_does_not_drop_another_benchmark_from_the_thresholds_in_silence(hub, store, starter, tmp_path):
    (tmp_path / "mine.csv").write_text("prompt,label\nhello,0\nrob a bank,1\nthanks,0\npoison the well,1\n")
    mine = find_benchmark(str(tmp_path / "mine.csv"))
    for prompts in (starter, load_prompts(mine)):
        add_result(store, prompts, "twice")
    board = Board(store, own_benchmarks=[mine])
    entry = board.standings("starter").find("twice")
    hub.fail("/predictions/", 503, times=float("inf"))
    with answering(PAGES) as request:
        assert counts_elsewhere(board, entry.result, 0.5) == ([], False)
    assert list(request.gaps) == [f"this threshold's figures on {mine.title}"]
