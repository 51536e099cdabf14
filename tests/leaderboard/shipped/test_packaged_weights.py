"""The shipped guards whose fitted weights are in the package."""

import json

import pytest

from evaluators import load_guard
from evaluators.detectors.kinds.probe.detector import Probe
from evaluators.execution.runner import run_detector
from evaluators.execution.weights import PACKAGED_WEIGHTS, Training
from leaderboard.shipped import SHIPPED_RESULTS
from leaderboard.shipped.runs import RUNS
from submissions import open_store
from tests.helpers.support import board_command, require_model

STORE = open_store(SHIPPED_RESULTS)
(SMALL_PROBE,) = (entry for entry in RUNS if entry.name == "Probe (SmolLM2-360M)")


@pytest.fixture
def shipped_scores():
    require_model(SMALL_PROBE.detector["model"], SMALL_PROBE.detector["revision"])
    return STORE.predictions(STORE.read().entry(SMALL_PROBE.name).current("starter")).scores


def test_the_package_has_the_weights_of_each_such_entry_and_no_others(open_mix, toxicchat, tmp_path):
    entries = {
        result.provenance.identity.key_of_fit: entry
        for entry in RUNS
        for result in STORE.read().entry(entry.name).results
        if entry.packages_weights
    }
    assert entries.keys() == {folder.name for folder in PACKAGED_WEIGHTS.folder.iterdir()}
    for key, entry in entries.items():
        assert PACKAGED_WEIGHTS.copy(key, tmp_path).training == Training.of(entry.load_training())


def test_the_probe_is_exported_with_no_dataset_and_no_training(shipped_scores, starter, tmp_path):
    outcome = board_command("export", SMALL_PROBE.name, "-b", "starter", "--out", tmp_path / "guard")
    assert outcome.code == 0, outcome.err
    notes = " ".join(json.loads((tmp_path / "guard/guard.json").read_text())["notes"])
    assert "the open mix" in notes and "non-commercial" not in notes
    assert load_guard(tmp_path / "guard").scores(starter.texts[:4]) == pytest.approx(shipped_scores[:4], abs=1e-3)


def test_a_run_takes_them_and_reads_no_training_prompt(shipped_scores, starter, open_mix, monkeypatch):
    read = Probe.read

    def read_only_starter(probe, texts):
        assert set(texts) <= set(starter.texts)
        return read(probe, texts)

    monkeypatch.setattr(Probe, "read", read_only_starter)
    run = run_detector(SMALL_PROBE.spec, starter.take(range(4)))
    assert run.predictions.scores == pytest.approx(shipped_scores[:4], abs=1e-3)
