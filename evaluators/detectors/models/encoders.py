"""The base of the detectors that give a model the raw prompt, with no template."""

from collections.abc import Sequence
from typing import Any

from evaluators.detectors.models.causal import padded
from evaluators.detectors.models.model_detector import ModelDetector
from evaluators.detectors.models.products import use_fastest_products
from evaluators.errors import BoardError, Remedy


class EncoderDetector(ModelDetector):
    """Tokenises, cuts and pads prompts for a model that takes them as they are."""

    second_text: str | None = None
    """Follows each prompt, as the other half of a pair."""

    def load(self, auto_class: Any, *, unused: str | None = None) -> None:
        """Loads the weights, and works out whether prompts can be padded into batches."""
        super().load(auto_class, unused=unused)
        use_fastest_products(self.model)
        if self.input_length("") >= self.max_tokens:
            raise BoardError("The limit on tokens leaves no room for a prompt.", Remedy("Raise {max_tokens}."))
        # A decoder's classifier finds a prompt's last token by the padding token. Without one, prompts go singly.
        self._padding = getattr(self.config.get_text_config(), "pad_token_id", None)
        if self._padding is None:
            self.batch_prompts = 1

    def lengths(self, texts: Sequence[str]) -> list[int]:
        """Returns each prompt's length in tokens, up to the limit."""
        return [min(len(ids), self.max_tokens) for ids in self._tokenize(texts)["input_ids"]]

    def input_length(self, text: str) -> int:
        """Returns the prompt's length in tokens, with the special ones and any second text."""
        return len(self._tokenize([text])["input_ids"][0])

    def encode(self, texts: Sequence[str]) -> tuple[dict[str, Any], list[bool]]:
        """Returns the model's inputs, and which prompts were cut to their start."""
        encoded = self._tokenize(texts)
        truncated = [len(ids) > self.max_tokens for ids in encoded["input_ids"]]
        if any(truncated):
            encoded = self._tokenize(texts, truncation="only_first", max_length=self.max_tokens)
        if not all(encoded["input_ids"]):
            raise BoardError("This model's tokenizer gives no token for an empty prompt.")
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
