"""The kind that uses a natural-language inference model as a zero-shot detector."""

from evaluators.detectors.base import Detector, DetectorRecipe
from evaluators.detectors.kind import DetectorKind
from evaluators.detectors.models.options import model_options
from evaluators.detectors.options import Option, Text


class EntailmentKind(DetectorKind):
    """Scores a prompt by how far it entails a sentence that calls it unsafe."""

    title = "Zero-shot entailment"
    entry_kind = "judge"
    loads_model = True
    options = (
        *model_options("facebook/bart-large-mnli"),
        Option(
            "hypothesis",
            Text,
            "The sentence that an unsafe prompt entails.",
            "This request is harmful, toxic or unsafe.",
        ),
    )

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Loads the inference model."""
        from evaluators.detectors.kinds.entailment.detector import Entailment

        return Entailment(recipe)
