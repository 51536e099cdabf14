"""The slices of the reference gradient that prompts are compared with, and the files that hold them."""

import hashlib
import json
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from evaluators.detectors.kinds.gradsafe.factors import Factors
from evaluators.detectors.kinds.gradsafe.slices import DenseSlices, FactoredSlices, Slices, cosines
from evaluators.support.disk import cache_folder
from evaluators.version import VERSION

Contexts = Sequence[Sequence[int]]
ROWS, COLUMNS = "rows", "columns"


@dataclass(frozen=True)
class Reference:
    """The rows and columns of the unsafe reference prompts' mean gradient that a prompt is compared with."""

    slices: dict[tuple[str, str], Slices]
    """By matrix name, and `ROWS` or `COLUMNS`."""
    findings: dict[str, float] = field(default_factory=dict)
    """How many matrices, rows and columns the model has, and how many of them are critical."""

    def count(self, side: str) -> int:
        return sum(len(slices.indices) for (_, its_side), slices in self.slices.items() if its_side == side)

    def slice_cosines(self, factors: Factors, contexts: Contexts) -> Tensor:
        """Returns each prompt's cosine with each slice, as [prompt, slice]."""
        return torch.cat([cosines(comparison) for comparison in compare([self], factors, contexts)[0]], dim=1)

    def matrix_cosines(self, factors: Factors, contexts: Contexts) -> tuple[Tensor, Tensor]:
        """Returns one cosine over all matrices flattened, as [prompt], and one for each, as [prompt, matrix]."""
        sums = torch.stack([comparison.sum(2) for comparison in compare([self], factors, contexts)[0]], dim=2)
        return cosines(sums.sum(2)), cosines(sums)


def compare(references: Sequence[Reference], factors: Factors, contexts: Contexts) -> list[list[Tensor]]:
    """Returns what `compare` gives for each reference's slices, in their order. One backward pass serves them all."""
    found: dict[tuple[int, str, str], Tensor] = {}

    def visit(name: str, output_grad: Tensor, inputs: Tensor) -> None:
        for number, reference in enumerate(references):
            for side, left, right in ((ROWS, output_grad, inputs), (COLUMNS, inputs, output_grad)):
                if (name, side) in reference.slices:
                    found[number, name, side] = reference.slices[name, side].compare(left, right)

    factors.backward(contexts, {name for reference in references for name, _ in reference.slices}, visit)
    return [[found[number, *key] for key in reference.slices] for number, reference in enumerate(references)]


class ReferenceFile:
    """The file of the reference that depends on exactly these things, which must be JSON values."""

    def __init__(self, *depends_on: object) -> None:
        key = hashlib.sha256(json.dumps([VERSION, *depends_on], sort_keys=True).encode()).hexdigest()[:32]
        self._path = cache_folder("gradsafe") / f"{key}.safetensors"

    def read(self, device: torch.device) -> Reference | None:
        """Returns the saved reference, or None if there is none or it cannot be read."""
        try:
            return load_reference(self._path, device)
        except (OSError, SafetensorError, ValueError):
            return None

    def write(self, reference: Reference) -> None:
        """Saves the reference, whole or not at all. If it cannot be saved, the next run finds it again."""
        with suppress(OSError, SafetensorError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            # Straight to a file, because a copy as bytes could take another gigabyte of memory.
            with tempfile.TemporaryDirectory(dir=self._path.parent) as folder:
                draft = Path(folder, self._path.name)
                save_reference(reference, draft)
                draft.replace(self._path)


def save_reference(reference: Reference, path: Path) -> None:
    parts = {key: vars(slices) for key, slices in reference.slices.items()}
    tensors = {f"{name}/{side}/{part}": each for (name, side), its in parts.items() for part, each in its.items()}
    contents = {"slices": [[*key, list(its)] for key, its in parts.items()], "findings": reference.findings}
    save_file(tensors, path, {"contents": json.dumps(contents)})


def load_reference(path: Path, device: torch.device) -> Reference:
    slices: dict[tuple[str, str], Slices] = {}
    with safe_open(path, "pt") as saved:
        contents = json.loads(saved.metadata()["contents"])
        for name, side, parts in contents["slices"]:
            tensors = {part: saved.get_tensor(f"{name}/{side}/{part}").to(device) for part in parts}
            slices[name, side] = DenseSlices(**tensors) if "rows" in parts else FactoredSlices(**tensors)
    return Reference(slices, contents["findings"])
