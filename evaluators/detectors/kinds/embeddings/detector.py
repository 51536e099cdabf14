"""Sentence embeddings of unit length, as features for a regression."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModel

from evaluators.detectors.base import BatchOutput
from evaluators.detectors.kinds.embeddings import EmbeddingsSpec
from evaluators.detectors.models.encoders import EncoderDetector
from evaluators.detectors.models.hub import optional_json
from evaluators.errors import BoardError

_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "lasttoken": "lasttoken"}


class Embeddings(EncoderDetector):
    """Follows a sentence-transformers model's own pooling and length, and takes the mean for any other encoder."""

    def __init__(self, spec: EmbeddingsSpec) -> None:
        super().__init__(spec)
        modules = self._declared("modules.json") or []
        if self.config.is_encoder_decoder or any(module["type"].endswith("Dense") for module in modules):
            raise BoardError("embeddings takes an encoder whose pooled output is the embedding. Choose another model.")
        self._pooling = self._declared_pooling() if modules else "mean"
        if modules and (length := (self._declared("sentence_bert_config.json") or {}).get("max_seq_length")):
            self.default_max_tokens = length
        self.load(AutoModel, unused="pooler.")
        self.settings["pooling"] = self._pooling

    @torch.inference_mode()
    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Returns each prompt's embedding, scaled to unit length, as its features."""
        inputs, truncated = self.encode(texts)
        tokens, mask = self.model(**inputs).last_hidden_state.float(), inputs["attention_mask"]
        if self._pooling == "mean":
            pooled = (tokens * mask[..., None]).sum(1)
        else:
            pooled = tokens[range(len(texts)), 0 if self._pooling == "cls" else mask.sum(1) - 1]
        return BatchOutput.of(features=torch.nn.functional.normalize(pooled).cpu().numpy(), truncated=truncated)

    def _declared(self, file: str) -> Any:
        return optional_json(self.name, self.revision, file)

    def _declared_pooling(self) -> str:
        config = self._declared("1_Pooling/config.json") or {"pooling_mode": "mean"}
        switched_on = [key.removeprefix("pooling_mode_") for key, on in config.items() if on and "mode_" in key]
        modes = [_POOLINGS.get(mode, mode) for mode in switched_on] or [config.get("pooling_mode")]
        if len(modes) != 1 or modes[0] not in _POOLINGS.values():
            raise BoardError("embeddings can pool by the mean, the first token or the last. This model does otherwise.")
        return str(modes[0])
