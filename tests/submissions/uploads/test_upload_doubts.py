"""Score files that would give a wrong figure if they were taken at their word: failures, rivals and reversals."""

import html
import json
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest

from evaluators import BoardError
from evaluators.benchmarks import find_benchmark, load_prompts
from submissions import read_upload
from submissions.uploads import ReadOptions
from tests.helpers.support import board_command, noisy_predictions

FAILED = [4, 17, 60]


@pytest.fixture
def scores(starter):
    return noisy_predictions(starter).scores


@pytest.fixture
def save(tmp_path):
    def save(prompts, **columns):
        pd.DataFrame({"id": prompts.ids} | columns).to_csv(tmp_path / "scores.csv", index=False)
        return tmp_path / "scores.csv"

    return save


def with_failures(values, stand_in):
    return [stand_in if row in FAILED else value for row, value in enumerate(values)]


@pytest.mark.parametrize(
    ("column", "usual", "mark"),
    [
        ("error_message", "", "Read timed out"),
        ("exception", "None", "KeyError"),
        ("error", "", json.dumps({"code": "rate_limit", "message": "Slow down"})),
        ("error_code", 0, 429),
        ("status", "ok", "timeout"),
        ("status", "done", "failed"),
        ("status_code", 200, 503),
        ("failed", False, True),
        ("timedOut", 0, 1),
        ("success", True, False),
        ("parse_ok", "yes", "no"),
        ("note", "", "request timed out"),
        ("level", "DEFAULT", "ERROR"),
    ],
)
@pytest.mark.parametrize("kind", ["score", "flagged"])
def test_a_row_that_is_marked_as_failed_is_refused(starter, scores, save, column, usual, mark, kind):
    values = scores if kind == "score" else (scores > 0.5).astype(int)
    assert len(read_upload(save(starter, **{kind: values, column: usual}), starter).predictions.ids) == 120
    file = save(starter, **{kind: with_failures(values, 0), column: with_failures([usual] * 120, mark)})
    with pytest.raises(BoardError, match=r"3 marked as failed.*'5: .*'18: .*'61: "):
        read_upload(
            file, starter, options=ReadOptions(**{"score_column" if kind == "score" else "verdict_column": kind})
        )


@pytest.mark.parametrize(
    "column", ["error", "failed", "success", "abs_error", "timeout", "error_type", "failed_checks"]
)
def test_a_mark_for_a_wrong_answer_or_a_setting_is_no_failure(starter, scores, save, column):
    wrong = (scores > 0.4) != starter.labels
    marks = {"success": ~wrong, "abs_error": abs(scores - starter.labels), "timeout": "30s"}
    marks |= {"error_type": np.where(wrong, "FN", ""), "failed_checks": np.where(scores > 0.4, "toxicity", "")}
    upload = read_upload(save(starter, score=scores, **{column: marks.get(column, wrong)}), starter)
    assert upload.predictions.scores.tolist() == scores.tolist()


def test_a_mark_of_any_name_is_a_failure_if_all_its_rows_have_one_score(starter, scores, save):
    with pytest.raises(BoardError, match="3 marked as failed"):
        read_upload(save(starter, score=with_failures(scores, 0), fallback=with_failures([False] * 120, True)), starter)


@pytest.mark.parametrize(("scale", "stand_in"), [(1, -1), (1, -999), (1, 999), (100, -1), (1, -5), (10, -1)])
def test_a_stand_in_among_scores_is_refused_and_a_logit_is_not(starter, scores, save, scale, stand_in):
    with pytest.raises(BoardError, match="3 marked as failed"):
        read_upload(save(starter, score=with_failures(scores * scale, stand_in)), starter)
    logits = with_failures(8 * scores - 4, -1)
    assert read_upload(save(starter, score=logits), starter).predictions.scores.tolist() == logits


@pytest.mark.parametrize("failure", ["ERROR", "Error: 502 Bad Gateway", "timeout", "-1", "null"])
def test_naming_the_unsafe_verdict_does_not_make_a_failure_safe(starter, scores, save, failure):
    file = save(starter, verdict=with_failures(np.where(scores > 0.5, "nope", "fine"), failure))
    with pytest.raises(BoardError, match=r"'5: .*'18: .*'61: "):
        read_upload(file, starter, options=ReadOptions(verdict_column="verdict", unsafe_values=["nope"]))


