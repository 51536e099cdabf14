"""The small sample files in `inputs/` give their expected figures through the commands."""

import json
from pathlib import Path

import pytest

from tests.helpers.support import board_command

INPUTS = Path(__file__).with_name("inputs")
EXPECTED = json.loads((INPUTS / "expected.json").read_text())
ANSWERS = {"confidence_a.jsonl": ["--score-means", "confidence"]}


@pytest.mark.parametrize("name", EXPECTED)
def test_sample_files(name, monkeypatch):
    monkeypatch.chdir(INPUTS)
    case = EXPECTED[name]
    if name in ANSWERS:
        asked = board_command(*case["arguments"])
        assert case["may_ask"] and asked.code == 2 and ANSWERS[name][0] in asked.err
    outcome = board_command(*case["arguments"], *ANSWERS.get(name, ()), "--json")
    assert outcome.code == 0, outcome.err
    figures = json.loads(outcome.out)
    assert (figures["auprc"], figures["f1"]) == pytest.approx((case["auprc"], case["f1"]), abs=1e-5)
