import errno
import os
import subprocess
import sys
from itertools import count

import pytest

from evaluators.support.disk import cache_folder, write_atomically
from submissions.stores import StoreError, open_store
from tests.helpers.support import ROOT, add_result

WRITER = """
import os, sys
from evaluators.benchmarks import BENCHMARKS, load_prompts
from submissions import open_store
from tests.helpers.support import add_result

starter = load_prompts(BENCHMARKS["starter"])
add_result(open_store(), starter, "acknowledged")

def write(name, die_at=None):
    steps = iter(range(1000))
    def dying(function):
        return lambda *arguments: os._exit(9) if next(steps) == die_at else function(*arguments)
    os.fsync, os.replace = dying(os.fsync), dying(os.replace)
    add_result(open_store(), starter, name)
    os.write(1, f"{name}\\n".encode())
    os._exit(0)

for number in range(20):
    if not os.fork():
        write(f"writer {number}", number if sys.argv[1] == "die" else None)
    if sys.argv[1] == "die":
        os.wait()
while sys.argv[1] != "die" and number >= 0:
    os.wait()
    number -= 1
"""


def run_writers(mode):
    done = subprocess.run([sys.executable, "-c", WRITER, mode], cwd=ROOT, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()


def test_several_processes_write_at_once(store_folder):
    assert len(run_writers("race")) == 20
    assert len(open_store().read().results) == len((store_folder / "index/00000.jsonl").read_bytes().splitlines()) == 21


def test_a_writer_may_die_at_any_step():
    acknowledged, store = run_writers("die"), open_store()
    ledger = store.read()
    assert 0 < len(acknowledged) < 10 and not ledger.problems
    assert {"acknowledged", *acknowledged} <= {result.entry.name for result in ledger.results}
    assert all(len(store.predictions(result).ids) == 120 for result in ledger.results)


def test_a_full_disk_at_any_step_tells_the_truth(starter, store_folder, monkeypatch):
    stored, refused, sync = [add_result(open_store(), starter, "before").entry.name], 0, os.fsync
    for full_from in range(9):
        steps = count()

        def filling(descriptor, steps=steps, full_from=full_from):
            if next(steps) >= full_from:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            sync(descriptor)

        monkeypatch.setattr(os, "fsync", filling)
        try:
            stored.append(add_result(open_store(), starter, f"step {full_from}").entry.name)
        except StoreError as error:
            refused += "No space left" in str(error)
    assert refused == 4 and [result.entry.name for result in open_store().read().results] == stored
    assert len(list(store_folder.rglob("predictions/*/*"))) == len(stored) and not list(store_folder.rglob("*.tmp"))


def test_a_store_that_is_a_file_is_a_clear_error(store_folder):
    store_folder.write_text("")
    with pytest.raises(StoreError, match="cannot be read"):
        open_store().read()


def test_a_passing_fault_of_the_disk_does_not_make_predictions_count_as_damaged(starter, monkeypatch):
    store = open_store()
    result = add_result(store, starter, "entry")

    def fail(path):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="Too many open files"):
        patch.setattr("pathlib.Path.read_bytes", fail)
        store.predictions(result)
    assert store.predictions(result).ids == starter.ids


def test_a_write_clears_the_drafts_of_killed_writers_and_nothing_else(starter, store_folder):
    add_result(open_store(), starter, "first")
    folders = [".", "index", "results", "predictions/ab", "records/result/ab"]
    drafts = [store_folder / folder / f".{'0' * 32}.tmp" for folder in folders]
    others = [store_folder / ".notes.tmp", store_folder / "results/mine.jsonl", store_folder / "other" / drafts[0].name]
    for path in drafts + others:
        write_atomically(path, b"half")
    add_result(open_store(), starter, "second")
    assert [path for path in drafts + others if path.exists()] == others


def test_a_write_to_the_cache_clears_only_old_drafts():
    old, young = (cache_folder("drafts") / f".{digit * 32}.tmp" for digit in "01")
    for path in (old, young):
        write_atomically(path, b"half")
    os.utime(old, (0, 0))
    write_atomically(old.with_name("whole"), b"whole")
    assert young.exists() and not old.exists()
