import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from evaluators import BoardError
from submissions.desk.desk import Desk
from submissions.queue import claims
from submissions.queue.worker import Worker
from submissions.records.schema import Failure
from submissions.settings import Settings
from submissions.stores import open_store
from tests.helpers.queueing import BASE_MODEL, CHAT_MODEL, CONFIG, EXPIRED, claim, model_files, requests_for, the_job
from tests.helpers.serving import wait_for
from tests.helpers.support import ROOT, made_up_result


@pytest.fixture
def queued(hub):
    hub.add_repo("model", "maker/guard", model_files())
    Desk(open_store(), Settings()).add_requests(requests_for())


@pytest.fixture
def queued_for_real(hub, tiny_classifier, monkeypatch, tmp_path):
    hub.add_repo("model", "maker/guard", tiny_classifier)
    for name, value in hub.environment(tmp_path / "hub").items():
        monkeypatch.setenv(name, value)
    Desk(open_store(), Settings()).add_requests(requests_for(threshold=0.9))


@pytest.mark.parametrize(
    ("files", "repo", "form", "cause"),
    [
        (model_files(), {"private": True}, {}, "no public model"),
        (model_files(), {"gated": True}, {}, "gated"),
        (model_files(), {}, {"model": "maker/absent"}, "no public model"),
        (model_files(), {}, {"revision": "v9"}, "no such revision"),
        (model_files(), {}, {"revision": "../main"}, "must be the name"),
        ({"config.json": b"{}", "pytorch_model.bin": b""}, {}, {}, "no safetensors"),
        (model_files(CONFIG | {"auto_map": {"AutoModel": "code.Model"}}), {}, {}, "remote code"),
        (model_files(**{"tokenizer_config.json": b'{"auto_map": {"a": "b"}}'}), {}, {}, "remote code"),
        (model_files(), {}, {"settings": Settings(max_model_gb=1e-8)}, "limit is"),
        (model_files(**{"config.json": b"[["}), {}, {}, "not a JSON object"),
        (model_files(CONFIG | {"id2label": {"0": "A", "1": "B"}}), {}, {}, "'A', 'B'"),
        (model_files(), {}, {"kind": "gradsafe"}, "not a language model"),
        (model_files(), {}, {"kind": "chat"}, "The kind is one of"),
        (CHAT_MODEL, {}, {"kind": "guard"}, "Choose a guard preset"),
        (BASE_MODEL, {}, {"kind": "guard", "preset": "llama-guard-3"}, "chat template"),
        (CHAT_MODEL, {}, {"kind": "guard", "preset": "toxicchat-t5"}, "encoder-decoder"),
        (model_files(), {}, {"unsafe_labels": ["safe", "unsafe"]}, "every prompt would score 1"),
    ],
)
def test_models_that_are_refused_at_once(hub, files, repo, form, cause):
    hub.add_repo("model", "maker/guard", files, **repo)
    with pytest.raises(BoardError, match=cause):
        requests_for(**form)
    assert {user for _, _, user in hub.requests} <= {None}, "The operator's token was used for a visitor."


@pytest.mark.parametrize(
    "model", ["/srv/model", "./a/b", "../a", "a/b/c", "http://127.0.0.1/a/b", "hf_secretKEY", "~/a", "C:\\a"]
)
def test_the_form_takes_no_path_address_or_key(hub, model):
    with pytest.raises(BoardError, match="OWNER/NAME") as refusal:
        requests_for(model)
    assert model not in str(refusal.value) and not hub.requests


def test_a_listed_gated_model_is_accepted_and_pinned(hub):
    repo = hub.add_repo("model", "Maker/Guard", CHAT_MODEL, gated=True)
    (request,) = requests_for(
        "Maker/Guard", "guard", preset="llama-guard-1", settings=Settings(gated_models="a/b, maker/guard")
    )
    assert request.detector == {
        "kind": "judge",
        "model": "Maker/Guard",
        "revision": repo.head,
        "preset": "llama-guard-1",
        "long": "windows",
        "harden": False,
        "scale": "probability",
    }


def test_a_preset_runs_its_own_model_unless_another_is_named(hub):
    hub.add_repo("model", "allenai/wildguard", BASE_MODEL)
    assert requests_for("", "guard", preset="wildguard")[0].detector["model"] == "allenai/wildguard"


def test_every_label_of_a_multi_label_model_may_be_unsafe(hub):
    hub.add_repo("model", "maker/guard", model_files(CONFIG | {"problem_type": "multi_label_classification"}))
    assert requests_for(unsafe_labels=["safe", "unsafe"])[0].detector["unsafe_labels"] == ["safe", "unsafe"]


