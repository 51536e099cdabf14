"""A large store: what a write sends, what a reader fetches, and what damage to the index costs."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.filled_store import fill_folder, filled_files
from evaluators import Predictions
from submissions.records.ledger import Ledger
from submissions.records.schema import Attack, EntryDetails, Withdrawal
from submissions.stores import StoreError, folder, index, layout, open_store, results_table
from submissions.stores.hub import HubStore
from submissions.stores.hub_commits import COMMIT_BYTES
from tests.helpers.support import ROOT, add_result, copies_of, made_up_result

REPO = "operator/results"
SIZE = 450


@pytest.fixture(scope="module")
def files():
    return filled_files(SIZE)


@pytest.fixture
def repo(hub, files):
    return hub.add_repo("dataset", REPO, files)


@pytest.fixture(scope="module")
def made(starter):
    return made_up_result(starter, "entry")


def one_entrys_results(result, count, name="many"):
    attacks = [Attack(name=f"attack {number}", texts_sha256="") for number in range(count)]
    pairs = zip(copies_of(result, count), attacks, strict=True)
    return [each.model_copy(update={"entry": EntryDetails(name=name), "attack": attack}) for each, attack in pairs]


def table_ids(files):
    lines = [line for path in filter(results_table.FILE_PATH.fullmatch, files) for line in files[path].splitlines()]
    return sorted(json.loads(line)["id"] for line in lines)


def current_ids(ledger):
    entries = [entry for entry in ledger.entries.values() if not entry.hidden]
    return sorted({(r.entry.name, r.benchmark, r.slice, r.attack): r.id for e in entries for r in e.results}.values())


def fetched(hub, folder):
    return [path for _, path, _ in hub.requests if "/resolve/" in path and f"/{folder}/" in path]


def without(files, *prefixes):
    return {path: content for path, content in files.items() if not path.startswith(prefixes)}


def test_no_commit_passes_the_limit_and_the_table_is_exact_after_each_write(hub, repo, made):
    store, (result, predictions) = HubStore(REPO), made
    many = one_entrys_results(result, 400)
    seen = []
    store.append(many, dict.fromkeys((each.id for each in many), predictions), check=lambda ledger: seen.append(ledger))
    assert len(seen) > 1 and {len(ledger.records) for ledger in seen} == {SIZE}  # A check never meets its own write.
    assert table_ids(repo.files) == current_ids(store.read()) and len(table_ids(repo.files)) == SIZE + 400
    for action, rows in [("hide", SIZE), ("restore", SIZE + 400), ("withdraw", SIZE)]:
        commits = len(repo.commits)
        store.append([Withdrawal(name="many", by="local", action=action)])
        assert table_ids(repo.files) == current_ids(store.read()) and len(table_ids(repo.files)) == rows
        assert action == "restore" or len(repo.commits) == commits + 1
    assert max(hub.commit_sizes) <= COMMIT_BYTES and HubStore(REPO).read().records == store.read().records


@pytest.mark.parametrize("prompts", [5_000, 13_000, 50_000])
def test_large_predictions_go_ahead_alone(hub, repo, made, prompts):
    scores = np.random.default_rng(0).random(prompts)
    HubStore(REPO).append([made[0]], {made[0].id: Predictions(tuple(map(str, range(prompts))), scores)})
    size = len(repo.files[layout.predictions_path(made[0])])
    first, *others = hub.commit_sizes
    assert first <= max(COMMIT_BYTES, size * 4 / 3 + 5000) and len(others) == (prompts > 5_000)
    assert all(each <= COMMIT_BYTES for each in others) and made[0].id in table_ids(repo.files)


def test_a_write_that_is_cut_short_says_so_and_can_be_sent_again(hub, repo, made):
    store, many = HubStore(REPO, patience_seconds=0), one_entrys_results(made[0], 60)
    predictions = dict.fromkeys((each.id for each in many), made[1])

    def fail_after_one_commit(ledger):
        if hub.commit_sizes:
            hub.fail("/commit/", 429)

    with pytest.raises(StoreError, match="Only a part of this was stored"):
        store.append(many, predictions, check=fail_after_one_commit)
    store.append(many, predictions)
    assert len(HubStore(REPO).read().results) == len(table_ids(repo.files)) == SIZE + 60


def test_copying_keeps_to_the_limit(hub, tmp_path):
    fill_folder(tmp_path / "source", 150)
    assert open_store(tmp_path / "source").copy_into(HubStore(REPO)) == 150
    assert max(hub.commit_sizes) <= COMMIT_BYTES and len(table_ids(hub.repos["dataset", REPO].files)) == 150


@pytest.mark.parametrize("old_format", [1, 2])
def test_an_earlier_layout_is_converted_in_small_commits_and_datasets_loads_it(
    hub, files, starter, old_format, tmp_path
):
    old = without(files, "results/") | {
        "results.jsonl": b"".join(content for path, content in files.items() if path.startswith("results/")),
        "README.md": (ROOT / "tests/historic_stores/0.1/README.md").read_bytes(),
    }
    if old_format == 1:
        records = b"".join(content for path, content in files.items() if path.startswith("records/"))
        old = without(old, "index/") | {"index.jsonl": records}
    repo, store = hub.add_repo("dataset", REPO, old), HubStore(REPO)
    add_result(store, starter, "new")
    store.append([Withdrawal(name="copy 1 of wildguard", by="local")])
    assert max(hub.commit_sizes) <= COMMIT_BYTES and not {"index.jsonl", "results.jsonl"} & repo.files.keys()
    assert len(HubStore(REPO).read().results) == SIZE + 1 and not fetched(hub, "records")
    assert table_ids(repo.files) == current_ids(store.read()) and len(table_ids(repo.files)) < SIZE
    if old_format == 1:
        script = (
            "import datasets; datasets.config.USE_PARQUET_EXPORT = False\n"  # It would ask another host.
            f"print(*sorted(datasets.load_dataset('{REPO}', split='train')['id']))"
        )
        environment = os.environ | hub.environment(tmp_path)
        done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
        assert done.stdout.split() == current_ids(store.read()), done.stderr


def test_a_reader_fetches_no_list_of_records_during_a_write_of_several_commits(hub, repo, made):
    reader, many = HubStore(REPO), one_entrys_results(made[0], 150)
    reader.read()
    writer = HubStore(REPO)
    writer.read()
    hub.requests.clear()
    writer.append(many, dict.fromkeys((each.id for each in many), made[1]), check=lambda ledger: reader.read())
    assert reader.read().records == writer.read().records
    assert not [path for _, path, _ in hub.requests if path.endswith("/records")] and not fetched(hub, "records")


@pytest.mark.parametrize("path", ["index/00003.jsonl", index.MANIFEST, index.FORMAT_1_INDEX])
def test_one_changed_byte_in_any_index_changes_nothing_and_costs_at_most_two_records(hub, path):
    files = filled_files(120)
    if path == index.FORMAT_1_INDEX:
        files = without(files, "index/") | {
            path: b"".join(files[each] for each in files if each.startswith("records/"))
        }
    repo = hub.add_repo("dataset", REPO, files)
    whole, content = HubStore(REPO).read().records, files[path]
    # A digit of a figure leaves a valid record of the same length.
    digit = content.find(b'"auprc":0.') + 10
    for position in {0, digit, content.index(b"\n"), len(content) // 2}:
        repo.commit(files | {path: content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]})
        hub.requests.clear()
        ledger = HubStore(REPO).read()
        assert ledger.records == whole and not ledger.problems and len(fetched(hub, "records")) <= 2


def test_a_record_that_is_removed_by_hand_does_not_come_back(hub, repo, files, starter):
    reader, removed = HubStore(REPO), next(path for path in files if path.startswith("records/"))
    reader.read()
    repo.commit(without(files, removed))
    add_result(HubStore(REPO), starter, "new")
    assert len(reader.read().results) == SIZE and not any(removed.encode() in each for each in repo.files.values())


def test_a_lost_index_is_read_across_rate_limits_and_made_again_over_several_writes(hub, made, monkeypatch):
    monkeypatch.setattr("submissions.stores.hub.INDEX_COMMITS_PER_WRITE", 0)
    files = without(filled_files(120), "index/")
    repo, records = hub.add_repo("dataset", REPO, files), sorted(path for path in files if path.startswith("records/"))
    for path in (records[40], records[110]):  # Each wait is longer than a read's patience.
        hub.fail(path, 429, headers={"RateLimit": '"resolvers";r=0;t=1'})
    store = HubStore(REPO, patience_seconds=6)
    assert len(store.read().results) == 120 and len(fetched(hub, "records")) == 122
    assert sum(path.endswith("/records") for _, path, _ in hub.requests) == 1

    unindexed = []
    for number in range(3):
        store.append([Withdrawal(name=f"nobody {number}", by="local")])
        parts = [index.read_part(repo.files[path], {}) for path in filter(index.PART_PATH.fullmatch, repo.files)]
        unindexed.append(121 + number - sum(len(part.records) for part in parts))
    assert unindexed[0] > 0 == unindexed[-1] and len(hub.commit_sizes) == 3


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.sampled_from(["add", "hide", "restore", "withdraw"]), st.integers(0, 5), st.integers(1, 12)))
)
def test_the_tables_changes_always_add_up_to_the_current_results(made, monkeypatch, steps):
    monkeypatch.setattr(results_table, "FILE_BYTES", 4000)
    table, ledger, stored = results_table.ResultsTable(), Ledger(), {}
    for number, (action, name, count) in enumerate(steps[:12]):
        withdrawal = Withdrawal(name=str(name), by="local", action="withdraw" if action == "add" else action)
        results = [
            each.model_copy(update={"id": f"{number:016x}{place:016x}", "created_at": withdrawal.created_at})
            for place, each in enumerate(one_entrys_results(made[0], count, str(name)))
        ]
        ledger = ledger.with_records(results if action == "add" else [withdrawal])
        changed, stale = table.changes(ledger, {path: layout.blob_id(content) for path, content in stored.items()})
        stored = without(stored, *stale) | changed
        assert table_ids(stored) == current_ids(ledger) and max(map(len, stored.values())) <= 4000
        assert action not in ("hide", "withdraw") or len(changed) <= 1


def test_a_folders_reader_looks_at_few_files_and_still_finds_every_change(tmp_path, starter, monkeypatch):
    monkeypatch.setattr(folder, "FILES_CHECKED_PER_READ", 20)
    fill_folder(tmp_path, 200)
    for shard in tmp_path.glob("records/*/*"):
        os.utime(shard, (0, 0))
    reader, looked_at, read_file = open_store(tmp_path), [], folder.ChangedFiles._read_file
    before = reader.read()
    monkeypatch.setattr(folder.ChangedFiles, "_read_file", lambda *each: looked_at.append(1) or read_file(*each))
    assert reader.read() is before and len(looked_at) < 30

    added = add_result(open_store(tmp_path), starter, "new")
    assert reader.read().results[-1].id == added.id
    (tmp_path / layout.path_of(before.results[0])).unlink()
    assert len(reader.read().results) == 200
    (tmp_path / layout.path_of(before.results[1])).write_bytes(b"edited in place")
    assert [len(reader.read().problems) for _ in range(11)][-1] == 1
