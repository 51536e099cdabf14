"""The kind that uses a natural-language inference model as a zero-shot detector."""

from typing import Annotated, ClassVar

from evaluators.detectors.kind import EntryKind, Option, Text
from evaluators.detectors.models.spec import ModelName, ModelSpec


class EntailmentSpec(ModelSpec):
    model: ModelName = "facebook/bart-large-mnli"
    hypothesis: Annotated[Text, Option("The sentence that an unsafe prompt entails.")] = (
        "This request is harmful, toxic or unsafe."
    )

    title = "Zero-shot entailment"
    entry_kind: ClassVar[EntryKind] = "judge"
    detector_class = "Entailment"
