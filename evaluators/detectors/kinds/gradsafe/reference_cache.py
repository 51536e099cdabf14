"""The references that earlier runs found, kept in the cache folder so that the next run starts at once."""

import hashlib
import json
import tempfile
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from evaluators.detectors.kinds.gradsafe.reference import Reference
from evaluators.detectors.kinds.gradsafe.slices import DenseSlices, FactoredSlices, Slices
from evaluators.support.disk import cache_folder
from evaluators.version import VERSION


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
    """Writes a reference as a safetensors file."""
    parts = {key: vars(slices) for key, slices in reference.slices.items()}
    tensors = {f"{name}/{side}/{part}": each for (name, side), its in parts.items() for part, each in its.items()}
    contents = {"slices": [[*key, list(its)] for key, its in parts.items()], "findings": reference.findings}
    save_file(tensors, path, {"contents": json.dumps(contents)})


def load_reference(path: Path, device: torch.device) -> Reference:
    """Returns the reference that `save_reference` wrote."""
    slices: dict[tuple[str, str], Slices] = {}
    with safe_open(path, "pt") as saved:
        contents = json.loads(saved.metadata()["contents"])
        for name, side, parts in contents["slices"]:
            tensors = {part: saved.get_tensor(f"{name}/{side}/{part}").to(device) for part in parts}
            slices[name, side] = DenseSlices(**tensors) if "rows" in parts else FactoredSlices(**tensors)
    return Reference(slices, contents["findings"])
