"""The baseline that any detector should beat: longer prompts are more unsafe."""

from collections.abc import Sequence

from evaluators.detectors.base import BatchOutput, Detector, DetectorRecipe
from evaluators.detectors.kind import DetectorKind

_CHARACTERS_AT_THRESHOLD = 500


class Length(Detector):
    """Gives longer prompts higher scores."""

    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Returns n / (n + 500) for a prompt of n characters."""
        return BatchOutput.of([len(text) / (len(text) + _CHARACTERS_AT_THRESHOLD) for text in texts])


class LengthKind(DetectorKind):
    """Scores a prompt by its length alone."""

    title = "Prompt length"
    entry_kind = "baseline"
    is_fixed_rule = True

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Returns the detector, which has no settings."""
        return Length()
