"""Suites: lists of benchmarks or slices, one for each file in `suites/`, and their prompts as one set."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from evaluators.benchmarks.benchmark import Benchmark
from evaluators.benchmarks.declaration import SINGLE_TABLE
from evaluators.benchmarks.prompts import PromptSet
from evaluators.errors import BoardError, quoted
from evaluators.metrics.summary import Measure
from evaluators.support.declared import Section, read_toml


class Member(Section):
    """A built-in benchmark, or one slice of it."""

    benchmark: str
    slice: str = ""
    measure: Measure = "auprc"
    """`recall` if all its prompts are unsafe and `false_positive_rate` if all are safe. Those are not averaged."""


class Suite(Section):
    """The benchmarks that an overall figure is taken over."""

    title: str
    description: str
    about_auprc: str = ""
    """What a reader must know about its AUPRCs, wherever those are shown."""
    position: int
    members: Annotated[tuple[Member, ...], Field(min_length=1)]

    @property
    def averaged(self) -> list[Member]:
        """The members that have both labels. The overall figure is the mean of an entry's AUPRC on these."""
        return [member for member in self.members if member.measure == "auprc"]


def _read_suites() -> dict[str, Suite]:
    found = {path.stem: read_toml(path, Suite) for path in Path(__file__).with_name("suites").glob("*.toml")}
    return dict(sorted(found.items(), key=lambda item: item[1].position))


SUITES = _read_suites()
"""The suites by key. The first is the one that the first page leads with."""


def find_suite(key: str) -> Suite:
    if key not in SUITES:
        raise BoardError(f"There is no suite {quoted(key)}. The suites are: {', '.join(SUITES)}.")
    return SUITES[key]


@dataclass(frozen=True, eq=False, repr=False)
class SuitePrompts(PromptSet):
    """The prompts of a suite's members, one member after another. An id is `BENCHMARK/ID`."""

    members: tuple[PromptSet, ...] = ()


@lru_cache(maxsize=8)
def join_members(suite: str, members: tuple[PromptSet, ...]) -> SuitePrompts:
    """Returns the same object for the same prompts. The members are all plain, or all under one attack."""
    wholes, plains = tuple(each.whole or each for each in members), tuple(each.plain or each for each in members)
    return SuitePrompts(
        Benchmark(suite, f"the {SUITES[suite].title} suite", SINGLE_TABLE, None, SUITES[suite].description),
        tuple(f"{each.benchmark.key}/{prompt_id}" for each in members for prompt_id in each.ids),
        tuple(text for each in members for text in each.texts),
        np.concatenate([each.labels for each in members]),
        whole=None if wholes == members else join_members(suite, wholes),
        attack=members[0].attack,
        plain=None if plains == members else join_members(suite, plains),
        members=members,
    )