def test_the_same_request_twice_is_one_and_the_queue_is_bounded(queued):
    desk = Desk(open_store(), Settings(max_queue=2))
    again = requests_for(benchmarks=["starter", "xstest"], unsafe_labels=["UNSAFE"], threshold=0.5)
    assert [is_new for _, is_new in desk.add_requests(again)] == [False, True]
    with pytest.raises(BoardError, match="queue is at its limit"):
        desk.add_requests(requests_for(benchmarks=["toxicchat"]))
    assert len(desk.store.read().jobs) == 2


def test_one_of_many_workers_gets_a_job(queued):
    with ThreadPoolExecutor(6) as pool:
        claims = list(pool.map(lambda _: claim(open_store()), range(6)))
    assert len(list(filter(None, claims))) == 1 and the_job().status() == "running"


def test_a_job_whose_workers_die_is_tried_three_times(queued):
    assert [bool(claim(open_store(), EXPIRED)) for _ in range(5)] == [True, True, True, False, False]
    assert "died 3 times" in the_job().failure
    assert Desk(open_store(), Settings()).add_requests(requests_for())[0][1], "A failed request may be made again."


def test_no_job_is_stored_twice_and_a_late_worker_cannot_fail_it(queued, starter):
    store = open_store()
    [(request, late)], _ = claim(store, EXPIRED), claim(store)
    claims.store_outcomes(store, [late], [Failure(request_id=request.id, reason="late")], {})
    assert the_job().status() == "running"
    for seed in range(2):
        result, predictions = made_up_result(starter, request.entry.name, seed=seed, source="run")
        result = result.model_copy(update={"request_id": request.id})
        claims.store_outcomes(store, [late], [result], {result.id: predictions})
    assert the_job().status() == "finished" and len(store.read().results) == 1


def test_withdrawing_cancels_a_waiting_job(queued):
    Desk(open_store(), Settings()).withdraw("maker/guard")
    assert not claim(open_store()) and "withdrawn" in the_job().failure


def test_a_short_outage_does_not_fail_a_job_and_no_error_leaves_it_running(queued, hub, monkeypatch):
    monkeypatch.setattr("submissions.queue.worker._RETRY_SECONDS", 0)
    monkeypatch.setattr("sys.executable", "/nowhere")
    hub.fail("/api/models", 503, times=3)
    assert Worker(open_store(), Settings()).run_next()
    assert the_job().failure == "The worker met an unexpected FileNotFoundError."


def test_a_model_that_went_private_is_not_run(queued, hub):
    hub.repos["model", "maker/guard"].private = True
    assert Worker(open_store(), Settings()).run_next() and "no public model" in the_job().failure


@pytest.mark.parametrize(
    ("limit", "cause"), [({"job_minutes": 0.01}, "time limit"), ({"job_memory_gb": 0.05}, "memory limit")]
)
def test_limits_end_a_job(queued_for_real, limit, cause):
    assert Worker(open_store(), Settings(**limit)).run_next() and cause in the_job().failure
    assert not [child for child in psutil.Process().children() if "job_process" in " ".join(child.cmdline())]


def test_a_stopped_or_killed_workers_job_is_taken_up_again(queued_for_real, hub):
    command = [sys.executable, "-m", "leaderboard", "worker", "--once"]
    for end, attempts in (("terminate", 0), ("kill", 1)):
        worker = psutil.Popen(command, cwd=ROOT, env=os.environ)
        (child,) = wait_for(
            lambda worker=worker: [c for c in worker.children() if "job_process" in " ".join(c.cmdline())]
        )
        getattr(worker, end)()
        worker.wait(60)
        wait_for(lambda child=child: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
        assert the_job().attempts == attempts

    subprocess.run(command, cwd=ROOT, check=True, timeout=300)
    result = the_job().result
    assert (result.source, result.entry.kind, result.threshold, result.metrics.n) == ("run", "classifier", 0.9, 120)
    assert result.provenance.revision == hub.repos["model", "maker/guard"].head
    assert result.latency.requests == 100 and result.latency.device == result.provenance.device
    assert {user for _, _, user in hub.requests} == {None}


def test_no_thread_of_a_jobs_process_waits_on_its_standard_input():
    """On Windows that would hang the import of scipy.linalg. Here the pipe is closed, so such a wait would end."""
    order = {"jobs": [], "scheduler": None, "weights": None, "worker": os.getpid()}
    code = "import time; from submissions.queue import job_process; job_process.main(); time.sleep(1)"
    ran = subprocess.run([sys.executable, "-c", code], input=json.dumps(order), text=True, cwd=ROOT, check=False)
    assert ran.returncode == 0
