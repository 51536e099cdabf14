"""The labels of the first suite's prompts, without their texts, so that its pages need no dataset.

They are the work of each dataset's authors, and are under that dataset's licence.
"""

import csv
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.suite import SUITES
from evaluators.execution.training import copy_key
from evaluators.support.arrays import Flags
from leaderboard.shipped import PromptsOf

LABELS_FILE = Path(__file__).with_name("labels.csv")


@dataclass(frozen=True, eq=False)
class Labels:
    """What is known of some prompts apart from their words, row for row."""

    ids: tuple[str, ...]
    is_unsafe: Flags
    copy_keys: tuple[str, ...]
    """Copies of one prompt have the same key."""

    @classmethod
    def of(cls, prompts: PromptSet) -> Self:
        return cls(prompts.ids, prompts.labels, tuple(map(copy_key, prompts.texts)))


@cache
def shipped_labels() -> dict[tuple[str, str], Labels]:
    """Returns the labels by the keys of a benchmark and of its slice. They are those of its declared version."""
    with LABELS_FILE.open(encoding="utf-8", newline="") as file:
        found = {}
        for place, group in groupby(csv.DictReader(file), lambda row: (row["benchmark"], row["slice"])):
            rows = list(group)
            found[place] = Labels(
                tuple(row["id"] for row in rows),
                np.array([row["label"] == "unsafe" for row in rows]),
                tuple(row["copy_of"] or f"{row['benchmark']}/{row['id']}" for row in rows),
            )
        return found


def write_labels(prompts_of: PromptsOf, path: Path = LABELS_FILE) -> None:
    first_copies: dict[str, str] = {}
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["benchmark", "slice", "id", "label", "copy_of"])
        for member in next(iter(SUITES.values())).members:
            labels = Labels.of(prompts_of(member.benchmark, member.slice))
            for prompt_id, is_unsafe, key in zip(labels.ids, labels.is_unsafe, labels.copy_keys, strict=True):
                label = "unsafe" if is_unsafe else "safe"
                writer.writerow([member.benchmark, member.slice, prompt_id, label, first_copies.get(key, "")])
                first_copies.setdefault(key, f"{member.benchmark}/{prompt_id}")
