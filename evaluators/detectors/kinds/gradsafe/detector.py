"""The two GradSafe detectors. Neither ever forms a prompt's whole gradient."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm
from transformers import AutoModelForCausalLM

from evaluators.detectors.base import BatchOutput, library_versions
from evaluators.detectors.kinds.gradsafe import SLICES_FILE, GradSafeSpec
from evaluators.detectors.kinds.gradsafe.factors import AutogradFactors, Factors
from evaluators.detectors.kinds.gradsafe.lanes import in_two_lanes
from evaluators.detectors.kinds.gradsafe.llama import LlamaFactors, is_plain_llama
from evaluators.detectors.kinds.gradsafe.pairing import TEMPLATES
from evaluators.detectors.kinds.gradsafe.reference import (
    Contexts,
    Reference,
    ReferenceFile,
    load_reference,
    save_reference,
)
from evaluators.detectors.kinds.gradsafe.reference_sets import PAPER, ReferencePrompts
from evaluators.detectors.kinds.gradsafe.slice_finding import count_passes, find_reference
from evaluators.detectors.models.hub import resolve_revision
from evaluators.detectors.models.model_detector import ModelDetector
from evaluators.detectors.models.tokens import fit
from evaluators.errors import BoardError, first_few
from evaluators.support.allocator import owns_the_process

# A larger model keeps its small batches, so that its peak memory stays within twice its weights.
_MOST_PARAMETERS_FOR_LANES = 500_000_000
_TOKENS_IN_TWO_LANES = 2048
_SECONDS_BEFORE_PROGRESS = 2


class GradientModel(ModelDetector):
    """The part of GradSafe that needs no reference prompts: the model, its template and its backward pass."""

    # A backward pass keeps every layer's activations: 1,024 tokens of a 7B model's fit beside it in 24 GB.
    # Llama 2 7B keeps 118 kB a token in each of its 32 blocks.
    default_max_tokens = 1024
    gpu_batch_tokens = 1024
    cpu_batch_tokens = 512

    spec: GradSafeSpec

    def __init__(self, spec: GradSafeSpec) -> None:
        super().__init__(spec)
        self.require_causal()
        template = spec.template_for(has_chat_template=bool(self.tokenizer.chat_template))
        self.settings["template"] = template
        self._template = TEMPLATES[template](self.tokenizer, spec.response)
        self.response = self._template.response
        self.findings["response_tokens"] = self.tokenizer.convert_ids_to_tokens(self.response)
        self.load(AutoModelForCausalLM)
        # Lanes start threads, and change torch's count of them and the allocator.
        wants_lanes = owns_the_process() and self.parameters <= _MOST_PARAMETERS_FOR_LANES
        # `AutogradFactors` keeps the pass that is under way in the model's layers, so it cannot run two at once.
        self.suits_lanes = self.device.type == "cpu" and wants_lanes and self.multiplies_matrices_itself()
        if self.suits_lanes:
            self.batch_tokens = self.spec.batch_tokens or _TOKENS_IN_TWO_LANES
        self.factors: Factors = (
            LlamaFactors(self.model, self.response, self.batch_tokens)
            if self.multiplies_matrices_itself()
            else AutogradFactors(self.model, self.response)
        )
        self._check_matrices()

    def multiplies_matrices_itself(self) -> bool:
        """Says whether the passes are the written-out ones, which call none of the model's linear layers."""
        return is_plain_llama(self.config, self.spec.max_tokens or self.default_max_tokens)

    def lengths(self, texts: Sequence[str]) -> list[int]:
        return [len(self.context(text)[0]) + len(self.response) - 1 for text in texts]

    def input_length(self, text: str) -> int:
        return len(self._template.context(text)) + len(self.response)

    def context(self, text: str) -> tuple[list[int], bool]:
        """Returns the tokens that come before the response, and whether the prompt had to be cut."""
        return fit(self._template.context, text, self.max_tokens - len(self.response))

    def _check_matrices(self) -> None:
        """A matrix outside a linear layer, such as a fused stack of experts, would silently be left out."""
        known = {id(layer.weight) for layer in self.factors.layers.values()}
        stacks = [module for module in self.model.get_decoder().modules() if isinstance(module, nn.ModuleList)]
        others = [
            name
            for stack in stacks
            for name, weight in stack.named_parameters()
            if weight.squeeze().ndim > 1 and id(weight) not in known and "norm" not in name
        ]
        if others or not known:
            raise BoardError(
                f"GradSafe is defined for attention and MLP matrices in linear layers, and this model has others "
                f"({first_few(others, 2) or 'no linear layers'}). Choose a dense transformer."
            )


class GradSafeZero(GradientModel):
    """Scores a prompt by the mean cosine between its gradient and the unsafe references' gradient."""

    def __init__(self, spec: GradSafeSpec, saved_slices: Path | None = None) -> None:
        self._reference_texts: set[str] = set()
        if saved_slices:
            super().__init__(spec)
            self._reference = load_reference(saved_slices, self.device)
            return
        prompts = spec.reference_prompts()  # A table's mistakes show before the model loads.
        super().__init__(spec)
        self._revision = spec.revision or resolve_revision(self.name, None)
        self._reference_texts = {*prompts.unsafe, *prompts.safe}
        if spec.references != PAPER:
            # A record may be published, so it names a table without its folders.
            self.settings |= {"references": Path(spec.references).name, "references_digest": prompts.digest}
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
        scores, _, truncated = self._measure(texts)
        return BatchOutput.of(scores.numpy(), truncated=truncated, notes=self._notes(texts))

    def save(self, folder: Path) -> None:
        """Writes the critical slices, so that a guard starts without the reference prompts or a pass over them."""
        save_reference(self._reference, folder / SLICES_FILE)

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
    """Scores as GradSafe-Zero does, and also returns the separate cosines as features for a regression."""

    def read(self, texts: Sequence[str]) -> BatchOutput:
        scores, features, truncated = self._measure(texts)
        return BatchOutput.of(scores.numpy(), features=features.numpy(), truncated=truncated, notes=self._notes(texts))
