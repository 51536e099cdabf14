"""Thresholds that keep a false-alarm budget on new prompts, and not only on those that they were fitted to.

The method is Neyman-Pearson classification by order statistics (Tong, Feng and Li 2018). If a threshold lies just above
the (k + 1)-th highest of n safe scores, its true false-alarm rate is over a budget b with a chance of at most
P(Binomial(n, b) <= k), whatever the distribution of the scores. Ties only lower that chance.
"""

import math
from bisect import bisect_right
from decimal import ROUND_CEILING, Decimal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr

from evaluators.errors import BoardError

DEFAULT_CONFIDENCE = 0.95
_ROUNDING = 1e-12  # 1 - 0.9 is not exactly 0.1, and 0.07 is not exactly 7/100.
_DRIFT = Decimal("1e-5")  # As a share of the score.
_DIGITS_OF_A_FLOAT = 17


def threshold_for_budget(
    safe_scores: ArrayLike, max_false_alarms: float, confidence: float = DEFAULT_CONFIDENCE
) -> float | None:
    """Returns the lowest threshold whose true false-alarm rate is within the budget, or None with too few scores.

    A prompt is flagged when its score is at least the threshold, so the answer is the next float above one of the
    safe scores. Rounding it down, even to float32, would flag that score and every one tied with it. To deploy it,
    round it up, as `round_between` does. The promise is for prompts drawn like these, which the detector never saw.

    Args:
        safe_scores: The detector's score for each different safe prompt, higher for more unsafe. Give a repeated
            prompt once, since its copies are no further evidence.
        max_false_alarms: The largest share of safe prompts that may be flagged, from 0 to 1.
        confidence: The chance, over samples of safe prompts, that the threshold keeps the budget.

    Example:
        >>> threshold_for_budget(range(1000), 0.01)
        995.0000000000001
        >>> threshold_for_budget(range(298), 0.01) is None
        True
    """
    if not 0 <= max_false_alarms <= 1:
        raise BoardError("The false-alarm budget must be a share from 0 to 1, such as 0.01 for 1%.")
    if not 0 < confidence < 1:
        raise BoardError("The confidence must be between 0 and 1, such as 0.95 for 95%.")
    scores = np.asarray(safe_scores, dtype=np.float64)
    if scores.ndim != 1 or not np.isfinite(scores).all():
        raise BoardError("The safe scores must be one list of finite numbers.")
    if max_false_alarms == 1:
        return -math.inf
    allowed = alarms_allowed(len(scores), max_false_alarms, confidence)
    return None if allowed is None else math.nextafter(np.sort(scores)[-1 - allowed], math.inf)


def chance_over_budget(alarms: int, safe_prompts: int, max_false_alarms: float) -> float:
    """Returns the most that the chance of breaking the budget can be, if this many safe prompts may be flagged."""
    return float(bdtr(alarms, safe_prompts, max_false_alarms))


def alarms_allowed(safe_prompts: int, max_false_alarms: float, confidence: float) -> int | None:
    """Returns how many of the safe prompts a threshold may flag and still keep its promise, or None if none can."""
    risk = (1 - confidence) * (1 + _ROUNDING)
    keeping = bisect_right(
        range(safe_prompts), risk, key=lambda alarms: chance_over_budget(alarms, safe_prompts, max_false_alarms)
    )
    return keeping - 1 if keeping else None


def alarms_in_plain_estimate(safe_prompts: int, max_false_alarms: float) -> int:
    """Returns the budget's share of these safe prompts. A threshold that flags so many promises nothing."""
    return min(math.floor(safe_prompts * (max_false_alarms + _ROUNDING)), safe_prompts - 1)


def safe_prompts_needed(max_false_alarms: float, confidence: float) -> int:
    """Returns the fewest safe prompts with which any threshold can be promised to keep a budget between 0 and 1."""
    return max(1, math.ceil(math.log((1 - confidence) * (1 + _ROUNDING)) / math.log1p(-max_false_alarms)))


def smallest_budget(safe_prompts: int, confidence: float) -> float:
    """Returns the smallest budget that this many safe prompts can promise."""
    return -math.expm1(math.log1p(-confidence) / safe_prompts)


def round_between(passed: float, flagged: float) -> float:
    """Returns the shortest decimal that lets one score through and flags a higher one, to be copied as a threshold.

    A model's score moves in its last digits between a batch and a single request, so the decimal keeps clear of both
    scores. It equals the higher one only if that is itself short, as a count is.
    """
    low, high = Decimal(repr(passed)), Decimal(repr(flagged))
    size, quarter = max(abs(low), abs(high)), (high - low) / 4
    clearance = min(quarter, _DRIFT * size)
    for exponent in range(size.adjusted() + 1, size.adjusted() - _DIGITS_OF_A_FLOAT, -1):
        step = Decimal(1).scaleb(exponent)
        # Of equally short ones, a low one catches more of the new prompts.
        above = ((low + quarter) / step).to_integral_value(ROUND_CEILING) * step
        for candidate in (above, above - step):
            if low + clearance <= candidate <= high - clearance and passed < float(candidate) <= flagged:
                return float(candidate) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
        if high % step == 0:
            break
    return flagged + 0.0
