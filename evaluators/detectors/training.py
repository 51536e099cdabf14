"""Which prompts a trained detector learns from."""

from pydantic import JsonValue

from evaluators.benchmarks import Benchmark, PromptSet, find_benchmark, load_training_prompts
from evaluators.detectors.kinds import KINDS
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError


def default_training_benchmark(prompts: PromptSet) -> Benchmark:
    """ToxicChat, in the version being scored if that is ToxicChat."""
    return prompts.benchmark if prompts.benchmark.family == "toxicchat" else find_benchmark("toxicchat")


def choose_training(spec: DetectorSpec, prompts: PromptSet, given: PromptSet | None) -> PromptSet | None:
    if KINDS[spec.kind].training is None:
        if given is not None:
            raise BoardError(f"--train does not apply to {spec.kind}, which is not trained here.")
        return None
    try:
        training = load_training_prompts(default_training_benchmark(prompts)) if given is None else given
    except BoardError as error:
        raise BoardError(
            f"{spec.kind} needs prompts to train on. {error} Or name other labelled prompts with --train."
        ) from None
    if training.labels.all() or not training.labels.any():
        raise BoardError("The training prompts must include both safe and unsafe ones.")
    return training


def describe_training(training: PromptSet | None) -> dict[str, JsonValue]:
    if training is None:
        return {}
    return {
        "training_data": training.benchmark.title,
        "training_prompts": len(training),
        "training_digest": training.digest,
    }
