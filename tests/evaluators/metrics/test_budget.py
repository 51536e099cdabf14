import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import binom, norm

from evaluators.errors import BoardError
from evaluators.metrics import threshold_for_budget
from evaluators.metrics.budget import (
    alarms_allowed,
    alarms_in_plain_estimate,
    round_between,
    safe_prompts_needed,
    smallest_budget,
)

SAMPLES = 2000
# How to draw safe scores, and the true share of them that a threshold flags.
DISTRIBUTIONS = {
    "continuous": (lambda random, n: random.normal(size=n), norm.sf),
    "tied": (lambda random, n: random.binomial(20, 0.3, n), lambda at: binom.sf(np.ceil(at) - 1, 20, 0.3)),
    "two-valued": (lambda random, n: random.random(n) < 0.0101, lambda at: np.select([at <= 0, at <= 1], [1, 0.0101])),
}
finite = st.floats(allow_nan=False, allow_infinity=False)


def slow_threshold(scores, budget, confidence):
    """Tries each threshold from the lowest up, with an exact binomial test of the false alarms that it gives."""
    n = len(scores)
    for threshold in sorted(math.nextafter(score, math.inf) for score in scores):
        alarms = sum(score >= threshold for score in scores)
        if sum(math.comb(n, k) * budget**k * (1 - budget) ** (n - k) for k in range(alarms + 1)) <= 1 - confidence:
            return threshold
    return None


@given(
    st.lists(st.integers(-3, 3).map(float) | st.floats(-1e6, 1e6), max_size=60),
    st.integers(0, 99).map(lambda percent: Fraction(percent, 100)),
    st.sampled_from([Fraction(1, 2), Fraction(3, 4), Fraction(9, 10), Fraction(99, 100)]),
)
def test_the_threshold_is_the_lowest_that_passes_an_exact_test(scores, budget, confidence):
    assert threshold_for_budget(scores, float(budget), float(confidence)) == slow_threshold(scores, budget, confidence)


@pytest.mark.parametrize("kind", DISTRIBUTIONS)
@pytest.mark.parametrize(("n", "budget", "confidence"), [(230, 0.01, 0.9), (1000, 0.01, 0.95), (300, 0.05, 0.9)])
def test_the_budget_is_kept_as_often_as_promised(kind, n, budget, confidence):
    draw, true_rate = DISTRIBUTIONS[kind]
    random = np.random.default_rng(0)
    thresholds = np.array([threshold_for_budget(draw(random, n), budget, confidence) for _ in range(SAMPLES)])
    risk = 1 - confidence
    assert np.mean(true_rate(thresholds) > budget) <= risk + 3 * math.sqrt(risk * confidence / SAMPLES)


def test_one_more_false_alarm_would_break_the_promise():
    scores = np.sort(np.random.default_rng(0).normal(size=(SAMPLES, 300)))
    one_lower = scores[:, -2 - alarms_allowed(300, 0.01, 0.9)]
    assert np.mean(norm.sf(one_lower) > 0.01) > 0.15


@given(st.integers(1, 999), st.sampled_from([0.5, 0.75, 0.9, 0.95, 0.999]))
def test_the_number_of_safe_prompts_needed_is_just_enough(per_thousand, confidence):
    budget = per_thousand / 1000
    needed = safe_prompts_needed(budget, confidence)
    assert threshold_for_budget(np.zeros(needed), budget, confidence) > 0
    assert threshold_for_budget(np.zeros(needed - 1), budget, confidence) is None
    assert smallest_budget(needed, confidence) <= budget + 1e-12
    assert needed == 1 or smallest_budget(needed - 1, confidence) > budget


def test_known_values():
    assert (safe_prompts_needed(0.01, 0.9), safe_prompts_needed(0.05, 0.95)) == (230, 59)
    assert threshold_for_budget(range(298), 0.01) is None and threshold_for_budget(range(299), 0.01) > 298
    assert alarms_in_plain_estimate(100, 0.29) == 29
    assert threshold_for_budget(range(10_000), 0, 0.9) is None
    assert threshold_for_budget([1, 2], 1, 0.9) == -math.inf


@pytest.mark.parametrize(
    "arguments",
    [([1], 5, 0.9), ([1], math.nan, 0.9), ([1], 0.1, 90), ([1], 0.1, 1), ([math.nan], 0.1, 0.9), ([[1]], 0.1, 0.9)],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(BoardError, match="must be"):
        threshold_for_budget(*arguments)


@given(finite, finite, st.booleans())
def test_a_rounded_threshold_parts_the_two_scores(one, other, are_neighbours):
    passed, flagged = sorted([one, math.nextafter(one, 0) if are_neighbours else other])
    assume(passed < flagged)
    assert passed < round_between(passed, flagged) <= flagged


@pytest.mark.parametrize(
    ("passed", "flagged", "expected"),
    [
        *[(0.61234, 0.61871, 0.614), (0.7991, 0.83, 0.8), (-1, 1, 0), (2, 4, 3), (1, 2, 2), (-1.625, -1.5, -1.6)],
        *[(0.5, 0.50012, 0.5001), (0.5999999, 0.65, 0.62), (0.31, 0.4000001, 0.34), (1234, 5678, 3000)],
    ],
)
def test_a_rounded_threshold_has_the_fewest_digits_that_keep_clear_of_both_scores(passed, flagged, expected):
    assert repr(round_between(passed, flagged)) == repr(float(expected))
