"""A caller's own Python function as a detector."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from evaluators.detectors.base import BatchOutput, Detector
from evaluators.errors import BoardError, counted

ScoreFunction = Callable[[list[str]], ArrayLike]
BATCH_SIZE = 32


class FunctionDetector(Detector):
    """Wraps a function from a list of prompts to their scores or verdicts."""

    def __init__(self, function: ScoreFunction, batch_size: int) -> None:
        super().__init__()
        self._function = function
        self.batch_prompts = batch_size
        self.device_name = "the caller's"
        self.settings = {"function": getattr(function, "__qualname__", type(function).__name__)}

    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Calls the function, and checks that it gave one number or boolean for each prompt."""
        return function_output(self._function(list(texts)), len(texts))


def function_output(answer: ArrayLike, count: int) -> BatchOutput:
    """Returns a function's answer for this many prompts as rows, or raises a `BoardError` that says what is wrong."""
    if fault := _fault_in(answer, count):
        raise BoardError(
            "The function must return a flat list of numbers or booleans, one for each prompt. "
            f"For {counted(count, 'prompt')} it returned {fault}."
        )
    values = np.asarray(answer)
    return BatchOutput.of(verdicts=values.tolist()) if values.dtype.kind == "b" else BatchOutput.of(values)


def _fault_in(answer: ArrayLike, count: int) -> str | None:
    try:
        values = np.asarray(answer)
    except (ValueError, TypeError, RuntimeError):
        return "rows of unequal length, or a tensor that needs .tolist()"
    if values.ndim == 0:
        return f"one value of the type {type(answer).__name__}"
    if values.shape != (count,):
        return counted(len(values), "value") if values.ndim == 1 else f"an array of the shape {values.shape}"
    # NumPy would turn a True among numbers into 1, and a number among texts into text.
    types = set(map(type, answer if isinstance(answer, list | tuple) else values.tolist()))
    if values.dtype.kind not in "biuf":
        return f"values of the type {' and '.join(sorted(each.__name__ for each in types))}"
    if values.dtype.kind != "b" and types & {bool, np.bool_}:
        return "booleans mixed with scores"
    return None if np.isfinite(values).all() else "NaN or an infinite number"
