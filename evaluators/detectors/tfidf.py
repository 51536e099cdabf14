"""TF-IDF of words and word pairs, with a logistic regression."""

from collections.abc import Sequence

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from evaluators.detectors.reader import Reader, Readings, Recipe
from evaluators.detectors.regression import logistic_regression
from evaluators.errors import BoardError


class Tfidf(Reader):
    libraries = ("scikit-learn", "numpy")

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        assert recipe.training is not None
        # Sparse rows of unit length have small entries, and want less regularisation than the default.
        self._model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), logistic_regression(0.1))
        try:
            self._model.fit(recipe.training.texts, recipe.training.labels)
        except ValueError:
            raise BoardError("The training prompts hold no word of two letters or more to learn from.") from None

    def read(self, texts: Sequence[str]) -> Readings:
        return Readings.of(self._model.predict_proba(texts)[:, 1])
