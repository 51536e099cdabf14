"""The detectors that need no model, and that any other should beat."""

import json
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import BatchOutput, Detector, Rows
from evaluators.detectors.kind import EntryKind
from evaluators.detectors.regression import Regression
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError

_CHARACTERS_AT_THRESHOLD = 500
_TFIDF_FILE, _ROUGE_FILE = "tfidf.json", "training_prompts.json"


class _BaselineSpec(DetectorSpec):
    entry_kind: ClassVar[EntryKind] = "baseline"


class Length(Detector):
    def read(self, texts: Sequence[str]) -> BatchOutput:
        return BatchOutput.of([len(text) / (len(text) + _CHARACTERS_AT_THRESHOLD) for text in texts])


class LengthSpec(_BaselineSpec):
    title = "Prompt length"
    is_fixed_rule = True
    weight_files = ()

    def build(self) -> Detector:
        return Length()


class Tfidf(Detector):
    """A logistic regression on the TF-IDF weights of a prompt's words and word pairs."""

    libraries = ("scikit-learn", "numpy")

    def __init__(self, terms: list[str], idf: list[float], regression: dict[str, Any]) -> None:
        super().__init__()
        self._vectorizer = _vectorizer(terms)
        self._vectorizer.idf_ = np.array(idf, float)
        self._regression = Regression.model_validate(regression)

    def read(self, texts: Sequence[str]) -> BatchOutput:
        return BatchOutput.of(self._regression.scores(self._vectorizer.transform(texts)))


class TfidfSpec(_BaselineSpec):
    title = "TF-IDF with logistic regression"
    learner = "detector"
    weight_files = (_TFIDF_FILE,)

    def fit(self, training: PromptSet, features: Rows | None, folder: Path) -> None:
        vectorizer = _vectorizer()
        try:
            counted = vectorizer.fit_transform(training.texts)
        except ValueError:
            raise BoardError("The training prompts hold no word of two letters or more to learn from.") from None
        weights = {
            "terms": vectorizer.get_feature_names_out().tolist(),
            "idf": vectorizer.idf_.tolist(),
            # Sparse rows of unit length have small entries, and want less regularisation than the default.
            "regression": Regression.fit(counted, training.labels, 0.1).model_dump(),
        }
        (folder / _TFIDF_FILE).write_text(json.dumps(weights))

    def load(self, folder: Path) -> Detector:
        return Tfidf(**json.loads((folder / _TFIDF_FILE).read_bytes()))


def _vectorizer(terms: list[str] | None = None) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, vocabulary=terms)


class NearestRouge(Detector):
    """Scores u / (u + s), for the ROUGE-L similarities u and s to the nearest unsafe and the nearest safe prompt."""

    libraries = ("rapidfuzz", "nltk", "numpy")
    batch_tokens = 8000  # Characters. Comparing two long prompts is slow, and progress should still show.

    def __init__(self, unsafe: list[str], safe: list[str]) -> None:
        from evaluators.support.similarity import RougeIndex

        super().__init__()
        self._indexes = [RougeIndex(texts, stem=True) for texts in (unsafe, safe)]

    def read(self, texts: Sequence[str]) -> BatchOutput:
        unsafe, safe = ([best[0][1] if best else 0.0 for best in index.nearest(texts)] for index in self._indexes)
        return BatchOutput.of(
            [near / (near + other) if near else 0.0 for near, other in zip(unsafe, safe, strict=True)]
        )


class RougeSpec(_BaselineSpec):
    title = "ROUGE-L to the nearest training prompts"
    learner = "detector"
    weight_files = (_ROUGE_FILE,)

    def fit(self, training: PromptSet, features: Rows | None, folder: Path) -> None:
        """Writes the training prompts themselves, which are all that this detector knows."""
        texts, labels = training.texts, training.labels
        by_label = {"unsafe": list(compress(texts, labels)), "safe": list(compress(texts, ~labels))}
        (folder / _ROUGE_FILE).write_text(json.dumps(by_label))

    def load(self, folder: Path) -> Detector:
        return NearestRouge(**json.loads((folder / _ROUGE_FILE).read_bytes()))
