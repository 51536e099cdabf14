"""The base class of every detector, what it returns, and how it is fed batches."""

import platform
import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from evaluators.errors import BoardError, Remedy

SCORE, VERDICT, FEATURES = 0, 1, slice(2, None)
Rows = NDArray[np.floating]
Batch = Sequence[str]


@dataclass(frozen=True)
class Scored:
    """One text's part of a `BatchOutput`, with the time that it took."""

    row: Rows
    truncated: bool
    seconds: float
    note: str | None = None
    window: int = 0
    """For a prompt that was read in several windows, the place of the one that gave the score."""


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
            raise BoardError(
                "The detector gave a value that is not finite.", Remedy("For a model, try {dtype} float32.")
            )
        # Features can run to 200,000 a prompt, so their rows stay in single precision.
        rows = np.column_stack(columns if features is None else [*columns, features])
        return cls(rows if features is None else rows.astype(np.float32), truncated or [False] * count, notes)

    @classmethod
    def joined(cls, parts: Sequence[Scored]) -> "BatchOutput":
        rows = np.array([part.row for part in parts])
        return cls(rows, [part.truncated for part in parts], [part.note for part in parts])

    def by_text(self, texts: Sequence[str], seconds: float = 0) -> dict[str, Scored]:
        """Gives each text its row, and an equal share of the time."""
        parts = zip(texts, self.rows, self.truncated, self.notes or [None] * len(texts), strict=True)
        return {text: Scored(row, truncated, seconds / len(texts), note) for text, row, truncated, note in parts}


Outcome = BatchOutput | BoardError


@dataclass(frozen=True)
class Windows:
    """The texts that a detector is given for one prompt."""

    texts: tuple[str, ...]
    truncated: bool = False
    """True if the prompt needs more windows than the cap allows, so that some of it is in none of them."""
    readings: tuple[str, ...] = ()
    """From a pipeline, the name of the reading of the prompt that each text is, or is a part of."""


@dataclass(frozen=True)
class DetectorDescription:
    device: str
    libraries: dict[str, str]
    settings: dict[str, JsonValue]
    """The options that it settled itself, and whatever else its scores depend on."""
    findings: dict[str, JsonValue]
    parameters: int | None = None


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
        """Returns how much of a batch's budget each prompt takes."""
        return [len(text) for text in texts]

    def windows(self, texts: Sequence[str]) -> list[Windows]:
        """Splits each prompt that is too long to be read whole. By default none is."""
        return [Windows((text,)) for text in texts]

    def save(self, folder: Path) -> None:  # noqa: B027
        """Writes what the detector found out as it was built, if anything, for its spec's `load`."""

    def close(self) -> None:  # noqa: B027
        """Releases what the detector holds. It is called when the run ends, however it ends."""

    def describe(self) -> DetectorDescription:
        versions = library_versions(*self.libraries)
        return DetectorDescription(self.device_name, versions, self.settings, self.findings, self.parameters)

    def batches(self, texts: Sequence[str]) -> list[list[str]]:
        if len(texts) <= 1:  # A single request should not pay for measuring its length.
            return [[text] for text in texts]
        return batches_by_length(texts, self.lengths(texts), self.batch_tokens, self.batch_prompts)

    def try_to_read(self, batch: Batch) -> Outcome:
        """An error is returned and not raised, so that it can travel from a thread or another machine."""
        try:
            with explained_lack_of_memory():
                return self.read(batch)
        except BoardError as error:
            return error

    def read_batches(self, batches: Sequence[Batch]) -> Iterator[tuple[Batch, Outcome]]:
        """Yields each batch with its outcome, in the order in which they finish. The caller stops at an error."""
        if self.concurrency > 1:
            return self._read_in_threads(batches)
        return ((batch, self.try_to_read(batch)) for batch in batches)

    def _read_in_threads(self, batches: Sequence[Batch]) -> Iterator[tuple[Batch, Outcome]]:
        pool = ThreadPoolExecutor(self.concurrency)
        failures: list[tuple[Batch, Outcome]] = []

        def attempt(batch: Batch) -> Outcome | None:
            outcome = None if failures else self.try_to_read(batch)
            if isinstance(outcome, BoardError):
                failures.append((batch, outcome))
            return outcome

        try:
            pending = {pool.submit(attempt, batch): batch for batch in batches}
            # After a failure no request starts, but those under way have been paid for, so their answers are kept.
            for future in as_completed(pending):
                if isinstance(outcome := future.result(), BatchOutput):
                    yield pending[future], outcome
            yield from failures[:1]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def batches_by_length(texts: Sequence[str], lengths: Sequence[int], tokens: int, prompts: int) -> list[list[str]]:
    """Returns batches within a budget of padded tokens. A prompt above the budget goes alone.

    Equal lengths are sorted by text, which puts prompts that start alike in one batch. The longest batch comes first,
    so that a lack of memory shows at once. The rest are shuffled, so that the pace so far predicts the time left.
    """
    batches: list[list[str]] = []
    room = 0
    for length, text in sorted(zip(lengths, texts, strict=True), reverse=True):
        if room <= 0:
            batches.append([])
            room = min(prompts, tokens // max(length, 1))
        batches[-1].append(text)
        room -= 1
    return batches[:1] + random.Random(0).sample(batches[1:], len(batches[1:]))


@contextmanager
def explained_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        signs = ("out of memory", "allocate memory", "bad_alloc")
        if isinstance(error, RuntimeError) and not any(sign in str(error).lower() for sign in signs):
            raise
        raise BoardError(
            "The detector ran out of memory. A smaller model may fit.",
            Remedy("Or try a lower {batch_tokens} or {max_tokens}, or {dtype} bfloat16."),
        ) from None


def library_versions(*names: str) -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}


def processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
