"""One batched backward pass that yields every prompt's weight gradients, as factors.

For one prompt, a linear layer's weight gradient is `output_grad.T @ inputs`, a sum over its tokens. Prompts in a batch
do not interact, so the gradient of their summed loss holds each one's own `output_grad`.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from evaluators.detectors.causal import CausalBatch
from evaluators.detectors.products import block_layers, product_for, weight_of
from evaluators.errors import BoardError

Visitor = Callable[[str, Tensor, Tensor], None]
"""Takes a matrix's name, its `output_grad` [prompt, token, outputs] and its `inputs` [prompt, token, inputs]."""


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


class GradientFactors:
    """Takes over a frozen model's attention and MLP matrices."""

    def __init__(self, model: Any, response: Sequence[int]) -> None:
        self._model = model
        self._response = list(response)
        self._current: _Pass | None = None
        self.layers = block_layers(model)
        for name, layer in self.layers.items():
            layer.forward = partial(self._forward, name, layer)

    def backward(self, contexts: Sequence[Sequence[int]], watched: Collection[str], visit: Visitor) -> None:
        """Calls `visit` once for each watched matrix, for the loss of the response after each context."""
        device = self._model.device
        # The last token is only predicted, never read.
        tokens = CausalBatch([[*context, *self._response[:-1]] for context in contexts], device)
        targets = torch.tensor(self._response, device=device).repeat(len(contexts))

        self._current = _Pass(tokens, watched, visit, torch.zeros((), device=device, requires_grad=True), set())
        try:
            with torch.enable_grad():
                logits = tokens.last_logits(self._model, len(self._response)).flatten(0, 1).float()
                loss = nn.functional.cross_entropy(logits, targets, reduction="sum") / len(self._response)
                loss.backward()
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
