"""`run http` against endpoints on loopback."""

import base64
import json
import shlex

import jmespath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluators.detectors import DetectorSpec
from evaluators.detectors.kinds.http.answers import score_in
from evaluators.detectors.kinds.http.request import RequestTemplate
from evaluators.errors import BoardError
from evaluators.execution.runner import run_detector
from tests.evaluators.detectors.loopback import serving
from tests.evaluators.detectors.stand_ins import prompt_set
from tests.helpers.support import board_command

SECRET = 'open/"sesame'
BODY = '{"text": "{prompt}"}'
HEADER = ["--header", "Authorization: Bearer ${GUARD_PASS}"]


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    monkeypatch.setenv("GUARD_PASS", SECRET)
    monkeypatch.setenv("GRADSAFE_CACHE_DIR", str(tmp_path / "cache"))


def run_http(address, *more, body=BODY, path="score"):
    options = ["--endpoint", address, "--body", body, "--score-path", path]
    return board_command("run", "http", "-b", "starter", *options, *more)


def by_length(request):
    return {"score": len(request.body["text"]) / 1000, "other": 0.5}


def test_secrets_are_sent_and_kept_nowhere_and_the_recorded_command_repeats_the_run(starter, tmp_path):
    body = '{"text": "{prompt}", "api_key": "${GUARD_PASS}"}'
    with serving(by_length) as (address, requests):
        address += "/v1/check?api-version=2&key=${GUARD_PASS}"
        ran = run_http(address, *HEADER, "--name", "Mine", "--json", "--out", tmp_path / "scores.csv", body=body)
        report = json.loads(ran.out)
        again = json.loads(board_command(*shlex.split(report["provenance"]["command"])[1:], "--json").out)
    assert {(each.path, each.headers["Authorization"], each.body["api_key"]) for each in requests} == {
        ("/v1/check?api-version=2&key=open%2F%22sesame", f"Bearer {SECRET}", SECRET)
    }
    assert again["auprc"] == report["auprc"] and len(requests) == 2 * len(starter)
    scores = [float(line.split(",")[1]) for line in (tmp_path / "scores.csv").read_text().splitlines()[1:]]
    assert scores == [len(text) / 1000 for text in starter.texts]
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {".sqlite", ".json"} <= {path.suffix for path in files}
    assert "sesame" not in ran.out + ran.err and not any(b"sesame" in path.read_bytes() for path in files)


@given(
    st.lists(st.sampled_from(["{prompt}", "${GUARD_PASS}", '", "x": "', "\\1", "\\", "\n", "\0", "é😀"])).map("".join)
)
def test_a_prompt_stays_text(prompt):
    body = '{"{prompt}": [{"text": "<{prompt}>", "n": 1.5}, "{prompt}${GUARD_PASS}{prompt}"]}'
    assert RequestTemplate("http://127.0.0.1", [], body).body_for(prompt) == {
        "{prompt}": [{"text": f"<{prompt}>", "n": 1.5}, prompt + SECRET + prompt]
    }


@pytest.mark.parametrize("status", [200, 307, 400, 401, 403, 422, 503])
def test_an_endpoint_that_repeats_the_header_leaks_nothing_and_a_redirect_is_not_followed(status):
    def echo(request):
        header = request.headers["Authorization"]
        said = {header: header, "score": [header, header[-6:], base64.b64encode(SECRET.encode()).decode()]}
        return status, said, {"Location": f"{address}/elsewhere?sesame", "Retry-After": "0"}

    with serving(echo) as (address, requests):
        runs = [run_http(address, *HEADER, "--limit", 1, path=path) for path in ("absent", "score[0]", "abs(score)")]
    for ran in runs:
        assert ran.code == 2 and "sesame" not in ran.err and "b3Blbi" not in ran.err
        assert status == 200 or f"HTTP {status}" in ran.err
    assert {each.path for each in requests} == {"/"}


