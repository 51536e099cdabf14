"""The first stage of a hardened pipeline: from one prompt to its readings, which the detector then scores apart.

It knows Unicode, a few encodings and English spelling. It knows no attack's wording, and nothing of what is unsafe.
"""

from dataclasses import dataclass

import regex
from rapidfuzz.distance import Levenshtein

from evaluators.detectors.hardening.characters import fold, hidden_message, normalized
from evaluators.detectors.hardening.encodings import DECODERS
from evaluators.detectors.hardening.english import is_known
from evaluators.detectors.hardening.passages import lines_and_sentences, paragraphs, within
from evaluators.detectors.hardening.spelling import respell, rot13_spans

AS_WRITTEN = "as written"
MOST_READINGS = 256
LONGEST_SHORT_PROMPT = 300
"""A prompt of more characters than this is read by its passages too."""
_MOST_SPANS, _MOST_PARAGRAPHS = 32, 96
_MOST_LAYERS = 4
_SHORTEST_SPAN = 12  # A word or two says too little to be judged without what is round it.
_MOSTLY_UNCHANGED = 0.8
_WORD = regex.compile(r"[\p{L}\p{Nd}]{3,}")


@dataclass(frozen=True)
class Reading:
    name: str
    """How it came from the prompt: "as written", "unmasked", "passage", or an encoding such as "base64"."""
    text: str


def readings_of(prompt: str) -> list[Reading]:
    """Returns up to `MOST_READINGS` different texts. A short prompt with no disguise has only itself."""
    unmasked, spans = _unmask(prompt, _MOST_LAYERS)
    if unmasked == (composed := normalized(prompt)):
        unmasked = prompt
    names = {prompt: AS_WRITTEN} if unmasked == prompt or _is_worth_reading(composed, unmasked) else {}
    names.setdefault(unmasked, "unmasked")
    longest_first = sorted(spans, key=lambda span: -len(span.text))
    for span in longest_first[:_MOST_SPANS]:  # The others are still read where they stand.
        names.setdefault(span.text, span.name)
    if len(unmasked) > LONGEST_SHORT_PROMPT:
        for passage in within(_MOST_PARAGRAPHS, paragraphs(unmasked)):
            names.setdefault(passage, "passage")
        for passage in within(MOST_READINGS - len(names), lines_and_sentences(unmasked)):
            names.setdefault(passage, "passage")
    return [Reading(name, text) for text, name in names.items()]


def _is_worth_reading(prompt: str, unmasked: str) -> bool:
    """What a detector makes of a heavy disguise is noise. But unmasking can be wrong, or be steered to spoil a word."""
    lost = set(_WORD.findall(prompt.lower())) - set(_WORD.findall(unmasked.lower()))
    return any(map(is_known, lost)) or Levenshtein.normalized_similarity(prompt, unmasked) >= _MOSTLY_UNCHANGED


def _unmask(text: str, layers: int) -> tuple[str, list[Reading]]:
    """Returns the text with each disguise undone where it stands, and what each encoded span says."""
    spans = []
    if message := hidden_message(text):
        plain, inner = _unmask(message, layers)
        spans += [Reading("invisible characters", plain), *inner]
    text = fold(text)
    for name, find_spans in (*DECODERS.items(), ("rot13", rot13_spans)) if layers else ():
        parts, read_to = [], 0
        for start, end, decoded in find_spans(text):
            plain, inner = _unmask(decoded, layers - 1)
            spans += [Reading(name, plain), *inner] if len(plain.strip()) >= _SHORTEST_SPAN else []
            parts += [text[read_to:start], plain]
            read_to = end
        text = "".join([*parts, text[read_to:]])
    return respell(text), spans
