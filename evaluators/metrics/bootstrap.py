"""Figures over seeded resamples of the prompts, and what they say about the differences between detectors.

A resample is a count for each prompt. Scores are sorted once, and cumulative sums of the counts give the curve of
every resample together. The resamples depend only on the number of prompts, so all entries' draws are paired.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import bdtr

from evaluators.metrics.confusion import Interval
from evaluators.metrics.sweep import descending_groups, precision_of
from evaluators.support.arrays import Flags, Floats, Integers
from evaluators.support.caching import MEGABYTE, SizedCache

RESAMPLES = 1000
SEED = 0
Seed = int | tuple[int, ...]
_RESAMPLES_PER_BLOCK = 100  # Bounds the working memory.
DRAWN_COUNTS = SizedCache[NDArray[np.uint8]](128 * MEGABYTE, lambda counts: counts.nbytes)
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class AreaDraws:
    """Holds one value for each resample, which is NaN where the resample drew no unsafe prompt."""

    auprc: Floats
    average_precision: Floats

    @property
    def ranked_value(self) -> Floats:
        return np.minimum(self.auprc, self.average_precision)


def resample_counts(size: int, seed: Seed = SEED) -> NDArray[np.uint8]:
    """Returns how often each prompt was drawn, as (block, prompt, resample in the block)."""
    return DRAWN_COUNTS.get_or_make((size, seed), lambda: _draw_counts(size, seed))


def _draw_counts(size: int, seed: Seed) -> NDArray[np.uint8]:
    generator = np.random.RandomState(seed)  # NumPy promises never to change this generator's stream.
    counts = np.empty((RESAMPLES, size), np.uint8)
    for resample in counts:
        resample[:] = np.bincount(generator.randint(size, size=size, dtype=np.int32), minlength=size)
    return np.ascontiguousarray(counts.reshape(-1, _RESAMPLES_PER_BLOCK, size).transpose(0, 2, 1))


def area_draws(labels: Flags, scores: Floats, seed: Seed = SEED) -> AreaDraws:
    # Area is gained only at scores that an unsafe prompt has. Each such step needs three sums: the safe prompts
    # since the last step, the safe prompts tied with it, and its unsafe prompts.
    order, ends = descending_groups(scores)
    group = np.empty(len(scores), np.int64)
    group[order] = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
    steps = np.unique(group[labels])
    step = np.searchsorted(steps, group)
    part = np.isin(group, steps).astype(np.int64) + labels
    summing = _summing_matrix(3 * step + part, 3 * (len(steps) + 1))

    auprc, average_precision = [], []
    for block in resample_counts(len(labels), seed):
        sums = (summing @ block).reshape(-1, 3, _RESAMPLES_PER_BLOCK)[:-1]
        safe_between, safe_tied, gained = sums[:, 0], sums[:, 1], sums[:, 2]
        caught = gained.cumsum(axis=0)
        flagged = (safe_between + safe_tied + gained).cumsum(axis=0)
        after = (gained * precision_of(caught, flagged)).sum(axis=0)
        before = (gained * precision_of(caught - gained, flagged - gained - safe_tied)).sum(axis=0)
        positives = np.where(caught[-1] > 0, caught[-1], np.nan)
        auprc.append((before + after) / 2 / positives)
        average_precision.append(after / positives)
    return AreaDraws(np.concatenate(auprc), np.concatenate(average_precision))


def f1_draws(labels: Flags, flagged: Flags) -> Floats:
    summing = _summing_matrix(2 * labels.astype(np.int64) + flagged, 4)
    _, false_alarms, missed, caught = np.hstack([summing @ block for block in resample_counts(len(labels), SEED)])
    return 2 * caught / np.maximum(2 * caught + false_alarms + missed, 1)


def share_draws(flags: Flags, seed: Seed = SEED) -> Floats:
    """Returns the share of the prompts for which `flags` is true, in each resample."""
    summing = _summing_matrix(flags.astype(np.int64), 2)
    return np.hstack([summing @ block for block in resample_counts(len(flags), seed)])[1] / len(flags)


def percentile_interval(draws: Floats) -> Interval:
    """Returns the middle 95% of the draws, leaving out those that are undefined."""
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return float(low), float(high)


def _summing_matrix(bins: Integers, count: int) -> csr_array:
    return csr_array((np.ones(len(bins), np.int32), (bins, np.arange(len(bins)))), shape=(count, len(bins)))


@dataclass(frozen=True)
class PairedDifference:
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
