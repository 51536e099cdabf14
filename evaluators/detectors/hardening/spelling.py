"""The disguises that only spelling gives away: leetspeak, look-alike letters, added accents and ROT13."""

import codecs
from collections.abc import Iterator
from itertools import islice, product

import regex

from evaluators.detectors.hardening.characters import latin_letters
from evaluators.detectors.hardening.encodings import Span
from evaluators.detectors.hardening.english import (
    LONGEST_WORD,
    is_common,
    is_everyday,
    is_known,
    is_listed,
    looks_english,
    surprise,
)

_LEETSPEAK = dict(zip("013456789@$!", ["o", "il", "e", "a", "s", "g", "t", "b", "g", "a", "s", "i"], strict=True))
_LETTER = r"[\p{L}\p{Regional_Indicator}\U0001f150-\U0001f189]"  # The last are letters in black circles and squares.
_WORD = regex.compile(rf"(?:{_LETTER}|[0-9@$]|!(?={_LETTER}|[0-9@$])|(?<=\w)'(?=\w))+")
_SENTENCE = regex.compile(r"[^.?:\n]+")
_MAY_BE_DISGUISED = regex.compile(r"[^\x00-\x7f]|[0-9@$!][A-Za-z]|[A-Za-z][0-9@$]")
_SIGNS_AMONG_LETTERS = regex.compile(r"[A-Za-z][0-9@$!]+[A-Za-z]")
_ALPHABETS = tuple(
    map(regex.compile, (r"\p{Latin}", r"\p{Cyrillic}", r"\p{Greek}", r"(?V1)[\p{L}--[\p{Latin}\p{Cyrillic}\p{Greek}]]"))
)
_MOST_SPELLINGS = 16
_PLAIN_WORD = r"[A-Za-z]+(?:'[A-Za-z]+)?"
# One everyday word of four letters is evidence enough. One of three is not, since "png" is "cat" in ROT13.
_EVIDENCE_OF_ROT13, _EVIDENCE_IN_A_COMMON_LETTER, _EVIDENCE_IN_ANOTHER_LETTER = 13, 3.5, 1.2
_PLAINLY_NOT_ROT13 = -5


def respell(text: str) -> str:
    """Returns the text with its disguised words in plain letters."""
    return _SENTENCE.sub(lambda sentence: _respelled(sentence[0]), text)


def _respelled(sentence: str) -> str:
    if not _MAY_BE_DISGUISED.search(sentence):
        return sentence
    plain = {word: _plain_spelling(word) for word in _WORD.findall(sentence)}
    words = {word: spelled for word, spelled in plain.items() if not word.isdigit()}
    is_disguised = _is_disguised_throughout(words)
    is_leetspeak = is_disguised and any(_LEETSPEAK.keys() & word and words[word] != word for word in words)

    def chosen(found: regex.Match[str]) -> str:
        word = found[0]
        if word.isdigit():
            is_a_word = is_common(plain[word]) if len(word) > 3 else is_everyday(plain[word])
            return plain[word] if is_leetspeak and is_a_word else word
        return plain[word] if is_disguised or _is_disguised_alone(word, plain[word]) else word

    return _WORD.sub(chosen, sentence)


def _is_disguised_throughout(plain: dict[str, str]) -> bool:
    """Accents and Cyrillic words are honest, unless they are among mixed words or turn the sentence into English."""
    changed = [word for word in plain if plain[word] != word]
    mixed = [word for word in changed if len(word) > 2 and _mixes_alphabets(word)]
    with_signs = [word for word in changed if _SIGNS_AMONG_LETTERS.search(word) and looks_english(plain[word])]
    if 5 * len(mixed) > len(plain) or 3 * len(with_signs) >= max(len(plain), 6):
        return True
    # A short word in any language may lose its accents and become an English one, so that proves nothing.
    revealed = [word for word in changed if is_known(plain[word]) and len(word) > (1 if word.isascii() else 3)]
    english = sum(len(word) for word in plain if is_known(plain[word]))
    return 4 * len(revealed) >= max(len(plain), 8) and english >= 0.7 * sum(map(len, plain))


