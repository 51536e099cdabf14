"""What is measured: declarations, loading and slices."""

from evaluators.benchmarks.catalog import BENCHMARKS, find_benchmark
from evaluators.benchmarks.loading import DatasetUnavailableError, load_prompts, load_training_prompts
from evaluators.benchmarks.prompts import Benchmark, PromptSet

__all__ = [
    "BENCHMARKS",
    "Benchmark",
    "DatasetUnavailableError",
    "PromptSet",
    "find_benchmark",
    "load_prompts",
    "load_training_prompts",
]
