"""TF-IDF of words and word pairs, with a logistic regression."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evaluators.detectors.base import BatchOutput, Detector, DetectorRecipe
from evaluators.detectors.kind import DetectorKind
from evaluators.errors import BoardError

_FILE = "tfidf.json"


class Tfidf(Detector):
    """A logistic regression on the TF-IDF weights of a prompt's words and word pairs."""

    libraries = ("scikit-learn", "numpy")

    def __init__(self, recipe: DetectorRecipe) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        from evaluators.detectors.regression import RegressionWeights, logistic_regression

        super().__init__()
        self._vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        if recipe.saved:
            saved = json.loads((recipe.saved / _FILE).read_bytes())
            self._vectorizer.vocabulary = saved["terms"]
            self._vectorizer.idf_ = np.array(saved["idf"], float)
            self._weights = RegressionWeights.model_validate(saved["regression"])
            return
        assert recipe.training is not None
        try:
            features = self._vectorizer.fit_transform(recipe.training.texts)
        except ValueError:
            raise BoardError("The training prompts hold no word of two letters or more to learn from.") from None
        # Sparse rows of unit length have small entries, and want less regularisation than the default.
        self._weights = RegressionWeights.of(logistic_regression(0.1).fit(features, recipe.training.labels))

    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Returns each prompt's probability of being unsafe."""
        return BatchOutput.of(self._weights.scores(self._vectorizer.transform(texts)))

    def save(self, folder: Path) -> None:
        """Writes the training prompts' words and word pairs, with their weights."""
        terms, idf = self._vectorizer.get_feature_names_out().tolist(), self._vectorizer.idf_.tolist()
        (folder / _FILE).write_text(json.dumps({"terms": terms, "idf": idf, "regression": self._weights.model_dump()}))


class TfidfKind(DetectorKind):
    """Scores a prompt by a regression on its words, fitted on the training prompts."""

    title = "TF-IDF with logistic regression"
    entry_kind = "baseline"
    training = "detector"

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Fits the vocabulary and the regression on the training prompts."""
        return Tfidf(recipe)
