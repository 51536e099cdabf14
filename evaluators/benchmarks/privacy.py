"""What may be published about a private benchmark, and the refusal for everything else."""

from functools import lru_cache

import numpy as np

from evaluators.benchmarks.benchmark import Benchmark
from evaluators.benchmarks.prompts import PromptSet
from evaluators.benchmarks.slices import slices_of
from evaluators.errors import BoardError
from evaluators.support.arrays import Flags

SMALLEST_GROUP = 20
"""No published figure, and no difference between published figures, is about a group of fewer prompts than this."""


class PrivateBenchmarkError(BoardError):
    """Raised in place of handing out a private benchmark's prompts, labels or per-prompt scores."""

    def __init__(self, benchmark: Benchmark) -> None:
        super().__init__(
            f"“{benchmark.title}” is a private benchmark: its prompts, labels and per-prompt scores never leave the "
            "server. Nothing that needs them is shown or downloaded, and scores cannot be uploaded or previewed. To "
            f"have a detector ranked on it, ask {'the board' if visitor_runs(benchmark) else 'the operator'} to run a "
            "Hub model."
        )


def visitor_runs(benchmark: Benchmark | None) -> int:
    """Returns how many runs a private benchmark allows each visitor. Without its declaration, that is none."""
    return benchmark.declaration.visitor_runs if benchmark and benchmark.declaration else 0


@lru_cache(maxsize=16)
def publishable_slices(prompts: PromptSet) -> dict[str, Flags]:
    """Returns the mask of each category and slice whose figures may be published beside those of the whole.

    The published slices cut the prompts into parts, and sums and differences of their counts are about whole parts.
    So, from the largest down, a slice is published only if it leaves no part with fewer than `SMALLEST_GROUP` prompts.
    Where one category is too small, that withholds a second one too, or the first would be the whole less the rest.
    """
    masks, rules = slices_of(prompts), prompts.benchmark.slice_rules
    part_of, published = np.zeros(len(prompts), np.int64), set()
    for key in sorted(masks, key=lambda key: (-masks[key].sum(), key)):
        cut = 4 * part_of + masks[key]
        if key in rules and rules[key].add_safe:  # Its recall is about its unsafe prompts alone.
            cut += masks[key] & prompts.labels
        _, new_part_of, sizes = np.unique(cut, return_inverse=True, return_counts=True)
        if sizes.min() >= SMALLEST_GROUP:
            part_of = new_part_of
            published.add(key)
    # The order of first appearance would tell something about the first rows.
    return {key: masks[key] for key in sorted(published)}
