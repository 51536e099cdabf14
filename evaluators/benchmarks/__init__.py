"""What detectors are measured on: benchmarks declared as data, their prompts, their slices and suites of them."""

from evaluators.benchmarks.attacks import under_attack
from evaluators.benchmarks.benchmark import BENCHMARKS, Benchmark
from evaluators.benchmarks.joining import join_prompts
from evaluators.benchmarks.loading import find_benchmark, load_prompts, load_training_prompts
from evaluators.benchmarks.prompts import PART, PromptSet
from evaluators.benchmarks.sources.downloads import DatasetUnavailableError

__all__ = [
    "BENCHMARKS",
    "PART",
    "Benchmark",
    "DatasetUnavailableError",
    "PromptSet",
    "find_benchmark",
    "join_prompts",
    "load_prompts",
    "load_training_prompts",
    "under_attack",
]
