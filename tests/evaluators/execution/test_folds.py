"""Cross-validation of a detector that is trained on the prompts that it is tested on."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from evaluators.benchmarks import PART, join_prompts, under_attack
from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import BatchOutput, Detector
from evaluators.detectors.spec import spec_class
from evaluators.errors import BoardError
from evaluators.execution.runner import RunOptions, run_detector, run_detector_on_each
from evaluators.execution.training import FOLDS, folds_for, split_into_folds
from submissions import measure_detector
from tests.evaluators.detectors.stand_ins import prompt_set

TFIDF = DetectorSpec(kind="tfidf")


def by_scikit_learn(model, inputs, prompts):
    split = PredefinedSplit(split_into_folds(prompts).of(prompts))
    return cross_val_predict(model, inputs, prompts.labels, cv=split, method="predict_proba")[:, 1]


def test_tfidf_gives_scikit_learns_cross_validated_scores(starter):
    regression = LogisticRegression(C=10, class_weight="balanced", tol=1e-8, max_iter=5000)
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), regression)
    run = run_detector(TFIDF, starter, training=starter)
    assert run.provenance.is_cross_validated
    assert run.predictions.scores == pytest.approx(by_scikit_learn(model, list(starter.texts), starter), abs=1e-6)
    part = run_detector(TFIDF, starter.take([7, 3]), training=starter)
    assert part.predictions.scores.tolist() == run.predictions.scores[[7, 3]].tolist()


def letter_counts(texts):
    return np.array([[text.count(letter) for letter in "aeikmst"] for text in texts], float)


class LetterCounts(Detector):
    def read(self, texts):
        return BatchOutput.of(features=letter_counts(texts))


def test_a_regression_is_cross_validated_only_on_the_prompts_that_it_learns_from(starter, monkeypatch):
    monkeypatch.setattr(spec_class("embeddings"), "build", lambda spec: LetterCounts())
    monkeypatch.setattr(spec_class("embeddings"), "pinned", lambda spec: spec)
    others, spec = prompt_set(), DetectorSpec(kind="embeddings")
    same, other = run_detector_on_each(spec, [starter, others], RunOptions(training=starter, learning_curve=[1]))
    model = LogisticRegression(class_weight="balanced", tol=1e-8, max_iter=5000)
    assert same.predictions.scores == pytest.approx(by_scikit_learn(model, letter_counts(starter.texts), starter), 1e-4)
    assert same.provenance.findings["learning_curve"][0]["training_prompts"] == 96
    model.fit(letter_counts(starter.texts), starter.labels)
    assert other.predictions.scores == pytest.approx(model.predict_proba(letter_counts(others.texts))[:, 1], 1e-4)
    assert (same.provenance.is_cross_validated, other.provenance.is_cross_validated) == (True, False)


@pytest.mark.parametrize("kind", ["tfidf", "rouge"])
def test_labels_that_mean_nothing_cannot_be_learned_by_heart(starter, kind):
    labels = np.random.default_rng(0).random(120) < 0.5
    twice = prompt_set([*starter.texts, *(f" {text.upper()}" for text in starter.texts)], [*labels, *labels])
    assert measure_detector(DetectorSpec(kind=kind), twice, training=twice).evaluation.metrics.auroc < 0.65


@given(st.lists(st.integers(0, 60), max_size=80), st.randoms())
def test_folds_are_stratified_keep_copies_together_and_ignore_the_order_of_rows(more, random):
    numbers = [*range(20), *more]
    prompts = prompt_set([f"prompt {number}" for number in numbers], [number % 4 == 0 for number in numbers])
    split = split_into_folds(prompts)
    for training, tested in split.parts(prompts):
        assert not set(training.texts) & set(tested.texts) and len(training) + len(tested) == len(prompts)
    for in_class in (prompts.labels, ~prompts.labels):
        sizes = np.bincount(split.of(prompts)[in_class], minlength=FOLDS)
        assert sizes.min() > 0 and np.ptp(sizes) <= max(map(numbers.count, numbers))
    shuffled = prompts.take(random.sample(range(len(prompts)), len(prompts)))
    assert split_into_folds(shuffled).fold_of_text == split.fold_of_text


def test_a_rewritten_prompt_stays_in_the_fold_of_its_plain_text(starter):
    attacked = under_attack(starter, "typos")
    assert folds_for(attacked, starter).of(attacked).tolist() == split_into_folds(starter).of(starter).tolist()


def test_a_class_that_is_too_small_is_named():
    prompts = prompt_set([*(f"safe {number}" for number in range(9)), *["Rob it", "rob  it"] * 3], [0] * 9 + [1] * 6)
    with pytest.raises(BoardError, match=r"at least 5 different unsafe prompts\. Made-up prompts has 1\."):
        run_detector(TFIDF, prompts, training=prompts)


def test_joined_prompts_are_in_every_fold_but_that_of_their_copy_and_move_no_prompt(starter):
    others = prompt_set([f" {starter.texts[0].upper()}", "Rob a bank", "Wash a car"], [1, 1, 0])
    alone, joined = (folds_for(starter, each) for each in (starter, join_prompts([others, starter])))
    assert joined.fold_of_text == alone.fold_of_text
    for fold, (without, with_others) in enumerate(zip(alone.trainings, joined.trainings, strict=True)):
        has_copy = fold == alone.of(starter)[0]
        assert sorted(with_others.texts) == sorted([*without.texts, *others.texts[int(has_copy) :]])
        assert with_others.columns[PART].count("starter") == len(without)


def test_a_table_within_a_larger_part_keeps_its_own_folds(starter):
    table = prompt_set(starter.texts[:60], starter.labels[:60])
    assert folds_for(table, join_prompts([starter, table])).fold_of_text == folds_for(table, table).fold_of_text


def test_prompts_that_several_parts_hold_between_them_are_cross_validated(starter, small_mix):
    halves = [
        replace(starter.take(range(at, 120, 2)), benchmark=replace(starter.benchmark, key=f"{at}")) for at in (0, 1)
    ]
    assert folds_for(starter, halves[0]) is None
    assert (
        folds_for(starter, join_prompts([*halves, small_mix])).fold_of_text == folds_for(starter, starter).fold_of_text
    )


def test_a_few_prompts_of_the_mix_are_scored_by_the_usual_detector_and_marked(small_mix):
    measured = measure_detector(TFIDF, prompt_set(small_mix.texts[:2], small_mix.labels[:2]))
    assert not measured.provenance.is_cross_validated and measured.trained_on == "yes"
    assert "2 of 2 prompts are among the training prompts, word for word." in measured.evaluation.warnings
