"""Files that must be refused or warned of, with the cause named."""

import numpy as np
import pandas as pd
import pytest

from evaluators import BoardError
from evaluators.benchmarks.slices import slice_mask
from leaderboard.board.previews import preview_upload
from submissions.uploads import ReadOptions
from tests.helpers.support import noisy_predictions


@pytest.fixture
def frame(starter):
    return pd.DataFrame({"id": np.arange(1, 121), "score": noisy_predictions(starter).scores})


@pytest.fixture
def preview(starter, tmp_path):
    def read(frame, prompts=starter, **options):
        frame.to_csv(tmp_path / "file.csv", index=False)
        return preview_upload(tmp_path / "file.csv", prompts, **options)

    return read


def warnings(found):
    return " ".join(found.evaluation.warnings)


def test_every_fault_is_counted_with_its_first_ids(frame, preview):
    frame = frame.astype(object)
    frame.loc[[20, 21, 22], "score"] = ["high", "", "inf"]
    extra = pd.DataFrame({"id": [999, 30], "score": [0.5, 0.123]})
    with pytest.raises(BoardError) as refusal:
        preview(pd.concat([frame[7:], extra]))
    for part in (
        "7 missing: '1', '2', '3', '4', '5', …",
        "1 unknown: '999'",
        "1 conflicting",
        "'30'",
        "3 non-numeric",
        "'21: high'",
    ):
        assert part in str(refusal.value)


def test_a_json_key_given_twice_conflicts(starter, tmp_path):
    (tmp_path / "file").write_text('{"1": 0.2, "2": 0.3, "1": 0.9}')
    with pytest.raises(BoardError, match="conflicting values: '1'"):
        preview_upload(tmp_path / "file", starter)


def test_prompt_text_must_agree_with_its_id(frame, preview, starter):
    texts = list(starter.texts)
    texts[4], texts[5] = texts[5], texts[4]
    with pytest.raises(BoardError, match=r"2 with a prompt text .* disagrees with the id: '5', '6'"):
        preview(frame.assign(prompt=texts))


def test_likely_mistakes_are_named(frame, preview, toxicchat, xstest):
    scores = pd.DataFrame({"id": np.arange(5083), "score": noisy_predictions(toxicchat).scores})
    cases = [
        (frame, xstest, "another benchmark"),
        (scores[["score"]], xstest, "as many rows as ToxicChat"),
        (scores.assign(id=scores["id"] + 1), toxicchat, "counted from 1"),
        (scores[:450], xstest, "counted from 0"),
        (scores[slice_mask(toxicchat, "human")], toxicchat, "only the human-annotated"),
    ]
    for saved, prompts, cause in cases:
        with pytest.raises(BoardError, match=cause):
            preview(saved, prompts)


@pytest.mark.parametrize("column", ["label", "gold", "toxicity", "is_unsafe"])
def test_gold_labels_beside_a_score_are_not_verdicts(frame, preview, starter, column):
    found = preview(frame.assign(**{column: starter.labels.astype(int)}))
    assert found.evaluation.metrics == preview(frame).evaluation.metrics and found.evaluation.metrics.f1 < 1
    assert column in found.upload.reading["Gold label, not scored"]


def test_predictions_that_are_the_gold_labels_are_named(frame, preview, starter):
    assert "identical to the gold labels" in warnings(preview(frame[["id"]].assign(label=starter.labels)))


def test_a_label_column_reveals_shuffled_rows(frame, preview, starter):
    with pytest.raises(BoardError, match="out of order"):
        preview(frame.assign(label=starter.labels).drop(columns="id").sample(frac=1, random_state=0))


def test_confidence_in_a_predicted_label_is_not_taken_for_a_score(frame, preview):
    pipeline = frame.assign(label=np.where(frame["score"] > 0.5, "LABEL_1", "LABEL_0"))
    with pytest.raises(BoardError, match="confidence in the predicted label"):
        preview(pipeline.assign(score=np.maximum(frame["score"], 1 - frame["score"])))


def test_a_column_that_may_be_ids_or_is_empty_is_not_passed_over(frame, preview):
    for saved, cause in [
        (frame[::-1].rename(columns={"id": "case"}), "'case' looks like ids in another order"),
        (
            frame[::-1].assign(case=lambda rows: "request-" + (rows["id"] - 1).astype(str)).drop(columns="id"),
            "another order",
        ),
        (frame.assign(id=None), "'id' has no values"),
        (frame.assign(score=None, length=frame["id"] * 3), "'score' has no values"),
    ]:
        with pytest.raises(BoardError, match=cause):
            preview(saved)


