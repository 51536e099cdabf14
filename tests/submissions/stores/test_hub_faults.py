import os
import subprocess
import sys
import time

import pytest

from leaderboard import Board
from submissions.desk.desk import Desk
from submissions.records.ledger import Ledger
from submissions.settings import Settings
from submissions.stores import StoreError, index, layout
from submissions.stores.hub import HubStore
from tests.helpers.serving import wait_for
from tests.helpers.stand_in_hub import BOB_TOKEN, OPERATOR_TOKEN
from tests.helpers.support import add_result, copies_of, made_up_result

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
    wait_for(lambda: board.notices() == [])


def test_a_repo_that_is_out_of_sight_does_not_make_its_predictions_count_as_damaged(hub, repo, starter):
    store = HubStore(REPO)
    result = add_result(store, starter, "entry")
    del hub.repos["dataset", REPO]
    with pytest.raises(StoreError, match="cannot see it"):
        store.predictions(result)


@pytest.fixture
def full_repo(repo, starter):
    """More records than the Hub lists in one answer."""
    results = Ledger(copies_of(made_up_result(starter, "entry")[0], 1100)).records
    files = {layout.record_path("result", item.id): layout.encode_record(item) for item in results}
    indexed = index.update([], files)
    return repo.commit(files | indexed.files | {index.MANIFEST: index.encode_manifest(indexed.parts)})


def fetched(hub):
    paths = [path.partition("/resolve/")[2].partition("/")[2] for _, path, _ in hub.requests if "/resolve/" in path]
    hub.requests.clear()
    return paths


def test_a_cold_start_fetches_the_index_and_no_record(hub, full_repo):
    assert len(HubStore(REPO).read().results) == 1100
    assert sorted(fetched(hub)) == sorted(path for path in full_repo.files if path.startswith("index/"))


def test_a_write_changes_only_the_end_of_the_index_and_a_reader_fetches_only_that(hub, full_repo, starter):
    reader, before = HubStore(REPO), full_repo.files
    reader.read()
    stored = add_result(HubStore(REPO), starter, "late")
    changed = {path for path, content in full_repo.files.items() if before.get(path) is not content}
    (part,) = {path for path in changed if path.startswith("index/")} - {index.MANIFEST}
    assert len(full_repo.files[part]) <= index.PART_BYTES

    hub.requests.clear()
    assert reader.read().results[-1].id == stored.id and len(hub.requests) == 4
    assert fetched(hub) == [index.MANIFEST, part]
    hub.bytes_sent = 0
    assert len(reader.read().results) == 1101 and len(hub.requests) == 1 and hub.bytes_sent < 200


def test_a_record_written_by_the_first_release_or_by_hand_is_seen_and_indexed(hub, repo, starter):
    store = HubStore(REPO)
    add_result(store, starter, "first")
    by_old_board, by_hand = copies_of(made_up_result(starter, "entry")[0], 2)
    for result in (by_old_board, by_hand):
        content = layout.encode_record(result)
        old_index = {index.FORMAT_1_INDEX: content} if result is by_old_board else {}
        repo.commit(repo.files | {layout.record_path("result", result.id): content} | old_index)
        assert result.id in [each.id for each in store.read().results]
    add_result(store, starter, "last")
    assert (
        len(index.read_part(repo.files["index/00000.jsonl"], {}).records) == 4
        and index.FORMAT_1_INDEX not in repo.files
    )


def test_reading_without_an_index_keeps_its_work_when_one_fetch_fails(hub, repo, starter):
    results = copies_of(made_up_result(starter, "entry")[0], 40)
    files = {layout.record_path("result", item.id): layout.encode_record(item) for item in results}
    repo.commit(files)
    hub.fail(max(files), 503)
    assert len(HubStore(REPO).read().results) == 40 and len(fetched(hub)) == 41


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
