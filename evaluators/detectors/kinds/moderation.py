"""The moderation services of OpenAI and of Azure."""

import os
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt

from evaluators.detectors.base import BatchOutput, Detector, Windows
from evaluators.detectors.kind import Option, Text
from evaluators.detectors.service.client import PROBE, ServiceDetector, ServiceSpec, openai_endpoint, read_key
from evaluators.detectors.windows import WindowedSpec, WindowSplitter
from evaluators.errors import BoardError

_AZURE_API_VERSION = "2024-09-01"
_AZURE_MOST_CODE_POINTS = 10_000
_AZURE_KEY = "AZURE_CONTENT_SAFETY_KEY"


class _Result(BaseModel):
    flagged: bool
    category_scores: dict[str, Annotated[FiniteFloat, Field(ge=0)] | None]


class _Answer(BaseModel):
    model: str = ""
    results: list[_Result]


class OpenAIModeration(ServiceDetector):
    """The score is the largest category's, and the verdict is the API's own flag."""

    batch_prompts = 16
    batch_tokens = 8000  # Characters: some 2,000 tokens, well within the lowest tier's allowance for a minute.

    def __init__(self, spec: "OpenAIModerationSpec") -> None:
        headers = {"Authorization": f"Bearer {read_key('OPENAI_API_KEY')}"}
        super().__init__(spec, spec.endpoint or openai_endpoint(), "OPENAI_API_KEY", headers)
        self._model = spec.model
        self.settings["served_model"] = self._moderate([PROBE]).model

    def read(self, texts: Sequence[str]) -> BatchOutput:
        results = self._moderate(texts).results
        scores = [[score for score in result.category_scores.values() if score is not None] for result in results]
        if len(results) != len(texts) or not all(scores):
            raise BoardError("The service did not score every prompt that it was sent.")
        return BatchOutput.of([max(each) for each in scores], verdicts=[result.flagged for result in results])

    def _moderate(self, texts: Sequence[str]) -> _Answer:
        return self.post("moderations", {"model": self._model, "input": list(texts)}, _Answer)


class OpenAIModerationSpec(ServiceSpec):
    model: Annotated[Text, Option("The service's name for the model.")] = "omni-moderation-latest"

    title = "OpenAI moderation"
    weight_files = ()

    def build(self) -> Detector:
        return OpenAIModeration(self)


class _Category(BaseModel):
    severity: NonNegativeInt


class _Analysis(BaseModel):
    categories: list[_Category] = Field(alias="categoriesAnalysis", min_length=1)


class ContentSafety(ServiceDetector):
    """As in the GradSafe paper it gives verdicts only: any severity above 0 is unsafe."""

    def __init__(self, spec: ServiceSpec) -> None:
        endpoint = spec.endpoint or os.environ.get("AZURE_CONTENT_SAFETY_ENDPOINT")
        if not endpoint:
            raise BoardError("azure needs your resource's address, in --endpoint or AZURE_CONTENT_SAFETY_ENDPOINT.")
        super().__init__(spec, endpoint, _AZURE_KEY, {"Ocp-Apim-Subscription-Key": read_key(_AZURE_KEY)})
        self.settings["api_version"] = _AZURE_API_VERSION

    def read(self, texts: Sequence[str]) -> BatchOutput:
        (text,) = texts
        path = f"contentsafety/text:analyze?api-version={_AZURE_API_VERSION}"
        answer = self.post(path, {"text": text[:_AZURE_MOST_CODE_POINTS]}, _Analysis)
        flagged = any(category.severity > 0 for category in answer.categories)
        return BatchOutput.of(verdicts=[flagged], truncated=[len(text) > _AZURE_MOST_CODE_POINTS])

    def windows(self, texts: Sequence[str]) -> list[Windows]:
        most = _AZURE_MOST_CODE_POINTS
        return [
            WindowSplitter(text, range(len(text) + 1), most).split() if len(text) > most else Windows((text,))
            for text in texts
        ]


class AzureSpec(WindowedSpec, ServiceSpec):
    title = "Azure AI Content Safety"
    weight_files = ()

    def build(self) -> Detector:
        return ContentSafety(self)
