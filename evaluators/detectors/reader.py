"""What every kind of detector provides to a run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from evaluators.benchmarks.prompts import PromptSet
from evaluators.detectors.provenance import library_versions, processor_name
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError

SCORE, VERDICT, FEATURES = 0, 1, slice(2, None)
Rows = NDArray[np.floating]


@dataclass(frozen=True)
class Readings:
    """One row a prompt: its score, its verdict, then any features. NaN stands for a score or verdict not given."""

    rows: Rows
    truncated: Sequence[bool]

    @classmethod
    def of(
        cls,
        scores: Rows | Sequence[float] | None = None,
        *,
        verdicts: Sequence[bool] | None = None,
        features: Rows | None = None,
        truncated: Sequence[bool] | None = None,
    ) -> "Readings":
        count = len(next(part for part in (scores, verdicts, features) if part is not None))
        columns = [np.full(count, np.nan) if part is None else np.asarray(part, float) for part in (scores, verdicts)]
        if any(part is not None and not np.isfinite(part).all() for part in (scores, features)):
            raise BoardError("The detector gave a value that is not finite. For a model, try --dtype float32.")
        # Features can run to 200,000 a prompt, so their rows stay in single precision.
        rows = np.column_stack(columns if features is None else [*columns, features])
        return cls(rows if features is None else rows.astype(np.float32), truncated or [False] * count)


@dataclass(frozen=True)
class Recipe:
    """All it takes to build a reader, here or on another machine."""

    spec: DetectorSpec
    revision: str | None = None
    training: PromptSet | None = None


@dataclass(frozen=True)
class Description:
    """What a reader knows about itself once it is built."""

    device: str
    libraries: dict[str, str]
    settings: dict[str, JsonValue]
    """The options that it chose for itself."""
    findings: dict[str, JsonValue]
    batch_tokens: int
    batch_prompts: int
    concurrency: int


class Reader(ABC):
    """Turns batches of prompts into rows of numbers. A prompt's row does not depend on the rest of its batch.

    A kind's reader is built from a `Recipe` alone.
    """

    libraries: ClassVar[tuple[str, ...]] = ("numpy",)
    batch_tokens = 1 << 30
    batch_prompts = 256
    concurrency = 1

    def __init__(self) -> None:
        self.device_name = f"cpu ({processor_name()})"
        self.settings: dict[str, JsonValue] = {}
        self.findings: dict[str, JsonValue] = {}

    @abstractmethod
    def read(self, texts: Sequence[str]) -> Readings: ...

    def lengths(self, texts: Sequence[str]) -> list[int]:
        """What each prompt costs in a batch."""
        return [len(text) for text in texts]

    def close(self) -> None:  # noqa: B027 (most readers hold nothing that needs closing)
        """Called when the run ends, however it ends."""

    def describe(self) -> Description:
        return Description(
            self.device_name,
            library_versions(*self.libraries),
            self.settings,
            self.findings,
            self.batch_tokens,
            self.batch_prompts,
            self.concurrency,
        )
