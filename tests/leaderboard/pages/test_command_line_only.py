"""Nothing that reaches a server or a worker can make it import a function or call an endpoint."""

import sys

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError

from evaluators.detectors import DetectorSpec, Provenance
from evaluators.execution.record import command_for
from submissions.queue.requests import FORM_CHOICES
from submissions.queue.worker import Worker
from submissions.records.schema import EntryDetails, JudgeRequest
from submissions.settings import Settings
from submissions.stores import open_store
from tests.evaluators.detectors import loopback
from tests.helpers.queueing import model_files
from tests.helpers.serving import serving
from tests.helpers.support import ROOT, board_command, made_up_result


@pytest.fixture
def traps(tmp_path, monkeypatch, starter):
    """A detector of each kind that leaves a trace when it is used. Only the command line may leave one."""
    trace = tmp_path / "imported"
    (tmp_path / "trap.py").write_text(f"open({str(trace)!r}, 'w').close()\nscore = lambda texts: [0] * len(texts)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}:{tmp_path}")
    with loopback.serving(lambda request: {"score": 0}) as (address, requests):
        detectors = [
            {"kind": "python", "function": "trap:score"},
            {"kind": "http", "endpoint": address, "body": '"{prompt}"', "score_path": "score"},
        ]
        yield detectors
        assert not trace.exists() and not requests
        for detector in detectors:
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in detector.items() if name != "kind"]
            board_command("run", detector["kind"], "-b", "starter", "--limit", 1, *flags)
        assert trace.exists() and requests
    del sys.modules["trap"]


def test_a_worker_fails_a_stored_request_for_them_even_behind_a_good_one_of_the_same_group(traps, hub):
    hub.add_repo("model", "maker/guard", model_files())
    good = {"kind": "classifier", "model": "maker/absent"}
    detectors = [good, *traps, *(each | {"model": "maker/guard"} for each in traps), *(each | good for each in traps)]
    shared = {"entry": EntryDetails(name="Mine"), "owner": "local", "benchmark": "starter", "group": ":one"}
    store = open_store()
    store.append([JudgeRequest(detector=detector, **shared) for detector in detectors])
    worker = Worker(store, Settings())
    while worker.run_next():
        pass
    failures = [job.failure for job in store.read().jobs.values()]
    assert all("The queue does not run detectors of the kind" in failure for failure in failures[1:3])
    assert len(failures) == 7 and all("does not apply to" in failure for failure in failures[3:])


def test_a_server_takes_no_such_kind_and_only_shows_a_stored_result_of_one(traps, starter, hub, tmp_path):
    assert not {"python", "http"} & FORM_CHOICES.keys()  # The form and the API both choose from these.
    hub.add_repo("model", "maker/guard", model_files())
    for detector in traps:
        result, predictions = made_up_result(starter, detector["kind"], source="run")
        provenance = Provenance(settings=detector, command=command_for(DetectorSpec(**detector), starter))
        open_store().append([result.model_copy(update={"provenance": provenance})], {result.id: predictions})
    with serving(**hub.environment(tmp_path / "hub")) as server:
        client = Client(server.url, verbose=False)
        for detector in traps:
            kind = detector["kind"]
            with pytest.raises(AppError, match="The kind is one of"):
                client.predict(model="maker/guard", kind=kind, benchmarks=["starter"], api_name="/submit_judge")
            assert f"run {kind}" in client.predict(name=kind, api_name="/entry")["results"]["starter"]["command"]
    assert not open_store().read().jobs
