"""Which unlabelled prompts a label would teach most about."""

from collections.abc import Sequence
from itertools import chain, zip_longest

from evaluators.benchmarks.sources.own_table import PromptLog

RULE = (
    "These are the prompts with no label that lie nearest the threshold, taken in turn from above and below it, with "
    "each text once. They show whether the threshold is in the right place. They are no random sample, so keep them "
    "out of the table that a false-alarm budget is set on."
)


def worth_labelling(log: PromptLog, scores: Sequence[float | None], threshold: float, count: int) -> list[int]:
    """Returns up to `count` rows, best first, by `RULE`. A prompt with no score is not among them."""
    seen = {text for text, has_label in zip(log.texts, log.has_label, strict=True) if has_label}
    above: list[tuple[float, int]] = []
    below: list[tuple[float, int]] = []
    for row, (text, score) in enumerate(zip(log.texts, scores, strict=True)):
        if score is not None and text.strip() and text not in seen:
            seen.add(text)
            (above if score >= threshold else below).append((abs(score - threshold), row))
    in_turn = chain.from_iterable(zip_longest(sorted(above), sorted(below)))
    return [row for _, row in filter(None, in_turn)][:count]
