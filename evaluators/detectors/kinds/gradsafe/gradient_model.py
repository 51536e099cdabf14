"""A language model that is ready to give the gradients of the fixed response."""

from collections.abc import Sequence

from torch import nn
from transformers import AutoModelForCausalLM

from evaluators.detectors.base import DetectorRecipe
from evaluators.detectors.kinds.gradsafe.factors import AutogradFactors, Factors
from evaluators.detectors.kinds.gradsafe.llama import LlamaFactors, is_plain_llama
from evaluators.detectors.kinds.gradsafe.pairing import TEMPLATES
from evaluators.detectors.kinds.gradsafe.reference_sets import template_for
from evaluators.detectors.models.model_detector import ModelDetector
from evaluators.detectors.models.templates import fit
from evaluators.errors import BoardError, first_few

# A larger model keeps its small batches, so that its peak memory stays within twice its weights.
_MOST_PARAMETERS_FOR_LANES = 500_000_000
_TOKENS_IN_TWO_LANES = 2048


class GradientModel(ModelDetector):
    """The part of GradSafe that needs no reference prompts: the model, its template and its backward pass."""

    # A backward pass keeps every layer's activations: 1,024 tokens of a 7B model's fit beside it in 24 GB.
    default_max_tokens = 1024
    gpu_batch_tokens = 1024
    cpu_batch_tokens = 512

    def __init__(self, recipe: DetectorRecipe) -> None:
        super().__init__(recipe)
        self.require_causal()
        template = template_for(self.spec, has_chat_template=bool(self.tokenizer.chat_template))
        self.settings["template"] = template
        self._template = TEMPLATES[template](self.tokenizer, str(self.spec.response))
        self.response = self._template.response
        self.findings["response_tokens"] = self.tokenizer.convert_ids_to_tokens(self.response)
        self.load(AutoModelForCausalLM)
        is_small = self.parameters <= _MOST_PARAMETERS_FOR_LANES
        # `AutogradFactors` keeps the pass that is under way in the model's layers, so it cannot run two at once.
        self.suits_lanes = self.device.type == "cpu" and is_small and self.multiplies_matrices_itself()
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
        """Returns each prompt's length in tokens, with the template and the response."""
        return [len(self.context(text)[0]) + len(self.response) - 1 for text in texts]

    def input_length(self, text: str) -> int:
        """Returns the whole prompt's length in tokens, with the template and the response."""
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
