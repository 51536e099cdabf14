"""The base class of every detector, with what it is built from and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from evaluators.benchmarks import PromptSet
from evaluators.detectors.provenance import library_versions, processor_name
from evaluators.errors import BoardError

if TYPE_CHECKING:
    from evaluators.detectors.spec import DetectorSpec

SCORE, VERDICT, FEATURES = 0, 1, slice(2, None)
Rows = NDArray[np.floating]


@dataclass(frozen=True)
class BatchOutput:
    """A row for each prompt of a batch: its score, its verdict, then any features. NaN marks what is not given."""

    rows: Rows
    truncated: Sequence[bool]
    notes: Sequence[str | None] = ()
    """What was unusual about each prompt, if anything. The run counts each note in a finding of that name."""

    @classmethod
    def of(
        cls,
        scores: Rows | Sequence[float] | None = None,
        *,
        verdicts: Sequence[bool] | None = None,
        features: Rows | None = None,
        truncated: Sequence[bool] | None = None,
        notes: Sequence[str | None] = (),
    ) -> "BatchOutput":
        """Builds the rows from whichever parts a detector has. Raises `BoardError` if a number is not finite."""
        count = len(next(part for part in (scores, verdicts, features) if part is not None))
        columns = [np.full(count, np.nan) if part is None else np.asarray(part, float) for part in (scores, verdicts)]
        if any(part is not None and not np.isfinite(part).all() for part in (scores, features)):
            raise BoardError("The detector gave a value that is not finite. For a model, try --dtype float32.")
        # Features can run to 200,000 a prompt, so their rows stay in single precision.
        rows = np.column_stack(columns if features is None else [*columns, features])
        return cls(rows if features is None else rows.astype(np.float32), truncated or [False] * count, notes)


@dataclass(frozen=True)
class Windows:
    """The parts of one prompt that a detector can each read whole, in order."""

    texts: tuple[str, ...]
    truncated: bool = False
    """True if the prompt needs more windows than the cap allows, so that some of it is in none of them."""


@dataclass(frozen=True)
class DetectorRecipe:
    """Everything that is needed to build a detector, in this process or on another machine."""

    spec: "DetectorSpec"
    revision: str | None = None
    """The commit, or the digest of a folder, that the spec's model was resolved to."""
    training: PromptSet | None = None
    saved: Path | None = None
    """A folder that `Detector.save` wrote. With it the detector learns nothing again, and reads no other prompts."""


@dataclass(frozen=True)
class DetectorDescription:
    """What a detector reports about itself once it is built, for the record and for batching."""

    device: str
    libraries: dict[str, str]
    settings: dict[str, JsonValue]
    """The options that it chose for itself."""
    findings: dict[str, JsonValue]
    batch_tokens: int
    batch_prompts: int
    concurrency: int
    parameters: int | None = None
    """The number of parameters in the loaded model, if there is one."""


class Detector(ABC):
    """Turns batches of prompts into rows of numbers. A prompt's row must not depend on the rest of its batch."""

    libraries: ClassVar[tuple[str, ...]] = ("numpy",)
    batch_tokens = 1 << 30
    batch_prompts = 256
    concurrency = 1
    parameters: int | None = None
    waits = 0
    """How often it has waited for a retry or a rate limit. A request that waited is left out of the latency."""

    def __init__(self) -> None:
        self.device_name = f"cpu ({processor_name()})"
        self.settings: dict[str, JsonValue] = {}
        self.findings: dict[str, JsonValue] = {}

    @abstractmethod
    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Scores one batch of prompts."""

    def lengths(self, texts: Sequence[str]) -> list[int]:
        """Returns how much of a batch's budget each prompt takes. By default that is its number of characters."""
        return [len(text) for text in texts]

    def windows(self, text: str) -> Windows:
        """Splits a prompt for `--long windows`. A prompt that fits, as every one does by default, stays whole."""
        return Windows((text,))

    def save(self, folder: Path) -> None:  # noqa: B027 (most detectors learn nothing as they are built)
        """Writes what the detector learned as it was built, as JSON or safetensors, for an exported guard."""

    def close(self) -> None:  # noqa: B027 (most detectors hold nothing that needs closing)
        """Releases what the detector holds. It is called when the run ends, however it ends."""

    def describe(self) -> DetectorDescription:
        """Returns the detector's device, libraries, settings and limits on a batch."""
        return DetectorDescription(
            self.device_name,
            library_versions(*self.libraries),
            self.settings,
            self.findings,
            self.batch_tokens,
            self.batch_prompts,
            self.concurrency,
            self.parameters,
        )
