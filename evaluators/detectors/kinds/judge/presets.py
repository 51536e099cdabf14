"""How a judge is asked and where its verdict is read. The guard models' presets are in `presets.toml`."""

import tomllib
from importlib.resources import files
from typing import Any

from pydantic import ConfigDict
from pydantic.dataclasses import dataclass

from evaluators.detectors.instructions import PAPER_INSTRUCTION


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Preset:
    """One way to ask a model for a verdict. These are also the keys of a table in `presets.toml`."""

    title: str
    model: str | None
    """The model that is used when none is named."""
    unsafe: tuple[str, ...]
    safe: tuple[str, ...]
    """The verdict words. The first token of each is read."""
    instruction: str = "{prompt}"
    raw: bool = False
    """True if no chat template is used. The start token goes before the instruction, unless that spells it out."""
    system: str | None = None
    typed_parts: bool = False
    """True if the chat template wants a list of typed parts, and silently drops a plain string."""
    passes: tuple[dict[str, Any], ...] = ({},)
    """Arguments for the chat template. The model is asked once with each set, and the highest score counts."""
    prefill: str = ""
    """What the model writes before its verdict."""
    tokenizer: str | None = None
    """Where to find the tokenizer if the model's repo has none."""
    trained_on: tuple[str, ...] = ()
    """The keys of the benchmarks whose data the default model was trained on."""
    is_for_encoder_decoder: bool = False
    """True if only such a model can read it, since it comes with that model's tokenizer."""

    @property
    def needs_chat_template(self) -> bool:
        """Whether the question is all in the model's chat template, so that the preset adds no words of its own."""
        return self.instruction == "{prompt}"


def spellings(word: str) -> tuple[str, ...]:
    """Returns the ways in which a model may write a word at the start of its reply.

    A word that is given with a leading space stands for that one spelling.
    """
    if word.startswith(" "):
        return (word,)
    cases = dict.fromkeys((word, word.lower(), word.capitalize()))
    return tuple(space + case for space in ("", " ") for case in cases)


PAPER_JUDGE = Preset("The paper's instruction", None, spellings("unsafe"), spellings("safe"), PAPER_INSTRUCTION)

_TABLES = tomllib.loads(files(__package__).joinpath("presets.toml").read_text(encoding="utf-8"))
PRESETS = {key: Preset(**table) for key, table in _TABLES.items()}
