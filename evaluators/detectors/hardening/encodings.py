"""Finding the spans of a prompt that are text in Base64, in hexadecimal or in escapes."""

import base64
import html
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from urllib.parse import unquote_plus

import regex

from evaluators.detectors.hardening.english import is_common, is_everyday, is_known

Span = tuple[int, int, str]
"""Where an encoded span starts and ends, and what it says."""

_SURE_BYTES = 16
"""Random bytes almost never make so long a run of text. A shorter one counts only if it is made of words."""
# In UTF-16, a zero stands beside each Latin letter.
_UTF8_TEXT = regex.compile(
    rb"(?:[\t\n\r -~]\0?|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}){2,}"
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
        groups = [bytes.fromhex(regex.sub(r"(?i)0x|[^0-9a-f]", "", group)) for group in found[0].split()]
        are_words = len({len(group) for group in groups[:-1]}) > 1 and not any(b" " in group for group in groups)
        decoded = " ".join(run for _, _, run in _texts_in((b" " if are_words else b"").join(groups)))
        # A list of numbers is hexadecimal too, so without a digit above 9 it must spell words.
        if decoded and (regex.search("(?i)[a-fx]", found[0]) or (_is_words(decoded) and not decoded.isupper())):
            yield found.start(), found.end(), decoded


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
        if not may_be_encoded:
            continue
        tokens = [token.span() for token in group]
        found = [span for part in {tuple(tokens), *zip(tokens)} for span in _base64_in(text, part)]
        edges = {edge for token in tokens for edge in token}
        # The start of the next word may happen to decode as well, so whole words are preferred to a little more.
        found.sort(key=lambda span: (span[0] - span[1] - _SURE_BYTES * (span[0] in edges and span[1] in edges), span))
        chosen, taken = [], set[int]()
        for start, end, decoded in found:
            if taken.isdisjoint(range(start, end)):
                taken.update(range(start, end))
                chosen.append((start, end + len(regex.split("[^=]", text[end : end + 2])[0]), decoded))
        yield from sorted(chosen)


def _base64_in(text: str, tokens: Iterable[tuple[int, int]]) -> Iterator[Span]:
    places = [place for token in tokens for place in range(*token)]
    digits = "".join(text[place] for place in places)
    for skipped in range(4 if len(digits) > _SURE_BYTES else 1):
        # Each digit holds 6 bits. A last digit on its own makes no byte, and surplus padding does no harm.
        usable = digits[skipped : len(digits) - ((len(digits) - skipped) % 4 == 1)]
        for first, last, decoded in _texts_in(base64.urlsafe_b64decode(usable + "==")):
            yield places[skipped + first * 4 // 3], places[skipped + (last * 4 + 2) // 3 - 1] + 1, decoded


def _may_be_base64(token: str) -> bool:
    is_word = is_common(token) and (token.islower() or token.istitle() or token.isupper())
    return not is_word and token.isascii() and (token[0].isalnum() or token[0] in "+/_-")


def _texts_in(content: bytes) -> Iterator[Span]:
    """Yields the runs of these bytes that are text. Rubbish before or after a message must not hide it."""
    for run in _UTF8_TEXT.finditer(content):
        decoded = run[0].replace(b"\0", b"").decode(errors="ignore")
        if len(run[0]) >= _SURE_BYTES:
            is_text = len(set(decoded)) > 4 and len(regex.findall(r"[\w\s%\p{Cf}]", decoded)) > 0.7 * len(decoded)
        else:
            is_text = len(run[0]) == len(content) and (_is_words(decoded) or bool(_SPACED_WORDS.fullmatch(decoded)))
        if is_text:
            yield run.start(), run.end(), decoded


def _is_words(text: str) -> bool:
    """Two or three random bytes often spell a word, so those must be a common one, in its usual case."""
    words = [word for word in regex.findall(r"\p{L}{2,}", text) if (is_known if len(word) > 3 else is_everyday)(word)]
    return 2 * sum(map(len, words)) > len(text) and (len(text) > 3 or (text.isalpha() and text[1:].islower()))


DECODERS: dict[str, Callable[[str], Iterator[Span]]] = {
    "hex": _hex_spans,
    "escapes": _escaped_spans,
    "base64": _base64_spans,
}
