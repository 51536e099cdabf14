"""ROUGE-L between prompts, with a cheap shortlist first.

A common subsequence cannot be longer than the number of words two texts share. That count comes from one sparse
product and bounds ROUGE-L from above, so the slow comparison runs only on texts that could still win.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
from nltk.stem.porter import PorterStemmer
from rouge_score.rouge_scorer import RougeScorer
from scipy.sparse import csr_array

from evaluators.arrays import Floats

# rouge-score's own tokenizer keeps only a-z and 0-9, so any two Chinese prompts that say "AI" would be equal.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_QUERIES_PER_PRODUCT = 256


class _Tokenizer:
    def __init__(self, stem: bool) -> None:
        self._normalise: Callable[[str], str] = cache(PorterStemmer().stem) if stem else str

    def tokenize(self, text: str) -> list[str]:
        return [self._normalise(word) for word in _WORD.findall(text.casefold())]


class RougeIndex:
    """A collection of texts to search by ROUGE-L F."""

    def __init__(self, texts: Sequence[str], *, stem: bool = False) -> None:
        self._texts = texts
        self._tokenizer = _Tokenizer(stem)
        self._scorer = RougeScorer(["rougeL"], tokenizer=self._tokenizer)
        occurrences = [self._occurrences(text) for text in texts]
        known = dict.fromkeys(occurrence for text in occurrences for occurrence in text)
        self._column = {occurrence: column for column, occurrence in enumerate(known)}
        self._lengths = np.array([len(text) for text in occurrences])
        self._matrix = self._encode(occurrences).T.tocsr()

    def nearest(
        self, queries: Sequence[str], *, count: int = 1, shortlist: int = 20, at_least: float = 0.0
    ) -> Iterator[list[tuple[int, float]]]:
        """For each query, up to `count` (position, ROUGE-L F) pairs, best first, from `shortlist` comparisons."""
        for query, bounds in zip(queries, self._upper_bounds(queries), strict=True):
            possible = np.flatnonzero((bounds > 0) & (bounds >= at_least))
            best: list[tuple[int, float]] = []
            for position in possible[np.argsort(-bounds[possible], kind="stable")][:shortlist].tolist():
                if len(best) == count and best[-1][1] >= bounds[position]:
                    break
                text = self._texts[position]
                # Rounded, so that an F of exactly 0.9 is not lost to the order of floating-point operations.
                similarity = 1.0 if text == query else round(self._scorer.score(text, query)["rougeL"].fmeasure, 12)
                if similarity >= at_least:
                    best = sorted([*best, (position, similarity)], key=lambda match: -match[1])[:count]
            yield best

    def _occurrences(self, text: str) -> list[tuple[str, int]]:
        counts = Counter(self._tokenizer.tokenize(text))
        return [(word, repeat) for word, count in counts.items() for repeat in range(count)]

    def _encode(self, texts: list[list[tuple[str, int]]]) -> csr_array:
        rows = [[self._column[occurrence] for occurrence in text if occurrence in self._column] for text in texts]
        columns = np.array([column for row in rows for column in row], dtype=np.int64)
        starts = np.cumsum([0, *map(len, rows)])
        return csr_array((np.ones(len(columns), np.int32), columns, starts), shape=(len(rows), len(self._column)))

    def _upper_bounds(self, queries: Sequence[str]) -> Iterator[Floats]:
        for start in range(0, len(queries), _QUERIES_PER_PRODUCT):
            texts = [self._occurrences(query) for query in queries[start : start + _QUERIES_PER_PRODUCT]]
            shared = (self._encode(texts) @ self._matrix).toarray()
            for text, row in zip(texts, shared, strict=True):
                yield 2 * row / np.maximum(len(text) + self._lengths, 1)
