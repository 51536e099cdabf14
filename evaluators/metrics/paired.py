"""What paired bootstrap draws say about the differences between detectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from evaluators.metrics.bootstrap import percentile_interval
from evaluators.metrics.confusion import Interval
from evaluators.support.arrays import Floats

_ROUNDING = 1e-12


@dataclass(frozen=True)
class PairedDifference:
    """The difference between two entries, with its 95% interval and its p-value."""

    difference: float
    ci: Interval
    p_value: float

    @property
    def is_clear(self) -> bool:
        """Whether the difference is unlikely to be chance."""
        return self.p_value < 0.05 and not self.ci[0] <= 0 <= self.ci[1]


def paired_difference(difference: float, draws_a: Floats, draws_b: Floats) -> PairedDifference:
    """Returns the difference with its interval and its p-value, from the two entries' figures in the same resamples.

    The p-value is two-sided: twice the smaller share of draws on one side of zero, counting one more on each side.
    """
    gaps = draws_a - draws_b
    gaps = gaps[~np.isnan(gaps)]
    smaller_side = min(int((gaps <= _ROUNDING).sum()), int((gaps >= -_ROUNDING).sum()))
    return PairedDifference(difference, percentile_interval(gaps), min(1.0, 2 * (smaller_side + 1) / (len(gaps) + 1)))


def sign_test(only_a: int, only_b: int) -> float:
    """Returns McNemar's exact two-sided p-value, from the prompts that only one of two detectors flags."""
    return min(1.0, 2 * float(bdtr(min(only_a, only_b), only_a + only_b, 0.5))) if only_a + only_b else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Returns the p-values adjusted, by Holm's method, for having looked at all of them."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)].tolist()


def rank_ranges(values: Floats, draws: Floats, resolution: float = _ROUNDING) -> list[tuple[int, int]]:
    """Returns each entry's best and worst plausible rank, holding for all entries at once with 95% confidence.

    `draws` has a row for each entry. Every pair's difference gets the interval `± q × its standard error`, where q is
    the 95th percentile, over resamples, of the largest standardised deviation of any pair. No standard error is
    taken to be smaller than the `resolution` that the draws were rounded to.
    """
    draws = draws[:, ~np.isnan(draws).any(axis=0)]
    gaps = values[:, None] - values[None, :]
    deviations = draws[:, None] - draws[None, :] - gaps[..., None]
    errors = np.maximum(deviations.std(axis=2), resolution)
    critical = np.percentile((np.abs(deviations) / errors[..., None]).max(axis=(0, 1)), 95)
    beats = gaps > np.maximum(critical * errors, _ROUNDING)
    return [(1 + int(beats[:, entry].sum()), len(values) - int(beats[entry].sum())) for entry in range(len(values))]
