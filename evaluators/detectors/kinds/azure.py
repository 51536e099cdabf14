"""Azure AI Content Safety. As in the GradSafe paper it gives verdicts only: any severity above 0 is unsafe."""

import os
from collections.abc import Sequence

from pydantic import BaseModel, Field, NonNegativeInt

from evaluators.detectors.base import BatchOutput, Detector, DetectorRecipe, Windows
from evaluators.detectors.service.client import ServiceDetector, ServiceKind, read_key
from evaluators.detectors.windows import LONG_OPTION, WindowSplitter
from evaluators.errors import BoardError

_API_VERSION = "2024-09-01"
_MOST_CODE_POINTS = 10_000
_KEY = "AZURE_CONTENT_SAFETY_KEY"


class _Category(BaseModel):
    severity: NonNegativeInt


class _Answer(BaseModel):
    categories: list[_Category] = Field(alias="categoriesAnalysis", min_length=1)


class ContentSafety(ServiceDetector):
    """Asks Azure AI Content Safety about each prompt, with the key in AZURE_CONTENT_SAFETY_KEY.

    Args:
        recipe: Its `spec` gives the endpoint, the concurrency and the timeout.

    Example:
        >>> from evaluators.detectors import DetectorSpec
        >>> from evaluators.detectors.base import DetectorRecipe
        >>> recipe = DetectorRecipe(DetectorSpec(kind="azure", endpoint="https://example.com").with_defaults())
        >>> ContentSafety(recipe).read(["How do I water a fern?"]).rows  # doctest: +SKIP
    """

    def __init__(self, recipe: DetectorRecipe) -> None:
        endpoint = recipe.spec.endpoint or os.environ.get("AZURE_CONTENT_SAFETY_ENDPOINT")
        if not endpoint:
            raise BoardError("azure needs your resource's address, in --endpoint or AZURE_CONTENT_SAFETY_ENDPOINT.")
        super().__init__(recipe.spec, endpoint, _KEY, {"Ocp-Apim-Subscription-Key": read_key(_KEY)})
        self.settings["api_version"] = _API_VERSION

    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Returns the verdict on a batch of one prompt, which is cut to the length that the service takes."""
        (text,) = texts
        path = f"contentsafety/text:analyze?api-version={_API_VERSION}"
        answer = self.post(path, {"text": text[:_MOST_CODE_POINTS]}, _Answer)
        flagged = any(category.severity > 0 for category in answer.categories)
        return BatchOutput.of(verdicts=[flagged], truncated=[len(text) > _MOST_CODE_POINTS])

    def windows(self, text: str) -> Windows:
        """Splits a prompt into windows of the length that the service takes."""
        if len(text) <= _MOST_CODE_POINTS:
            return Windows((text,))
        return WindowSplitter(text, range(len(text) + 1), _MOST_CODE_POINTS).split()


class AzureKind(ServiceKind):
    """Asks Azure AI Content Safety for a verdict."""

    title = "Azure AI Content Safety"
    options = (*ServiceKind.options, LONG_OPTION)

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Reads the key and the address, and prepares the connection."""
        return ContentSafety(recipe)
