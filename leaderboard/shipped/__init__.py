"""The results that ship with the board, what they are made from, and the figures that others have published."""

from collections.abc import Callable
from pathlib import Path

from evaluators.benchmarks import PromptSet

SHIPPED_RESULTS = Path(__file__).parent / "results"
PromptsOf = Callable[[str, str], PromptSet]
"""Gives the prompts of a benchmark and a slice, by their keys."""
