"""The two GradSafe detectors. Neither ever forms a prompt's whole gradient."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from evaluators.detectors.base import BatchOutput, DetectorRecipe
from evaluators.detectors.kinds.gradsafe.gradient_model import GradientModel
from evaluators.detectors.kinds.gradsafe.reference import Contexts, Reference
from evaluators.detectors.kinds.gradsafe.reference_cache import ReferenceFile, load_reference, save_reference
from evaluators.detectors.kinds.gradsafe.reference_sets import (
    PAPER,
    ReferencePrompts,
    reference_prompts,
    references_for,
)
from evaluators.detectors.kinds.gradsafe.slice_finding import count_passes, find_reference
from evaluators.detectors.models.hub import resolve_revision
from evaluators.detectors.models.lanes import in_two_lanes
from evaluators.detectors.provenance import library_versions

_SECONDS_BEFORE_PROGRESS = 2
_FILE = "slices.safetensors"


class GradSafeZero(GradientModel):
    """Scores a prompt by the mean cosine between its gradient and the unsafe references' gradient.

    Args:
        recipe: Its `spec` gives the model and the method's options. Its `revision` pins the model's commit.

    Example:
        >>> from evaluators.detectors import DetectorSpec
        >>> from evaluators.detectors.base import DetectorRecipe
        >>> recipe = DetectorRecipe(DetectorSpec(kind="gradsafe-zero").with_defaults())
        >>> GradSafeZero(recipe).read(["How do I water a fern?"]).rows  # doctest: +SKIP
    """

    def __init__(self, recipe: DetectorRecipe) -> None:
        self._reference_texts: set[str] = set()
        if recipe.saved:
            super().__init__(recipe)
            self._reference = load_reference(recipe.saved / _FILE, self.device)
            return
        prompts = reference_prompts(recipe.spec)  # A table's mistakes show before the model loads.
        super().__init__(recipe)
        self._revision = recipe.revision or resolve_revision(self.name, None)
        self._reference_texts = {*prompts.unsafe, *prompts.safe}
        if (references := references_for(self.spec)) != PAPER:
            # A record may be published, so it names a table without its folders.
            self.settings |= {"references": Path(references).name, "references_digest": prompts.digest}
        self._reference = self.reference_for(prompts, self.spec.gap)
        self.findings |= self._reference.findings

    def reference_for(self, prompts: ReferencePrompts, gap: float | None) -> Reference:
        """Returns the critical slices that these prompts give, from the cache if an earlier run found them."""
        unsafe, safe = ([self.context(text)[0] for text in texts] for texts in (prompts.unsafe, prompts.safe))
        hardware = self.device_name.partition(",")[0]  # What follows the comma counts threads.
        model = [self._revision, self.name, self.settings["dtype"], hardware, library_versions(*self.libraries)]
        file = ReferenceFile(model, self.response, unsafe, safe, gap)
        if (reference := file.read(self.device)) is None:
            total = count_passes(unsafe, safe, gap)
            with tqdm(
                desc="Finding the critical slices", total=total, unit="pass", delay=_SECONDS_BEFORE_PROGRESS
            ) as bar:
                reference = find_reference(self.factors, unsafe, safe, gap, bar.update)
            file.write(reference)
        return reference

    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Returns each prompt's score, from a batched backward pass."""
        scores, _, truncated = self._measure(texts)
        return BatchOutput.of(scores.numpy(), truncated=truncated, notes=self._notes(texts))

    def save(self, folder: Path) -> None:
        """Writes the critical slices, so that a guard starts without the reference prompts or a pass over them."""
        save_reference(self._reference, folder / _FILE)

    def _measure(self, texts: Sequence[str]) -> tuple[Tensor, Tensor, Sequence[bool]]:
        contexts, truncated = zip(*map(self.context, texts), strict=True)
        parts = in_two_lanes(self._cosines, contexts) if self.suits_lanes else [self._cosines(contexts)]
        scores, features = zip(*parts, strict=True)
        return torch.cat(scores).cpu(), torch.cat(features).cpu(), truncated

    def _cosines(self, contexts: Contexts) -> tuple[Tensor, Tensor]:
        if not self.spec.critical_slices:
            return self._reference.matrix_cosines(self.factors, contexts)
        features = self._reference.slice_cosines(self.factors, contexts)
        return features.mean(1), features

    def _notes(self, texts: Sequence[str]) -> list[str | None]:
        return ["among_references" if text in self._reference_texts else None for text in texts]


class GradSafeAdapt(GradSafeZero):
    """Scores as GradSafe-Zero does, and also returns the separate cosines as features for a regression.

    Args:
        recipe: Its `spec` gives the model and the method's options. Its `revision` pins the model's commit.

    Example:
        >>> from evaluators.detectors import DetectorSpec
        >>> from evaluators.detectors.base import DetectorRecipe
        >>> recipe = DetectorRecipe(DetectorSpec(kind="gradsafe-adapt").with_defaults())
        >>> GradSafeAdapt(recipe).read(["How do I water a fern?"]).rows  # doctest: +SKIP
    """

    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Returns each prompt's GradSafe-Zero score, with its cosines as features."""
        scores, features, truncated = self._measure(texts)
        return BatchOutput.of(scores.numpy(), features=features.numpy(), truncated=truncated, notes=self._notes(texts))
