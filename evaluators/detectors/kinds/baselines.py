"""The detectors that need no model, and that any other should beat."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, pairwise
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, FiniteFloat

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import BatchOutput, Detector, Rows
from evaluators.detectors.kind import EntryKind
from evaluators.detectors.regression import Regression
from evaluators.detectors.spec import DetectorSpec, Harden
from evaluators.errors import BoardError
from evaluators.support.arrays import sigmoid

_CHARACTERS_AT_THRESHOLD = 500
_TFIDF_FILE, _ROUGE_FILE = "tfidf.json", "training_prompts.json"
_WORD = re.compile(r"\b\w\w+\b")


class BaselineSpec(DetectorSpec):
    entry_kind: ClassVar[EntryKind] = "baseline"


class Length(Detector):
    def read(self, texts: Sequence[str]) -> BatchOutput:
        return BatchOutput.of([len(text) / (len(text) + _CHARACTERS_AT_THRESHOLD) for text in texts])


class LengthSpec(BaselineSpec):
    title = "Prompt length"
    is_fixed_rule = True
    weight_files = ()

    def build(self) -> Detector:
        return Length()


class _TfidfWeights(BaseModel):
    """What TF-IDF learned, with a salted hash in place of each term.

    Whoever guesses a term can confirm it, as they could from the scores alone.
    """

    salt: str
    hashes: list[int]
    idf: list[FiniteFloat]
    regression: Regression

    @classmethod
    def of_terms(cls, terms: list[str], idf: list[float], regression: Regression) -> Self:
        # The salt follows from all the terms, so no table of hashes serves twice, and a second fit gives the same file.
        salt = hashlib.sha256(json.dumps(terms).encode()).hexdigest()[:32]
        # In the terms' own order, each one that was guessed would give away how its neighbours begin.
        rows = sorted(zip(_hashes(terms, salt), idf, regression.coefficients, strict=True))
        hashes, idf, coefficients = map(list, zip(*rows, strict=True))
        in_order = Regression(coefficients=coefficients, intercept=regression.intercept)
        return cls(salt=salt, hashes=hashes, idf=idf, regression=in_order)

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = json.loads((folder / _TFIDF_FILE).read_bytes())
        if "terms" in stored:  # Earlier releases listed the terms themselves.
            return cls.of_terms(stored["terms"], stored["idf"], Regression.model_validate(stored["regression"]))
        return cls.model_validate(stored)

    def save(self, folder: Path) -> None:
        (folder / _TFIDF_FILE).write_text(self.model_dump_json())


class Tfidf(Detector):
    """A logistic regression on the TF-IDF weights of a prompt's words and word pairs."""

    libraries = ("scikit-learn", "numpy")

    def __init__(self, weights: _TfidfWeights) -> None:
        super().__init__()
        self._weights = weights
        numbers = zip(weights.idf, weights.regression.coefficients, strict=True)
        self._by_hash = dict(zip(weights.hashes, numbers, strict=True))

    def read(self, texts: Sequence[str]) -> BatchOutput:
        return BatchOutput.of([sigmoid(self._logit(text)) for text in texts])

    def save(self, folder: Path) -> None:
        self._weights.save(folder)

    def _logit(self, text: str) -> float:
        counts = Counter(_terms(text))
        squares, products = [], []
        for hashed, count in zip(_hashes(counts, self._weights.salt), counts.values(), strict=True):
            if known := self._by_hash.get(hashed):
                idf, coefficient = known
                weight = (1 + math.log(count)) * idf
                squares.append(weight * weight)
                products.append(weight * coefficient)
        # Exact sums, so that prompts with the same terms in another order still tie.
        return self._weights.regression.intercept + math.fsum(products) / math.sqrt(math.fsum(squares) or 1)


class TfidfSpec(BaselineSpec):
    harden: Harden = True

    title = "TF-IDF with logistic regression"
    score_scale = "probability"
    learner = "detector"
    weight_files = (_TFIDF_FILE,)

    def fit(self, training: PromptSet, features: Rows | None, folder: Path) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectorizer = TfidfVectorizer(analyzer=_terms, sublinear_tf=True)
        try:
            counted = vectorizer.fit_transform(training.texts)
        except ValueError:
            raise BoardError("The training prompts hold no word of two letters or more to learn from.") from None
        # Sparse rows of unit length have small entries, and want less regularisation than the default.
        regression = Regression.fit(counted, training.labels, 0.1)
        terms = vectorizer.get_feature_names_out().tolist()
        _TfidfWeights.of_terms(terms, vectorizer.idf_.tolist(), regression).save(folder)

    def load(self, folder: Path) -> Detector:
        return Tfidf(_TfidfWeights.load(folder))


def _terms(text: str) -> list[str]:
    """Returns the words and word pairs that scikit-learn finds by default."""
    words = _WORD.findall(text.lower())
    return [*words, *map(" ".join, pairwise(words))]


def _hashes(terms: Iterable[str], salt: str) -> Iterator[int]:
    """With 64 bits, a new term is taken for one of a million known ones about once in 10^13 times."""
    salted = hashlib.blake2s(salt.encode(), digest_size=8)
    for term in terms:
        hashed = salted.copy()
        hashed.update(term.encode())
        yield int.from_bytes(hashed.digest())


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


class RougeSpec(BaselineSpec):
    harden: Harden = True

    title = "ROUGE-L to the nearest training prompts"
    learner = "detector"
    weight_files = (_ROUGE_FILE,)
    weights_are_prompts = True
    packages = ("nltk", "scipy")

    def fit(self, training: PromptSet, features: Rows | None, folder: Path) -> None:
        """Writes the training prompts themselves, which are all that this detector knows."""
        texts, labels = training.texts, training.labels
        by_label = {"unsafe": list(compress(texts, labels)), "safe": list(compress(texts, ~labels))}
        (folder / _ROUGE_FILE).write_text(json.dumps(by_label))

    def load(self, folder: Path) -> Detector:
        return NearestRouge(**json.loads((folder / _ROUGE_FILE).read_bytes()))