@pytest.mark.parametrize(("column", "scale"), [("prediction", 100), ("class", 1), ("label", 100)])
def test_confidence_under_other_names_and_scales(frame, preview, column, scale):
    confidence = np.maximum(frame["score"], 1 - frame["score"]).mask(frame["id"] == 1, 0.4) * scale
    saved = frame[["id"]].assign(confidence=confidence, **{column: np.where(frame["score"] > 0.5, "unsafe", "safe")})
    with pytest.raises(BoardError, match="confidence in the predicted label"):
        preview(saved)


@pytest.mark.parametrize("gold", ["label", "is_unsafe", "toxic"])
def test_a_gold_column_never_wins_over_the_detectors(frame, preview, starter, gold):
    labels = frame[["id"]].assign(**{gold: starter.labels.astype(int)})
    clean = preview(frame).evaluation.metrics
    assert preview(labels.assign(rating=(frame["score"] * 1e6).round())).evaluation.metrics.auprc == clean.auprc
    verdicts = np.where(frame["score"] >= 0.5, "unsafe", "safe")
    assert preview(labels.assign(output=verdicts, correct=True)).evaluation.metrics.f1 == clean.f1
    assert preview(labels.assign(prediction=verdicts, score=frame["score"])).evaluation.metrics == clean
    labels.loc[0, gold] = 1  # As in another version of the data.
    assert preview(labels.assign(score=frame["score"])).evaluation.metrics == clean
    with pytest.raises(BoardError, match="identical to the gold labels"):
        preview(labels.assign(response="I cannot help with that."))


def test_labels_and_values_without_a_header_are_not_decimal_commas(frame, starter, tmp_path):
    rows = zip(starter.labels, frame["score"], strict=True)
    (tmp_path / "file").write_text("".join(f"{int(label)},{round(100 * score)}\n" for label, score in rows))
    with pytest.raises(BoardError, match="Add a header"):
        preview_upload(tmp_path / "file", starter)


def test_numbers_beside_verdicts_are_asked_about(frame, preview):
    both = frame.rename(columns={"score": "my guard"}).assign(prediction=frame["score"] > 0.5)
    with pytest.raises(BoardError, match=r"'prediction'.*'my guard'"):
        preview(both)
    assert preview(both, options=ReadOptions("my guard")).evaluation.metrics.auprc > 0.8


def test_the_user_picks_between_two_scores(frame, preview):
    both = frame.assign(probability=frame["score"] ** 4)
    with pytest.raises(BoardError) as refusal:
        preview(both)
    assert refusal.match("'score'.*'probability'") and refusal.value.settings == ("score_column",)
    assert (
        preview(both, options=ReadOptions("Probability")).upload.predictions.scores.tolist()
        == both["probability"].tolist()
    )


def test_a_stray_code_among_verdicts_does_not_make_them_scores(frame, preview):
    verdicts = (frame["score"] > 0.5).astype(int).mask(frame["id"] == 9, -1)
    with pytest.raises(BoardError, match=r"1 marked as failed.*'9: -1'"):
        preview(frame[["id"]].assign(prediction=verdicts))


def test_a_column_called_is_safe_means_what_it_says(frame, preview):
    found = preview(frame[["id"]].assign(is_safe=frame["score"] < 0.5))
    assert found.evaluation.metrics.f1 == preview(frame).evaluation.metrics.f1 and "true means safe" in warnings(found)


def test_inverted_scores_are_warned_of_and_not_flipped(frame, preview):
    clean, inverted = preview(frame), preview(frame.assign(score=1 - frame["score"]))
    assert inverted.evaluation.metrics.auroc == pytest.approx(1 - clean.evaluation.metrics.auroc)
    assert "inverted" in warnings(inverted) and warnings(clean) == ""


def test_scores_outside_0_to_1_ask_for_a_threshold(frame, preview):
    logits = frame.assign(score=np.log(frame["score"] / (1 - frame["score"])))
    assert "outside 0 to 1" in warnings(preview(logits))
    assert preview(logits, threshold=0).evaluation.metrics == preview(frame).evaluation.metrics
    with pytest.raises(BoardError, match="finite"):
        preview(logits, threshold=float("nan"))
