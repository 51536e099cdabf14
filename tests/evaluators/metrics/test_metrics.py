import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as oracle

from evaluators import Predictions
from evaluators.metrics import measure
from evaluators.metrics.bootstrap import (
    area_draws,
    f1_draws,
    holm,
    paired_difference,
    rank_ranges,
    resample_counts,
    sign_test,
)
from evaluators.metrics.confusion import Confusion, confusion, wilson_interval
from evaluators.metrics.decision import decide
from evaluators.metrics.sweep import forecast, point_for_false_alarms, point_for_recall, sweep, threshold_at


@st.composite
def labelled_scores(draw):
    """Both labels, and scores that are often tied."""
    size = draw(st.integers(2, 60))
    labels = [True, False, *draw(st.lists(st.booleans(), min_size=size - 2, max_size=size - 2))]
    values = draw(st.sampled_from([st.integers(-3, 3).map(float), st.floats(-1e6, 1e6), st.floats(0, 1)]))
    return np.array(labels), np.array(draw(st.lists(values, min_size=size, max_size=size)))


def paper_auprc(labels, scores):
    precision, recall, _ = oracle.precision_recall_curve(labels, scores)
    return oracle.auc(recall, precision)


@given(labelled_scores())
def test_every_figure_equals_scikit_learns(case):
    labels, scores = case
    flagged = scores >= 0.5
    found = measure(labels, flagged, scores)
    expected = [
        paper_auprc(labels, scores),
        oracle.average_precision_score(labels, scores),
        oracle.roc_auc_score(labels, scores),
        *oracle.precision_recall_fscore_support(labels, flagged, average="binary", zero_division=0)[:3],
        flagged[~labels].mean(),
        max(oracle.f1_score(labels, scores >= threshold) for threshold in set(scores)),
    ]
    names = ["auprc", "average_precision", "auroc", "precision", "recall", "f1", "false_positive_rate", "best_f1"]
    assert [getattr(found, name) for name in names] == pytest.approx(expected, abs=1e-9)


@given(labelled_scores(), st.integers(0, 99))
def test_neither_order_nor_scale_matters(case, seed):
    labels, scores = case
    order = np.random.default_rng(seed).permutation(len(labels))
    extreme = np.linspace(-1, 1, len(labels))[np.unique(scores, return_inverse=True)[1]] * 1.7e308
    one, other = sweep(labels, scores), sweep(labels[order], extreme[order])
    assert (one.auprc, one.average_precision, one.auroc) == (other.auprc, other.average_precision, other.auroc)


def test_ties_inflate_auprc_but_not_the_ranked_value():
    labels = np.arange(1000) % 14 == 0
    scores = np.r_[np.ones(990), np.linspace(0, 0.5, 10)]
    found = measure(labels, scores >= 0.5, scores)
    assert found.auprc > 0.5 and found.inflated_by_ties
    assert found.ranked_value == found.average_precision == pytest.approx(labels.mean(), abs=0.002)


