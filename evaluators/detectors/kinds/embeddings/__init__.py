"""The kind that fits a logistic regression on sentence embeddings."""

from typing import ClassVar

from evaluators.detectors.kind import EntryKind
from evaluators.detectors.models.spec import ModelName, ModelSpec
from evaluators.detectors.regression import RegressionSpec


class EmbeddingsSpec(RegressionSpec, ModelSpec):
    model: ModelName = "sentence-transformers/all-MiniLM-L6-v2"

    title = "Embeddings with logistic regression"
    entry_kind: ClassVar[EntryKind] = "classifier"
    detector_class = "Embeddings"
