import shutil

from leaderboard.shipped import SHIPPED_RESULTS
from submissions import open_store
from tests.helpers.support import board_command


def test_latency_is_made_without_scoring_and_stays_through_a_later_remake(tmp_path, mirror, monkeypatch):
    def remade(*options):
        assert board_command("remake-shipped", "--folder", folder, "--only", "length", *options).code == 0
        results = open_store(folder).read().entry("Prompt length").results
        return {result.benchmark: result.latency for result in results if result.latency}

    folder = shutil.copytree(SHIPPED_RESULTS, tmp_path / "shipped")
    monkeypatch.delattr("evaluators.execution.runner.score_missing")
    timed = remade("--keep-scores", "--latency")
    assert list(timed) == ["toxicchat"] and timed["toxicchat"].requests == 100
    assert "sample" in timed["toxicchat"].prompts.lower()
    monkeypatch.delattr("evaluators.execution.runner.measure_latency")
    assert remade("--keep-scores") == timed
