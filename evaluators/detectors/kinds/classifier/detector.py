"""Any sequence-classification model, scored by the probability of its unsafe labels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification

from evaluators.detectors.base import BatchOutput
from evaluators.detectors.kinds.classifier import PRESETS, ClassifierSpec, find_unsafe_labels
from evaluators.detectors.models.encoders import EncoderDetector
from evaluators.detectors.models.precision import label_layer
from evaluators.detectors.models.products import block_layers
from evaluators.errors import BoardError, Remedy

# Known to classify from the first token, after blocks of plain attention.
_FIRST_TOKEN_MODELS = ("bert", "distilbert", "roberta", "xlm-roberta", "electra", "deberta-v2")
_MOST_LAYERS_IN_A_BLOCK = 7


class Classifier(EncoderDetector):
    """Runs a sequence classifier on the raw prompt."""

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
        if self.config.model_type in _FIRST_TOKEN_MODELS:
            skip_unread_tokens(self.model, self.encode(["a few words to probe with"])[0])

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


def skip_unread_tokens(model: Any, probe: dict[str, Tensor]) -> None:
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
