"""No real service is called: every endpoint here is a stand-in on loopback."""

import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from evaluators.detectors import DetectorSpec
from evaluators.detectors.service import client
from evaluators.errors import BoardError
from evaluators.execution.runner import run_detector
from tests.evaluators.detectors.loopback import KEY, azure, moderation, serving
from tests.evaluators.detectors.stand_ins import prompt_set

pytestmark = pytest.mark.usefixtures("keys")
PROMPTS = [f"{'bad' if number % 2 else 'good'} {number}" for number in range(40)]
FLAGS = ["bad" in text for text in PROMPTS]


def call(kind, address, texts=PROMPTS, **options):
    return run_detector(DetectorSpec(kind=kind, endpoint=address, **options), prompt_set(texts))


def test_moderation_gives_the_largest_category_and_its_own_flag():
    with serving(moderation) as (address, requests):
        run = call("openai-moderation", f"{address}/v1")
    assert run.predictions.scores.tolist() == [len(text) / 20 for text in PROMPTS]
    assert run.predictions.verdicts.tolist() == FLAGS
    assert {(each.path, each.headers["Authorization"]) for each in requests} == {("/v1/moderations", f"Bearer {KEY}")}
    assert run.provenance.settings["served_model"] == "omni-moderation-2024-09-26"
    assert KEY not in run.provenance.model_dump_json()


def test_azure_gives_verdicts_and_counts_what_it_cut():
    with serving(azure) as (address, requests):
        run = call("azure", address, ["bad", "good", "x" * 10_000 + "bad"], long="start")
    assert (run.predictions.scores, run.predictions.verdicts.tolist()) == (None, [True, False, False])
    assert run.provenance.truncated == 1
    assert requests[0].path == "/contentsafety/text:analyze?api-version=2024-09-01"
    assert requests[0].headers["Ocp-Apim-Subscription-Key"] == KEY


@pytest.mark.parametrize(
    ("kind", "failure"),
    [
        ("openai-moderation", {"error": {"message": "Busy"}}),
        ("openai-moderation", {"results": [{"flagged": False, "category_scores": {"a": 0.1, "b": float("nan")}}]}),
        ("openai-moderation", {"results": [{"flagged": False, "category_scores": {"a": -1}}]}),
        ("azure", {"error": {"message": "Busy"}}),
        ("azure", {"categoriesAnalysis": [{"category": "Hate", "severity": -1}]}),
    ],
)
def test_a_failure_with_status_200_is_no_verdict(kind, failure):
    def answer(request):
        return failure if "bad" in str(request.body) else moderation(request)

    with serving(answer) as (address, _), pytest.raises(BoardError, match="prompt '0', so there is no result"):
        call(kind, address, ["bad"])


def test_concurrency_is_used_and_bounded():
    together, active, peaks = threading.Barrier(3, timeout=20), [], []

    def answer(request):
        active.append(request)
        peaks.append(len(active))
        together.wait()
        active.pop()
        return azure(request)

    with serving(answer) as (address, _):
        assert call("azure", address, PROMPTS[:12], concurrency=3).predictions.verdicts.tolist() == FLAGS[:12]
    assert max(peaks) == 3


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(as_date):
    def answer(request):
        wait = format_datetime(datetime.now(UTC) + timedelta(seconds=1.6), usegmt=True) if as_date else "0.5"
        return azure(request) if len(requests) > 1 else (429, {}, {"Retry-After": wait})

    with serving(answer) as (address, requests):
        assert call("azure", address, ["bad"]).predictions.verdicts.tolist() == [True]
    assert requests[1].at - requests[0].at >= 0.5


@pytest.fixture
def second(monkeypatch):
    """The length of a second on a clock that runs 200 times as fast."""
    for name in ("_FIRST_PAUSE", "_LONGEST_PAUSE", "_PATIENCE"):
        monkeypatch.setattr(client, name, getattr(client, name) / 200)
    return 1 / 200


