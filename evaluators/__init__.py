"""Prompts in, numbers out. Knows nothing of storage or pages."""

from evaluators.errors import BoardError
from evaluators.predictions import Predictions

__all__ = ["BoardError", "Predictions"]
