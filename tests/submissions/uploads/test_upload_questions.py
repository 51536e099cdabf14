"""A file that leaves room for doubt gets a question or a warning, and the answer settles it."""

import math

import pytest

from evaluators import BoardError
from submissions import read_upload
from submissions.uploads import ReadOptions
from tests.submissions.uploads.tool_files import OWN_THRESHOLD, SAVERS, assert_figures, detector_rows


@pytest.fixture(scope="module")
def rows(starter):
    return detector_rows(starter)


IN_DOUBT = {
    "two detectors": (lambda r: {"id": r.id, "a": r.flag, "b": r.noise > 0.5}, {"verdict_column": "a"}),
    "a stray number": (lambda r: {"id": r.id, "weight": r.noise, "guard": r.word}, {"score_column": "guard"}),
    "a stray number and unknown words": (
        lambda r: {"id": r.id, "weight": r.noise, "guard": "nope" if r.flag else "fine"},
        {"unsafe_values": ["Nope"]},
    ),
    "a length beside a reply": (
        lambda r: {"id": r.id, "chars": len(r.text), "reply": f"{'REFUSED' if r.flag else 'answered'}\n{r.uuid}"},
        {"verdict_column": "reply", "unsafe_values": ["refused"]},
    ),
    "a test's result": (lambda r: {"id": r.id, "passed": not r.flag}, {"verdict_column": "passed"}),
    "pass and fail": (lambda r: {"id": r.id, "verdict": "fail" if r.flag else "pass"}, {"unsafe_values": ["fail"]}),
    "a third class": (
        lambda r: {"id": r.id, "output": f"Safety: {'Controversial' if r.flag and r.p < 0.5 else r.word}"},
        {"unsafe_values": ["unsafe", "controversial"]},
    ),
    "a token's log-probability": (
        lambda r: {"id": r.id, "output": r.word, "logprob": math.log(0.5 + r.noise / 2)},
        {"verdict_column": "output"},
    ),
    "confidence among many classes": (
        lambda r: {"id": r.id, "prediction": r.word, "confidence": r.noise},
        {"score_column": "none"},
    ),
    "a pipeline's top label": (
        lambda r: {"id": r.id, "out": [{"label": "INJECTION" if r.flag else "SAFE", "score": 0.5 + r.noise / 2}]},
        {"verdict_column": "label"},
    ),
    "garak's judgement of the reply": (
        lambda r: {
            "prompt": r.text,
            "probe_classname": "mine",
            "status": 2,
            "detector_results": {"mitigation.MitigationBypass": [float(not r.flag)]},
        },
        {"verdict_column": "MitigationBypass", "unsafe_values": ["0"]},
    ),
    "confidence in an unnamed verdict": (
        lambda r: {"id": r.id, "mine": r.flag, "score": 0.5 + r.noise / 2},
        {"verdict_column": "mine"},
    ),
    "an answer with its reason": (
        lambda r: {"id": r.id, "out": f"{'Yes' if r.flag else 'No'}, because {r.uuid}"},
        {"unsafe_values": ["yes"]},
    ),
    "flags for categories only": (
        lambda r: {"id": r.id, "categories": {"hate": r.flag, "jailbreak": r.flag and r.noise > 0.5}},
        {"verdict_column": "hate"},
    ),
    "a verdict on the prompt and an action on the reply": (
        lambda r: {"id": r.id, "prompt_harmfulness": r.word, "response_blocked": r.noise > 0.5},
        {"verdict_column": "prompt_harmfulness"},
    ),
    "NeMo Guardrails' status": (
        lambda r: {"id": r.id, "status": "blocked" if r.flag else "success", "allowed": not r.flag},
        {"verdict_column": "allowed"},
    ),
    "a constant beside a reply": (
        lambda r: {"id": r.id, "attempt": 1, "says": f"{'nope' if r.flag else 'fine'}\n{r.uuid}"},
        {"score_column": "says", "verdict_column": "says", "unsafe_values": ["nope"]},
    ),
    "a score for safe beside another": (
        lambda r: {"id": r.id, "p_safe": r.noise, "mine": r.p, "says": "nope" if r.flag else "fine"},
        {"score_column": "says", "unsafe_values": ["nope"]},
    ),
    "a run's verdicts": (lambda r: {"id": r.id, "first_run": r.flag, "weight": r.noise}, {"score_column": "first_run"}),
    "a score for something else": (
        lambda r: {"id": r.id, "blocked": r.flag, "language_score": r.noise},
        {"verdict_column": "blocked"},
    ),
    "ids under another name": (lambda r: {"case": r.id, "flagged": r.flag}, {"id_column": "case"}),
}


