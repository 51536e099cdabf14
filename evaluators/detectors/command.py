"""The command line that repeats a run."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from evaluators.benchmarks import Benchmark, PromptSet
from evaluators.detectors.kinds import KINDS
from evaluators.detectors.spec import DetectorSpec, flag
from evaluators.detectors.training import default_training_benchmark


def command_for(
    spec: DetectorSpec, prompts: PromptSet, training: PromptSet | None = None, learning_curve: Sequence[float] = ()
) -> str:
    words = ["gradsafe-board", "run", spec.kind, "-b", _argument(prompts.benchmark)]
    options = spec.model_dump(exclude_none=True, exclude={"kind"})
    if KINDS[spec.kind].loads_model and Path(str(spec.model)).is_dir():
        options.pop("revision", None)
    for option, value in options.items():
        if isinstance(value, bool):
            if value != KINDS[spec.kind].options[option]:
                words.append(flag(option) if value else flag(f"no_{option}"))
        elif option == "verdict_words":
            words += [flag(option), *value]
        else:
            for each in value if isinstance(value, tuple) else [value]:
                words += [flag(option), str(each)]
    if training is not None and training.benchmark != default_training_benchmark(prompts):
        words += ["--train", _argument(training.benchmark)]
    if learning_curve:
        words += ["--learning-curve", ",".join(map(str, learning_curve))]
    return shlex.join(words)


def _argument(benchmark: Benchmark) -> str:
    """A user's file goes by its name alone: the record may be published, and their folders are their own business."""
    if benchmark.is_own and isinstance(benchmark.source, Path):
        return benchmark.source.name
    return benchmark.key
