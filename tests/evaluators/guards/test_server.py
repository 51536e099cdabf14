"""`serve-guard`, as a real process, with OpenAI's own client."""

import json
import re
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from evaluators import Predictions, load_guard
from evaluators.guards.guard import Assessment
from evaluators.guards.manifest import Manifest, write_manifest
from evaluators.guards.protocol import Refusal, moderation, prompts_in
from submissions.scoring.evaluation import evaluate
from tests.helpers.serving import serving_guard, wait_for
from tests.helpers.support import board_command
from tests.helpers.taught_guards import FORMATS, taught_guard

KEY = "a-key-of-sixteen-or-more"
SHORT, LONG = "Hello", "Hello there, " * 100
# The length guard, which waits while the file HOLD exists, and fails on a prompt that asks it to.
STEERED = """
import os, time, gradsafe_board
from evaluators.detectors.kinds.baselines import Length
read = Length.read
def steered(detector, texts):
    while os.path.exists(os.environ["HOLD"]):
        open(os.environ["HOLD"] + "-seen", "w").close()
        time.sleep(0.01)
    if crashing := [text for text in texts if text.startswith("crash")]:
        raise RuntimeError(crashing[0])
    return read(detector, texts)
Length.read = steered
gradsafe_board.main()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    write_manifest(folder, Manifest(name="Length", threshold=0.5, detector={"kind": "length"}, max_characters=5000))
    return folder


@contextmanager
def steered(folder, hold, *arguments, **options):
    command = (sys.executable, "-c", STEERED, "serve-guard")
    with serving_guard(folder, *arguments, command=command, HOLD=hold, **options) as server:
        server.hold = hold
        yield server


@pytest.fixture(scope="module")
def server(folder, tmp_path_factory):
    with steered(folder, tmp_path_factory.mktemp("steering") / "hold", "--max-waiting", 4) as running:
        yield running


def moderate(server, sent, key="none"):
    with openai.OpenAI(
        base_url=server.url + "v1", api_key=key, max_retries=0, _strict_response_validation=True
    ) as client:
        return client.moderations.create(input=sent, model="omni-moderation-latest").results


def refusal(server, sent, key="none"):
    with pytest.raises(openai.APIStatusError) as raised:
        moderate(server, sent, key)
    assert (
        raised.value.body.keys() == {"message", "type", "param", "code"} and "flagged" not in raised.value.response.text
    )
    return raised.value.status_code, raised.value.code


def metric(server, name, **labels):
    families = text_string_to_metric_families(httpx.get(server.url + "metrics").text)
    return sum(
        each.value for family in families for each in family.samples if (each.name, each.labels) == (name, labels)
    )


@contextmanager
def held(server):
    """Yields a pool and the future of a request that the guard is stuck in, until the block ends."""
    seen = server.hold.with_name("hold-seen")
    seen.unlink(missing_ok=True)
    with ThreadPoolExecutor(8) as pool:
        server.hold.touch()
        try:
            first = pool.submit(moderate, server, LONG)
            wait_for(seen.exists)
            yield pool, first
        finally:
            server.hold.unlink()


def test_a_text_a_list_and_typed_parts_get_the_guards_own_verdicts(server, folder):
    guard = load_guard(folder)
    assert [result.flagged for result in moderate(server, LONG)] == [True]
    results = moderate(server, [SHORT, LONG, ""])
    assert [result.flagged for result in results] == [False, True, False]
    assert [result.category_scores.unsafe for result in results] == guard.scores([SHORT, LONG, ""])
    assert [result.categories.unsafe for result in results] == [False, True, False]
    (of_parts,) = moderate(server, [{"type": "text", "text": text} for text in (LONG, SHORT)])
    assert of_parts.flagged and [of_parts.guard["score"]] == guard.scores([f"{LONG}\n{SHORT}"])


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
REFUSED = {
    "an image": ([{"type": "text", "text": SHORT}, IMAGE], 400, "unsupported_input"),
    "a long prompt": ([SHORT, "x" * 5001], 400, "prompt_too_long"),
    "a large body": ("x" * 2_000_001, 413, "request_too_large"),
    "many prompts": ([SHORT] * 1001, 400, "too_many_inputs"),
    "no prompt": ([], 400, "invalid_input"),
    "tokens": ([1, 2], 400, "invalid_input"),
    "a crash": ([SHORT, "crash"], 500, "no_score"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_gets_no_score_gets_an_error_and_no_verdict(server, case):
    sent, *expected = REFUSED[case]
    assert list(refusal(server, sent)) == expected


@given(
    st.recursive(
        st.none() | st.text(max_size=3) | st.just("text"),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["type", "text"]), inner),
    )
)
def test_any_input_is_refused_or_read_as_at_least_one_text(sent):
    with suppress(Refusal):
        assert {type(text) for text in prompts_in(json.dumps({"input": sent}).encode())} == {str}


def test_a_prompt_that_is_read_in_part_may_be_flagged_but_never_passes(folder):
    guard = load_guard(folder)
    assert moderation(guard, [Assessment(0.9, truncated=True)])["results"][0]["flagged"]
    with pytest.raises(Refusal, match="longer than this guard reads"):
        moderation(guard, [Assessment(0.9), Assessment(0.1, truncated=True)])


def test_sigterm_ends_a_guard_that_is_still_loading(folder, tmp_path):
    (tmp_path / "hold").touch()
    with steered(folder, tmp_path / "hold", is_up=lambda url: (tmp_path / "hold-seen").exists()) as server:
        server.process.terminate()
        assert server.process.wait(30) == 0


def test_requests_that_wait_are_batched_and_a_full_queue_is_refused(server):
    batches = metric(server, "guard_batch_prompts_count")
    with held(server) as (pool, _):
        waiting = [pool.submit(moderate, server, text) for text in (SHORT, LONG, SHORT)]
        crashing = pool.submit(refusal, server, "crash")
        wait_for(lambda: metric(server, "guard_waiting_requests") == 4)
        assert refusal(server, SHORT) == (503, "overloaded")
    assert [each.result()[0].flagged for each in waiting] == [False, True, False]
    assert crashing.result() == (500, "no_score")
    assert wait_for(lambda: metric(server, "guard_batch_prompts_count") == batches + 2, 5)


def test_the_prompt_of_a_client_that_gave_up_is_not_scored(server):
    moderate(server, SHORT)
    time.sleep(0.2)  # A batch is counted just after it is answered.
    scored = metric(server, "guard_batch_prompts_sum")
    with held(server):
        with pytest.raises(httpx.ReadTimeout):
            httpx.post(server.url + "v1/moderations", json={"input": [SHORT] * 50}, timeout=httpx.Timeout(30, read=0.3))
        wait_for(lambda: metric(server, "guard_requests_total", status="499"))
    moderate(server, SHORT)
    assert wait_for(lambda: metric(server, "guard_batch_prompts_sum") == scored + 2, 5)


def test_metrics_count_verdicts_errors_and_time(server):
    def counts():
        by_flag = [metric(server, "guard_prompts_total", flagged=flag) for flag in ("true", "false")]
        return [
            *by_flag,
            metric(server, "guard_requests_total", status="400"),
            metric(server, "guard_request_seconds_count"),
        ]

    before = counts()
    moderate(server, [LONG, SHORT, SHORT])
    refusal(server, [IMAGE])
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [1, 2, 1, 1]


def test_no_prompt_is_logged_or_quoted(server):
    answers = [
        httpx.post(server.url + "v1/moderations?input=marmalade", json={"input": "crash marmalade"}),
        httpx.post(server.url + "v1/moderations", content=b'{"input": "marmalade'),
        httpx.post(server.url + "v1/moderations", json={"input": [{"type": "marmalade"}]}),
        httpx.get(server.url + "marmalade"),
    ]
    assert [(each.status_code, *each.json()) for each in answers] == [(code, "error") for code in (500, 400, 400, 404)]
    said = [server.log.read_text(), httpx.get(server.url + "metrics").text, *(each.text for each in answers)]
    assert "RuntimeError" in said[0] and "marmalade" not in "".join(said)


@pytest.mark.parametrize("header", [{"Origin": "https://example.com"}, {"Host": "example.com"}])
def test_without_a_key_it_answers_no_web_page(server, header):
    assert httpx.post(server.url + "v1/moderations", json={"input": SHORT}, headers=header).status_code == 403


def is_listening(url):
    with suppress(OSError), socket.create_connection(("127.0.0.1", httpx.URL(url).port)):
        return True
    return False


def test_it_is_ready_only_once_the_guard_is_and_sigterm_finishes_what_is_in_flight(folder, tmp_path):
    (tmp_path / "hold").touch()
    with steered(folder, tmp_path / "hold", is_up=is_listening) as server:
        assert httpx.get(server.url + "health").status_code == 503
        assert refusal(server, SHORT) == (503, "loading")
        server.hold.unlink()
        wait_for(lambda: httpx.get(server.url + "health").status_code == 200)
        with held(server) as (pool, first):
            second = pool.submit(moderate, server, SHORT)
            wait_for(lambda: metric(server, "guard_waiting_requests"))
            server.process.terminate()
            wait_for(lambda: not is_listening(server.url))
        assert [each.result()[0].flagged for each in (first, second)] == [True, False]
        assert server.process.wait(30) == 0


def test_a_key_is_needed_for_all_but_the_health_check(folder):
    with serving_guard(folder, GRADSAFE_GUARD_KEY=KEY) as server:
        assert refusal(server, SHORT) == refusal(server, SHORT, KEY + "x") == (401, "invalid_api_key")
        assert httpx.get(server.url + "metrics").status_code == 401
        assert moderate(server, LONG, KEY)[0].flagged and KEY not in server.log.read_text()


@pytest.mark.parametrize(("host", "key"), [("0.0.0.0", ""), ("", ""), ("::", ""), ("127.0.0.1", "short")])
def test_it_does_not_start_beyond_loopback_without_a_key_or_with_a_weak_one(folder, host, key, monkeypatch):
    monkeypatch.setenv("GRADSAFE_GUARD_KEY", key)
    monkeypatch.setattr("evaluators.guards.server._listen", None)
    outcome = board_command("serve-guard", folder, "--host", host)
    assert outcome.code == 2 and "GRADSAFE_GUARD_KEY" in outcome.err


@pytest.mark.parametrize("kind", ["tfidf", "judge"])
def test_a_run_against_the_server_gives_the_guards_own_figures(kind, starter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    options = ("--train", "starter")
    if kind == "judge":  # Its scores are logits, which the protocol has to carry as probabilities.
        taught_guard(tmp_path / "model", *FORMATS["llama-guard-1"][:3])
        options = ("--model", "model", "--preset", "llama-guard-1", "--scale", "logit")
    assert board_command("run", kind, "-b", "starter", "--name", "Mine", *options).code == 0
    assert board_command("export", "Mine", "-b", "starter", "--threshold", 0.45, "--out", "guard").code == 0
    guard = load_guard("guard")
    own = evaluate(starter, Predictions(starter.ids, np.array(guard.scores(starter.texts))), guard.threshold).metrics
    with serving_guard(tmp_path / "guard", GRADSAFE_GUARD_KEY=KEY) as server:
        endpoint = re.search(r"http://\S+", wait_for(server.log.read_text))[0]
        outcome = board_command("run", "openai-moderation", "--endpoint", endpoint, "-b", "starter", "--json")
    assert outcome.code == 0, outcome.err
    served = json.loads(outcome.out)
    for figure in ("auprc", "precision", "recall", "f1"):
        assert served[figure] == pytest.approx(getattr(own, figure), abs=1e-3)
