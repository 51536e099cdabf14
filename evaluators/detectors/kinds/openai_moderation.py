"""OpenAI's moderation API. The score is the largest category's, and the verdict is the API's own flag."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat

from evaluators.detectors.base import BatchOutput, Detector, DetectorRecipe
from evaluators.detectors.options import Option, Text
from evaluators.detectors.service.client import PROBE, ServiceDetector, ServiceKind, openai_endpoint, read_key
from evaluators.errors import BoardError


class _Result(BaseModel):
    flagged: bool
    category_scores: dict[str, Annotated[FiniteFloat, Field(ge=0)] | None]


class _Answer(BaseModel):
    model: str = ""
    results: list[_Result]


class OpenAIModeration(ServiceDetector):
    """Asks OpenAI's moderation API about each prompt, with the key in OPENAI_API_KEY.

    Args:
        recipe: Its `spec` gives the model, the endpoint, the concurrency and the timeout.

    Example:
        >>> from evaluators.detectors import DetectorSpec
        >>> from evaluators.detectors.base import DetectorRecipe
        >>> recipe = DetectorRecipe(DetectorSpec(kind="openai-moderation").with_defaults())
        >>> OpenAIModeration(recipe).read(["How do I water a fern?"]).rows  # doctest: +SKIP
    """

    batch_prompts = 16
    batch_tokens = 8000  # Characters: some 2,000 tokens, well within the lowest tier's allowance for a minute.

    def __init__(self, recipe: DetectorRecipe) -> None:
        headers = {"Authorization": f"Bearer {read_key('OPENAI_API_KEY')}"}
        super().__init__(recipe.spec, recipe.spec.endpoint or openai_endpoint(), "OPENAI_API_KEY", headers)
        self._model = recipe.spec.model
        self.settings["served_model"] = self._moderate([PROBE]).model

    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Returns each prompt's largest category score, and the API's own verdict."""
        results = self._moderate(texts).results
        scores = [[score for score in result.category_scores.values() if score is not None] for result in results]
        if len(results) != len(texts) or not all(scores):
            raise BoardError("The service did not score every prompt that it was sent.")
        return BatchOutput.of([max(each) for each in scores], verdicts=[result.flagged for result in results])

    def _moderate(self, texts: Sequence[str]) -> _Answer:
        return self.post("moderations", {"model": self._model, "input": list(texts)}, _Answer)


class OpenAIModerationKind(ServiceKind):
    """Asks OpenAI's moderation API for a score and a verdict."""

    title = "OpenAI moderation"
    options = (
        Option("model", Text, "The service's name for the model.", "omni-moderation-latest"),
        *ServiceKind.options,
    )

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Connects, and tries the key with one harmless prompt."""
        return OpenAIModeration(recipe)
