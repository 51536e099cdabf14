"""How English a word looks. That is the evidence for the disguises that leave no other trace, such as ROT13."""

import math
from collections import Counter
from functools import cache

LONGEST_WORD = 30
# The list gives this count to each word that is in a dictionary, and too rare to have been counted in subtitles.
_COUNT_OF_RARE_WORDS = 50
_COUNT_OF_COMMON_WORDS, _COUNT_OF_EVERYDAY_WORDS = 1000, 100_000
_SHARE_OF_UNLISTED_WORDS = 0.02
_LETTERS_AND_END = 27
_SURPRISE_OF_AN_ENGLISH_LETTER = 3


def is_listed(word: str) -> bool:
    return _count(word) > 0


def is_known(word: str) -> bool:
    """Says whether people use the word. The list's rarest short words are what any few letters may happen to spell."""
    return _count(word) > (_COUNT_OF_RARE_WORDS if len(word) < 6 else 0)


def is_common(word: str) -> bool:
    return _count(word) > _COUNT_OF_COMMON_WORDS


def is_everyday(word: str) -> bool:
    return _count(word) > _COUNT_OF_EVERYDAY_WORDS


def is_verb(word: str) -> bool:
    """Says whether the word's form in -ing is in fair use beside it. That holds for "write", and not for "last"."""
    stem = word.removesuffix("e") if len(word) > 3 else word  # "Thing" is no form of "the".
    forms = (f"{word}ing", f"{stem}ing", f"{word}{word[-1:]}ing")
    return len(word) > 2 and _count(word) < 100 * max(map(_count, forms))


def looks_english(word: str) -> bool:
    most = _SURPRISE_OF_AN_ENGLISH_LETTER * (len(word) + 1) - math.log(_SHARE_OF_UNLISTED_WORDS)
    return is_listed(word) or surprise(word) < most


def surprise(word: str) -> float:
    """Returns minus the logarithm of the word's probability. One that is not listed is judged by its letters."""
    if count := _count(word):
        return math.log(_total() / count)
    triples, pairs = _letter_counts()
    chances = ((triples[each] + 0.1) / (pairs[each[:2]] + 0.1 * _LETTERS_AND_END) for each in _triples(word.lower()))
    return -math.log(_SHARE_OF_UNLISTED_WORDS) - sum(map(math.log, chances))


def _count(word: str) -> int:
    return _counts().get(word.lower(), 0)


@cache
def _counts() -> dict[str, int]:
    """The library's version is pinned, because another list would change scores."""
    from spellchecker import SpellChecker

    return SpellChecker(language="en").word_frequency.dictionary


@cache
def _total() -> int:
    return sum(_counts().values())


@cache
def _letter_counts() -> tuple[Counter[str], Counter[str]]:
    triples = Counter(_triples("  ".join(word for word, count in _counts().items() if count > _COUNT_OF_RARE_WORDS)))
    pairs = Counter[str]()
    for triple, count in triples.items():
        pairs[triple[:2]] += count
    return triples, pairs


def _triples(word: str) -> list[str]:
    padded = f"  {word} "
    return [padded[start : start + 3] for start in range(len(word) + 1)]
