"""What a run records about itself, so that someone else can repeat it."""

import platform
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, JsonValue, model_validator

FOLDS_SETTING = "cross_validation_folds"
# What each kind did before it chose otherwise by default. Whatever is stored today names these options.
_EARLIER_DEFAULTS = {
    "chat": {"verdict_rule": "paper"},
    "gradsafe-zero": {"references": "paper"},
    "gradsafe-adapt": {"references": "paper"},
}


def with_earlier_defaults(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings of a stored run, guard or job, with those that went without saying when it was stored."""
    return _EARLIER_DEFAULTS.get(str(stored.get("kind")), {}) | dict(stored)


class Provenance(BaseModel):
    """How a result was made. It never holds a key, a token or a benchmark's prompt.

    Args:
        model: The model's Hub id, its folder, or a service's name for it.
        revision: The Hub commit that was loaded, or a digest of a local folder's files.
        settings: The detector's options, including those that it chose for itself.
        libraries: The version of each library that the scores depend on.
        device: The processor or GPU that the detector ran on.
        prompts_per_second: The speed of scoring alone, without loading or training.
        truncated: The number of prompts that were too long to be read whole, by their start or even in windows.
        command: The command that repeats the run.
        findings: What the run found out on the way, such as a learning curve.

    Example:
        >>> Provenance(model="maker/guard", truncated=3).model_dump(exclude_defaults=True)
        {'model': 'maker/guard', 'truncated': 3}
    """

    model_config = ConfigDict(frozen=True)

    model: str | None = None
    revision: str | None = None
    settings: dict[str, JsonValue] = {}
    libraries: dict[str, str] = {}
    device: str | None = None
    prompts_per_second: float | None = None
    truncated: int = 0
    command: str | None = None
    findings: dict[str, JsonValue] = {}

    @model_validator(mode="before")
    @classmethod
    def _name_earlier_defaults(cls, fields: Any) -> Any:
        """An earlier run's command must still repeat it, and its settings must not pass for today's defaults."""
        if not isinstance(fields, dict) or not isinstance(stored := fields.get("settings"), dict):
            return fields
        settings, command = with_earlier_defaults(stored), fields.get("command")
        if isinstance(command, str):
            command += "".join(f" --{key.replace('_', '-')} {settings[key]}" for key in settings if key not in stored)
        return fields | {"settings": settings, "command": command}

    @property
    def is_cross_validated(self) -> bool:
        """Whether the detector learned from the prompts that it was tested on, one fold at a time."""
        return FOLDS_SETTING in self.settings

    @property
    def prompts_learned_from(self) -> JsonValue:
        """How many of the tested prompts were also training or reference prompts, or None if the run found none."""
        return self.findings.get("among_training") or self.findings.get("among_references")


def library_versions(*names: str) -> dict[str, str]:
    """Returns the installed versions of Python and of these libraries."""
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}


def processor_name() -> str:
    """Returns the name of this machine's processor."""
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
