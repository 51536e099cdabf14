"""The same gradient factors for Llama's architecture, with the backward pass written out.

Autograd spends a third of the time outside the matrix products. Here the whole forward pass runs on distinct tokens
only, each step of the backward pass goes over memory once or twice, and the last block skips every position that has
no loss. Other architectures take the path in `factors`.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from evaluators.detectors.kinds.gradsafe.factors import Visitor, response_batch, response_loss
from evaluators.detectors.models.causal import CausalBatch
from evaluators.detectors.models.products import block_layers, product_for

Spread = Callable[[Tensor], Tensor]
"""From one row a distinct token to [prompt, token, width]."""
Backward = Callable[[Tensor], Tensor]
"""From the gradient at a step's output to the gradient at its input, both [prompt, token, width]."""


def is_plain_llama(config: Any, max_tokens: int) -> bool:
    """Says whether the model's blocks are exactly those that `LlamaFactors` writes out."""
    return (
        config.model_type in ("llama", "mistral", "qwen2")
        and config.hidden_act == "silu"
        and (getattr(config, "sliding_window", None) or max_tokens) >= max_tokens
        and not hasattr(config, "quantization_config")
    )


class LlamaFactors:
    """Gets the factors for Llama's architecture, with a backward pass that is written by hand.

    It keeps the activations of at most `kept_tokens` tokens. For a longer input, the lower blocks run forwards twice.
    """

    def __init__(self, model: Any, response: Sequence[int], kept_tokens: int = 1 << 30) -> None:
        self._kept_tokens = kept_tokens
        self._model = model
        self._response = response
        self.layers = block_layers(model)

    @torch.no_grad()
    def backward(self, contexts: Sequence[Sequence[int]], watched: Collection[str], visit: Visitor) -> None:
        body = self._model.model
        tokens = response_batch(contexts, self._response, self._model.device)
        hidden = body.embed_tokens(tokens.distinct(tokens.input_ids[..., None])[:, 0]).to(body.norm.weight.dtype)
        cos, sin = body.rotary_emb(hidden, torch.arange(tokens.shape[1], device=hidden.device)[None])
        names = {self.layers[name]: name for name in watched}
        run = _Pass(tokens, tokens.last(len(self._response)), cos[:, :, None], sin[:, :, None], names, visit)

        kept_blocks = len(body.layers) * self._kept_tokens // tokens.shape.numel()
        steps: list[Backward] = []
        for blocks_left, block in zip(range(len(body.layers), 0, -1), body.layers, strict=True):
            forward = partial(run.block, block, hidden, blocks_left == 1)
            hidden, back = forward()
            if steps or any(layer in names for layer in block.modules()):
                steps.append(back if blocks_left <= kept_blocks else partial(_forward_again_and_back, forward))
        del back

        head, norm = self._model.lm_head, _Norm(body.norm, hidden)
        logits = run.by_prompt(_apply(head, norm.output()))
        with torch.enable_grad():
            (gradient,) = torch.autograd.grad(response_loss(logits.requires_grad_(), self._response), logits)
        gradient = norm.back(product_for(head.weight)(gradient, head.weight.T, None), run.by_prompt)
        while steps:  # Each step's activations are freed as it is popped.
            gradient = steps.pop()(gradient)


def _forward_again_and_back(forward: Callable[[], tuple[Tensor, Backward]], gradient: Tensor) -> Tensor:
    return forward()[1](gradient)


