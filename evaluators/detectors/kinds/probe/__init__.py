"""The kind that fits a regression on a causal model's hidden states.

`benchmarks/probe_tuning.py` chose its defaults on SmolLM2-360M, by holding out whole sources of the open mix.
"""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import Rows
from evaluators.detectors.kind import EntryKind, Option
from evaluators.detectors.models.spec import ModelName, ModelSpec
from evaluators.detectors.queue_form import FormAnswers, FormChoice
from evaluators.detectors.regression import Regression, RegressionSpec

Pooling = Literal["mean", "last", "both"]
_STRENGTH_OF_PENALTY = 100


def _options_from_form(answers: FormAnswers) -> dict[str, Any]:
    answers.model.require_causal("A probe")
    return {}


class ProbeSpec(RegressionSpec, ModelSpec):
    model: ModelName = "HuggingFaceTB/SmolLM2-360M-Instruct"
    depth: Annotated[float, Field(gt=0, le=1), Option("The share of the model's blocks that is loaded and run.")] = 0.6
    pooling: Annotated[
        Pooling, Option("Take the `mean` state of the prompt's tokens, the template's `last` token's, or `both`.")
    ] = "both"

    title = "Probe on hidden states"
    entry_kind: ClassVar[EntryKind] = "guard"
    detector_class = "Probe"
    form_choices = (
        FormChoice(
            "probe",
            "Probe",
            _options_from_form,
            entry_name="Probe ({model})",
            description="A regression on a chat model's hidden states. It first learns from the open mix, which takes "
            "half an hour for a small model on a CPU.",
        ),
    )

    def fit(self, training: PromptSet, features: Rows | None, folder: Path) -> None:
        Regression.fit_standardised(features, training.labels, _STRENGTH_OF_PENALTY).save(folder)
