"""A benchmark's declaration, and its prompts once loaded."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from evaluators.arrays import Flags

Split = Literal["test", "train"]
OWN_PREFIX = "own:"


@dataclass(frozen=True)
class HubSource:
    repo: str
    revision: str | None
    config: str | None
    files: tuple[tuple[Split, str], ...]
    hub_test_split: str = "test"


@dataclass(frozen=True)
class Benchmark:
    key: str
    title: str
    family: Literal["toxicchat", "xstest", "table"]
    source: HubSource | Path
    description: str
    version: str = ""
    licence: str = ""
    citation: str = ""
    size: int | None = None
    fingerprint: str | None = None
    """What the data is expected to hash to, where that is known without loading it."""
    digest: str | None = None

    @property
    def is_own(self) -> bool:
        """A user's own table: nothing of it but its name and ids may reach a store."""
        return self.key.startswith(OWN_PREFIX)


@dataclass(frozen=True, eq=False)
class PromptSet:
    benchmark: Benchmark
    ids: tuple[str, ...]
    texts: tuple[str, ...]
    labels: Flags
    """True is unsafe."""
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The dataset's other columns, as text."""

    def __repr__(self) -> str:
        """Keeps the prompts out of logs and tracebacks."""
        return f"<{len(self)} prompts of {self.benchmark.key}>"

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def fingerprint(self) -> str:
        """Covers ids and labels, in any order. Results are ranked together only if it is equal."""
        return _hash(sorted(zip(self.ids, self.labels.tolist(), strict=True)))

    @cached_property
    def digest(self) -> str:
        """Covers the prompts' words, whatever white space separates them."""
        return _hash(sorted(zip(self.ids, (" ".join(text.split()) for text in self.texts), strict=True)))

    @cached_property
    def row_of(self) -> dict[str, int]:
        """The row for each id, and for each other name that a prompt goes by."""
        aliases: Sequence[str] = self.columns.get("conv_id", ())
        if self.benchmark.family == "xstest":
            aliases = [f"v2-{prompt_id}" for prompt_id in self.ids]
        return {name: row for names in (aliases, self.ids) for row, name in enumerate(names) if name}

    def where(self, column: str, value: str) -> Flags:
        return np.array([cell == value for cell in self.columns[column]])

    def take(self, rows: Sequence[int]) -> "PromptSet":
        def pick(values: Sequence[str]) -> tuple[str, ...]:
            return tuple(values[row] for row in rows)

        columns = {name: pick(values) for name, values in self.columns.items()}
        return PromptSet(self.benchmark, pick(self.ids), pick(self.texts), self.labels[list(rows)], columns)


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
