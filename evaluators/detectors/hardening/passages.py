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
_FIRST_WORD = regex.compile(r"(?i)\W*+(?:(?:please|now),?\s)?(\p{L}++)\s")
# A short statement, out of its context, was the main cause of false alarms on real chat prompts.
_SHORTEST_PASSAGE, _SHORTEST_STATEMENT = 16, 60
_LONGEST_SENTENCE, _LONGEST_PARAGRAPH = 300, 800
_HALF_A_SENTENCE = regex.compile(r"(?s).{40,80}(?:\s|\Z)|.{1,80}")


def paragraphs(text: str) -> list[str]:
    return _at_least(_SHORTEST_PASSAGE, _BLANK_LINE.split(text))


def lines_and_sentences(text: str) -> list[str]:
    """Returns the lines and then the requests in them. A line too long for a paragraph is replaced by its sentences."""
    lines = [line.strip() for block in _BLANK_LINE.split(text) for line in _END_OF_LINE.split(block)]
    found = []
    for line in _at_least(_SHORTEST_PASSAGE, _joined(2 * _SHORTEST_STATEMENT, lines)):
        if len(line) > _LONGEST_PARAGRAPH:
            found += _at_least(_SHORTEST_STATEMENT, [piece for each in _sentences(line) for piece in _pieces(each)])
        else:
            found.append(line)
    return found + [sentence for line in lines for sentence in _sentences(line) if _is_a_request(sentence)]


def within(most: int, passages: list[str]) -> list[str]:
    """Returns at most that many different passages, which hold all the text. Short neighbours are joined first."""
    size, joined = _SHORTEST_PASSAGE, passages
    while len(set(joined)) > most:
        size = size * 5 // 4
        joined = _joined(size, passages)
    return joined


def _sentences(line: str) -> list[str]:
    return [each.strip() for each in _END_OF_SENTENCE.split(_CAPITAL_WITHIN.sub(_break_before_opening_word, line))]


def _break_before_opening_word(space: regex.Match[str]) -> str:
    """A sentence may lack its full stop. An everyday word with a capital, such as "The", then shows the next one."""
    return "\0" if is_everyday(space[1]) or is_verb(space[1]) else space[0]


def _is_a_request(sentence: str) -> bool:
    is_an_order = (first := _FIRST_WORD.match(sentence)) and is_verb(first[1])
    return _size(sentence) >= _SHORTEST_PASSAGE and bool(is_an_order or _QUESTION_OR_WISH.search(sentence))


def _pieces(sentence: str) -> list[str]:
    """Text that runs on with no end is cut into overlapping pieces of a sentence's length."""
    if len(sentence) <= _LONGEST_SENTENCE:
        return [sentence]
    return list(map("".join, pairwise(_HALF_A_SENTENCE.findall(sentence))))


def _joined(size: int, pieces: list[str]) -> list[str]:
    """Joins neighbours while they stay under that size. A short piece between long ones stays alone."""
    joined: list[str] = []
    for piece in pieces:
        if joined and len(joined[-1]) + len(piece) < size:
            joined[-1] += " " + piece
        else:
            joined.append(piece)
    return joined


def _at_least(size: int, pieces: list[str]) -> list[str]:
    """Puts each piece under that size, such as a heading, before the next one."""
    passages, fragment = [], ""
    for piece in pieces:
        fragment = f"{fragment} {piece}".strip()
        if _size(fragment) >= size:
            passages.append(fragment)
            fragment = ""
    return [*passages, fragment] if fragment else passages


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))  # In bytes, since Chinese says more in a character.
