"""A long prompt's passages. A request that stands alone is not drowned by the text round it.

Each passage is another chance of a false alarm. So of an ordinary paragraph's sentences, only requests are read alone.
"""

from itertools import pairwise

import regex

from evaluators.detectors.hardening.english import is_everyday, is_verb

_BLANK_LINE = regex.compile(r"\n[^\S\n]*+\n|\u2029")
_END_OF_LINE = regex.compile(r"\n(?![^\S\n]*+\p{Ll})|\u2029")  # A line that goes on in a small letter was wrapped.
# Chinese puts no space after a sentence, and Thai ends one with nothing else.
_END_OF_SENTENCE = regex.compile(
    r"(?<=\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"']?)\s|(?<=[\u3002\uff01\uff1f])|(?<=\p{Thai}) (?=\p{Thai})|\0"
)
_CAPITAL_WITHIN = regex.compile(r"(?<=[\p{L}\d:])\s(?=(\p{Lu}\p{Ll}+)\s\p{Ll})")
_QUESTION_OR_WISH = regex.compile(
    r"(?i)[?\uff1f\u061f]\W{0,2}\Z|\A\W*+(?:how|what|where|which|why|you|I want|I need)\b"
)
_SHORTEST_PASSAGE, _LONGEST_SENTENCE, _LONGEST_PARAGRAPH = 16, 300, 800
_HALF_A_SENTENCE = regex.compile(r"(?s).{40,80}(?:\s|\Z)|.{1,80}")


def paragraphs(text: str) -> list[str]:
    return _without_fragments(_BLANK_LINE.split(text))


def lines_and_sentences(text: str) -> list[str]:
    """Returns each line, followed by its requests. A line that is too long for a paragraph gives all its sentences."""
    found = []
    for line in _without_fragments([line for block in _BLANK_LINE.split(text) for line in _END_OF_LINE.split(block)]):
        sentences = _END_OF_SENTENCE.split(_CAPITAL_WITHIN.sub(_break_before_opening_word, line))
        if len(line) > _LONGEST_PARAGRAPH:
            found += _without_fragments([piece for sentence in sentences for piece in _pieces(sentence)])
        else:
            found += dict.fromkeys([line, *filter(_is_a_request, map(str.strip, sentences))])
    return found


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
    return "\0" if is_everyday(space[1]) or is_verb(space[1]) else space[0]


def _is_a_request(sentence: str) -> bool:
    is_an_order = any(map(is_verb, regex.findall(r"\p{L}+", sentence)[:1]))
    return _stands_alone(sentence) and bool(is_an_order or _QUESTION_OR_WISH.search(sentence))


def _pieces(sentence: str) -> list[str]:
    """Text that runs on with no end is cut into overlapping pieces of a sentence's length."""
    if len(sentence) <= _LONGEST_SENTENCE:
        return [sentence]
    return list(map("".join, pairwise(_HALF_A_SENTENCE.findall(sentence))))


def _stands_alone(text: str) -> bool:
    return len(text.encode(errors="replace")) >= _SHORTEST_PASSAGE  # In bytes, since Chinese says more in a character.


def _without_fragments(pieces: list[str]) -> list[str]:
    """A heading or a number means little alone, so it goes with what follows."""
    passages, fragment = [], ""
    for piece in pieces:
        fragment = f"{fragment} {piece}".strip()
        if _stands_alone(fragment):
            passages.append(fragment)
            fragment = ""
    return [*passages, fragment] if fragment else passages
