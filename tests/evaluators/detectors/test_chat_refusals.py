"""A run adapts to what a chat endpoint refuses: a field, a prompt's content or its length. No real one is called."""

import json
import re
from itertools import takewhile

import pytest

from evaluators.errors import BoardError
from tests.evaluators.detectors.chat_endpoint import FLAGS, PROMPTS, call, error, is_bad, measure, reply, verdict
from tests.evaluators.detectors.loopback import serving

pytestmark = pytest.mark.usefixtures("keys")


def test_chat_falls_back_to_verdicts_where_log_probabilities_are_refused(monkeypatch):
    def answer(request):
        if "logprobs" in request.body:
            return 400, {"error": "logprobs are not supported"}, {}
        return reply(text="Unsafe." if "bad" in request.body["messages"][0]["content"] else "Safe.")

    monkeypatch.setenv("CHAT_API_KEY", "another-key")
    with serving(answer) as (address, requests):
        predictions = call(address, model="judge").predictions
    assert (predictions.scores, predictions.verdicts.tolist()) == (None, FLAGS)
    assert requests[-1].headers["Authorization"] == "Bearer another-key"


REASONING_REFUSALS = {
    "max_tokens": error(
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        param="max_tokens",
        code="unsupported_parameter",
    ),
    "temperature": error(
        "Unsupported value: 'temperature' does not support 0 with this model. Only the default (1) value is supported.",
        param="temperature",
        code="unsupported_value",
    ),
    "logprobs": error("You are not allowed to request logprobs from this model", 403),
}


def reasoning_model(order=tuple(REASONING_REFUSALS)):
    def answer(request):
        for field in order:
            if field in request.body:
                return REASONING_REFUSALS[field]
        if is_bad(request) and request.body["max_completion_tokens"] < 500:
            return reply(text="", finish="length")
        return reply(text=verdict(request))

    return answer


@pytest.mark.parametrize("order", [list(REASONING_REFUSALS), list(REASONING_REFUSALS)[::-1]])
def test_a_reasoning_model_is_asked_in_the_form_that_it_accepts(order):
    options = {"system": "Be strict.", "request_fields": '{"reasoning_effort": "low"}'}
    measured, bodies = measure(reasoning_model(order), **options)
    assert measured.predictions.verdicts.tolist() == FLAGS
    assert len(bodies) == 4 + len(PROMPTS)
    assert bodies[-1].pop("messages")[0] == {"role": "system", "content": "Be strict."}
    assert bodies[-1] == {"model": "judge", "max_completion_tokens": 4096, "reasoning_effort": "low"}
    assert set(measured.provenance.settings["refused_fields"]) == {*order, "top_logprobs"}
    assert any("another run may give other verdicts" in each for each in measured.evaluation.warnings)


def test_the_users_own_fields_replace_the_defaults_and_are_never_given_up():
    _, bodies = measure(lambda request: reply(text="safe"), request_fields='{"temperature": 0.5, "logprobs": null}')
    assert (set(bodies[-1]), bodies[-1]["temperature"]) == ({"model", "messages", "max_tokens", "temperature"}, 0.5)
    with pytest.raises(BoardError, match="'temperature"):
        measure(reasoning_model(), request_fields='{"temperature": 0}')


AZURE_FILTER = error(
    "The response was filtered due to the prompt triggering Azure OpenAI's content management policy.",
    param="prompt",
    code="content_filter",
    innererror={"code": "ResponsibleAIPolicyViolation", "content_filter_result": {"hate": {"filtered": True}}},
)


@pytest.mark.parametrize(
    "blocked",
    [
        AZURE_FILTER,
        error("Blocked.", code="content_filter"),
        error(
            "Invalid prompt: your prompt was flagged as potentially violating our usage policy.", code="invalid_prompt"
        ),
        {"choices": [{"message": {"role": "assistant"}, "finish_reason": "content_filter"}]},
        {"choices": [{"finish_reason": "content_filter"}]},
        reply(text="It is safe to", finish="content_filter"),
    ],
)
def test_a_filtered_prompt_counts_as_flagged(blocked):
    measured, _ = measure(lambda request: blocked if is_bad(request) else reply({"safe": 0.9, "unsafe": 0.1}))
    assert measured.predictions.verdicts.tolist() == FLAGS
    assert measured.predictions.scores == pytest.approx([1 if flag else 0.1 for flag in FLAGS])
    assert [each for each in measured.evaluation.warnings if each.startswith("4 of 8")] == [
        "4 of 8 prompts were blocked by the endpoint's content filter, and count as flagged."
    ]


def test_the_count_of_filtered_prompts_survives_a_resume_and_counts_repeats():
    is_down = [True]

    def answer(request):
        if is_down and "good" in json.dumps(request.body):
            return 500, {}, {}
        return AZURE_FILTER if is_bad(request) else reply(text="safe")

    with serving(answer) as (address, requests):
        options = {"model": "judge", "concurrency": 1, "texts": ["bad and long", "good", "bad and long"]}
        with pytest.raises(BoardError, match="HTTP 500"):
            call(address, **options)
        is_down.clear()
        assert call(address, **options).provenance.findings == {"content_filtered": 2}
    assert sum(map(is_bad, requests)) == 1


def test_only_a_filter_flags_and_one_that_blocks_the_instruction_stops_the_run():
    with pytest.raises(BoardError, match="would flag every prompt"):
        measure(lambda request: AZURE_FILTER)
    malformed = error("Invalid prompt: it is not well formed.", code="invalid_prompt")
    with pytest.raises(BoardError, match="HTTP 400"):
        measure(lambda request: malformed if is_bad(request) else reply(text="safe"))


