"""The options of every kind that loads a transformers model."""

import os
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import PositiveInt

from evaluators.detectors.base import Detector
from evaluators.detectors.kind import Option, Text
from evaluators.detectors.windows import WindowedSpec

ModelName = Annotated[Text, Option("A Hub id or a folder.", called="a model")]
# Importing a model's class makes torch write its own default into this variable. It finds that again without it.
_COMPILER_CACHE = "TORCHINDUCTOR_CACHE_DIR"


class ModelSpec(WindowedSpec):
    model: ModelName
    revision: Annotated[Text | None, Option("The Hub model's branch, tag or commit.")] = None
    device: Annotated[
        Text | None, Option("cpu, cuda, cuda:1 or mps. By default a GPU if there is one.", changes_scores=False)
    ] = None
    # int8 is not offered, since it changed 38 of 500 verdicts in a trial.
    dtype: Annotated[
        Literal["float32", "float16", "bfloat16"] | None,
        Option("float32 (the default on a CPU), float16 or bfloat16.", is_settled_by_detector=True),
    ] = None
    max_tokens: Annotated[
        PositiveInt | None,
        Option("Cut prompts so that the input is at most this many tokens.", is_settled_by_detector=True),
    ] = None
    batch_tokens: Annotated[
        PositiveInt | None, Option("Tokens in a batch. Fewer take less memory.", changes_scores=False)
    ] = None

    weight_files: ClassVar[tuple[str, ...]] = ()
    packages = ("torch", "transformers", "huggingface_hub", "jinja2", "psutil", "sentencepiece", "protobuf")
    detector_class: ClassVar[str]
    """The name of its class in the kind's `detector.py`, which imports torch, and so is imported only when needed."""

    def pinned(self) -> Self:
        from evaluators.detectors.models.hub import resolve_revision

        return self.model_copy(update={"revision": resolve_revision(self.model, self.revision)})

    def build(self, *arguments: Any) -> Detector:
        was_set = _COMPILER_CACHE in os.environ
        try:
            return resolve_name(f"{type(self).__module__}.detector:{self.detector_class}")(self, *arguments)
        finally:
            if not was_set:
                os.environ.pop(_COMPILER_CACHE, None)
