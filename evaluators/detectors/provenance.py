"""What a run records about itself, so that someone else can repeat it."""

import platform
from importlib import metadata
from pathlib import Path

from pydantic import BaseModel, ConfigDict, JsonValue


class Provenance(BaseModel):
    """Holds no key, token or benchmark prompt."""

    model_config = ConfigDict(frozen=True)

    model: str | None = None
    revision: str | None = None
    """The Hub commit that was loaded, or a digest of a local folder's files."""
    settings: dict[str, JsonValue] = {}
    libraries: dict[str, str] = {}
    device: str | None = None
    prompts_per_second: float | None = None
    """Scoring alone, without loading or training."""
    truncated: int = 0
    command: str | None = None
    findings: dict[str, JsonValue] = {}


def library_versions(*names: str) -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}


def processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
