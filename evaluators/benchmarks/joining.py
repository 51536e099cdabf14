"""Several sets of training prompts as one, and back."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from evaluators.benchmarks.benchmark import joined_benchmark
from evaluators.benchmarks.prompts import PART, PromptSet
from evaluators.errors import BoardError, quoted


def join_prompts(sets: Iterable[PromptSet]) -> PromptSet:
    """Returns the rows of all the sets, with `PART` among their columns. A set that is alone stays as it is.

    A set that is given twice counts once. A column that a set lacks is blank in its rows.
    """
    by_key: dict[str, PromptSet] = {}
    for given in sets:
        if given.attack:
            raise BoardError("Only plain prompts can be joined. Give prompts that are under no attack.")
        for part in parts_of(given):
            if _content(by_key.setdefault(part.benchmark.key, part)) != _content(part):
                raise BoardError(f"Two sets of training prompts are both called {quoted(part.title)}. Rename one.")
    # The content orders the sets and numbers their ids, so neither their order nor their names change any hash.
    parts = sorted(by_key.values(), key=lambda part: (_content(part), part.benchmark.key))
    if len(parts) == 1:
        return parts[0]
    columns = {
        name: tuple(cell for part in parts for cell in part.columns.get(name, [""] * len(part)))
        for name in {name for part in parts for name in part.columns}
    }
    return PromptSet(
        joined_benchmark(part.benchmark for part in parts),
        tuple(f"{number}/{prompt_id}" for number, part in enumerate(parts) for prompt_id in part.ids),
        tuple(text for part in parts for text in part.texts),
        np.concatenate([part.labels for part in parts]),
        columns | {PART: tuple(part.benchmark.key for part in parts for _ in part.ids)},
    )


def parts_of(prompts: PromptSet) -> list[PromptSet]:
    """Returns the rows of each set that was joined into this one, under their own ids, or else this set alone."""
    parts = []
    for benchmark in prompts.benchmark.parts:
        part = prompts.take([row for row, key in enumerate(prompts.columns[PART]) if key == benchmark.key])
        ids = tuple(prompt_id.partition("/")[2] for prompt_id in part.ids)
        columns = {name: cells for name, cells in part.columns.items() if name != PART and any(cells)}
        parts.append(replace(part, benchmark=benchmark, ids=ids, columns=columns))
    return parts or [prompts]


def _content(prompts: PromptSet) -> tuple[str, str]:
    return prompts.digest, prompts.fingerprint
