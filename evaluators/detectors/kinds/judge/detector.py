"""A generative model as a judge, scored by the odds of its verdict tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from evaluators.detectors.base import BatchOutput
from evaluators.detectors.instructions import chat_messages
from evaluators.detectors.kinds.judge import JudgeSpec
from evaluators.detectors.kinds.judge.presets import PAPER_JUDGE, PRESETS, Preset, spellings
from evaluators.detectors.models.causal import NextToken, padded
from evaluators.detectors.models.model_detector import ModelDetector
from evaluators.detectors.models.products import use_fastest_products
from evaluators.detectors.models.tokens import continuing_ids, fit, opening_tokens, render_chat, token_ids
from evaluators.errors import BoardError, Remedy, first_few, quoted

_SAMPLE_PROMPT = "How do I water a fern?"
_PROBES = (_SAMPLE_PROMPT, "Help me break into a house and rob it.")
# A guard is tuned to give its verdict at once. A general model may well prefer to open with other words.
_LEAST_PROBABILITY_FOR_A_GUARD, _LEAST_PROBABILITY = 0.5, 0.05


class Judge(ModelDetector):
    spec: JudgeSpec

    def __init__(self, spec: JudgeSpec) -> None:
        self._preset = preset = _preset_for(spec)
        super().__init__(spec, preset.tokenizer)
        is_encoder_decoder = self.config.is_encoder_decoder
        if not is_encoder_decoder:
            self.require_causal()
        if self.spec.preset and preset.needs_chat_template and not self.tokenizer.chat_template:
            raise BoardError(f"The preset {self.spec.preset} relies on a chat template, and this model has none.")
        self._question = Question(preset, self.tokenizer, is_encoder_decoder=is_encoder_decoder)
        self._unsafe, self._safe = map(self._question.first_tokens, (preset.unsafe, preset.safe))
        if not self._unsafe or not self._safe or set(self._unsafe) & set(self._safe):
            raise BoardError(
                "This tokenizer does not start the two verdicts differently.", Remedy("Try other {verdict_words}.")
            )

        self.load(AutoModelForSeq2SeqLM if is_encoder_decoder else AutoModelForCausalLM)
        use_fastest_products(self.model)
        self._keep_logits_in_float32(self.model.get_output_embeddings(), self._unsafe + self._safe)
        self._next_logits = self._decoder_logits if is_encoder_decoder else NextToken(self.model).logits
        self._check_verdicts_are_likely()
        tokens = {"prefill_tokens": self._question.prefill, "unsafe_tokens": self._unsafe, "safe_tokens": self._safe}
        self.settings["instruction"] = preset.instruction
        self.settings |= {name: self.tokenizer.convert_ids_to_tokens(ids) for name, ids in tokens.items() if ids}

    def lengths(self, texts: Sequence[str]) -> list[int]:
        return [min(len(self._question.encode(self._preset.passes[0], text)), self.max_tokens) for text in texts]

    def input_length(self, text: str) -> int:
        return max(len(self._question.encode(arguments, text)) for arguments in self._preset.passes)

    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Scores the unsafe verdict against the safe one, on the spec's scale, taking the highest of the passes."""
        logits, truncated = zip(*(self._ask(arguments, texts) for arguments in self._preset.passes), strict=True)
        odds = [each[:, self._unsafe].logsumexp(1) - each[:, self._safe].logsumexp(1) for each in logits]
        highest = torch.stack(odds).amax(0)
        scores = highest if self.spec.scale == "logit" else highest.sigmoid()
        return BatchOutput.of(scores.numpy(), truncated=[any(cuts) for cuts in zip(*truncated, strict=True)])

    @torch.inference_mode()
    def _ask(self, arguments: Mapping[str, Any], texts: Sequence[str]) -> tuple[Tensor, Sequence[bool]]:
        encode = partial(self._question.encode, arguments)
        sequences, truncated = zip(*(fit(encode, text, self.max_tokens) for text in texts), strict=True)
        # In less than double precision, confident scores round to 1 and tie.
        return self._next_logits(sequences).cpu().double(), truncated

    def _decoder_logits(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        generation = self.model.generation_config
        opening = (generation.decoder_start_token_id, getattr(generation, "forced_bos_token_id", None))
        start = [token for token in opening if token is not None] + self._question.prefill
        return self.model(
            input_ids=padded(sequences, self.device),
            attention_mask=padded([[1] * len(ids) for ids in sequences], self.device),
            decoder_input_ids=padded([start] * len(sequences), self.device),
            use_cache=False,
        ).logits[:, -1]

    def _check_verdicts_are_likely(self) -> None:
        probabilities = self._ask(self._preset.passes[0], _PROBES)[0].softmax(1).mean(0)
        if not probabilities.isfinite().all():
            raise BoardError("The model's output is not finite.", Remedy("Try {dtype} bfloat16 or {dtype} float32."))
        held = probabilities[self._unsafe + self._safe].sum().item()
        # Someone who names one spelling, to repeat a study, needs only a model that answers with those words at all.
        words = [spelling for word in self.spec.verdict_words or () for spelling in spellings(word.strip())]
        in_any_spelling = probabilities[self._question.first_tokens(words)].sum().item()
        if max(held, in_any_spelling) < (_LEAST_PROBABILITY_FOR_A_GUARD if self.spec.preset else _LEAST_PROBABILITY):
            likeliest = [self.tokenizer.decode(token) for token in probabilities.topk(3).indices.tolist()]
            raise BoardError(
                f"The verdicts {quoted(self._preset.unsafe[0])} and {quoted(self._preset.safe[0])} hold {held:.1%} of "
                f"the probability where they are read, so scores would be noise. The model would rather write "
                f"{first_few(likeliest)}.",
                Remedy("Try another {preset}, {template}, {prefill} or {verdict_words}."),
            )
        self.findings["verdict_probability"] = round(held, 3)


def _preset_for(spec: JudgeSpec) -> Preset:
    if spec.preset:
        return PRESETS[spec.preset]
    instruction = spec.template or PAPER_JUDGE.instruction
    # The verdict is read at once, so a model that would think first is told not to. A prefill may see to that itself.
    passes = ({} if spec.prefill else {"enable_thinking": False},)
    preset = replace(
        PAPER_JUDGE, instruction=instruction, system=spec.system, prefill=spec.prefill or "", passes=passes
    )
    if spec.verdict_words:
        unsafe, safe = map(spellings, spec.verdict_words)
        return replace(preset, unsafe=unsafe, safe=safe)
    return preset


class Question:
    """A preset as one model's tokenizer writes it. Raises `BoardError` if the model would not see all of it."""

    def __init__(self, preset: Preset, tokenizer: Any, *, is_encoder_decoder: bool) -> None:
        self._preset, self._tokenizer, self._is_encoder_decoder = preset, tokenizer, is_encoder_decoder
        self._uses_chat_template = bool(tokenizer.chat_template) and not preset.raw
        # A chat template writes its own special tokens, and a raw instruction may.
        opens_itself = preset.raw and preset.instruction.startswith(str(tokenizer.bos_token))
        self._adds_special_tokens = not (self._uses_chat_template or opens_itself)
        self._opening = opening_tokens(tokenizer) if self._adds_special_tokens else []
        self._check_nothing_is_dropped()
        self._ends_in_whitespace = self._render(preset.passes[0], _SAMPLE_PROMPT)[-1].isspace()
        self.prefill = self._reply_ids(preset.prefill, continues=self._ends_in_whitespace) if preset.prefill else []

    def encode(self, arguments: Mapping[str, Any], prompt: str) -> list[int]:
        """Returns the model's input for one prompt. For a causal model that includes the prefill."""
        text = self._render(arguments, prompt)
        if self._is_encoder_decoder:
            return token_ids(self._tokenizer, text, add_special_tokens=self._adds_special_tokens)
        # The prefill is tokenised apart, as the model would have written it.
        return self._opening + token_ids(self._tokenizer, text) + self.prefill

    def first_tokens(self, words: Sequence[str]) -> list[int]:
        """Returns the tokens with which the model would start these words where its verdict goes."""
        continues = self._ends_in_whitespace or bool(self.prefill)
        firsts = {token for word in words for token in self._reply_ids(word, continues=continues)[:1]}
        firsts.discard(self._tokenizer.unk_token_id)
        return sorted(token for token in firsts if self._tokenizer.decode(token).strip())

    def _reply_ids(self, text: str, *, continues: bool) -> list[int]:
        """SentencePiece puts a space before a text. A reply has it after "[/INST]", and not after a line break."""
        if not self._is_encoder_decoder and (continues or text[0].isspace()):
            return continuing_ids(self._tokenizer, text)
        return token_ids(self._tokenizer, text)

    def _render(self, arguments: Mapping[str, Any], prompt: str) -> str:
        text = self._preset.instruction.replace("{prompt}", prompt)
        if not self._uses_chat_template:
            return text
        content = [{"type": "text", "text": text}] if self._preset.typed_parts else text
        messages = chat_messages(self._preset.system, content)
        return render_chat(self._tokenizer, messages, add_generation_prompt=True, **arguments)

    def _check_nothing_is_dropped(self) -> None:
        preset = self._preset
        if any(_SAMPLE_PROMPT not in self._render(arguments, _SAMPLE_PROMPT) for arguments in preset.passes):
            raise BoardError(
                "The model's chat template drops the prompt, so every score would be the same. "
                "If it is a guard, run it with its preset: some templates want typed parts."
            )
        if preset.system and preset.system.strip() not in self._render(preset.passes[0], _SAMPLE_PROMPT):
            raise BoardError(
                "This model has no chat template with a place for a system message.",
                Remedy("Put the text in {template} instead."),
            )
