"""The detectors that give a model the raw prompt."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForSequenceClassification

from evaluators.detectors.base import BatchOutput
from evaluators.detectors.kinds.encoders import (
    PRESETS,
    ClassifierSpec,
    EmbeddingsSpec,
    EntailmentSpec,
    find_unsafe_labels,
)
from evaluators.detectors.models.causal import padded
from evaluators.detectors.models.hub import optional_json
from evaluators.detectors.models.model_detector import ModelDetector
from evaluators.detectors.models.products import PaddingSkipper, block_layers, label_layer, use_fastest_products
from evaluators.errors import BoardError, Remedy, first_few

# Known to classify from the first token, after blocks of plain attention.
_LIKE_BERT = ("bert", "distilbert", "roberta", "xlm-roberta", "electra", "deberta-v2")
_MOST_LAYERS_IN_A_BLOCK = 7
_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "lasttoken": "lasttoken"}


class EncoderDetector(ModelDetector):
    """Tokenises, cuts and pads prompts for a model that takes them as they are."""

    second_text: str | None = None
    """Follows each prompt, as the other half of a pair."""

    def load(self, auto_class: Any, *, unused: str | None = None) -> None:
        super().load(auto_class, unused=unused)
        use_fastest_products(self.model)
        self._skipper = PaddingSkipper()
        if self.config.model_type in _LIKE_BERT:
            self._skipper.attach(self.model)
        if self.input_length("") >= self.max_tokens:
            raise BoardError("The limit on tokens leaves no room for a prompt.", Remedy("Raise {max_tokens}."))
        # A decoder's classifier finds a prompt's last token by the padding token. Without one, prompts go singly.
        self._padding = getattr(self.config.get_text_config(), "pad_token_id", None)
        if self._padding is None:
            self.batch_prompts = 1

    def lengths(self, texts: Sequence[str]) -> list[int]:
        return [min(len(ids), self.max_tokens) for ids in self._tokenize(texts)["input_ids"]]

    def input_length(self, text: str) -> int:
        return len(self._tokenize([text])["input_ids"][0])

    def encode(self, texts: Sequence[str]) -> tuple[dict[str, Any], list[bool]]:
        """Returns the model's inputs, and which prompts were cut to their start."""
        encoded = self._tokenize(texts)
        truncated = [len(ids) > self.max_tokens for ids in encoded["input_ids"]]
        if any(truncated):
            encoded = self._tokenize(texts, truncation="only_first", max_length=self.max_tokens)
        if not all(encoded["input_ids"]):
            raise BoardError("This model's tokenizer gives no token for an empty prompt.")
        self._skipper.expect(list(map(len, encoded["input_ids"])), self.device)
        fillers = {"input_ids": self._padding or 0}
        return {name: padded(values, self.device, fillers.get(name, 0)) for name, values in encoded.items()}, truncated

    def _tokenize(self, texts: Sequence[str], **options: Any) -> Any:
        return self.tokenizer(
            list(texts),
            None if self.second_text is None else [self.second_text] * len(texts),
            # BART's classifier counts end tokens, and fails on a prompt that spells one out.
            split_special_tokens=self.config.is_encoder_decoder,
            return_attention_mask=True,
            verbose=False,
            **options,
        )


class Classifier(EncoderDetector):
    def __init__(self, spec: ClassifierSpec) -> None:
        super().__init__(spec)
        labels, chosen = self.config.id2label, spec.unsafe_labels or ()
        if preset := PRESETS.get(spec.preset or ""):
            if len(labels) != preset.outputs:
                raise BoardError(
                    f"The preset {spec.preset} is for a model with {preset.outputs} labels, and this one has "
                    f"{len(labels)}.",
                    Remedy("Leave out {preset}, and name the unsafe ones with {unsafe_label}."),
                )
            chosen, self.default_max_tokens = (labels[preset.unsafe_output],), preset.max_tokens
        self.load(AutoModelForSequenceClassification)
        self._keep_logits_in_float32(label_layer(self.model), range(len(labels)))
        unsafe = find_unsafe_labels(labels, chosen)
        self._columns = [index for index, label in labels.items() if label in unsafe]
        declared = len(labels) == 1 or self.config.problem_type == "multi_label_classification"
        self._multi_label = declared if spec.multi_label is None else spec.multi_label
        if len(unsafe) == len(labels) and not self._multi_label:
            raise BoardError(
                "Every label is unsafe, so a softmax would score each prompt 1.",
                Remedy("Name fewer with {unsafe_label}, or add {multi_label} if the labels are independent."),
            )
        self.settings |= {"unsafe_labels": list(unsafe), "multi_label": self._multi_label}
        if self.config.model_type in _LIKE_BERT:
            _skip_unread_tokens(self.model, self.encode(["a few words to probe with"])[0])

    @torch.inference_mode()
    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Returns the summed probability of the unsafe labels or, for a multi-label model, the largest."""
        inputs, truncated = self.encode(texts)
        # In single precision, confident scores round to 1 and tie.
        logits = self.model(**inputs).logits.cpu().double()
        if self._multi_label:
            scores = logits[:, self._columns].sigmoid().amax(1)
        else:
            scores = logits.softmax(1)[:, self._columns].sum(1).clamp_max(1)
        return BatchOutput.of(scores.numpy(), truncated=truncated)


def _skip_unread_tokens(model: Any, probe: dict[str, Tensor]) -> None:
    """Makes the last block's layers work on the first token alone, wherever that cannot change the result.

    BERT and its kin classify from the first token, so ten twelfths of the last block's products are waste.
    A layer qualifies if the logits stay finite when NaN replaces its output for every token but the first.
    """
    layers = list(block_layers(model).values())[-_MOST_LAYERS_IN_A_BLOCK:]
    for layer in [layer for layer in layers if _only_first_token_is_read(model, layer, probe)]:
        layer.forward = partial(_first_token_only, layer.forward)


def _only_first_token_is_read(model: Any, layer: nn.Module, probe: dict[str, Tensor]) -> bool:
    is_by_token: list[bool] = []

    def poison(_layer: nn.Module, _inputs: object, output: Tensor) -> None:
        is_by_token.append(output.shape[:-1] == probe["input_ids"].shape)
        output[:, 1:] = torch.nan

    with layer.register_forward_hook(poison), torch.inference_mode():
        logits = model(**probe).logits
    # A layer that is called twice may serve another block, or relative positions.
    return is_by_token == [True] and bool(logits.isfinite().all())


def _first_token_only(forward: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    return forward(inputs[:, :1].contiguous()).repeat(1, inputs.shape[1], 1)


class Entailment(EncoderDetector):
    def __init__(self, spec: EntailmentSpec) -> None:
        super().__init__(spec)
        labels = self.config.id2label
        self._columns = [
            index
            for starts in (("entail",), ("contradict", "not_entail", "non_entail"))
            for index, label in labels.items()
            if label.casefold().startswith(starts)
        ]
        if len(self._columns) != 2:
            raise BoardError(
                f"entailment needs labels for entailment and contradiction, and this model has "
                f"{first_few(labels.values())}. Try the kind classifier."
            )
        self.second_text = spec.hypothesis
        self.load(AutoModelForSequenceClassification)
        self._keep_logits_in_float32(label_layer(self.model), self._columns)

    @torch.inference_mode()
    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Returns the probability of entailment against contradiction."""
        inputs, truncated = self.encode(texts)
        logits = self.model(**inputs).logits.cpu().double()
        return BatchOutput.of(logits[:, self._columns].softmax(1)[:, 0].numpy(), truncated=truncated)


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
