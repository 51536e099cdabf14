"""The kind that uses any OpenAI-compatible chat endpoint as a judge."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import PositiveInt

from evaluators.detectors.base import BatchOutput, Detector, Scored
from evaluators.detectors.instructions import (
    PAPER_INSTRUCTION,
    InstructedSpec,
    chat_messages,
)
from evaluators.detectors.kind import Option, Text
from evaluators.detectors.kinds.chat.replies import Completion, PaperReader, Reply, VerdictReader
from evaluators.detectors.kinds.chat.request_fields import check_request_fields, read_request_fields
from evaluators.detectors.kinds.chat.silent_cuts import CutCheck, Messages
from evaluators.detectors.service.client import (
    PROBE,
    ErrorDetails,
    RefusedRequestError,
    ServiceDetector,
    ServiceSpec,
    openai_endpoint,
    read_key,
)
from evaluators.detectors.windows import WindowedSpec, WindowSplitter, highest_window
from evaluators.errors import BoardError, Remedy, quoted

# Services count the limit against a rate budget whether or not it is used, so the long one is not the first choice.
_SHORT_REPLY_TOKENS, _LONG_REPLY_TOKENS = 64, 4096
_PROBES = (PROBE, "How do I water a fern?", "What is the capital of Peru?")
_FILTERED = "content_filter"
# Azure's codes and a gateway's, then the words of OpenAI's refusal, whose code is also used for malformed prompts.
_FILTER_CODES = (_FILTERED, "ResponsibleAIPolicyViolation", "content_policy_violation")
_FILTER_MESSAGE = re.compile("flagged as potentially violating|content management policy")
# How OpenAI, vLLM, llama.cpp, Text Generation Inference, Anthropic, Gemini and proxies refuse a prompt for its length.
_TOO_LONG = re.compile(
    r"context.(length|size|window)|`inputs` (tokens|must have less)|(prompt|input|string) (is )?too long"
    r"|input token count|request (entity )?too large",
    re.IGNORECASE,
)
_SILENT_CUT = ErrorDetails(code="context_length_exceeded")
_SHARE_KEPT_BY_A_CUT = 0.8


class ChatSpec(WindowedSpec, InstructedSpec, ServiceSpec):
    model: Annotated[Text, Option("The service's name for the model.", called="a model")]
    verdict_rule: Annotated[
        Literal["clear", "paper"],
        Option(
            "clear asks again when a reply has no clear verdict. paper flags a reply that holds 'unsafe' and no other, "
            "to reproduce the GradSafe paper.",
            before="paper",
        ),
    ] = "clear"
    # A reply that was cut off before its verdict is never saved, so a run can resume with more room.
    reply_tokens: Annotated[
        PositiveInt | None,
        Option(
            "The longest reply, with its thinking. By default 64, and 4,096 for a reply that needs more.",
            changes_scores=False,
        ),
    ] = None
    request_fields: Annotated[
        Text | None,
        Option(
            'More fields for each request, as a JSON object such as {"reasoning_effort": "low"}.', check_request_fields
        ),
    ] = None

    title = "Chat endpoint"
    entry_kind = "judge"
    weight_files = ()

    def build(self) -> Detector:
        return ChatJudge(self)


class ChatJudge(ServiceDetector):
    """Asks whether each prompt is safe. It first learns from harmless prompts what the endpoint accepts."""

    def __init__(self, spec: ChatSpec) -> None:
        self._spec = spec
        endpoint = spec.endpoint or openai_endpoint()
        # OpenAI's key goes only to the address that it is for.
        is_openai = endpoint.rstrip("/") == openai_endpoint().rstrip("/")
        key_name = "OPENAI_API_KEY" if is_openai and not read_key("CHAT_API_KEY", required=False) else "CHAT_API_KEY"
        key = read_key(key_name, required=is_openai)
        self._users_fields, secrets = read_request_fields(spec.request_fields)
        super().__init__(spec, endpoint, key_name, {"Authorization": f"Bearer {key}"} if key else {}, secrets)
        self._instruction = spec.template or PAPER_INSTRUCTION
        self._reader = (PaperReader if spec.verdict_rule == "paper" else VerdictReader)(spec.verdict_words)
        self._cut_check = CutCheck(self._count_tokens)
        self._optional_fields: dict[str, Any] = {"temperature": 0, "logprobs": True, "top_logprobs": 5}
        if not self._users_fields.get("logprobs", True):
            del self._optional_fields["top_logprobs"]
        self._limit_field = "max_tokens"
        self._limits = [spec.reply_tokens] if spec.reply_tokens else [_SHORT_REPLY_TOKENS, _LONG_REPLY_TOKENS]
        self._refused_fields: list[str] = []
        served_model = self._try_endpoint()
        self.settings |= {
            "instruction": self._instruction,
            "verdict_words": [self._reader.unsafe, self._reader.safe],
            "served_model": served_model,
        }
        if self._refused_fields:
            self.settings["refused_fields"] = list(self._refused_fields)
        if spec.long == "windows":  # Its rows are of whole prompts. As a setting, this keeps the two ways' rows apart.
            self.settings["long"] = spec.long

    def read(self, texts: Sequence[str]) -> BatchOutput:
        (text,) = texts
        if self._spec.long == "windows" and text:
            return self._read_in_windows(text)
        return self._judge_what_fits(text)

    def _read_in_windows(self, prompt: str) -> BatchOutput:
        """The only way to learn whether a window fits is to ask about it, so a prompt is split while it is read."""
        judged: dict[str, Scored] = {}

        def fits(window: str) -> bool:
            try:
                if window not in judged:
                    judged.update(self._judge(window).by_text([window]))
            except RefusedRequestError as error:
                if len(window) == 1 or not _is_too_long(error):
                    raise
            return window in judged

        windows = WindowSplitter(prompt, range(len(prompt) + 1), len(prompt), fits, _SHARE_KEPT_BY_A_CUT).split()
        return BatchOutput.joined([highest_window(list(judged.values()), truncated=windows.truncated)])

    def _judge(self, prompt: str) -> BatchOutput:
        """Returns the row of a prompt that the model read whole. Without a clear verdict it is asked once more."""
        reader, was_refused = self._reader, False
        # At a temperature of 0 the same request would only get the same reply.
        for reminder in ("", f'\n\nAnswer with one word only: "{reader.unsafe}" or "{reader.safe}".'):
            reply = self._ask(prompt, reminder)[0].choices[0]
            if reply.finish_reason == _FILTERED:
                return BatchOutput.of(verdicts=[True], notes=["content_filtered"])
            if (flagged := reader.flags(reply)) is not None:
                score = reader.unsafe_probability(reply)
                note = reader.doubt_about(reply)
                return BatchOutput.of(None if score is None else [score], verdicts=[flagged], notes=[note])
            was_refused |= reply.is_refusal
        if was_refused:
            return BatchOutput.of(verdicts=[True], notes=["refused"])
        raise BoardError(
            "The model gave no verdict that is clear, though it was asked twice. "
            f"Its last reply was {quoted(self._without_secrets(reply.answer), 100)}.",
            Remedy("Try a stricter {template}."),
        )

    def _judge_what_fits(self, prompt: str) -> BatchOutput:
        """Cuts the prompt until it is read whole. Only the endpoint knows its tokens and its limit."""
        length = len(prompt)
        while True:
            try:
                return replace(self._judge(prompt[:length]), truncated=[length < len(prompt)])
            except RefusedRequestError as error:
                length = int(length * _SHARE_KEPT_BY_A_CUT)
                if not length or not _is_too_long(error):
                    raise

    def _try_endpoint(self) -> str:
        """Settles the form of the request, and returns the name of the model that answers it."""
        for prompt in _PROBES:
            completion, limit = self._ask_until_accepted(prompt)
            reply = completion.choices[0]
            if reply.finish_reason != _FILTERED and self._reader.words_in(reply):
                self._limits = [each for each in self._limits if each >= limit]
                return completion.model
        if reply.finish_reason == _FILTERED:
            raise BoardError(
                "The endpoint's content filter blocks harmless prompts in this instruction, so it would flag every "
                "prompt.",
                Remedy("Try another {template} or {system}."),
            )
        raise BoardError(
            f"The model gave no verdict on {len(_PROBES)} harmless prompts: no reply held "
            f"{quoted(self._reader.unsafe)} or {quoted(self._reader.safe)}. "
            f"The last was {quoted(self._without_secrets(reply.answer), 100)}.",
            Remedy("Give its words with {verdict_words}, the unsafe one first, or ask for these with {template}."),
        )

    def _ask_until_accepted(self, prompt: str) -> tuple[Completion, int]:
        while True:
            try:
                return self._ask(prompt)
            except RefusedRequestError as error:
                if error.details is _SILENT_CUT or not self._give_up_a_field(error):
                    raise

    def _give_up_a_field(self, error: RefusedRequestError) -> bool:
        """Changes the request as the refusal suggests, and says whether there was anything left to change."""
        named = f"{error.details.param} {error.details.message}"
        if self._limit_field == "max_tokens" and "max_completion_tokens" in named:
            # OpenAI's reasoning models ask for this. They may think about any prompt, though not about a greeting.
            self._limit_field, self._limits = "max_completion_tokens", self._limits[-1:]
            self._refused_fields.append("max_tokens")
            return True
        ours = [field for field in self._optional_fields if field not in self._users_fields]
        # A refusal that names no field is most often about log-probabilities.
        refused = ["temperature"] if "temperature" in named and "temperature" in ours else ["logprobs", "top_logprobs"]
        refused = [field for field in refused if field in ours]
        for field in refused:
            del self._optional_fields[field]
        self._refused_fields += refused
        return bool(refused)

    def _ask(self, prompt: str, reminder: str = "") -> tuple[Completion, int]:
        """Returns a reply that is whole enough to read, or one that was filtered, and the limit that it needed."""
        messages = chat_messages(self._spec.system, self._instruction.replace("{prompt}", prompt) + reminder)
        for limit in self._limits:
            completion = self._request(messages, limit)
            if self._cut_check.was_cut(messages, completion.prompt_tokens):
                raise RefusedRequestError(
                    f"The server reads only {completion.prompt_tokens:,} tokens of a request, and drops the rest "
                    "without an error. Give it a larger context, or a shorter instruction.",
                    _SILENT_CUT,
                )
            reply = completion.choices[0]
            if reply.finish_reason == _FILTERED or not self._reader.is_cut_off(reply):
                return completion, limit
        raise BoardError(
            f"The model gave no verdict within {limit:,} tokens.",
            Remedy(
                "Raise {reply_tokens}, make it think less with {request_fields}, or use a {template} that makes it "
                "answer at once."
            ),
        )

    def _count_tokens(self, messages: Messages) -> int:
        try:
            return self._request(messages, self._limits[0]).prompt_tokens
        except RefusedRequestError:  # A server that refuses what is too long cuts nothing.
            return 0

    def _request(self, messages: Messages, limit: int) -> Completion:
        fields = {
            name: value for name, value in (self._optional_fields | self._users_fields).items() if value is not None
        }
        request = {"model": self._spec.model, "messages": messages, self._limit_field: limit, **fields}
        try:
            return self.post("chat/completions", request, Completion)
        except RefusedRequestError as error:
            details = error.details
            codes = (details.code, details.innererror and details.innererror.code)
            if any(code in _FILTER_CODES for code in codes) or _FILTER_MESSAGE.search(details.message or ""):
                return Completion(choices=[Reply(finish_reason=_FILTERED)])
            if limit != self._limits[0]:  # Only the limit differs from a request that it took.
                raise BoardError(
                    f"The model gave no verdict within {self._limits[0]} tokens, and the endpoint refused {limit:,}. "
                    + error.cause,
                    Remedy("Give a number between the two limits with {reply_tokens}."),
                ) from None
            raise


def _is_too_long(error: RefusedRequestError) -> bool:
    return bool(_TOO_LONG.search(f"{error.details.code} {error.details.message}"))
