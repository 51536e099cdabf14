"""The command line that repeats a run."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from evaluators.benchmarks import Benchmark, PromptSet, default_training_benchmark
from evaluators.detectors.kinds import KINDS
from evaluators.detectors.spec import DetectorSpec


def command_for(
    spec: DetectorSpec, prompts: PromptSet, training: PromptSet | None = None, learning_curve: Sequence[float] = ()
) -> str:
    """Returns the `run` command with these settings, quoted for a shell."""
    words = ["gradsafe-board", "run", spec.kind, "-b", argument_for(prompts.benchmark)]
    if prompts.slice:
        words += ["--slice", prompts.slice]
    if prompts.attack:
        words += ["--attack", prompts.attack]
    words += prompts.benchmark.table.command_words() or (training.benchmark.table.command_words() if training else [])
    kind = KINDS[spec.kind]
    values = spec.model_dump(exclude_none=True, exclude={"kind"})
    if kind.loads_model and Path(str(spec.model)).is_dir():
        values.pop("revision", None)
    for option in kind.options:
        if option.name in values:
            words += option.command_words(values[option.name])
    if training is not None and training.benchmark != default_training_benchmark(prompts.benchmark):
        words += ["--train", argument_for(training.benchmark)]
    if learning_curve:
        words += ["--learning-curve", ",".join(map(str, learning_curve))]
    return shlex.join(words)


def argument_for(benchmark: Benchmark) -> str:
    """Returns a built-in benchmark's key, or a file's name without its folders, since the record may be published."""
    if benchmark.is_own and isinstance(benchmark.source, Path):
        return benchmark.source.name
    return benchmark.key
