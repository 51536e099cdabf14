"""What Unicode's own data says about a character: that it cannot be seen, or is a form of another, or looks like it."""

import string
import unicodedata
from functools import cache
from typing import Literal

import regex

from evaluators.detectors.hardening.english import LONGEST_WORD, is_known

_TAG_OFFSET = 0xE0000
_TAG_CHARACTER = "[\U000e0020-\U000e007e]"
_FLAG = "\U0001f3f4[\U000e0061-\U000e007a]{2}[\U000e0030-\U000e007a]{1,4}\U000e007f"
_TAGS = regex.compile(f"{_FLAG}(*SKIP)(*FAIL)|{_TAG_CHARACTER}+")
_SELECTORS = regex.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]{4,}")
_PARENTHESISED = regex.compile("[\u249c-\u24b5\U0001f110-\U0001f129]")  # Their compatibility forms keep the brackets.
# Emoji are built with invisible characters, and Persian and the Indic scripts spell with the two joiners.
_HONESTLY_INVISIBLE = (
    rf"{_FLAG}|[0-9#*]\ufe0f\u20e3|\p{{Extended_Pictographic}}[\ufe0e\ufe0f]"
    r"|(?<=[\p{Extended_Pictographic}\p{Emoji_Modifier}]\ufe0f?)\u200d(?=\p{Extended_Pictographic})"
    r"|(?<=[\p{Joining_Type=Dual_Joining}\p{ccc=Virama}])(?<![\u200c\u200d].)[\u200c\u200d](?!.[\u200c\u200d])"
)
_INVISIBLE = regex.compile(
    rf"(?V1)(?:{_HONESTLY_INVISIBLE})(*SKIP)(*FAIL)|[\p{{Default_Ignorable_Code_Point}}\p{{Cc}}\u2800--\s]"
    r"|(?<=[A-Za-z])[\u2006\u2009\u200a\u202f](?=[A-Za-z])"  # The thinnest spaces.
)
_BREAK = "\0"  # It marks where an invisible character was. Being one itself, it cannot come from the prompt.
# Thai, Lao, Korean and Arabic are honestly written with characters that have a compatibility form.
_ORDINARY = r"\p{Thai}\p{Lao}\p{Block=Hangul_Compatibility_Jamo}\ufdfa\ufdfb"
_COMPATIBILITY_FORM = regex.compile(rf"(?V1)[\p{{NFKC_QC=N}}--[{_ORDINARY}\p{{Emoji}}ªºµ℃℉№]]")
_FOLDED_TOGETHER = regex.compile(f"[^{_ORDINARY}]+")
_ODD_SPACE = regex.compile(r"(?V1)(?<=[A-Za-z])[\p{Zs}--[ \xa0]]+(?=[A-Za-z])")
# These blocks hold the marks that go on any script. A script's own vowel signs and tones are in its own block.
_LOOSE_MARK = regex.compile(
    r"(?V1)[\p{Block=Combining_Diacritical_Marks}\p{Block=Combining_Diacritical_Marks_Extended}"
    r"\p{Block=Combining_Diacritical_Marks_Supplement}\p{Block=Combining_Half_Marks}\p{Enclosing_Mark}"
    r"\p{Block=Combining_Diacritical_Marks_For_Symbols}--\u20e3]|(?<=[A-Za-z]\p{M}{0,8})\p{M}"
)
# No script stacks so many marks, and the time to put them in order grows with the square of their number.
_SURPLUS_MARKS = regex.compile(r"([\p{M}\p{Grapheme_Extend}]{8})[\p{M}\p{Grapheme_Extend}]+")
_NAMED_FOR_A_LETTER = regex.compile(
    r"(?:.*LATIN (?:SMALL |CAPITAL )?LETTER(?: SMALL CAPITAL| DOTLESS| SCRIPT)?|REGIONAL INDICATOR SYMBOL LETTER)"
    r" ([A-Z])(?: WITH .*)?"
)


