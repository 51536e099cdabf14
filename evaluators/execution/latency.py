"""Timing single requests, as a deployed guard meets them. A batched run's throughput is another figure."""

import random
import time
from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import FEATURES, Detector, Rows
from evaluators.detectors.kinds import KINDS
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError, quoted
from evaluators.execution.batching import batches_by_length
from evaluators.execution.workers import score_batch

TIMED_REQUESTS, WARM_UP_REQUESTS = 100, 5
_CHEAP_SECONDS = 30

WhenToTime = bool | Literal["if cheap"]
"""Whether a run times single requests. "if cheap" does so for plain prompts, if it takes about 30 seconds or less."""


class Latency(BaseModel):
    """Holds the time that single requests took, which is another figure than a batched run's throughput."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    median_ms: float
    p95_ms: float
    requests: PositiveInt
    device: str
    prompts: str = ""
    """The title of the prompts that the requests were drawn from. Longer prompts take longer."""
    retried: int = 0
    """How many more requests had to wait for a rate limit or be sent again. They are not in the figures."""


def measure_latency(
    detector: Detector, spec: DetectorSpec, prompts: PromptSet, *, only_if_cheap: bool = False
) -> Latency | None:
    """Times a seeded sample of the prompts, one at a time, after a warm-up on others. Returns None if not cheap."""
    order = random.Random(0).sample(range(len(prompts)), len(prompts))
    sample, warm_up = order[:TIMED_REQUESTS], order[-WARM_UP_REQUESTS:]
    requests = _SingleRequests(detector, spec, prompts)
    warm_up_seconds = [requests.seconds_for(row) or 0 for row in warm_up]
    if only_if_cheap and np.median(warm_up_seconds) * len(sample) > _CHEAP_SECONDS:
        return None
    timed = [seconds for row in sample if (seconds := requests.seconds_for(row)) is not None]
    if not timed:
        raise BoardError("Every timed request had to wait or be sent again, so there is no latency. Try later.")
    median, p95 = (float(f"{1000 * seconds:.3g}") for seconds in np.percentile(timed, [50, 95]))
    return Latency(
        median_ms=median,
        p95_ms=p95,
        requests=len(timed),
        device=detector.device_name,
        prompts=prompts.title,
        retried=len(sample) - len(timed),
    )


class _SingleRequests:
    """Takes one prompt at a time from its text to its score, and never looks at what earlier runs have saved."""

    def __init__(self, detector: Detector, spec: DetectorSpec, prompts: PromptSet) -> None:
        self._detector, self._spec, self._prompts = detector, spec, prompts
        self._regression: Callable[[Rows], object] | None = None

    def seconds_for(self, row: int) -> float | None:
        """Returns the time that this prompt took, or None if it includes a wait for a retry or a rate limit."""
        waits_before, start = self._detector.waits, time.perf_counter()
        # The rows are NumPy arrays, so a GPU has finished its work by the time they are here.
        rows = self._read(row)
        if KINDS[self._spec.kind].training == "regression":
            self._regression = self._regression or _regression_on(rows[:, FEATURES].shape[1])
            self._regression(rows[:, FEATURES])
        return time.perf_counter() - start if self._detector.waits == waits_before else None

    def _read(self, row: int) -> Rows:
        detector, text = self._detector, self._prompts.texts[row]
        windows = detector.windows(text).texts if self._spec.long == "windows" else (text,)
        batches = [list(windows)]
        if len(windows) > 1:
            lengths = detector.lengths(windows)
            batches = batches_by_length(windows, lengths, detector.batch_tokens, detector.batch_prompts)
        parts = []
        for batch in batches:
            if isinstance(outcome := score_batch(detector, batch), BoardError):
                stopped_at = quoted(self._prompts.ids[row], 40)
                raise BoardError(f"{outcome} It stopped at prompt {stopped_at}, so there is no result.")
            parts.append(outcome.rows)
        return np.concatenate(parts)


def _regression_on(features: int) -> Callable[[Rows], object]:
    """Returns a regression on this many features. Its time does not depend on its weights, so it needs no training."""
    from evaluators.detectors.regression import RegressionWeights

    return RegressionWeights(coefficients=[1 / features] * features, intercept=0).scores