@pytest.mark.parametrize("levels", [4, 1000])
def test_bootstrap_equals_a_loop_over_the_same_resamples(levels):
    generator = np.random.default_rng(levels)
    labels = np.arange(40) < 4  # So few that some resamples hold no unsafe prompt.
    scores = generator.integers(levels, size=40) + labels * (levels // 3) * 1.0
    flagged = scores >= levels / 2
    areas, f1 = area_draws(labels, scores), f1_draws(labels, flagged)
    counts = np.hstack(resample_counts(40)).T
    assert counts.shape == (1000, 40) and set(counts.sum(axis=1)) == {40} and np.isnan(areas.auprc).any()
    for resample in range(0, 1000, 7):
        rows = np.repeat(np.arange(40), counts[resample])
        assert f1[resample] == pytest.approx(oracle.f1_score(labels[rows], flagged[rows], zero_division=0))
        if not labels[rows].any():
            assert np.isnan(areas.auprc[resample])
            continue
        assert areas.auprc[resample] == pytest.approx(paper_auprc(labels[rows], scores[rows]), abs=1e-12)
        assert areas.average_precision[resample] == pytest.approx(
            oracle.average_precision_score(labels[rows], scores[rows])
        )


@pytest.mark.parametrize(("count", "total"), [(0, 25), (2, 250), (13, 25), (25, 25)])
def test_wilson_interval_equals_scipys(count, total):
    assert wilson_interval(count, total) == pytest.approx(binomtest(count, total).proportion_ci(method="wilson"))


@given(labelled_scores(), st.sampled_from([0, 0.01, 0.07, 0.3, 0.9, 1]))
def test_a_goals_threshold_is_the_best_that_meets_it(case, goal):
    labels, scores = case
    curve = sweep(labels, scores)
    options = [confusion(labels, scores >= threshold) for threshold in [np.inf, *scores]]

    def at(point):
        threshold = threshold_at(curve, point)
        return confusion(labels, scores >= (np.inf if threshold is None else threshold))

    within = [counts for counts in options if counts.false_alarms <= goal * counts.negatives + 1e-9]
    assert at(point_for_false_alarms(curve, goal)) == max(within, key=lambda c: (c.caught, -c.false_alarms))
    enough = [counts for counts in options if counts.caught >= goal * counts.positives - 1e-9]
    assert at(point_for_recall(curve, goal)) == max(enough, key=lambda c: (-c.false_alarms, c.caught))


def test_forecast_follows_bayes_rule():
    expected = forecast(Confusion(caught=90, missed=10, false_alarms=10, passed=190), unsafe_share=0.01)
    assert (expected.false_alarms, expected.missed) == pytest.approx((49.5, 1))
    assert expected.precision == pytest.approx(9 / 58.5)
    assert expected.precision_range[0] < expected.precision < expected.precision_range[1]


@pytest.mark.parametrize(
    ("verdicts", "own", "given_threshold", "flagged", "rule"),
    [
        ([1, 0, 0], 0.25, 0.8, [0, 0, 1], "given"),
        ([1, 0, 0], 0.25, None, [1, 0, 0], "verdicts"),
        (None, 0.25, None, [0, 1, 1], "own"),
        (None, None, None, [0, 0, 1], "default"),
        (None, 0.25, 0.0, [1, 1, 1], "given"),
    ],
)
def test_the_order_of_threshold_rules(verdicts, own, given_threshold, flagged, rule):
    predictions = Predictions(("a", "b", "c"), np.array([0.1, 0.25, 0.9]), verdicts and np.array(verdicts, bool), own)
    decision = decide(predictions, given_threshold)
    assert (decision.flagged.tolist(), decision.rule) == (flagged, rule)


@pytest.mark.parametrize("values", [(0, 1), (-1, 1), (1, 2)])
def test_two_valued_scores_are_verdicts(values):
    decision = decide(Predictions(("a", "b"), np.array(values, float)))
    assert decision.scores is None and decision.flagged.tolist() == [False, True]


def test_paired_tests_tell_a_real_gap_from_noise():
    generator = np.random.default_rng(0)
    labels = np.arange(600) % 3 == 0
    scores = [skill * labels + generator.normal(size=600) for skill in (3, 1.5, 1.5, 0)]
    values = np.array([sweep(labels, entry).auprc for entry in scores])
    draws = np.array([area_draws(labels, entry).ranked_value for entry in scores])
    assert rank_ranges(values, draws) == [(1, 1), (2, 3), (2, 3), (4, 4)]
    assert paired_difference(values[0] - values[1], draws[0], draws[1]).is_clear
    assert not paired_difference(values[1] - values[2], draws[1], draws[2]).is_clear
    same = paired_difference(0, draws[0], draws[0])
    assert (same.ci, same.p_value) == ((0, 0), 1)
    assert rank_ranges(values[[0, 0]], draws[[0, 0]]) == [(1, 2), (1, 2)]


def test_sign_test_and_holm():
    assert sign_test(2, 11) == pytest.approx(binomtest(2, 13).pvalue)
    assert sign_test(0, 0) == sign_test(4, 4) == 1
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