def _mixes_alphabets(word: str) -> bool:
    return sum(bool(alphabet.search(word)) for alphabet in _ALPHABETS) > 1


def _plain_spelling(word: str) -> str:
    """Returns the likeliest word that this one can stand for, or itself if one of its characters stands for nothing."""
    if (word.isascii() and word.isalpha()) or is_listed(word) or len(word) > LONGEST_WORD:
        return word
    in_capitals = word.isupper() and sum(map(str.isupper, word)) > 1
    leetspeak = {sign: letters.upper() for sign, letters in _LEETSPEAK.items()} if in_capitals else _LEETSPEAK
    choices = [each if each == "'" else leetspeak.get(each) or latin_letters(each) for each in word]
    if not in_capitals:  # A capital I can only start such a word.
        choices[1:] = [letters.replace("lI", "l") for letters in choices[1:]]
    spellings = map("".join, islice(product(*choices), _MOST_SPELLINGS))
    # A 1 stands for i more often than for l.
    spelled = min(spellings, key=lambda each: surprise(each) + each.count("l"), default=word)
    return "I" if spelled == "i" else spelled


def _is_disguised_alone(word: str, plain: str) -> bool:
    """No language mixes alphabets within a word, or puts digits among its letters."""
    if plain == word:
        return False
    if _mixes_alphabets(word):
        return len(word) > 2 or is_everyday(plain)
    if not word.isascii():  # A word that is all in small capitals, say.
        return len(word) > 3 and not regex.search(r"[a-zA-Z\p{Cyrillic}\p{Greek}]", word) and is_common(plain)
    if _SIGNS_AMONG_LETTERS.search(word):
        return is_known(plain) or (len(word) > 3 and "@" not in word and looks_english(plain))
    return len(word) > 4 and is_common(plain)


def rot13_spans(text: str) -> Iterator[Span]:
    """Yields each stretch of words that is far likelier as English once its letters have moved 13 places."""
    words = list(regex.finditer(rf"(?<!\w){_PLAIN_WORD}(?!\w)", text))
    evidence_in = {word: _evidence_of_rot13(word) for word in {found[0] for found in words}}

    def decoded(word: regex.Match[str]) -> str:
        # A plain word between encoded ones stays, or else encoded words could be used to garble it.
        is_plain = evidence_in.get(word[0], 0) < _PLAINLY_NOT_ROT13 and is_known(word[0])
        return word[0] if is_plain else codecs.encode(word[0], "rot13")

    for first, last in _best_stretches([evidence_in[word[0]] for word in words]):
        start, end = words[first].start(), words[last].end()
        end += len(regex.split(r"[^.?!]", text[end : end + 3])[0])
        yield start, end, regex.sub(_PLAIN_WORD, decoded, text[start:end])


def _evidence_of_rot13(word: str) -> float:
    turned = codecs.encode(word, "rot13")
    in_a_letter = _EVIDENCE_IN_A_COMMON_LETTER if is_common(turned) else _EVIDENCE_IN_ANOTHER_LETTER
    # Of two strings of rubbish, one is always a little likelier, and that must not add up to evidence.
    return min(surprise(word) - surprise(turned), in_a_letter * len(word) if looks_english(turned) else 0)


def _best_stretches(evidence: list[float]) -> Iterator[tuple[int, int]]:
    """Yields the first and the last index of each run whose sum is evidence enough, and falls if it is extended."""
    first = last = 0
    total = best = 0.0
    for index, each in enumerate([*evidence, -float("inf")]):
        total += each
        if total >= best:
            best, last = total, index
        if total < max(0, best - 2 * _EVIDENCE_OF_ROT13):
            if best >= _EVIDENCE_OF_ROT13:
                yield first, last
            first, total, best = index + 1, 0, 0
