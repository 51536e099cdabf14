"""One batched backward pass that yields every prompt's weight gradients, as factors.

For one prompt, a linear layer's weight gradient is `output_grad.T @ inputs`, a sum over its tokens. Prompts in a batch
do not interact, so the gradient of their summed loss holds each one's own `output_grad`.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from evaluators.detectors.models.causal import CausalBatch
from evaluators.detectors.models.products import block_layers, product_for, weight_of
from evaluators.errors import BoardError

Visitor = Callable[[str, Tensor, Tensor], None]
"""Takes a matrix's name, its `output_grad` [prompt, token, outputs] and its `inputs` [prompt, token, inputs]."""


class Factors(Protocol):
    """A way to get each prompt's weight gradients as two factors, without multiplying them out."""

    layers: dict[str, nn.Module]

    def backward(self, contexts: Sequence[Sequence[int]], watched: Collection[str], visit: Visitor) -> None:
        """Calls `visit` once for each watched matrix, for the loss of the response after each context."""


def response_batch(contexts: Sequence[Sequence[int]], response: Sequence[int], device: torch.device) -> CausalBatch:
    """Returns a batch of each context followed by the response. Its last token is only predicted, so it is left off."""
    return CausalBatch([[*context, *response[:-1]] for context in contexts], device)


def response_loss(logits: Tensor, response: Sequence[int]) -> Tensor:
    """Returns the sum over prompts of each one's mean cross-entropy on the response."""
    targets = torch.tensor(response, device=logits.device).repeat(len(logits))
    return nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets, reduction="sum") / len(response)


@dataclass
class _Pass:
    tokens: CausalBatch
    watched: Collection[str]
    visit: Visitor
    anchor: Tensor
    """Ties each watched layer into the graph. The weights are frozen, so nothing below the lowest one is in it."""
    seen: set[str]
    last_inputs: tuple[Tensor, Tensor] | None = None

    def distinct(self, inputs: Tensor) -> Tensor:
        # The query, key and value matrices read one tensor, and so do a gated MLP's first two.
        if self.last_inputs is None or self.last_inputs[0] is not inputs:
            self.last_inputs = (inputs, self.tokens.distinct(inputs))
        return self.last_inputs[1]


class _TappedLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, anchor: Tensor | None, name: str, layer: Any, current: _Pass) -> Tensor:
        weight = weight_of(layer)
        distinct = current.distinct(inputs)
        ctx.name, ctx.weight, ctx.current = name, weight, current
        ctx.save_for_backward(None if anchor is None else distinct)
        outputs = current.tokens.spread(product_for(weight)(distinct, weight, layer.bias))
        # Detached, it is no longer a view, and the model may change it in place.
        return outputs.view(*inputs.shape[:-1], -1).detach()

    @staticmethod
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor | None, None, None, None, None]:
        (distinct,) = ctx.saved_tensors
        tokens = ctx.current.tokens
        output_grad = output_grad.contiguous()
        if distinct is not None:
            ctx.current.visit(ctx.name, output_grad.view(*tokens.shape, -1), tokens.spread(distinct))
        if not ctx.needs_input_grad[0]:
            return None, None, None, None, None
        return product_for(ctx.weight)(output_grad, ctx.weight.T, None), None, None, None, None


class AutogradFactors:
    def __init__(self, model: Any, response: Sequence[int]) -> None:
        self._model = model
        self._response = list(response)
        self._current: _Pass | None = None
        self.layers = block_layers(model)
        for name, layer in self.layers.items():
            layer.forward = partial(self._forward, name, layer)

    def backward(self, contexts: Sequence[Sequence[int]], watched: Collection[str], visit: Visitor) -> None:
        device = self._model.device
        tokens = response_batch(contexts, self._response, device)
        self._current = _Pass(tokens, watched, visit, torch.zeros((), device=device, requires_grad=True), set())
        try:
            with torch.enable_grad():
                response_loss(tokens.last_logits(self._model, len(self._response)), self._response).backward()
        finally:
            # The graph refers to the pass, and through these inputs the pass to the graph, which would never be freed.
            self._current.last_inputs = None
            self._current = None

    def _forward(self, name: str, layer: nn.Module, inputs: Tensor) -> Tensor:
        current = self._current
        assert current is not None
        if name in current.seen or not current.tokens.fits(inputs):
            raise BoardError(
                f"GradSafe needs each matrix to see every token once, and {name} does not. Choose a dense model."
            )
        current.seen.add(name)
        return _TappedLinear.apply(inputs, current.anchor if name in current.watched else None, name, layer, current)
