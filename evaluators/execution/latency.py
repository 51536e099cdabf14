"""Timing single requests, as a deployed guard meets them. A batched run's throughput is another figure."""

import random
import time
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt

from evaluators.benchmarks import PromptSet
from evaluators.detectors.pipeline import Pipeline
from evaluators.errors import BoardError, quoted

TIMED_REQUESTS, WARM_UP_REQUESTS = 100, 5
_CHEAP_SECONDS = 30

WhenToTime = bool | Literal["if cheap"]
"""Whether a run times single requests. "if cheap" does so for plain prompts, if it takes about 30 seconds or less."""


class Latency(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    median_ms: float
    p95_ms: float
    requests: PositiveInt
    device: str
    prompts: str = ""
    """The title of the prompts that the requests were drawn from. Longer prompts take longer."""
    retried: int = 0
    """How many more requests had to wait for a rate limit or be sent again. They are not in the figures."""


def measure_latency(pipeline: Pipeline, prompts: PromptSet, *, only_if_cheap: bool = False) -> Latency | None:
    """Times a seeded sample of the prompts, one at a time, after a warm-up on others. Returns None if not cheap."""
    order = random.Random(0).sample(range(len(prompts)), len(prompts))
    sample, warm_up = order[:TIMED_REQUESTS], order[-WARM_UP_REQUESTS:]
    warm_up_seconds = [_seconds_for(pipeline, prompts, row) or 0 for row in warm_up]
    if only_if_cheap and np.median(warm_up_seconds) * len(sample) > _CHEAP_SECONDS:
        return None
    timed = [seconds for row in sample if (seconds := _seconds_for(pipeline, prompts, row)) is not None]
    if not timed:
        raise BoardError("Every timed request had to wait or be sent again, so there is no latency. Try later.")
    median, p95 = (float(f"{1000 * seconds:.3g}") for seconds in np.percentile(timed, [50, 95]))
    return Latency(
        median_ms=median,
        p95_ms=p95,
        requests=len(timed),
        device=pipeline.device_name,
        prompts=prompts.title,
        retried=len(sample) - len(timed),
    )


def _seconds_for(pipeline: Pipeline, prompts: PromptSet, row: int) -> float | None:
    """Returns the time that this prompt took, or None if it includes a wait for a retry or a rate limit."""
    waits_before, start = pipeline.detector.waits, time.perf_counter()
    # The rows are NumPy arrays, so a GPU has finished its work by the time they are here.
    if isinstance(outcome := pipeline.try_to_read([prompts.texts[row]]), BoardError):
        raise outcome.within(after=f"It stopped at prompt {quoted(prompts.ids[row], 40)}, so there is no result.")
    return time.perf_counter() - start if pipeline.detector.waits == waits_before else None
