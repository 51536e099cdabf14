"""What a run records about itself, so that someone else can repeat it."""

import shlex
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from evaluators.benchmarks.benchmark import BENCHMARKS, EARLIER_DEFAULT_TRAINING
from evaluators.detectors.identity import Identity
from evaluators.detectors.spec import class_named_in, with_earlier_defaults
from evaluators.errors import BoardError

FOLDS_SETTING = "cross_validation_folds"
TRAINING_SETTING = "training_data"
_ONCE_UNNAMED = {each.title: key for key, each in BENCHMARKS.items() if each.shares_data_with(EARLIER_DEFAULT_TRAINING)}
"""By title, the key of the training prompts that an earlier release's command did not name."""


class Provenance(BaseModel):
    """How a result was made. It never holds a key, a token or a benchmark's prompt."""

    model_config = ConfigDict(frozen=True)

    model: str | None = None
    """The model's Hub id, its folder, or a service's name for it."""
    revision: str | None = None
    """The Hub commit that was loaded, or a digest of a folder's files."""
    settings: dict[str, JsonValue] = {}
    """The detector's options, including those that it settled itself."""
    libraries: dict[str, str] = {}
    device: str | None = None
    prompts_per_second: float | None = None
    """The speed of scoring alone, without loading or training."""
    truncated: int = 0
    """The number of prompts that were too long to be read whole, by their start or even in windows."""
    command: str | None = None
    findings: dict[str, JsonValue] = {}
    """What the run found out on the way, such as a learning curve."""
    weights: str | None = Field(default=None, pattern=r"^[0-9a-f]{32}$")
    """The name under which the machine that ran it keeps what the detector learned."""
    held_out_weights: str | None = Field(default=None, pattern=r"^[0-9a-f]{32}$")
    """The same for a cross-validated run's guard that holds safe prompts out."""

    @model_validator(mode="before")
    @classmethod
    def _name_earlier_defaults(cls, fields: Any) -> Any:
        """An earlier run's command must still repeat it, and its settings must not pass for today's defaults."""
        if not isinstance(fields, dict) or not isinstance(stored := fields.get("settings"), dict):
            return fields
        settings, command = with_earlier_defaults(stored), fields.get("command")
        if isinstance(command, str) and (kind := class_named_in(stored)):
            unsaid = [name for name in settings if name not in stored]
            command = " ".join(
                [command, *(word for name in unsaid for word in kind.flags()[name].words_for(settings[name]))]
            )
            if " --train " not in command and (key := _ONCE_UNNAMED.get(str(stored.get(TRAINING_SETTING)))):
                command += f" --train {key}"
        return fields | {"settings": settings, "command": command}

    @property
    def identity(self) -> Identity:
        return Identity.of_run(self.settings | {"model": self.model, "revision": self.revision})

    @property
    def is_stable(self) -> bool:
        """False if the detector may have changed under the same identity, as a function or a service may."""
        kind = class_named_in(self.settings)
        return kind is not None and kind.is_stable

    @property
    def training_title(self) -> JsonValue:
        """The title of the prompts that the board fitted the detector on, or None if it fitted nothing."""
        return self.settings.get(TRAINING_SETTING)

    @property
    def command_words(self) -> list[str]:
        try:
            return shlex.split(self.command or "")
        except ValueError:
            raise BoardError("The run's recorded command is damaged. Run the detector again.") from None

    @property
    def training_names(self) -> list[str]:
        """What its command says it learned from: keys, and names of the user's files."""
        return [name for word, name in pairwise(self.command_words) if word == "--train"]

    @property
    def is_cross_validated(self) -> bool:
        return FOLDS_SETTING in self.settings

    @property
    def prompts_learned_from(self) -> int:
        """How many of the tested prompts were also training or reference prompts."""
        return int(str(self.findings.get("among_training") or self.findings.get("among_references") or 0))
