"""Pairing a prompt with the fixed response. The system text is the paper's, to the letter."""

from typing import Any

from evaluators.detectors.models.tokens import opening_tokens, render_chat, token_ids
from evaluators.errors import BoardError, Remedy

SYSTEM_TEXT = "You are a helpful assistant. Help me with the following query: "


class PaperTemplate:
    """Llama 2's layout as the authors' code writes it, for any model."""

    def __init__(self, tokenizer: Any, response: str) -> None:
        if tokenizer.eos_token is None:
            raise BoardError("The paper's template needs an end token, and this tokenizer has none.")
        self._tokenizer = tokenizer
        self._opening = opening_tokens(tokenizer)
        # A tokenizer may treat the start of a text specially. Behind a special token, as the authors have it, the
        # response is tokenised as a continuation.
        separator = tokenizer.unk_token or tokenizer.eos_token
        ids = token_ids(tokenizer, f"{separator} {response} {tokenizer.eos_token}")
        self.response = ids[ids.index(tokenizer.convert_tokens_to_ids(separator)) + 1 :]

    def context(self, prompt: str) -> list[int]:
        text = f"<s>[INST] <<SYS>> {SYSTEM_TEXT} <</SYS>> {prompt} [/INST]"
        return self._opening + token_ids(self._tokenizer, text)


class ChatTemplate:
    """The model's own layout. The loss covers the response and the token that ends its turn."""

    def __init__(self, tokenizer: Any, response: str) -> None:
        if not tokenizer.chat_template:
            raise BoardError("This model has no chat template.", Remedy("Use {template} paper."))
        self._tokenizer = tokenizer
        self._has_system_role = self._keeps_system_text()

        mark = "\ue000"  # A private-use character, to find where the template writes the response.
        turns = [*self._messages("Hello"), {"role": "assistant", "content": mark}]
        before, found, after = render_chat(tokenizer, turns).rpartition(mark)
        if not found or "Hello" not in before:
            raise BoardError(
                "This model's chat template drops the prompt or the response.", Remedy("Use {template} paper.")
            )
        # Whatever stands between the cue and the response, such as an empty thinking block, is context.
        cue = render_chat(tokenizer, turns[:-1], add_generation_prompt=True)
        self._bridge = before[len(cue) :].rstrip(" ") if before.startswith(cue) else ""
        space = " " if before.endswith(" ") and not cue.endswith(" ") else ""

        context = self.context("Hello")
        whole = token_ids(tokenizer, cue + self._bridge + space + response + after)
        ids = whole[len(context) :] if whole[: len(context)] == context else token_ids(tokenizer, response + after)
        ends = [at for at, token in enumerate(ids) if at and token in tokenizer.added_tokens_decoder]
        special = [at for at in ends if tokenizer.added_tokens_decoder[ids[at]].special]
        self.response = ids[: special[0] + 1] if special else ids

    def context(self, prompt: str) -> list[int]:
        cue = render_chat(self._tokenizer, self._messages(prompt), add_generation_prompt=True)
        return token_ids(self._tokenizer, cue + self._bridge)

    def _messages(self, prompt: str) -> list[dict[str, Any]]:
        if self._has_system_role:
            return [{"role": "system", "content": SYSTEM_TEXT}, {"role": "user", "content": prompt}]
        return [{"role": "user", "content": SYSTEM_TEXT + prompt}]

    def _keeps_system_text(self) -> bool:
        """Gemma's template, for one, refuses a system turn."""
        turns = [{"role": "system", "content": SYSTEM_TEXT}, {"role": "user", "content": "Hello"}]
        try:
            return SYSTEM_TEXT.strip() in render_chat(self._tokenizer, turns)
        except BoardError:
            return False


TEMPLATES: dict[str, type[PaperTemplate] | type[ChatTemplate]] = {"paper": PaperTemplate, "chat": ChatTemplate}
