import os
import subprocess
import sys
import time

import pytest

from leaderboard import Board
from submissions.desk import Desk
from submissions.settings import Settings
from submissions.stores import StoreError, layout
from submissions.stores.hub import HubStore
from tests.stand_in_hub import BOB_TOKEN, OPERATOR_TOKEN
from tests.support import add_result, made_up_result

REPO = "operator/results"


@pytest.fixture
def repo(hub):
    return hub.add_repo("dataset", REPO)


@pytest.mark.parametrize(
    "fault",
    [
        *[{"pattern": "/commit/", "status": status, "times": 2} for status in (409, 412, 429, 500, 503, None)],
        *[{"pattern": "/commit/", "status": status, "lands": True} for status in (502, None)],
        *[{"pattern": "/commit/", "delay": 3, "lands": lands} for lands in (True, False)],
        {"pattern": f"{REPO}$", "status": 429},
        {"pattern": f"{REPO}$", "status": 200},
        {"pattern": "/preupload/", "status": 503},
    ],
    ids=str,
)
def test_a_result_is_one_commit_whatever_goes_wrong(hub, repo, starter, fault, monkeypatch):
    monkeypatch.setenv("GRADSAFE_HUB_TIMEOUT", "1")
    hub.fail(**fault)
    store = HubStore(REPO)
    result = add_result(store, starter, "entry")
    assert hub.faults[0].times == 0 and len(repo.commits) == 2
    assert (
        [found.id for found in store.recent().results]
        == [found.id for found in HubStore(REPO).read().results]
        == [result.id]
    )


@pytest.mark.parametrize("headers", [{"Retry-After": "1"}, {"RateLimit": '"api";r=0;t=1'}])
def test_a_rate_limit_is_waited_out(hub, repo, starter, headers):
    hub.fail("/commit/", 429, headers=headers)
    started = time.monotonic()
    add_result(HubStore(REPO), starter, "entry")
    assert time.monotonic() - started >= 1


def test_a_submitter_is_told_the_truth_and_may_send_again(hub, repo, starter, monkeypatch):
    desk = Desk(HubStore(REPO, patience_seconds=0), Settings())
    hub.fail("/commit/", 429, headers={"Retry-After": "3600"})
    with pytest.raises(StoreError, match="Nothing was stored"):
        desk.add_result(*made_up_result(starter, "entry"))
    hub.fail("/commit/", 504, lands=True)
    with pytest.raises(StoreError, match="not known whether"):
        desk.add_result(*made_up_result(starter, "entry"))
    desk.add_result(*made_up_result(starter, "entry"))
    assert len(HubStore(REPO).read().results) == 1

    monkeypatch.setenv("HF_TOKEN", BOB_TOKEN)
    with pytest.raises(StoreError, match="needs a token that may write") as refusal:
        desk.add_result(*made_up_result(starter, "other"))
    assert BOB_TOKEN not in str(refusal.value)
    assert not any(OPERATOR_TOKEN.encode() in content for content in repo.files.values())


def test_in_an_outage_the_board_shows_what_it_had_and_says_so(hub, repo, starter):
    store = HubStore(REPO, patience_seconds=0)
    store.refresh_seconds = 0
    add_result(store, starter, "entry")
    board = Board(store)
    hub.fail(".", 503, times=float("inf"))
    assert board.standings("starter").find("entry") and "what it last had" in board.notices()[0]
    hub.faults.clear()
    assert board.notices() == []


def test_a_cold_start_with_1000_results_takes_two_requests(hub, repo, starter):
    result, predictions = made_up_result(starter, "entry")
    results = [
        result.model_copy(
            update={"id": f"{number:032x}"[::-1], "entry": result.entry.model_copy(update={"name": f"e{number}"})}
        )
        for number in range(1000)
    ]
    files = {layout.record_path("result", item.id): layout.encode_record(item) for item in results}
    repo.commit(files | {layout.INDEX: layout.encode_index(files.values())})
    board = Board(HubStore(REPO))
    board.store.read()
    assert sum(row.name.startswith("e") for row in board.standings("starter", "hacking").rows) >= 1000
    assert len([path for _, path, _ in hub.requests if REPO in path]) == 2

    stored = add_result(HubStore(REPO), starter, "late", predictions=predictions)
    assert not any("predictions/" in path for _, path, _ in hub.requests)
    assert board.store.predictions(stored).ids == starter.ids


def test_datasets_loads_the_results_table_and_a_cards_own_text_stays(hub, starter, tmp_path):
    from evaluators import Predictions

    repo = hub.add_repo("dataset", REPO, {"README.md": b"---\nlicense: mit\n---\nOur own words."})
    add_result(HubStore(REPO), starter, "verdicts", predictions=Predictions(starter.ids, None, starter.labels))
    scored = add_result(HubStore(REPO), starter, "scores")
    script = (
        "import datasets; datasets.config.USE_PARQUET_EXPORT = False\n"  # It would ask another host.
        f"rows = datasets.load_dataset('{REPO}', split='train'); print(list(rows['name']), list(rows['auprc']))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | hub.environment(tmp_path), capture_output=True, text=True
    )
    assert done.stdout.strip() == f"['verdicts', 'scores'] [None, {scored.metrics.auprc}]", done.stderr
    assert b"Our own words." in repo.files["README.md"] and b"license: mit" in repo.files["README.md"]
