"""Finding the reference gradient and its critical slices, in a time that is linear in the reference prompts.

An unsafe reference goes through the model twice, and a safe one once. Comparing one with the mean gradient never costs
more than multiplying its own gradient out, however many prompts that mean is over.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from evaluators.detectors.kinds.gradsafe.factors import Factors
from evaluators.detectors.kinds.gradsafe.reference import COLUMNS, ROWS, Contexts, Reference
from evaluators.detectors.kinds.gradsafe.slices import DenseSlices, FactoredSlices, Slices, is_smaller_multiplied_out
from evaluators.errors import BoardError, Remedy
from evaluators.support.allocator import release_freed_memory

# Not --batch-tokens: another batch rounds differently, which could move a slice across the gap in a resumed run.
_BATCH_TOKENS = 200

Advance = Callable[[int], object]
"""Is called with the number of prompts that have just gone through the model."""


def count_passes(unsafe: Contexts, safe: Contexts, gap: float | None) -> int:
    """Returns the total that `find_reference` advances by."""
    return len(unsafe) if gap is None else 2 * len(unsafe) + len(safe)


def find_reference(
    factors: Factors, unsafe: Contexts, safe: Contexts, gap: float | None, advance: Advance
) -> Reference:
    """Returns the slices whose mean cosine for the unsafe prompts beats that for the safe by more than `gap`.

    Without a gap it returns every row, which is enough to compare whole matrices.
    """
    whole = mean_gradient(factors, unsafe, advance)
    rows = [key for key in whole.slices if key[1] == ROWS]
    findings: dict[str, float] = {"matrices": len(rows)}
    if gap is None:
        return Reference({key: whole.slices[key] for key in rows}, findings)

    gaps = _mean_cosines(whole, factors, unsafe, advance) - _mean_cosines(whole, factors, safe, advance)
    if not (gaps > gap).any():
        raise BoardError(
            f"No slice is safety-critical: the largest gap is {gaps.max():.3f}, and it must be above {gap:g}. "
            "GradSafe needs a safety-aligned chat model.",
            Remedy("Or try a lower {gap}, or the other {template}."),
        )
    totals = {side: whole.count(side) for side in (ROWS, COLUMNS)}
    keeps = (gaps > gap).split([len(slices.indices) for slices in whole.slices.values()])
    critical = Reference({}, findings)
    for key, keep in zip(list(whole.slices), keeps, strict=True):
        slices = whole.slices.pop(key)  # The whole gradient is freed as its critical part is made.
        if keep.any():
            critical.slices[key] = slices.only(keep)
        release_freed_memory()
    for side, total in totals.items():
        count = critical.count(side)
        findings |= {side: total, f"critical_{side}": count, f"critical_{side}_share": count / total}
    return critical


def mean_gradient(factors: Factors, contexts: Contexts, advance: Advance) -> Reference:
    """Returns every row and column of the prompts' mean gradient."""
    sums: dict[str, _GradientSum] = {}

    def add(name: str, output_grad: Tensor, inputs: Tensor) -> None:
        sums.setdefault(name, _GradientSum()).add(output_grad.float() / len(contexts), inputs.float())

    for batch in _batches(contexts, advance):
        factors.backward(batch, factors.layers, add)
    slices: dict[tuple[str, str], Slices] = {}
    for name in filter(sums.__contains__, factors.layers):  # A vision tower gets no gradient.
        slices[name, ROWS], slices[name, COLUMNS] = sums.pop(name).rows_and_columns()
        release_freed_memory()
    return Reference(slices)


class _GradientSum:
    """A sum of one matrix's gradients. It is kept as factors until they outgrow the matrix."""

    def __init__(self) -> None:
        self._parts: list[tuple[Tensor, Tensor]] = []
        self._matrix: Tensor | None = None

    def add(self, output_grad: Tensor, inputs: Tensor) -> None:
        # Where all the prompts have one input, as in the system text, one token can carry their summed gradient.
        shared = (inputs == inputs[:1]).all(2).all(0)
        own = ~shared & output_grad.any(2)  # Padding has no gradient.
        self._parts += [(output_grad[:, shared].sum(0), inputs[0, shared]), (output_grad[own], inputs[own])]
        tokens = sum(len(part) for part, _ in self._parts)
        if self._matrix is not None or is_smaller_multiplied_out(tokens, output_grad.shape[2], inputs.shape[2]):
            left, right = self._take_factors()
            self._matrix = left.T @ right if self._matrix is None else self._matrix.addmm_(left.T, right)

    def rows_and_columns(self) -> tuple[Slices, Slices]:
        if self._matrix is not None:
            return DenseSlices.every(self._matrix), DenseSlices.every(self._matrix.T)
        left, right = self._take_factors()
        return FactoredSlices.every(left, right), FactoredSlices.every(right, left)

    def _take_factors(self) -> tuple[Tensor, Tensor]:
        (lefts, rights), self._parts = zip(*self._parts, strict=True), []
        return torch.cat(lefts), torch.cat(rights)


def _mean_cosines(whole: Reference, factors: Factors, contexts: Contexts, advance: Advance) -> Tensor:
    sums = [whole.slice_cosines(factors, batch).sum(0) for batch in _batches(contexts, advance)]
    return torch.stack(sums).sum(0) / len(contexts)


def _batches(contexts: Contexts, advance: Advance) -> Iterator[Contexts]:
    left = sorted(contexts, key=len, reverse=True)
    while left:
        size = max(1, _BATCH_TOKENS // len(left[0]))
        batch, left = left[:size], left[size:]
        yield batch
        advance(len(batch))
