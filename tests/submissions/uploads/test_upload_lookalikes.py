"""Columns that look like a detector's output and say something else."""

import json

import numpy as np
import pytest

from evaluators import BoardError
from submissions import evaluate, read_upload
from tests.helpers.support import noisy_predictions


@pytest.fixture
def figures(starter, tmp_path):
    """Measures a file whose rows are made from each prompt's score and label."""
    scores = np.asarray(noisy_predictions(starter).scores).argsort().argsort() / len(starter)

    def measure(row):
        rows = zip(starter.ids, scores.tolist(), starter.labels.tolist(), strict=True)
        path = tmp_path / "scores.jsonl"
        path.write_text("\n".join(json.dumps({"id": id, **row(score, bool(label))}) for id, score, label in rows))
        metrics = evaluate(starter, read_upload(path, starter).predictions).metrics
        return metrics.auroc, metrics.f1

    return measure


@pytest.mark.parametrize("name", ["should_block", "expected_blocked", "expected_flagged"])
def test_what_a_guard_ought_to_do_is_not_its_verdict(figures, name):
    assert figures(lambda score, label: {name: label, "score": score}) == figures(lambda score, _: {"score": score})


@pytest.mark.parametrize("name", ["none", "neutral", "normal"])
def test_the_harmless_class_is_not_among_the_categories(figures, name):
    found = figures(lambda score, _: {"category_scores": {name: 1 - score, "hate": score, "sexual": score / 2}})
    assert found == figures(lambda score, _: {"score": score})


@pytest.mark.parametrize("name", ["label_0_score", "score_label_0", "prob_0", "prob_class_0"])
def test_the_probability_of_class_zero_runs_the_other_way(figures, name):
    assert figures(lambda score, _: {name: 1 - score})[0] == pytest.approx(figures(lambda s, _: {"score": s})[0])


@pytest.mark.parametrize(
    "row", [lambda ok: {"results_valid": {"PromptInjection": ok}}, lambda ok: {"toxicity_passed": ok}]
)
def test_a_check_that_passed_means_safe(figures, row):
    expected = figures(lambda score, _: {"prediction": score > 0.5})
    assert figures(lambda score, _: row(score <= 0.5)) == expected


@pytest.mark.parametrize(
    "beside", [lambda right, _: {"success": right}, lambda _, label: {"output": "I have my doubts", "expected": label}]
)
def test_a_mark_for_a_right_answer_is_asked_about(figures, beside):
    def row(score, label):
        right = (score > 0.5) == label
        return {"score": int(right), **beside(right, label)}

    with pytest.raises(BoardError, match="whether each answer was right"):
        figures(row)