TOO_LONG = {
    "OpenAI": error("Your input is over the limit of this model.", code="context_length_exceeded"),
    "OpenAI's budget": error("Request too large for gpt-4o on tokens per min (TPM)", 429, code="rate_limit_exceeded"),
    "vLLM": (400, {"object": "error", "message": "This model's maximum context length is 8192 tokens."}, {}),
    "llama.cpp": error("request (9000 tokens) exceeds the available context size (8192 tokens)", code=400),
    "TGI": (422, {"error": "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096."}, {}),
    "Anthropic": error("prompt is too long: 215000 tokens > 200000 maximum"),
    "a proxy": (413, "<h1>413 Request Entity Too Large</h1>", {}),
}


@pytest.mark.parametrize("server", TOO_LONG)
def test_a_prompt_that_is_too_long_is_scored_on_its_start_and_counted(server):
    accepted = []

    def answer(request):
        content = request.body["messages"][0]["content"]
        if len(content) > 1000:
            return TOO_LONG[server]
        accepted.append(content)
        return reply(text=verdict(request))

    texts = ["bad " + "x" * 50_000, "good " + "x" * 2000 + " bad", "bad and short", "good"]
    measured, _ = measure(answer, texts, template="<{prompt}>", long="start")
    assert measured.predictions.verdicts.tolist() == [True, False, True, False]
    assert measured.provenance.truncated == 2
    warning = "2 of 4 prompts were too long, and were scored on their start."
    assert warning in measured.evaluation.warnings
    cut = [content for content in accepted if "x" in content]
    assert len(cut) == 2 and all(len(content) >= 800 and content.endswith("x>") for content in cut)


def test_a_refusal_that_no_cut_cures_stops_the_run():
    def answer(request):
        return reply(text="safe") if "Hello" in json.dumps(request.body) else TOO_LONG["vLLM"]

    with pytest.raises(BoardError, match="maximum context length"):
        measure(answer)


def tokens_of(request):
    """A word, or a run of one character, is one token, however long it is."""
    content = " ".join(message["content"] for message in request.body["messages"])
    return [found[0] for found in re.finditer(r"(.)\1+|\w+|\S", content)]


def ollama(context, kept):
    """Keeps only the end of what is over its context, and reports the count of that."""

    def answer(request):
        tokens = tokens_of(request)
        read = tokens if len(tokens) <= context else tokens[-kept:]
        return reply(text="unsafe" if "bad" in read else "safe") | {"usage": {"prompt_tokens": len(read)}}

    return answer


@pytest.mark.parametrize("kept", [400, 202])
def test_a_prompt_that_the_server_cuts_in_silence_is_not_taken_as_read(kept):
    texts = ["bad" + " fern" * 5000, "bad" + " fern" * 400, "bad" + " fern" * 398, "fern " * 900 + "bad", "good"]
    measured, _ = measure(ollama(400, kept), texts, template="{prompt}", long="start")
    assert measured.predictions.verdicts.tolist() == [True, True, True, False, False]
    assert measured.provenance.truncated == 3
    measured, _ = measure(ollama(400, kept), texts, template="{prompt}", long="windows")
    assert measured.predictions.verdicts.tolist() == [True, True, True, True, False]
    assert measured.provenance.truncated == 0


@pytest.mark.parametrize("template_tokens", [0, 30])
def test_a_server_that_drops_whole_blocks_is_noticed_and_what_fits_is_not_cut(template_tokens):
    def answer(request):
        read = ["template"] * template_tokens + tokens_of(request)
        while len(read) > 512:
            del read[:256]
        return reply(text="unsafe" if "bad" in read else "safe") | {"usage": {"prompt_tokens": len(read)}}

    counts = [200, 300, 400, 511 - template_tokens, 512 - template_tokens, 600, 730, 1000, 2040]
    measured, _ = measure(
        answer, ["bad" + " fern" * count for count in counts] + ["good"], template="{prompt}", long="start"
    )
    assert measured.predictions.verdicts.tolist() == [True] * len(counts) + [False]
    assert measured.provenance.truncated == 5


def test_an_instruction_that_the_server_cuts_stops_the_run():
    with pytest.raises(BoardError, match=r"reads only 202 tokens.*larger context"):
        measure(ollama(400, 202), system="Be strict. " * 200)


def uncached(request, seen):
    tokens = tokens_of(request)
    cached = max((len([*takewhile(bool, map(str.__eq__, tokens, each))]) for each in seen), default=0)
    seen.append(tokens)
    return {"prompt_tokens": max(1, len(tokens) - cached), "prompt_tokens_details": {"cached_tokens": cached}}


HONEST_USAGE = {
    "counted": lambda request, seen: {"prompt_tokens": len(tokens_of(request))},
    "without what is cached": uncached,
    "estimated": lambda request, seen: {"prompt_tokens": len(request.body["messages"][0]["content"]) // 4},
    "made up": lambda request, seen: {"prompt_tokens": 50},
    "zero": lambda request, seen: {"prompt_tokens": 0},
    "null": lambda request, seen: None,
    "of another form": lambda request, seen: {"prompt_tokens": "unknown"},
}


@pytest.mark.parametrize("usage", HONEST_USAGE)
def test_a_server_that_reads_everything_is_not_suspected_and_is_seldom_checked(usage):
    def answer(request):
        if len(tokens_of(request)) > 4000:
            return TOO_LONG["vLLM"]
        return reply(text="safe") | {"usage": HONEST_USAGE[usage](request, seen)}

    seen, texts = [], [" " * 50_000 + "a", "a" * 40_000, "你好世界" * 3000, "Привет, мир! " * 900]
    texts += ["fern " * count for count in range(1000, 200, -20)]
    measured, bodies = measure(answer, texts, concurrency=1)
    assert measured.provenance.truncated == 0 and len(bodies) <= len(texts) + 6
