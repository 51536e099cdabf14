"""A guard leaves its host's process alone, and the board still tunes its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

from transformers import AutoModelForMaskedLM, AutoModelForSequenceClassification

from evaluators.detectors import DetectorSpec
from evaluators.detectors.kinds.baselines import Length, LengthSpec
from evaluators.detectors.service.client import ServiceSpec
from evaluators.detectors.spec import spec_classes
from evaluators.execution.runner import run_detector, write_weights
from evaluators.guards.manifest import write_manifest
from evaluators.guards.saving import manifest_for
from evaluators.support.allocator import owns_the_process
from tests.evaluators.detectors.stand_ins import CHAT_TEMPLATE, prompt_set, saved_tiny_model
from tests.helpers.support import ROOT
from tests.helpers.taught_guards import FORMATS, taught_guard
from tests.leaderboard.choosing.exporting.steps import EXPORT, run, succeeds


def guard_folder(kind, **options):
    spec, folder = DetectorSpec(kind=kind, **options).pinned(), Path(kind)
    folder.mkdir()
    write_weights(spec, prompt_set() if spec.learner else None, folder, None)
    write_manifest(folder, manifest_for(spec, folder, kind, 0.5))
    return kind


def test_loading_a_guard_of_any_local_kind_and_scoring_with_it_change_nothing_in_the_process():
    labels = {"id2label": {0: "entailment", 1: "contradiction"}}
    classifier = saved_tiny_model(Path("bert"), "bert", AutoModelForSequenceClassification, **labels)
    # It is saved with no pooler, which transformers then fills with random numbers.
    encoder = saved_tiny_model(Path("encoder"), "bert", AutoModelForMaskedLM)
    llama = saved_tiny_model(Path("llama"), chat_template=CHAT_TEMPLATE)
    taught_guard(Path("taught"), *FORMATS["llama-guard-1"][:3])
    kinds = [
        *map(guard_folder, ("length", "tfidf", "rouge")),
        guard_folder("embeddings", model=encoder),
        guard_folder("probe", model=llama),
        guard_folder("classifier", model=classifier, unsafe_labels=["entailment"]),
        guard_folder("entailment", model=classifier),
        guard_folder("judge", model="taught", preset="llama-guard-1"),
        guard_folder("gradsafe-adapt", model=llama, references="paper", gap=0.3),
        guard_folder("gradsafe-zero", model=llama, references="paper", gap=0.3),
    ]
    exportable = {kind: each for kind, each in spec_classes().items() if each.weight_files is not None}
    assert set(kinds) == {kind for kind, each in exportable.items() if not issubclass(each, ServiceSpec)}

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