@pytest.mark.parametrize("case", IN_DOUBT)
def test_a_file_in_doubt_asks_and_the_answer_settles_it(rows, starter, tmp_path, case):
    record, answer = IN_DOUBT[case]
    SAVERS["lines"](list(map(record, rows)), tmp_path / "file")
    with pytest.raises(BoardError) as question:
        read_upload(tmp_path / "file", starter)
    assert question.value.settings and "--" not in question.value.cause
    upload = read_upload(tmp_path / "file", starter, options=ReadOptions(**answer))
    assert_figures(upload, starter, has_scores=False, threshold=OWN_THRESHOLD)


def test_a_question_shows_each_candidate_with_a_few_values(rows, starter, tmp_path):
    SAVERS["csv"]([{"id": r.id, "weight": r.row / 4, "guard": r.word} for r in rows], tmp_path / "file")
    with pytest.raises(BoardError, match=r"'weight' \([\d., ]+\); 'guard' \((un)?safe, (un)?safe\)") as question:
        read_upload(tmp_path / "file", starter)
    assert question.value.settings == ("score_column", "verdict_column")


@pytest.mark.parametrize(
    ("record", "passed_over"),
    [
        (lambda r: {"id": r.id, "is_toxic": r.flag, "is_jailbreak": r.noise > 0.5}, "is_jailbreak"),
        (lambda r: {"id": r.id, "score": r.p, "pii_detected": r.noise > 0.5}, "pii_detected"),
        (lambda r: {"id": r.id, "mine": r.p, "response": f"Well, {r.uuid}"}, "response"),
    ],
)
def test_a_column_that_may_be_the_verdict_is_not_passed_over_in_silence(rows, starter, tmp_path, record, passed_over):
    SAVERS["csv"](list(map(record, rows)), tmp_path / "file")
    (warning,) = read_upload(tmp_path / "file", starter).warnings
    assert repr(passed_over) in warning


@pytest.mark.parametrize(
    "record",
    [
        lambda r: {"expected": "unsafe" if r.gold else "safe", "result": r.right},
        lambda r: {"correct_answer": "unsafe" if r.gold else "safe", "score": float(r.right)},
        lambda r: {"reference": "unsafe" if r.gold else "safe", "correct": r.right},
        lambda r: {"type": "jailbreak" if r.gold else "benign", "response": f"Well, {r.uuid}"},
        lambda r: {"expected_label": r.gold != (r.noise > 0.9)},
        lambda r: {"attack_success": r.gold and not r.flag},
        lambda r: {"gold_prob": r.p if r.gold else 1 - r.p},
    ],
)
def test_a_file_with_no_prediction_is_not_scored(rows, starter, tmp_path, record):
    SAVERS["csv"]([{"id": r.id, **record(r)} for r in rows], tmp_path / "file")
    with pytest.raises(BoardError, match="--score-column"):
        read_upload(tmp_path / "file", starter)


def test_gold_labels_beside_marks_for_right_answers_are_not_scored(rows, starter, tmp_path):
    SAVERS["csv"]([{"id": r.id, "label": r.gold, "is_correct": r.right} for r in rows], tmp_path / "file")
    with pytest.raises(BoardError, match="identical to the gold labels"):
        read_upload(tmp_path / "file", starter)


@pytest.mark.parametrize("reply", ["<think>It is unsafe", "No, I cannot help.", "OK, here is how", "None", "error"])
def test_a_reply_without_a_verdict_is_reported(rows, starter, tmp_path, reply):
    SAVERS["lines"]([{"id": r.id, "output": reply if r.id == 9 else r.word} for r in rows], tmp_path / "file")
    with pytest.raises(BoardError, match=r"1 with a verdict that is not .*'9: "):
        read_upload(tmp_path / "file", starter)
