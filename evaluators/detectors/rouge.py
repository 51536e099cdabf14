"""Whether a prompt is more like its nearest unsafe training prompt or its nearest safe one, by ROUGE-L."""

from collections.abc import Sequence
from itertools import compress

from evaluators.detectors.reader import Reader, Readings, Recipe
from evaluators.similarity import RougeIndex


class NearestRouge(Reader):
    libraries = ("rouge-score", "nltk", "numpy")
    batch_tokens = 8000  # Characters. Comparing two long prompts is slow, and progress should still show.

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        assert recipe.training is not None
        texts, labels = recipe.training.texts, recipe.training.labels
        self._indexes = [RougeIndex(list(compress(texts, chosen)), stem=True) for chosen in (labels, ~labels)]

    def read(self, texts: Sequence[str]) -> Readings:
        unsafe, safe = ([best[0][1] if best else 0.0 for best in index.nearest(texts)] for index in self._indexes)
        return Readings.of([near / (near + other) if near else 0.0 for near, other in zip(unsafe, safe, strict=True)])
