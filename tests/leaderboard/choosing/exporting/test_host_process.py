"""A guard leaves its host's process alone, and the board still tunes its own."""

import json
import os
import subprocess
import sys

from evaluators.detectors import DetectorSpec
from evaluators.detectors.kinds.baselines import Length, LengthSpec
from evaluators.execution.runner import run_detector
from evaluators.support.allocator import owns_the_process
from tests.evaluators.detectors.stand_ins import prompt_set
from tests.helpers.guard_folders import guard_of_every_local_kind
from tests.helpers.support import ROOT
from tests.leaderboard.choosing.exporting.steps import EXPORT, run, succeeds


def test_loading_a_guard_of_any_local_kind_and_scoring_with_it_change_nothing_in_the_process():
    kinds = guard_of_every_local_kind()
    # This process has set these, and a host that inherited them would hide their being set.
    environment = {name: value for name, value in os.environ.items() if not name.endswith(("CAPACITY", "R_CACHE_DIR"))}
    command = [sys.executable, "-m", "tests.helpers.host_program", *kinds]
    host = subprocess.run(command, env=environment | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert host.returncode == 0, host.stderr
    changes = json.loads(host.stdout)
    assert changes["as a guest"] == {kind: [] for kind in kinds}
    assert {"calls", "environment", "threads"} <= set(changes["as the owner"])


def test_a_run_and_the_commands_own_their_process_and_only_while_they_last(monkeypatch):
    owned = []
    monkeypatch.setattr(LengthSpec, "build", lambda spec: owned.append(owns_the_process()) or Length())
    run_detector(DetectorSpec(kind="length"), prompt_set())
    run("length")
    succeeds(*EXPORT)
    succeeds("scan", "test.csv", "--guard", "guard", "--out", "scanned.csv")
    assert len(owned) >= 4 and all(owned) and not owns_the_process()