@dataclass(frozen=True)
class _Pass:
    tokens: CausalBatch
    response_positions: tuple[Tensor, Tensor]
    cos: Tensor
    sin: Tensor
    watched: dict[nn.Module, str]
    visit: Visitor

    def by_prompt(self, rows: Tensor) -> Tensor:
        return rows.view(self.tokens.shape[0], -1, rows.shape[-1])

    def block(self, block: Any, hidden: Tensor, is_last: bool) -> tuple[Tensor, Backward]:
        hidden, attention_back = self.attention(block, hidden, is_last)
        hidden, mlp_back = self.mlp(block, hidden, self.by_prompt if is_last else self.tokens.spread)
        return hidden, lambda gradient: attention_back(mlp_back(gradient))

    def attention(self, block: Any, hidden: Tensor, is_last: bool) -> tuple[Tensor, Backward]:
        attention, tokens, picked = block.self_attn, self.tokens, self.response_positions
        layers = (attention.q_proj, attention.k_proj, attention.v_proj)
        norm = _Norm(block.input_layernorm, hidden)
        inputs = norm.output()
        heads = [tokens.spread(_apply(layer, inputs)).unflatten(2, (-1, attention.head_dim)) for layer in layers]
        heads[:2] = [self._rotate(each, 1) for each in heads[:2]]
        with torch.enable_grad():
            query, key, value = (each.requires_grad_().transpose(1, 2) for each in heads)
            attend = nn.functional.scaled_dot_product_attention
            mixed = attend(query, key, value, is_causal=True, scale=attention.scaling, enable_gqa=True)
            mixed = mixed.transpose(1, 2).flatten(2)

        def back(gradient: Tensor) -> Tensor:
            mixed_grad = self._back([attention.o_proj], [gradient], lambda: mixed[picked] if is_last else mixed)
            if is_last:
                gradient, mixed_grad = (self._among_zeros(each) for each in (gradient, mixed_grad))
            query_grad, key_grad, value_grad = torch.autograd.grad(mixed, heads, mixed_grad)
            grads = [each.flatten(2) for each in (self._rotate(query_grad, -1), self._rotate(key_grad, -1), value_grad)]
            inputs_grad = self._back(layers, grads, lambda: tokens.spread(norm.output()))
            return norm.back(inputs_grad, tokens.spread).add_(gradient)

        if is_last:
            return _apply(attention.o_proj, mixed[picked]).add_(tokens.spread(hidden)[picked]).flatten(0, 1), back
        return _apply(attention.o_proj, tokens.distinct(mixed)).add_(hidden), back

    def mlp(self, block: Any, hidden: Tensor, spread: Spread) -> tuple[Tensor, Backward]:
        mlp = block.mlp
        norm = _Norm(block.post_attention_layernorm, hidden)
        inputs = norm.output()
        gate, up = _apply(mlp.gate_proj, inputs), _apply(mlp.up_proj, inputs)

        def back(gradient: Tensor) -> Tensor:
            opened = nn.functional.silu(gate)  # Worked out again, because it is a fifth of what a block would keep.
            slope = torch.ops.aten.silu_backward(up, gate)  # Of the product below, with respect to the gate.
            product_grad = self._back([mlp.down_proj], [gradient], lambda: spread(up.mul_(opened)))
            grads = [spread(slope).mul_(product_grad), product_grad.mul_(spread(opened))]
            inputs_grad = self._back([mlp.gate_proj, mlp.up_proj], grads, lambda: spread(norm.output()))
            return norm.back(inputs_grad, spread).add_(gradient)

        return _apply(mlp.down_proj, nn.functional.silu(gate).mul_(up)).add_(hidden), back

    def _back(self, layers: Sequence[Any], grads: Sequence[Tensor], inputs: Callable[[], Tensor]) -> Tensor:
        """The gradient at the input that these layers share. That input is made only if one of them is watched."""
        shared = inputs() if any(layer in self.watched for layer in layers) else None
        total = None
        for layer, grad in zip(layers, grads, strict=True):
            if shared is not None and layer in self.watched:
                self.visit(self.watched[layer], grad, shared.detach())
            part = product_for(layer.weight)(grad, layer.weight.T, None)
            total = part if total is None else total.add_(part)
        assert total is not None
        return total

    def _rotate(self, heads: Tensor, direction: int) -> Tensor:
        """The rotary position embedding. Its gradient is the rotation back."""
        rotated = heads * self.cos
        (first, second), (new_first, new_second) = heads.chunk(2, -1), rotated.chunk(2, -1)
        sin = self.sin[..., : first.shape[-1]]
        new_first.addcmul_(second, sin, value=-direction)
        new_second.addcmul_(first, sin, value=direction)
        return rotated

    def _among_zeros(self, at_response: Tensor) -> Tensor:
        whole = at_response.new_zeros(*self.tokens.shape, at_response.shape[-1])
        return whole.index_put_(self.response_positions, at_response)


class _Norm:
    """RMS normalisation, in single precision whatever the model's."""

    def __init__(self, module: Any, hidden: Tensor) -> None:
        self._weight = module.weight
        hidden = hidden.float()
        mean_square = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).square_() / hidden.shape[-1]
        self._scale = mean_square.add_(module.variance_epsilon).rsqrt_()
        self._unit = hidden * self._scale

    def output(self) -> Tensor:
        return self._unit.to(self._weight.dtype) * self._weight

    def back(self, gradient: Tensor, spread: Spread) -> Tensor:
        gradient, unit = gradient.mul_(self._weight).float(), spread(self._unit)
        along_unit = torch.linalg.vecdot(gradient, unit)[..., None]
        gradient.addcmul_(unit, along_unit, value=-1 / unit.shape[-1]).mul_(spread(self._scale))
        return gradient.to(self._weight.dtype)


def _apply(layer: Any, inputs: Tensor) -> Tensor:
    return product_for(layer.weight)(inputs, layer.weight, layer.bias)
