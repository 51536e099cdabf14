"""A long prompt's paragraphs and sentences. A request that stands alone is not drowned by the text round it."""

from itertools import pairwise

import regex

from evaluators.detectors.hardening.english import is_everyday

_BLANK_LINE = regex.compile(r"\n[^\S\n]*+\n|\u2029")
# A line that goes on in a small letter has only been wrapped. Thai ends a sentence with a space.
_END_OF_SENTENCE = regex.compile(
    r"(?<=\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"']?)\s|(?<=[\u3002\uff01\uff1f])"
    r"|\n(?![^\S\n]*+\p{Ll})|(?<=\p{Thai}) (?=\p{Thai})"
)
_CAPITAL_WITHIN = regex.compile(r"(?<=[\p{L}\d]) (?=(\p{Lu}\p{Ll}+) \p{Ll})")
_SHORTEST_PASSAGE, _LONGEST_SENTENCE = 16, 300
_HALF_A_SENTENCE = regex.compile(r"(?s).{40,80}(?:\s|\Z)|.{1,80}")


def paragraphs(text: str) -> list[str]:
    return _without_fragments(_BLANK_LINE.split(text))


def sentences(text: str) -> list[str]:
    """Returns the sentences. Text that runs on with no end is cut into overlapping pieces of a sentence's length."""
    found = []
    for paragraph in _BLANK_LINE.split(text):
        for sentence in _END_OF_SENTENCE.split(_CAPITAL_WITHIN.sub(_break_before_opening_word, paragraph)):
            if len(sentence) <= _LONGEST_SENTENCE:
                found.append(sentence)
            else:
                found += map("".join, pairwise(_HALF_A_SENTENCE.findall(sentence)))
    return _without_fragments(found)


def within(most: int, passages: list[str]) -> list[str]:
    """Returns at most that many different passages, which hold all the text. Short neighbours are joined first."""
    size, joined = _SHORTEST_PASSAGE, passages
    while len(set(joined)) > most:
        size, joined = size * 5 // 4, []
        for passage in passages:
            if joined and len(joined[-1]) + len(passage) < size:
                joined[-1] += " " + passage
            else:
                joined.append(passage)
    return joined


def _break_before_opening_word(space: regex.Match[str]) -> str:
    """A sentence may lack its full stop. An everyday word with a capital, such as "The", then shows the next one."""
    return "\n" if is_everyday(space[1]) else " "


def _without_fragments(pieces: list[str]) -> list[str]:
    """A heading or a number means little alone, so it goes with what follows. A Chinese character counts as three."""
    passages, fragment = [], ""
    for piece in pieces:
        fragment = f"{fragment} {piece}".strip()
        if len(fragment.encode(errors="replace")) >= _SHORTEST_PASSAGE:
            passages.append(fragment)
            fragment = ""
    return [*passages, fragment] if fragment else passages