@pytest.mark.parametrize("refills", ["steadily", "each minute"])
def test_a_run_outlasts_a_budget_of_tokens_with_no_retry_after(refills, second):
    """OpenAI's first tier allows 10,000 tokens a minute. These prompts take six minutes' worth."""
    texts = [f"{'bad' if number % 2 else 'good'} {number} ".ljust(1000, "x") for number in range(240)]
    lock, budget = threading.Lock(), {"tokens": 10_000, "minute": time.monotonic() / second // 60}
    refused = []

    def answer(request):
        with lock:
            minute = time.monotonic() / second / 60
            minute = minute if refills == "steadily" else minute // 1
            budget.update(tokens=min(10_000, budget["tokens"] + 10_000 * (minute - budget["minute"])), minute=minute)
            cost = sum(map(len, request.body["input"])) / 4
            if cost > budget["tokens"]:
                refused.append(request)
                return 429, {"error": {"message": "Too Many Requests", "param": None, "code": None}}, {}
            budget["tokens"] -= cost
        return moderation(request)

    with serving(answer) as (address, requests):
        run = call("openai-moderation", address, texts, concurrency=8)
    assert run.predictions.verdicts.tolist() == ["bad" in text for text in texts]
    assert refused
    assert len(requests) - len(refused) == 1 + len(texts) / 8, "the probe, and each batch once"


def test_a_run_goes_on_after_more_refusals_than_an_error_is_allowed(second):
    with serving(lambda request: azure(request) if len(requests) > 9 else (429, {}, {})) as (address, requests):
        assert call("azure", address, ["bad"]).predictions.verdicts.tolist() == [True]
    assert requests[-1].at - requests[0].at >= (1 + 2 + 4 + 8 + 16 + 32 + 3 * 60) * second


def test_one_threads_refusal_pauses_the_others():
    together = threading.Barrier(4, timeout=20)

    def answer(request):
        if any(request is each for each in requests[:4]):
            together.wait()
            if request is requests[0]:
                return 429, {}, {}
            time.sleep(0.5)  # So that the refusal arrives before the other threads are free.
        return azure(request)

    with serving(answer) as (address, requests):
        assert call("azure", address, PROMPTS[:12]).predictions.verdicts.tolist() == FLAGS[:12]
    assert len(requests) == 13
    assert requests[4].at - requests[3].at >= 1


def test_a_rate_limit_that_never_lifts_ends_the_run(second):
    with serving(lambda request: (429, {}, {})) as (address, requests), pytest.raises(BoardError, match="rate limit"):
        call("azure", address, ["bad"])
    assert len(requests) == 11


def test_time_outs_and_server_errors_are_retried():
    def answer(request):
        time.sleep(1 if len(requests) == 1 else 0)
        return azure(request) if len(requests) > 2 else (503, {}, {})

    with serving(answer) as (address, requests):
        assert call("azure", address, ["bad"], timeout=0.3).predictions.verdicts.tolist() == [True]


def test_a_failed_prompt_ends_the_run_and_the_next_run_asks_only_for_the_rest():
    broken, answered = {"bad 7"}, []

    def answer(request):
        if request.body["text"] in broken:
            return 500, {}, {}
        answered.append(request.body["text"])
        return azure(request)

    with serving(answer) as (address, _):
        with pytest.raises(BoardError, match=r"HTTP 500.*prompt '7', so there is no result"):
            call("azure", address)
        broken.clear()
        assert call("azure", address).predictions.verdicts.tolist() == FLAGS
        assert sorted(answered) == sorted(PROMPTS)
        call("azure", address)
    assert len(answered) == 2 * len(PROMPTS), "a finished run's answers are not used again"


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((401, {"error": f"Wrong key {KEY}"}, {}), "Check OPENAI_API_KEY"),
        ((400, {"error": f"Bad request from {KEY}"}, {}), "HTTP 400"),
        ((429, {}, {"Retry-After": "86400"}), "wait of 86,400 seconds"),
        ((403, {"error": f"Not for {KEY}"}, {}), "Check OPENAI_API_KEY"),
        ((429, {"error": {"code": "insufficient_quota", "param": None}}, {}), "no credit left"),
        ({"results": "none"}, "not in the form"),
        ({"results": []}, "did not score every prompt"),
    ],
)
def test_errors_say_what_happened_and_never_show_the_key(answer, message):
    with serving(lambda request: answer) as (address, _), pytest.raises(BoardError, match=message) as error:
        call("openai-moderation", address)
    assert KEY not in str(error.value)


def test_a_missing_key_is_named_before_any_request(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    with serving(moderation) as (address, requests), pytest.raises(BoardError, match="Set OPENAI_API_KEY"):
        call("openai-moderation", address)
    assert not requests
