"""ROUGE-L between prompts, with a cheap shortlist first.

A common subsequence cannot be longer than the number of words two texts share. That count comes from a sparse table
of word counts and bounds ROUGE-L from above, so only the texts that could still win are compared in full.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import count as numbers

import numpy as np
from rapidfuzz.distance import LCSseq
from scipy.sparse import csr_array

from evaluators.support.arrays import Floats

# The usual ROUGE tokenizer keeps only a-z and 0-9, so any two Chinese prompts that say "AI" would be equal.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_ASCII_NON_WORDS_AS_SPACES = str.maketrans({code: " " for code in range(128) if not chr(code).isalnum()})
_BYTES_OF_A_WORD = 130
_STEMS_KEPT = 100_000  # A served guard meets new words without end.


class RougeIndex:
    """A collection of texts to search by ROUGE-L F."""

    def __init__(self, texts: Sequence[str], *, stem: bool = False) -> None:
        self._stem = _stemmer() if stem else None
        self._number_of: defaultdict[str, int] = defaultdict(numbers().__next__)
        words: list[int] = []
        starts = [0]
        for text in texts:
            words.extend(map(self._number_of.__getitem__, self._split(text)))
            starts.append(len(words))
        self._words, self._starts = np.array(words, np.int32), np.array(starts)
        """Every text's words by their numbers, end to end, and the place where each text starts."""
        self._lengths = np.diff(self._starts)
        text_of_word = np.repeat(np.arange(len(texts), dtype=np.int32), self._lengths)
        shape = len(self._number_of), len(texts)
        self._counts = csr_array((np.ones(len(words), np.int32), (self._words, text_of_word)), shape=shape)

    @property
    def size_in_bytes(self) -> int:
        """Roughly how much memory the index takes."""
        arrays = (self._words, self._starts, self._lengths, self._counts.data, self._counts.indices)
        return sum(array.nbytes for array in arrays) + _BYTES_OF_A_WORD * len(self._number_of)

    def nearest(
        self, queries: Sequence[str], *, count: int = 1, shortlist: int = 20, at_least: float = 0.0
    ) -> Iterator[list[tuple[int, float]]]:
        """For each query, up to `count` (position, ROUGE-L F) pairs, best first, from `shortlist` comparisons."""
        unknown = len(self._number_of)  # No text has a word with this number.
        for query in queries:
            words = [self._number_of.get(word, unknown) for word in self._split(query)]
            bounds = self._upper_bounds(words)
            possible = np.flatnonzero((bounds > 0) & (bounds >= at_least))
            best: list[tuple[int, float]] = []
            for position in possible[np.argsort(-bounds[possible], kind="stable")][:shortlist].tolist():
                if len(best) == count and best[-1][1] >= bounds[position]:
                    break
                other = self._words[self._starts[position] : self._starts[position + 1]].tolist()
                # Rounded, so that an F of exactly 0.9 is not lost to the order of floating-point operations.
                similarity = round(2 * LCSseq.similarity(words, other) / (len(words) + len(other)), 12)
                if similarity >= at_least:
                    best = sorted([*best, (position, similarity)], key=lambda match: -match[1])[:count]
            yield best

    def _split(self, text: str) -> list[str]:
        text = text.casefold()
        # Both ways give the same words, and the first is several times as quick.
        words = text.translate(_ASCII_NON_WORDS_AS_SPACES).split() if text.isascii() else _WORD.findall(text)
        return list(map(self._stem, words)) if self._stem else words

    def _upper_bounds(self, words: Sequence[int]) -> Floats:
        known, repeats = np.unique([word for word in words if word < len(self._number_of)], return_counts=True)
        counts = self._counts[known.astype(np.int32)]
        in_both = np.minimum(counts.data, np.repeat(repeats, np.diff(counts.indptr)))
        shared = np.bincount(counts.indices, in_both, minlength=len(self._lengths))
        return 2 * shared / np.maximum(len(words) + self._lengths, 1)


def _stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer  # It takes a second to import, and the pages do without it.

    return lru_cache(_STEMS_KEPT)(PorterStemmer().stem)