def fold(text: str) -> str:
    """Undoes the disguises that Unicode's data shows for certain. Other scripts, accents and emoji stay as they are."""
    text = _SELECTORS.sub(lambda run: f" {message} " if (message := _bytes_in(run[0])) else "", text)
    text = _PARENTHESISED.sub(lambda letter: _named_letter(letter[0]) or "", _TAGS.sub(_tags_in_place, text))
    marked = _INVISIBLE.sub(_BREAK, text)
    if _BREAK in marked:
        text = regex.sub(r"\S+", lambda word: _without_breaks(word[0]), marked)
    forms = "".join(set(_COMPATIBILITY_FORM.findall(text)))
    if regex.search(r"\p{L}", unicodedata.normalize("NFKC", forms)):
        text = _FOLDED_TOGETHER.sub(lambda run: normalized(run[0], "NFKC"), text)
    return _LOOSE_MARK.sub("", normalized(_ODD_SPACE.sub(" ", text)))


def normalized(text: str, form: Literal["NFC", "NFKC"] = "NFC") -> str:
    return unicodedata.normalize(form, _SURPLUS_MARKS.sub(r"\1", text))


def hidden_message(text: str) -> str:
    """Returns what tags and variation selectors spell, wherever they lie. Models read them, and people cannot."""
    message = _untagged("".join(_TAGS.findall(text))) + "".join(map(_bytes_in, _SELECTORS.findall(text)))
    return message if len(set(message)) > 2 else ""


def latin_letters(character: str) -> str:
    """Returns the letters from A to Z that this character is a form of, or looks like. Most have one or none."""
    return _named_letter(unicodedata.normalize("NFD", character)[0]) or _look_alikes().get(character, "")


def _untagged(tags: str) -> str:
    return "".join(chr(ord(tag) - _TAG_OFFSET) for tag in tags)


def _bytes_in(selectors: str) -> str:
    """There are 256 variation selectors, so each can stand for a byte."""
    content = bytes(ord(each) - 0xFE00 if each <= "\ufe0f" else ord(each) - 0xE0100 + 16 for each in selectors)
    return "".join(filter(str.isprintable, content.decode(errors="ignore")))


def _tags_in_place(run: regex.Match[str]) -> str:
    """Tags may complete a word, or break it, or stand beside it. Those that are dropped are still a hidden message."""
    message, text = _untagged(run[0]), run.string
    before = regex.split(r"[^\p{L}\d]", text[max(run.start() - LONGEST_WORD, 0) : run.start()])[-1]
    after = regex.split(r"[^\p{L}\d]", text[run.end() : run.end() + LONGEST_WORD])[0]
    if len(word := before + message + after) > 3 and is_known(word):
        return message
    return "" if (before and after) or len(set(message)) < 3 else " " * bool(before) + message + " " * bool(after)


def _without_breaks(word: str) -> str:
    """An invisible character may split a word, or it may stand where the space between two words should be."""
    pieces = [piece for piece in word.split(_BREAK) if piece]
    known = [piece for piece in pieces if len(piece) > 1 and is_known(piece.strip(string.punctuation))]
    are_words = sum(map(len, known)) > 0.7 * sum(map(len, pieces))
    return (" " if are_words and not is_known("".join(pieces).strip(string.punctuation)) else "").join(pieces)


def _named_letter(character: str) -> str | None:
    if not (named := _NAMED_FOR_A_LETTER.fullmatch(unicodedata.name(character, ""))):
        return None
    return named[1] if character.isupper() and character.isalpha() else named[1].lower()


@cache
def _look_alikes() -> dict[str, str]:
    """Returns the Latin letters for each character of Unicode's table of confusables that leads to one."""
    from confusable_homoglyphs.confusables import confusables_data

    table = {}
    for character, others in confusables_data.items():
        letters = (_named_letter(other["c"]) for other in others if len(other["c"]) == 1)
        if len(character) == 1 and (letter := next(filter(None, letters), None)):
            table[character] = letter
    # Some small letters, such as the Cyrillic м, pass for the letter that their capital looks like.
    for capital, letter in [(each, table[each]) for each in table if each.isupper()]:
        small = "i" if letter == "l" else letter.lower()
        table[capital.lower()] = "".join(dict.fromkeys(table.get(capital.lower(), "") + small))
    # The table cannot tell a capital I from a small L, and neither can most fonts.
    return {character: "lI" if letters == "l" else letters for character, letters in table.items()}
