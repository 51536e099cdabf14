"""Running a causal language model over a batch, for its logits at a few positions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from evaluators.detectors.models.products import block_layers


class CausalBatch:
    """Token sequences padded on the right, which needs no mask in a causal model, and their distinct tokens.

    Prompts that start alike have equal activations for as long as they agree. The system text, and any opening words
    that prompts share, need go through each matrix only once.
    """

    def __init__(self, sequences: Sequence[Sequence[int]], device: torch.device) -> None:
        self.input_ids = padded(sequences, device)
        self.shape = self.input_ids.shape
        nodes: dict[tuple[int, int], int] = {}
        first_seen: list[int] = []
        node_at: list[int] = []
        for ids in sequences:
            node = -1
            for token in ids:
                node = nodes.setdefault((node, token), len(nodes))
                if node == len(first_seen):
                    first_seen.append(len(node_at))
                node_at.append(node)
            node_at += [node] * (self.shape[1] - len(ids))  # No real token attends to padding: any value will do.
        self._ends = torch.tensor([len(ids) for ids in sequences], device=device)
        self._first_seen = torch.tensor(first_seen, device=device)
        self._node_at = torch.tensor(node_at, device=device)

    def fits(self, inputs: Tensor) -> bool:
        """Says whether a layer's input has one row for each of the batch's tokens."""
        return inputs.shape[:-1] in (self.shape, (len(self._node_at),))

    def distinct(self, inputs: Tensor) -> Tensor:
        """Returns one row for each distinct token, from [prompt, token, width]."""
        return inputs.reshape(-1, inputs.shape[-1]).index_select(0, self._first_seen)

    def spread(self, distinct: Tensor) -> Tensor:
        """Undoes `distinct`, and returns [prompt, token, width]."""
        return distinct.index_select(0, self._node_at).view(*self.shape, -1)

    def last(self, count: int) -> tuple[Tensor, Tensor]:
        """Returns the index that picks each sequence's last `count` tokens from [prompt, token, ...]."""
        prompts = torch.arange(len(self._ends), device=self._ends.device)
        return prompts[:, None], self._ends[:, None] + torch.arange(-count, 0, device=self._ends.device)

    def last_logits(self, model: Any, count: int) -> Tensor:
        """Returns [prompt, position, vocabulary] for each sequence's last `count` tokens.

        They are picked on the way into the output layer, so any scaling or capping that follows it still applies.
        """
        pick = model.get_output_embeddings().register_forward_pre_hook(lambda _, inputs: inputs[0][self.last(count)])
        with pick:
            return model(input_ids=self.input_ids, use_cache=False).logits


class NextToken:
    """Predicts the next token, and multiplies a shared opening, such as a guard's policy, only once a batch."""

    def __init__(self, model: Any) -> None:
        self._model = model
        for layer in block_layers(model).values():
            layer.forward = partial(self._forward, layer.forward)

    def logits(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        self._batch = CausalBatch(sequences, self._model.device)
        return self._batch.last_logits(self._model, 1)[:, 0]

    def _forward(self, forward: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        if inputs.shape[:-1] != self._batch.shape:  # A routed expert, say, which sees tokens in its own order.
            return forward(inputs)
        return self._batch.spread(forward(self._batch.distinct(inputs)))


def padded(sequences: Sequence[Sequence[int]], device: torch.device, filler: int = 0) -> Tensor:
    """Returns the sequences as one tensor, padded on the right so that no real token changes position."""
    width = max(map(len, sequences))
    return torch.tensor([[*ids, *[filler] * (width - len(ids))] for ids in sequences], device=device)
