"""Names for the array types used throughout, and the step from a logit to a probability."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]
_LARGEST_EXPONENT = 709


def sigmoid(logit: float) -> float:
    """SciPy has this too, but would be most of a small guard's install."""
    return 1 / (1 + math.exp(min(-logit, _LARGEST_EXPONENT)))
