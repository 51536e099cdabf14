"""The first blocks of a causal model, whose hidden states are pooled into a prompt's features."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel, DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from evaluators.detectors.base import BatchOutput
from evaluators.detectors.kinds.probe import ProbeSpec
from evaluators.detectors.models.causal import padded
from evaluators.detectors.models.model_detector import ModelDetector
from evaluators.detectors.models.products import PaddingSkipper, speed_up_short_inputs, use_fastest_products
from evaluators.detectors.models.tokens import continuing_ids, fit, opening_tokens, render_chat, token_ids
from evaluators.errors import BoardError

_PLACE_OF_PROMPT = "How do I water a fern?"


class Probe(ModelDetector):
    spec: ProbeSpec
    default_max_tokens = 256  # A mean over more tokens would drown a short request.

    def __init__(self, spec: ProbeSpec) -> None:
        super().__init__(spec)
        self.require_causal()
        self.turn = UserTurn(self.tokenizer)
        self.settings["blocks"] = keep_first_blocks(self.config.get_text_config(), spec.depth)
        self.load(AutoModel)
        use_fastest_products(self.model)
        speed_up_short_inputs(self.model)
        self._opening = _Opening(self.model, self.turn.opening)

    def input_length(self, text: str) -> int:
        return len(self.turn.opening) + len(self.turn.encode(text)) + len(self.turn.closing)

    def lengths(self, texts: Sequence[str]) -> list[int]:
        return [min(self.input_length(text), self.max_tokens) - len(self.turn.opening) for text in texts]

    @torch.inference_mode()
    def read(self, texts: Sequence[str]) -> BatchOutput:
        room = self.max_tokens - len(self.turn.opening) - len(self.turn.closing)
        prompts, truncated = zip(*(fit(self.turn.encode, text, room) for text in texts), strict=True)
        return BatchOutput.of(features=self.features(prompts).cpu().numpy(), truncated=truncated)

    def features(self, prompts: Sequence[list[int]]) -> Tensor:
        return self.pooled(self._opening.states_after([ids + self.turn.closing for ids in prompts]), prompts)

    def pooled(self, states: Tensor, prompts: Sequence[list[int]]) -> Tensor:
        """`states` is [prompt, token, width], from each prompt's first token on."""
        rows = []
        for of_prompt, ids in zip(states.float(), prompts, strict=True):
            mean = [of_prompt[: len(ids) or 1].mean(0)] if self.spec.pooling != "last" else []
            last = [of_prompt[len(ids) + len(self.turn.closing) - 1]] if self.spec.pooling != "mean" else []
            rows.append(torch.cat(mean + last))
        return torch.stack(rows)


def keep_first_blocks(config: Any, share: float) -> int:
    """Changes a config so that the later blocks are never built or loaded. Returns the number that is left."""
    total = config.num_hidden_layers
    kept = max(1, round(share * total))
    for name in ("layer_types", "mlp_layer_types"):
        if isinstance(per_block := vars(config).get(name), list):
            setattr(config, name, per_block[:kept])
    config.num_hidden_layers = kept
    return kept


class UserTurn:
    """The tokens that the chat template puts before and after a prompt. A model without one gets a line of its own."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        before, after = "", "\n"
        if tokenizer.chat_template:
            messages = [{"role": "user", "content": _PLACE_OF_PROMPT}]
            chat = render_chat(tokenizer, messages, add_generation_prompt=True, enable_thinking=False)
            before, found, after = chat.partition(_PLACE_OF_PROMPT)
            if not found:
                raise BoardError("The model's chat template drops the prompt, so every score would be the same.")
        # A space belongs to the token of the word that follows it.
        self._space = " " * before.endswith(" ")
        # A text's first token has huge states, whatever it is, so it is never one of the prompt's.
        self.opening = token_ids(tokenizer, before.removesuffix(" ")) or opening_tokens(tokenizer)
        self.opening = self.opening or token_ids(tokenizer, "\n")
        self.closing = continuing_ids(tokenizer, after or "\n")
        tokenizer.split_special_tokens = True  # From here on, a prompt that spells the end of a turn is only text.

    def encode(self, prompt: str) -> list[int]:
        return continuing_ids(self._tokenizer, self._space + prompt)


class _Opening:
    """Runs the model on what follows the template's start, whose keys and values are computed once."""

    @torch.inference_mode()
    def __init__(self, model: Any, opening: list[int]) -> None:
        self._model, self._opening = model, opening
        cache = getattr(model(input_ids=padded([opening], model.device), use_cache=True), "cache", None)
        # A recurrent block, as in Mamba, changes its state in place. Such a model reads the start with each prompt.
        only_attends = type(cache) is DynamicCache and all(
            type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in cache.layers
        )
        self._cache: Any = cache if only_attends else None
        self._skipper = PaddingSkipper()
        if only_attends:
            self._skipper.attach(model)

    def states_after(self, sequences: Sequence[list[int]]) -> Tensor:
        """Padding is on the right, where it needs no mask in a causal model."""
        if self._cache is None:
            whole = padded([self._opening + ids for ids in sequences], self._model.device)
            return self._model(input_ids=whole, use_cache=False).last_hidden_state[:, len(self._opening) :]
        cache = copy(self._cache)
        cache.layers = [copy(layer) for layer in cache.layers]
        for layer in cache.layers:
            layer.keys, layer.values = (each.expand(len(sequences), -1, -1, -1) for each in (layer.keys, layer.values))
        self._skipper.expect(list(map(len, sequences)), self._model.device)
        input_ids = padded(sequences, self._model.device)
        return self._model(input_ids=input_ids, cache=cache, use_cache=True).last_hidden_state
