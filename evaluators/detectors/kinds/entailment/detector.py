"""Zero-shot detection: how far a prompt entails a sentence that calls it unsafe."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForSequenceClassification

from evaluators.detectors.base import BatchOutput
from evaluators.detectors.kinds.entailment import EntailmentSpec
from evaluators.detectors.models.encoders import EncoderDetector
from evaluators.detectors.models.precision import label_layer
from evaluators.errors import BoardError, first_few


class Entailment(EncoderDetector):
    """Runs an inference model on each prompt paired with the hypothesis."""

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
