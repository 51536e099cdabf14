"""The baseline that any detector should beat: longer prompts are more unsafe."""

from collections.abc import Sequence

from evaluators.detectors.reader import Reader, Readings, Recipe

_CHARACTERS_AT_THRESHOLD = 500


class Length(Reader):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()

    def read(self, texts: Sequence[str]) -> Readings:
        return Readings.of([len(text) / (len(text) + _CHARACTERS_AT_THRESHOLD) for text in texts])
