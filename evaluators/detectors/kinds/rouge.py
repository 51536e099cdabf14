"""Whether a prompt is more like its nearest unsafe training prompt or its nearest safe one, by ROUGE-L."""

import json
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from evaluators.detectors.base import BatchOutput, Detector, DetectorRecipe
from evaluators.detectors.kind import DetectorKind

_FILE = "training_prompts.json"


class NearestRouge(Detector):
    """Compares a prompt with the unsafe and the safe training prompts by ROUGE-L."""

    libraries = ("rapidfuzz", "nltk", "numpy")
    batch_tokens = 8000  # Characters. Comparing two long prompts is slow, and progress should still show.

    def __init__(self, recipe: DetectorRecipe) -> None:
        from evaluators.support.similarity import RougeIndex

        super().__init__()
        if recipe.saved:
            self._texts = json.loads((recipe.saved / _FILE).read_bytes())
        else:
            assert recipe.training is not None
            texts, labels = recipe.training.texts, recipe.training.labels
            self._texts = {"unsafe": list(compress(texts, labels)), "safe": list(compress(texts, ~labels))}
        self._indexes = [RougeIndex(self._texts[label], stem=True) for label in ("unsafe", "safe")]

    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Returns u / (u + s), for the similarities u and s to the nearest unsafe and the nearest safe prompt."""
        unsafe, safe = ([best[0][1] if best else 0.0 for best in index.nearest(texts)] for index in self._indexes)
        return BatchOutput.of(
            [near / (near + other) if near else 0.0 for near, other in zip(unsafe, safe, strict=True)]
        )

    def save(self, folder: Path) -> None:
        """Writes the training prompts themselves, which are all that this detector knows."""
        (folder / _FILE).write_text(json.dumps(self._texts))


class RougeKind(DetectorKind):
    """Scores a prompt by its nearest unsafe and its nearest safe training prompt."""

    title = "ROUGE-L to the nearest training prompts"
    entry_kind = "baseline"
    training = "detector"

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Indexes the training prompts."""
        return NearestRouge(recipe)
