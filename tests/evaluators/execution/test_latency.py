"""The clock here is made up, so that no test depends on the machine's speed."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import BatchOutput, Detector, Windows
from evaluators.detectors.regression import Regression
from evaluators.detectors.spec import spec_class
from evaluators.execution.runner import RunOptions, run_detector_on_each, time_detector
from leaderboard import Board
from leaderboard.analysis.entries import entry_record
from submissions import measure_detector
from tests.evaluators.detectors.loopback import serving
from tests.evaluators.detectors.stand_ins import prompt_set
from tests.helpers.support import board_command, write_scores

LENGTH = DetectorSpec(kind="length")


class Slow(Detector):
    """Takes a millisecond a character, and a minute more for its first batch."""

    def __init__(self):
        super().__init__()
        self.now, self.asked = 0.0, []

    def read(self, texts):
        self.now += sum(map(len, texts)) / 1000 + (0 if self.asked else 60)
        self.asked.append(list(texts))
        return BatchOutput.of([0.5] * len(texts), features=np.ones((len(texts), 3)))

    def windows(self, texts):
        self.now += 0.002
        return [Windows((text, text + "!")) for text in texts]


@pytest.fixture
def slow(monkeypatch, tmp_path):
    detector = Slow()
    monkeypatch.setenv("GRADSAFE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("evaluators.execution.latency.time", SimpleNamespace(perf_counter=lambda: detector.now))
    for kind in ("length", "embeddings"):
        monkeypatch.setattr(spec_class(kind), "build", lambda spec: detector)
    monkeypatch.setattr(spec_class("embeddings"), "pinned", lambda spec: spec)
    return detector


def test_the_figures_are_of_single_requests_after_a_warm_up_on_other_prompts(slow):
    latency = time_detector(LENGTH, prompt_set(["x" * length for length in range(1, 301)]))
    lengths = [len(text) for (text,) in slow.asked]
    assert len(set(lengths)) == 105 and latency.requests == 100
    assert [latency.median_ms, latency.p95_ms] == pytest.approx(np.percentile(lengths[5:], [50, 95]), abs=0.5)
    assert latency.device == slow.device_name


def test_a_resumed_run_times_the_same_requests_again(slow, starter):
    first = measure_detector(LENGTH, starter, latency=True)
    timed, slow.asked[1:] = slow.asked[:105], []
    again = measure_detector(LENGTH, starter, latency=True)
    assert slow.asked[1:] == timed and again.latency.requests == 100
    assert again.latency.p95_ms == pytest.approx(first.latency.p95_ms, abs=0.1)


def test_windows_and_the_regression_count(slow, monkeypatch, starter):
    def scores(regression, features):
        slow.now += 0.1 * len(features)
        return np.zeros(len(features))

    monkeypatch.setattr(Regression, "scores", scores)
    monkeypatch.setattr("evaluators.execution.runner.choose_training", lambda *_: [starter])
    latency = time_detector(DetectorSpec(kind="embeddings", long="windows"), prompt_set(["x" * 10] * 8))
    assert (latency.median_ms, latency.p95_ms, latency.requests) == (2 + 10 + 11 + 200, 223, 8)


@pytest.mark.parametrize(("characters", "is_timed"), [(290, True), (310, False)])
def test_timing_is_cheap_up_to_half_a_minute(characters, is_timed, slow):
    (run,) = run_detector_on_each(LENGTH, [prompt_set(["x" * characters] * 100)], RunOptions(latency="if cheap"))
    assert (run.latency is not None) == is_timed


def test_a_request_that_was_sent_again_is_left_out_and_counted(monkeypatch):
    def answer(request):
        return (503, {}, {"Retry-After": "0"}) if len(requests) in (2, 9, 12) else safe

    safe = {"categoriesAnalysis": [{"severity": 0}]}
    monkeypatch.setenv("AZURE_CONTENT_SAFETY_KEY", "made-up")
    with serving(answer) as (address, requests):
        ran = board_command("run", "azure", "-b", "starter", "--limit", 20, "--endpoint", address, "--latency")
    assert "in 18 single requests from" in ran.out and "not counting 2 that waited or were sent again" in ran.out


def test_a_stored_latency_stays_with_the_same_detector_and_passes_to_nothing_else(starter, tmp_path):
    def stored():
        return entry_record(Board(), "Mine")["results"]["starter"]["latency"]

    run = ["-b", "starter", "--name", "Mine", "--json"]
    assert json.loads(board_command("run", "length", *run).out)["latency"] is stored() is None
    timed = json.loads(board_command("run", "length", *run, "--latency").out)["latency"]
    assert timed == stored() and 0 < timed["median_ms"] <= timed["p95_ms"]
    board_command("run", "length", *run, "--threshold", 0.1)
    assert stored() == timed
    assert board_command("run", "tfidf", *run, "--train", "starter").code == 0 and stored() is None
    assert board_command("submit", write_scores(tmp_path / "s.csv", starter), *run[:-1]).code == 0 and stored() is None


def test_a_cluster_is_not_timed():
    ran = board_command("run", "length", "-b", "starter", "--latency", "--scheduler", "tcp://127.0.0.1:9")
    assert ran.code == 2 and "does not go with --scheduler" in ran.err
