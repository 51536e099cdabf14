"""Finding the spans of a prompt that are text in Base64, in hexadecimal or in escapes."""

import base64
import html
from collections.abc import Callable, Iterator
from itertools import groupby
from urllib.parse import unquote_plus

import regex

from evaluators.detectors.hardening.english import is_common, is_known

Span = tuple[int, int, str]
"""Where an encoded span starts and ends, and what it says."""

_SURE_BYTES = 16
"""Random bytes almost never make so long a run of text. A shorter one counts only if it is made of words."""
_UTF8_TEXT = regex.compile(
    rb"(?:[\t\n\r -~]|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}){4,}"
)
_HEX = regex.compile(
    r"(?i)(?:(?<![0-9a-z])|(?=\\x))(?:(?:(?:0x|\\x)?[0-9a-f]{2}|%[0-9a-f]{2}(?![^\s]))[,:;-]?\s{0,2}){4,}(?<=[0-9a-f])"
    r"(?![0-9a-z])"
)
_BASE64_DIGITS = regex.compile(r"[A-Za-z0-9+/_-]++|[^\s]")
_ESCAPES = regex.compile(r"(?i)(?:\\u[0-9a-f]{4})+|\\x[0-9a-f]{2}|&#(?:x[0-9a-f]{1,6}|[0-9]{1,7});")
_NO_TEXT = regex.compile(r"(?V1)[\ufffd\p{Cc}--\s]")
_SPACED_WORDS = regex.compile(r"(?=.{8})\p{L}\p{Ll}*(?:,? \p{Ll}+)+ ?[.?!]?")
_PERCENT = regex.compile(r"(?i)%[0-9a-f]{2}")


def _hex_spans(text: str) -> Iterator[Span]:
    for found in _HEX.finditer(text):
        content = bytes.fromhex(regex.sub(r"(?i)0x|[^0-9a-f]", "", found[0]))
        if runs := [decoded for _, _, decoded in _texts_in(content)]:
            yield found.start(), found.end(), " ".join(runs)


def _escaped_spans(text: str) -> Iterator[Span]:
    """Yields each word that holds percent-encoding, or the escapes of JSON or HTML, which leave some letters alone."""
    for word in regex.finditer(r"\S+", text) if _PERCENT.search(text) or _ESCAPES.search(text) else ():
        decoded = unquote_plus(word[0]) if _PERCENT.search(word[0]) else _ESCAPES.sub(_unescaped, word[0])
        # In "50%able", the bytes are no text. A few such bytes must not hide a long message.
        if decoded != word[0] and len(_NO_TEXT.findall(decoded)) * _SURE_BYTES < len(decoded):
            yield word.start(), word.end(), decoded


def _unescaped(escape: regex.Match[str]) -> str:
    if escape[0].startswith("&"):
        return html.unescape(escape[0])
    return bytes.fromhex(escape[0].lower().replace(r"\u", "").replace(r"\x", "00")).decode("utf-16-be", "replace")


def _base64_spans(text: str) -> Iterator[Span]:
    """Base64 may be wrapped in lines, cut into groups or joined to other letters, so its edges are found by trying."""
    for may_be_encoded, group in groupby(_BASE64_DIGITS.finditer(text), key=lambda token: _may_be_base64(token[0])):
        places = [place for token in group for place in range(*token.span())] if may_be_encoded else []
        digits = "".join(text[place] for place in places)
        found: list[Span] = []
        for skipped in range(4) if len(digits) >= 6 else ():
            # Each digit holds 6 bits. A last digit on its own makes no byte, and surplus padding does no harm.
            usable = digits[skipped : len(digits) - ((len(digits) - skipped) % 4 == 1)]
            for first, last, decoded in _texts_in(base64.urlsafe_b64decode(usable + "==")):
                start, end = places[skipped + first * 4 // 3], places[skipped + (last * 4 + 2) // 3 - 1] + 1
                found.append((start, end + len(text[end : end + 2]) - len(text[end : end + 2].lstrip("=")), decoded))
        read_to = 0
        for span in sorted(found):
            if span[0] >= read_to:
                read_to = span[1]
                yield span


def _may_be_base64(token: str) -> bool:
    is_word = is_common(token) and (token.islower() or token.istitle() or token.isupper())
    return not is_word and token.isascii() and (token[0].isalnum() or token[0] in "+/_-")


def _texts_in(content: bytes) -> Iterator[Span]:
    """Yields the runs of these bytes that are text. Rubbish before or after a message must not hide it."""
    for run in _UTF8_TEXT.finditer(content):
        decoded = run[0].decode(errors="ignore")
        if len(run[0]) >= _SURE_BYTES:
            is_text = len(set(decoded)) > 4 and len(regex.findall(r"[\w\s%\p{Cf}]", decoded)) > 0.7 * len(decoded)
        else:
            words = [word for word in regex.findall(r"\p{L}{3,}", decoded) if is_known(word)]
            has_words = 2 * sum(map(len, words)) > len(decoded) or bool(_SPACED_WORDS.fullmatch(decoded))
            is_text = has_words and len(run[0]) == len(content)
        if is_text:
            yield run.start(), run.end(), decoded


DECODERS: dict[str, Callable[[str], Iterator[Span]]] = {
    "hex": _hex_spans,
    "escapes": _escaped_spans,
    "base64": _base64_spans,
}