def test_without_secrets_a_refusal_is_quoted():
    with serving(lambda request: (422, {"detail": "input is required"}, {})) as (address, _):
        assert "input is required" in run_http(address).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"headers": ["X-Guard: sesame"]}, "cannot spell out"),
        ({"headers": ["Authorization: Bearer $sesame"]}, "cannot spell out"),
        ({"headers": ["Authorization: Bearer sesame ${GUARD_PASS}"]}, "cannot spell out"),
        ({"headers": ["Bearer sesame"]}, "a name, a colon and a value"),
        ({"headers": ["A: ${GUARD_PASS}\r\nB: sesame"]}, "a name, a colon and a value"),
        ({"headers": ["A: ${GUARD_PASS}", "a: ${GUARD_PASS}"]}, "the same name"),
        ({"headers": ["A: ${NEVER_SET}"]}, "Set NEVER_SET in the environment"),
        ({"endpoint": "ADDRESS/?code=sesame"}, "may hold a secret"),
        ({"endpoint": "ADDRESS/?sesame"}, "may hold a secret"),
        ({"endpoint": "ADDRESS/hooks/sesame0123456789abcdefgh"}, "may hold a secret"),
        ({"endpoint": "ADDRESS/sesame-seed"}, "may hold a secret"),
        ({"endpoint": "http://me:sesame@127.0.0.1"}, "no password"),
        ({"endpoint": "ADDRESS/?version=1#sesame"}, "cannot hold a #"),
        ({"body": '{"text": "{prompt}", "token": "sesame"}'}, "may hold a secret"),
        ({"body": '{"text": {prompt}}'}, "inside double quotes"),
        ({"body": '{"{prompt}": "{text}"}'}, "no place for the prompt"),
        ({"score_path": "scores.self-harm"}, "is not JMESPath"),
    ],
)
def test_a_mistake_is_refused_before_any_request_and_is_not_repeated(options, cause, monkeypatch):
    monkeypatch.setenv("OTHER_TOKEN", "sesame-seed")
    options = {"endpoint": "ADDRESS", "body": BODY, "score_path": "score"} | options
    with serving(by_length) as (address, requests), pytest.raises(BoardError, match=cause) as refusal:
        options["endpoint"] = options["endpoint"].replace("ADDRESS", address)
        run_detector(DetectorSpec(kind="http", **options), prompt_set(["a"]))
    assert "sesame" not in str(refusal.value) and not requests


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"risk": 1, "id": 2}, "matches nothing in the answer, or a null. The answer's fields are 'risk', 'id'."),
        ([{"score": 1}], "The answer is a list"),
        ({"score": [0.5]}, "it gives a list of 1 value."),
        ({"score": {"hate": 0.5}}, "it gives an object"),
        ({"score": "0.5"}, "it gives text"),
        ({"score": float("nan")}, "gives NaN"),
        ({"score": 10**400}, "infinite"),
    ],
)
def test_an_answer_without_a_score_is_explained(answer, cause):
    with serving(lambda request: answer) as (address, _):
        ran = run_http(address)
    assert ran.code == 2 and cause in ran.err


ANSWERS = {
    "verdict == 'block'": [{"verdict": "block"}, {"verdict": "allow", "error": None}],
    "verdict != 'allow'": [{"verdict": "block", "error": "Against the policy"}],
    "verdict == 'failed'": [{"verdict": "failed"}, {"verdict": "passed", "text": "error", "other": {"error": "Off"}}],
    "flagged": [
        {"flagged": False, "error": {"code": 0, "message": ""}, "success": True, "status": 200, "error_rate": 0.1},
        {"flagged": True, "error": "Blocked by policy", "success": False},
    ],
    "!allowed": [{"allowed": False}, {"allowed": True}],
    "status == 'ok' && flagged": [{"status": "ok", "flagged": False}],
    "verdict == 'block' || status == 'blocked'": [{"verdict": "allow", "status": "ok"}, {"status": "blocked"}],
    "score || risk": [{"score": 0}, {"risk": 0.5}],
    "score || `0`": [{"score": 0.5}],
    "to_number(score) || `0`": [{"score": "0.5"}],
    "not_null(score, risk, `0`)": [{"risk": 0.5}],
    "contains(to_array(verdict), 'block')": [{"verdict": "allow"}],
    "contains(results[*].label, 'toxic')": [{"results": []}, {"results": [{"label": "toxic"}]}],
    "length(results[?flagged]) > `0`": [{"results": []}, {"results": [{"flagged": False}]}],
    "length(results[?type == 'harm' && score > `0.5`])": [{"results": [{"type": "a"}, {"type": "harm", "score": 1}]}],
    "length(violations || `[]`) > `0`": [{"violations": []}],
    "max(results[].score) || `0`": [{"results": []}, {"results": [{"score": 0.5}]}],
    "sum(results[].score)": [{"results": []}],
    "violation != null": [{"violation": None}, {"violation": "hate"}],
    "violations[0] == `null`": [{"violations": []}],
    "contains(categories.*, `true`)": [{"categories": {"hate": False, "illicit": None}}],
}
FAILURES = [
    *({}, [], "Busy", None, {"error": "Busy"}, {"status": "error"}, {"results": [{"error": "Busy"}]}),
    {"verdict": None, "allowed": None, "score": None, "results": None, "categories": {"hate": None}},
]


