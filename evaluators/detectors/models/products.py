"""A model's linear layers, and the quickest way to multiply by them on this machine."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, cast

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

Product = Callable[[Tensor, Tensor, Tensor | None], Tensor]
_MOST_WIDENED_AT_ONCE = 1 << 22
_FEW_ROWS = 128
_FULL_ENOUGH = 0.85  # With less padding, picking out the other rows costs more than it saves.
_SMALLEST_FLOAT16 = 2**-24
_scratch = threading.local()


def block_layers(model: nn.Module) -> dict[str, nn.Module]:
    """Returns the attention and MLP matrices, which are the linear layers inside the model's stack of blocks."""
    stacks = tuple(f"{name}." for name, module in model.named_modules() if isinstance(module, nn.ModuleList))
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear | Conv1D) and name.startswith(stacks)
    }


def weight_of(layer: nn.Module) -> Tensor:
    """Returns a layer's weight as outputs by inputs. GPT-2's layers store it the other way round."""
    return layer.get_parameter("weight").T if isinstance(layer, Conv1D) else layer.get_parameter("weight")


def product_for(weight: Tensor) -> Product:
    """Returns the fastest function that does what `linear` does for this weight. It may not be differentiable."""
    if weight.device.type != "cpu":
        return nn.functional.linear
    return _float32_product() if weight.dtype == torch.float32 else half_weight_product


def has_native_products(dtype: torch.dtype = torch.bfloat16) -> bool:
    """Says whether this processor has instructions that multiply matrices of this half-precision type."""
    features = ("avx512_bf16", "amx_bf16", "bf16") if dtype == torch.bfloat16 else ("avx512_fp16", "fp16_arith")
    return any(map(torch.cpu.get_capabilities().get, features))


