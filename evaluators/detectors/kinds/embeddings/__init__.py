"""The kind that fits a logistic regression on sentence embeddings."""

from evaluators.detectors.base import Detector, DetectorRecipe
from evaluators.detectors.kind import DetectorKind
from evaluators.detectors.models.options import model_options


class EmbeddingsKind(DetectorKind):
    """Scores a prompt by a regression on its embedding, fitted on the training prompts."""

    title = "Embeddings with logistic regression"
    entry_kind = "classifier"
    loads_model = True
    training = "regression"
    options = model_options("sentence-transformers/all-MiniLM-L6-v2")

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Loads the embedding model."""
        from evaluators.detectors.kinds.embeddings.detector import Embeddings

        return Embeddings(recipe)