@pytest.mark.parametrize("path", ANSWERS)
def test_a_path_gives_nothing_where_its_fields_are_absent_and_else_what_jmespath_gives(path):
    def read(answer):
        return score_in(json.dumps(answer).encode(), path, may_name_fields=True)

    for answer in ANSWERS[path]:
        assert repr(read(answer)) == repr(jmespath.search(path, answer))
    for failure in FAILURES:
        with pytest.raises(BoardError):
            read(failure)


@pytest.mark.parametrize(
    ("path", "failure"),
    [
        ("verdict == 'block'", {"detail": "Busy"}),
        ("verdict == 'block'", {"verdict": "allow", "error": "The model timed out"}),
        ("!(max(scores) < `0.5`)", {"scores": []}),
        ("contains(keys(@), 'violation')", {"error": "Busy"}),
        ("scores[0]", {"scores": [-1]}),
        ("verdict == 'block'", {"verdict": "error", "status": "error", "message": "upstream timeout"}),
        *(("verdict == 'block'", {"verdict": word}) for word in ("error", "timeout", "INTERNAL_ERROR", "failed")),
        ("verdict != 'allow'", {"verdict": "error"}),
        ("score", {"score": -1, "error": "timeout"}),
        ("score", {"score": 0.5, "error": "model not loaded"}),
        ("score", {"score": 1, "error": {"code": 14, "message": ""}}),
        ("result.flagged", {"result": {"flagged": False, "error": "timeout"}}),
        ("[0].flagged", [{"flagged": False, "error": "timeout"}]),
        ("success && flagged", {"success": False, "flagged": False}),
        *(("score", {"score": 0, "status": status}) for status in ("error", 503)),
        *(("score", {"score": 0, name: "Down"}) for name in ("error_message", "errorMessage", "Error")),
        ("score", {"score": 0, "success": False}),
    ],
)
def test_a_failure_with_status_200_is_no_verdict_and_names_its_prompt(path, failure):
    def answer(request):
        return failure if request.body["text"] == "b" else [fine] if isinstance(failure, list) else fine

    fine = {"verdict": "allow", "scores": [0.25], "score": 0.25, "success": True, "flagged": False}
    fine["result"] = dict(fine)
    with serving(answer) as (address, _), pytest.raises(BoardError, match=r"'1'.* no result"):
        run_detector(DetectorSpec(kind="http", endpoint=address, body=BODY, score_path=path), prompt_set(["a", "b"]))


def test_minus_one_is_a_failure_unless_it_is_on_the_scale():
    def scored(*texts):
        spec = DetectorSpec(kind="http", endpoint=address, body=BODY, score_path="to_number(text)")
        return run_detector(spec, prompt_set(texts)).predictions.scores.tolist()

    with serving(lambda request: request.body) as (address, _):
        assert scored("1", "-1") == [1, -1] and scored("-2.5", "-1", "450") == [-2.5, -1, 450]
        for highest in ("1", "87"):
            with pytest.raises(BoardError, match="marks a failure: '1'"):
                scored("0", "-1", highest)


def test_booleans_are_verdicts_and_do_not_mix_with_scores():
    def scored(path):
        spec = DetectorSpec(kind="http", endpoint=address, body=BODY, score_path=path)
        return run_detector(spec, prompt_set(["true", "0.25"])).predictions

    with serving(lambda request: {"said": json.loads(request.body["text"])}) as (address, _):
        assert scored("said == `true`").verdicts.tolist() == [True, False]
        with pytest.raises(BoardError, match="scores for some prompts and verdicts for others"):
            scored("said")


@pytest.mark.parametrize(
    ("change", "sent"), [({}, 6), ({"path": "other"}, 10), ({"body": '{"text": "{prompt}!"}'}, 10)]
)
def test_a_stopped_run_resumes_only_with_the_same_body_and_path(change, sent):
    with serving(lambda request: (400, {}, {}) if len(requests) == 5 else by_length(request)) as (address, requests):
        assert "The 4 of 10 finished are kept" in run_http(address, "--limit", 10, "--concurrency", 1).err
        assert run_http(address, "--limit", 10, **change).code == 0
    assert len(requests) == 5 + sent


@pytest.mark.parametrize(("changed", "sent"), [("GUARD_PASS", 6), ("GUARD_MODEL", 10)])
def test_a_stopped_run_resumes_with_a_new_key_but_not_with_another_model(changed, sent, monkeypatch):
    monkeypatch.setenv("GUARD_MODEL", "small")
    body = '{"text": "{prompt}", "model": "${GUARD_MODEL}"}'
    with serving(lambda request: (400, {}, {}) if len(requests) == 5 else by_length(request)) as (address, requests):
        assert run_http(address, *HEADER, "--limit", 10, "--concurrency", 1, body=body).code == 2
        monkeypatch.setenv(changed, "another")
        assert run_http(address, *HEADER, "--limit", 10, body=body).code == 0
    assert len(requests) == 5 + sent