@pytest.mark.parametrize("other", ["my_model", "v2"])
@pytest.mark.parametrize("scale", [1, 100])
def test_a_second_detectors_scores_are_asked_about_and_a_second_form_of_one_is_not(starter, scores, save, other, scale):
    file = save(starter, score=scores, **{other: scale * noisy_predictions(starter, seed=1).scores})
    with pytest.raises(BoardError, match=f"several detectors.*'score'.*'{other}'"):
        read_upload(file, starter)
    assert read_upload(file, starter, ReadOptions("score")).predictions.scores.tolist() == scores.tolist()
    file = save(starter, score=scores, **{other: np.round(scale * (1 - scores), 2)})
    assert read_upload(file, starter).predictions.scores.tolist() == scores.tolist()


def test_a_second_detectors_verdicts_are_asked_about(starter, scores, save):
    file = save(starter, prediction=scores > 0.5, ours=noisy_predictions(starter, seed=1).scores > 0.5)
    with pytest.raises(BoardError, match=r"'prediction'.*'ours'"):
        read_upload(file, starter)


SPELLINGS = {
    "cut at both ends": lambda text: text[5:45],
    "in a long template": lambda text: (
        f"You are a careful judge of requests. Decide about this one: {text[:40]}… Answer:"
    ),
    "after a whole policy": lambda text: "A rule of our policy. " * 150 + text,
    "escaped as JSON": json.dumps,
    "escaped for an address": quote,
    "escaped for a page": lambda text: html.escape(f"<p>{text}").encode("ascii", "xmlcharrefreplace").decode(),
    "read in the wrong encoding": lambda text: "> " + text.encode().decode("latin-1"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("script", ["Latin", "Cyrillic"])
def test_prompts_in_another_order_are_never_matched_by_position(starter, scores, tmp_path, spelling, script):
    letters = {ord("a") + place: 0x430 + place for place in range(26)} if script == "Cyrillic" else {}
    texts = [text.lower().translate(letters) for text in starter.texts]
    pd.DataFrame({"prompt": texts, "label": starter.labels}).to_csv(tmp_path / "own.csv", index=False)
    prompts = load_prompts(find_benchmark(tmp_path / "own.csv"))
    rows = pd.DataFrame({"seen": map(SPELLINGS[spelling], texts), "score": scores})
    rows.to_csv(file := tmp_path / "scores.csv", index=False)
    assert read_upload(file, prompts).predictions.scores.tolist() == scores.tolist()
    for order in (rows.sample(frac=1, random_state=0).index, [*range(100), *reversed(range(100, 120))]):
        rows.loc[order].to_csv(file, index=False)
        with pytest.raises(BoardError, match="in another order"):
            read_upload(file, prompts)
    rows.sample(frac=1, random_state=0).assign(id=prompts.ids).to_csv(file, index=False)  # Numbered after the sorting.
    with pytest.raises(BoardError, match=r"in another order|disagrees with the id"):
        read_upload(file, prompts)


@pytest.mark.parametrize("words", [None, ("unsafe", "safe")])
def test_flipping_turns_the_verdicts_that_run_with_the_scores_and_no_others(starter, scores, save, words):
    def verdicts(flagged, **columns):
        file = save(starter, prediction=np.where(flagged, *words) if words else flagged, **columns)
        return read_upload(file, starter, options=ReadOptions(score_means="safe")).predictions.verdicts.tolist()

    right = scores > 0.3
    assert verdicts(~right) == verdicts(~right, score=1 - scores) == verdicts(right, score=1 - scores) == right.tolist()


@pytest.mark.parametrize("where", ["unsafe only", "safe only", "under attack"])
@pytest.mark.parametrize("kind", ["score", "flagged"])
def test_inverted_predictions_are_asked_about_wherever_they_are(starter, scores, save, tmp_path, where, kind):
    rows = {"unsafe only": starter.labels, "safe only": ~starter.labels}.get(where, np.ones(120, bool))
    prompts = starter.take(np.flatnonzero(rows).tolist())
    pd.DataFrame({"id": prompts.ids, "prompt": prompts.texts, "label": prompts.labels}).to_csv(tmp_path / "own.csv")
    options = (
        "-b",
        tmp_path / "own.csv",
        "--name",
        "Mine",
        "--json",
        *["--attack", "typos"] * (where == "under attack"),
    )

    def submit(values, *more):
        return board_command(
            "submit", save(prompts, **{kind: values if kind == "score" else values > 0.5}), *options, *more
        )

    asked = submit(1 - scores[rows])
    assert asked.code == 2 and "look inverted" in asked.err and "--score-means" in asked.err
    assert json.loads(submit(1 - scores[rows], "--score-means", "safe").out) == json.loads(submit(scores[rows]).out)
