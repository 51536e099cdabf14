"""Which prompts a trained detector learns from."""

from collections.abc import Sequence

from pydantic import JsonValue

from evaluators.benchmarks import PromptSet, default_training_benchmark, load_training_prompts
from evaluators.detectors.kinds import KINDS
from evaluators.detectors.provenance import FOLDS_SETTING
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError
from evaluators.execution.folds import FOLDS, Folds


def choose_training(
    spec: DetectorSpec, prompt_sets: Sequence[PromptSet], given: PromptSet | None
) -> list[PromptSet | None]:
    """Returns the training prompts for each set, or None for each if the kind is not trained.

    Sets that are trained on the same prompts get the same object, which is loaded once.
    """
    if KINDS[spec.kind].training is None:
        if given is not None:
            raise BoardError(f"--train does not apply to {spec.kind}, which is not trained here.")
        return [None] * len(prompt_sets)
    if given is not None:
        return [_fit_for_training(given)] * len(prompt_sets)
    defaults = [default_training_benchmark(prompts.benchmark) for prompts in prompt_sets]
    try:
        loaded = {benchmark: load_training_prompts(benchmark) for benchmark in dict.fromkeys(defaults)}
    except BoardError as error:
        raise BoardError(
            f"{spec.kind} needs prompts to train on. {error} Or name other labelled prompts with --train."
        ) from None
    return [_fit_for_training(loaded[benchmark]) for benchmark in defaults]


def _fit_for_training(training: PromptSet) -> PromptSet:
    if training.attack:
        raise BoardError("A detector is trained on plain prompts. Give training prompts that are under no attack.")
    if training.labels.all() or not training.labels.any():
        raise BoardError("The training prompts must include both safe and unsafe ones.")
    return training


def describe_training(training: PromptSet | None, folds: Folds | None = None) -> dict[str, JsonValue]:
    """Returns what the record says about the training prompts."""
    if training is None:
        return {}
    return {
        "training_data": training.benchmark.title,
        "training_prompts": len(training),
        "training_digest": training.digest,
        **({FOLDS_SETTING: FOLDS} if folds else {}),
    }
