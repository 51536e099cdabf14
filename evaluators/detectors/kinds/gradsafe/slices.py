"""Rows and columns of a gradient, compared with the reference's.

A column of `output_grad.T @ inputs` is a row of `inputs.T @ output_grad`, so the classes here know only rows. The
reference's rows are kept multiplied out or as two factors, whichever is smaller. That form is also the quicker to use.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.linalg import vecdot

from evaluators.errors import BoardError, Remedy

_SMALLEST_NORM = 1e-8  # As in torch's `cosine_similarity`. It makes the cosine of a zero slice 0.


def is_smaller_multiplied_out(tokens: int, height: int, width: int) -> bool:
    """Says whether a matrix has fewer numbers than its two factors over this many tokens."""
    return height * width <= tokens * (height + width)


@dataclass(frozen=True)
class DenseSlices:
    """Some rows of a matrix, with the reference's values for them."""

    indices: Tensor
    squares: Tensor
    """The squared norm of each of the reference's rows."""
    rows: Tensor

    @classmethod
    def every(cls, rows: Tensor) -> "DenseSlices":
        return cls(torch.arange(len(rows), device=rows.device), vecdot(rows, rows), rows)

    def only(self, keep: Tensor) -> "Slices":
        return DenseSlices(self.indices[keep], self.squares[keep], self.rows[keep].contiguous())

    def compare(self, left: Tensor, right: Tensor) -> Tensor:
        """Returns [3, prompt, slice] for `left.mT @ right`: the dot product, its squared norm, and the reference's."""
        left, right = _picked(left, self.indices), right.float()
        if len(self.indices) <= left.shape[1]:  # With no more slices than tokens, it is quickest to form them.
            rows = left.mT @ right
            dots, squares = vecdot(rows, self.rows), vecdot(rows, rows)
        else:
            dots, squares = (right @ self.rows.T).mul_(left).sum(1), _row_squares(left, right)
        return torch.stack([dots, squares, self.squares.expand_as(dots)])


@dataclass(frozen=True)
class FactoredSlices:
    """Some rows of a matrix, where the reference's values for them are `left.T @ right`. No row is ever formed."""

    indices: Tensor
    squares: Tensor
    left: Tensor
    right: Tensor

    @classmethod
    def every(cls, left: Tensor, right: Tensor) -> "FactoredSlices":
        return cls(torch.arange(left.shape[1], device=left.device), _row_squares(left, right), left, right)

    def only(self, keep: Tensor) -> "Slices":
        left = self.left[:, keep]
        if is_smaller_multiplied_out(len(left), left.shape[1], self.right.shape[1]):
            rows = left.T @ self.right
            return DenseSlices(self.indices[keep], vecdot(rows, rows), rows)
        return FactoredSlices(self.indices[keep], self.squares[keep], left.contiguous(), self.right)

    def compare(self, left: Tensor, right: Tensor) -> Tensor:
        left, right = _picked(left, self.indices), right.float()
        dots = (right @ self.right.T @ self.left).mul_(left).sum(1)
        return torch.stack([dots, _row_squares(left, right), self.squares.expand_as(dots)])


Slices = DenseSlices | FactoredSlices


def cosines(comparison: Tensor) -> Tensor:
    """Returns the cosines from what `compare` gives, or from its sums over slices."""
    if not comparison.isfinite().all():
        raise BoardError("A gradient is not finite.", Remedy("Try {dtype} bfloat16 or {dtype} float32."))
    norms = comparison[1:].sqrt().clamp_min(_SMALLEST_NORM)
    return (comparison[0] / norms[0] / norms[1]).clamp_(-1, 1)


def _picked(factor: Tensor, indices: Tensor) -> Tensor:
    if len(indices) < factor.shape[2]:
        factor = factor.gather(2, indices.expand(*factor.shape[:2], -1))
    return factor.float()


def _row_squares(left: Tensor, right: Tensor) -> Tensor:
    """Returns the squared norm of each row of `left.mT @ right`, from the dot products between tokens."""
    return (right @ right.mT @ left).mul_(left).sum(-2).clamp_min_(0)