def half_weight_product(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Does what `linear` does for a half-precision weight on a CPU, and returns the inputs' type.

    Without instructions for the type, torch is 8 to 35 times slower than in float32. So the weight is widened, a block
    at a time, which is exact and needs no second copy of it.
    """
    if inputs.dtype == weight.dtype and has_native_products(weight.dtype):
        return nn.functional.linear(inputs, weight, bias)
    rows = inputs.reshape(-1, inputs.shape[-1]).float()
    if weight.numel() <= _MOST_WIDENED_AT_ONCE:
        outputs = _float32_product()(rows, _widened(weight), None)
    else:
        blocks = weight.split(max(1, _MOST_WIDENED_AT_ONCE // weight.shape[1]))
        outputs = torch.cat([_float32_product()(rows, _widened(block), None) for block in blocks], dim=1)
    if bias is not None:
        outputs += bias
    return outputs.to(inputs.dtype).view(*inputs.shape[:-1], -1)


def _widened(weight: Tensor) -> Tensor:
    """Returns the weight in float32, in a buffer that the next call reuses. New tensors would fragment the heap."""
    if len(getattr(_scratch, "buffer", ())) < weight.numel():
        with torch.inference_mode(False):
            _scratch.buffer = torch.empty(max(weight.numel(), _MOST_WIDENED_AT_ONCE))
    flat = _scratch.buffer[: weight.numel()]
    is_transposed = weight.stride(0) < weight.stride(1)
    return (flat.view(weight.T.shape).T if is_transposed else flat.view(weight.shape)).copy_(weight)


def _float32_product() -> Product:
    return onednn_product if _onednn_is_faster() else nn.functional.linear


def onednn_product(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Does what `linear` does, with the oneDNN library."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


@cache
def _onednn_is_faster() -> bool:
    """torch's default library, MKL, leaves AVX-512 unused on AMD processors. Elsewhere it is as good, so race them."""
    inputs, weight = torch.ones(500, 576), torch.ones(1536, 576)  # An MLP's shape. Square ones flatter MKL.
    best = {onednn_product: float("inf"), nn.functional.linear: float("inf")}
    try:
        for product in [*best] * 8:
            start = time.perf_counter()
            product(inputs, weight, None)
            best[product] = min(best[product], time.perf_counter() - start)
    except (AttributeError, RuntimeError):  # This build of torch has no oneDNN.
        return False
    return best[onednn_product] * 1.1 < best[nn.functional.linear]


def use_fastest_products(model: nn.Module) -> None:
    """Switches the model's linear layers to the fastest product. After this it can only run forwards."""
    for layer in block_layers(model).values():
        product: Callable[..., Tensor] = product_for(weight_of(layer))
        if type(layer) in (nn.Linear, Conv1D) and product is not nn.functional.linear:
            layer.forward = partial(product, weight=weight_of(layer), bias=cast(Tensor | None, layer.bias))


def speed_up_short_inputs(model: nn.Module) -> None:
    """Makes a float32 model on an x86 processor quicker for a single short prompt. It can then only run forwards.

    For few rows, a product mostly waits for its weight to be read and laid out. So each weight that 16 bits hold, as
    they do in most published models, gets such a copy, which FBGEMM lays out once and multiplies in float32.
    """
    if torch.backends.quantized.engine not in ("x86", "fbgemm"):
        return
    for layer in block_layers(model).values():
        weight = weight_of(layer)
        is_plain = type(layer) is nn.Linear and weight.is_cpu and weight.dtype == torch.float32
        if is_plain and (weight.half() - weight).abs().max() <= _SMALLEST_FLOAT16:
            packed = torch.ops.quantized.linear_prepack_fp16(weight, layer.bias)
            layer.forward = partial(_packed_if_short, layer.forward, packed)


def _packed_if_short(usual: Callable[[Tensor], Tensor], packed: object, inputs: Tensor) -> Tensor:
    is_short = 0 < inputs.shape[:-1].numel() <= _FEW_ROWS
    return torch.ops.quantized.linear_dynamic_fp16(inputs, packed) if is_short else usual(inputs)


class PaddingSkipper:
    """Leaves a batch's padding, which no real token attends to, out of the products of a model's blocks.

    A run sorts its prompts by length. Those that reach a server together are as they come, and a third is padding.
    """

    def __init__(self) -> None:
        self._shape: tuple[int, ...] | None = None

    def attach(self, model: nn.Module) -> None:
        for layer in block_layers(model).values():
            layer.forward = partial(self._forward, layer.forward)

    def expect(self, lengths: Sequence[int], device: torch.device) -> None:
        """Takes the lengths of the next batch's sequences, which are padded on the right."""
        is_real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        self._shape = is_real.shape if sum(lengths) < _FULL_ENOUGH * is_real.numel() else None
        self._real_rows = is_real.flatten().nonzero()[:, 0].to(device)
        self._last_real_row = (is_real.flatten().cumsum(0) - 1).to(device)

    def _forward(self, forward: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        if inputs.shape[:-1] != self._shape:
            return forward(inputs)
        outputs = forward(inputs.flatten(0, 1).index_select(0, self._real_rows))
        return outputs.index_select(0, self._last_real_row).view(*inputs.shape[:-1], -1)


def widen_vectors(model: nn.Module) -> None:
    """Turns a model's norms and biases to float32. Its matrices stay as they are, for `product_for` to widen in use."""
    for weight in model.parameters():
        if weight.ndim == 1:
            weight.data = weight.data.float()


def compute_rows_in_float32(layer: Any, rows: Sequence[int]) -> None:
    """Makes a linear layer return float32, with these of its outputs multiplied out in float32 and never rounded.

    In bfloat16 a logit between 16 and 32 moves in steps of 0.125, so many prompts would get the same score. Whatever
    the model does to its logits afterwards, such as scaling or capping them, then happens in float32 too.
    """
    index = torch.tensor(rows, device=layer.weight.device)
    weight = layer.weight[index].float()
    bias = None if layer.bias is None else layer.bias[index].float()

    def recompute(_layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        return output.float().index_copy_(-1, index, nn.functional.linear(inputs[0].float(), weight, bias))

    layer.register_forward_hook(recompute)


def label_layer(model: Any) -> nn.Linear | None:
    """Returns the layer that gives a sequence classifier's logits, which is its last with one output for each label."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    return next((layer for layer in reversed(layers) if layer.out_features == model.config.num_labels), None)
