"""Cancelling jobs, and what the Queue tab then shows."""

import os
import re
import sys

import psutil
import pytest

from evaluators import BoardError
from evaluators.detectors.provenance import Provenance
from leaderboard import Board
from leaderboard.pages.views import queue as queue_tab
from leaderboard.pages.visit import Visit
from leaderboard.view import View
from submissions.desk.access import LOCAL, hub_submitter
from submissions.desk.desk import Desk
from submissions.queue import claims
from submissions.queue.worker import Worker
from submissions.records.schema import Failure
from submissions.settings import Settings
from submissions.stores import open_store
from tests.helpers.queueing import claim, model_files, requests_for
from tests.helpers.serving import wait_for
from tests.helpers.support import ROOT, board_command, made_up_result

ALICE, BOB, OPERATOR = (hub_submitter(name, ["operator"]) for name in ("alice", "bob", "operator"))


@pytest.fixture
def desk(hub):
    hub.add_repo("model", "maker/guard", model_files())
    return Desk(open_store(), Settings())


def statuses(store=None):
    return [job.status() for job in (store or open_store()).read().jobs.values()]


def result_for(request, prompts):
    result, predictions = made_up_result(prompts, request.entry.name, source="run")
    run = Provenance(model=request.detector["model"], revision=request.detector["revision"], settings=request.detector)
    return result.model_copy(update={"request_id": request.id, "owner": request.owner, "provenance": run}), predictions


def finish_next(store, prompts):
    (request, lease), *_ = claim(store)
    result, predictions = result_for(request, prompts)
    claims.store_outcomes(store, [lease], [result], {result.id: predictions})


def rows(visitor=LOCAL):
    (page,) = queue_tab.TAB.contents(Visit(Board(), View("queue", "starter"), visitor=visitor))
    return re.findall(r"<tr>\s*<th scope=\"row\".*?</tr>", page, re.DOTALL)


def test_only_the_owner_or_the_operator_cancels_and_results_stay(desk, starter):
    desk.add_result(*made_up_result(starter, "Mine"), ALICE)
    first, second = (
        job for job, _ in desk.add_requests(requests_for(benchmarks=["xstest", "toxicchat"], name="Mine"), ALICE)
    )
    desk.add_requests(requests_for(name="Mine"), ALICE)
    with pytest.raises(BoardError, match="Only the person"):
        desk.cancel("Mine", BOB)
    assert [job.request.id for job in desk.cancel(second.request.id, ALICE)] == [first.request.id, second.request.id]
    assert statuses() == ["cancelled", "cancelled", "waiting"]
    assert len(desk.cancel("mine", OPERATOR)) == 1 and not claim(desk.store)
    assert len(desk.store.read().entry("Mine").results) == 1
    for named, cause in [("Mine", "already ended"), (first.request.id, "already ended"), ("Other", "has no job")]:
        with pytest.raises(BoardError, match=cause):
            desk.cancel(named, ALICE)
    assert desk.add_requests(requests_for(name="Mine"), ALICE)[0][1], "A cancelled request may be made again."


@pytest.mark.parametrize(("ending", "expected"), [("cancel", "finished"), ("withdraw", "cancelled")])
def test_a_result_that_was_ready_outlives_a_cancellation_but_not_a_withdrawal(desk, starter, ending, expected):
    desk.add_requests(requests_for(benchmarks=["starter", "xstest"]))
    (first, first_claim), (second, second_claim) = claim(desk.store)
    ready = result_for(first, starter)
    getattr(desk, ending)("maker/guard")
    outcomes = [ready, result_for(second, starter)]
    predictions = {result.id: scores for result, scores in outcomes}
    claims.store_outcomes(desk.store, [first_claim, second_claim], [result for result, _ in outcomes], predictions)
    assert statuses() == [expected, "cancelled"]


@pytest.fixture
def frozen_job(desk, hub, monkeypatch, tmp_path):
    """Waits for a worker's next job process and suspends it, so that only being killed can end it."""
    for name, value in hub.environment(tmp_path / "hub").items():
        monkeypatch.setenv(name, value)
    frozen = []

    def freeze(worker):
        (child,) = wait_for(lambda: [each for each in worker.children() if "job_process" in " ".join(each.cmdline())])
        child.suspend()
        frozen.append(child)
        return child

    yield freeze
    for child in filter(psutil.Process.is_running, frozen):
        child.kill()


def test_a_separate_worker_stops_the_process_and_takes_the_next_job(desk, frozen_job):
    endings = {"A": "cancel", "B": "withdraw", "C": "hide"}
    for name in endings:
        desk.add_requests(requests_for(name=name))
    worker = psutil.Popen([sys.executable, "-m", "leaderboard", "worker", "--once"], cwd=ROOT, env=os.environ)
    try:
        for name, command in endings.items():
            child = frozen_job(worker)
            assert board_command(command, name).code == 0
            wait_for(lambda child=child: not child.is_running(), 30)
        assert worker.wait(60) == 0
    finally:
        if worker.is_running():
            worker.kill()
    assert statuses() == ["cancelled"] * 3


def test_a_worker_sees_a_cancellation_in_a_hub_store(frozen_job, hub):
    hub.add_repo("dataset", "operator/results")
    desk = Desk(open_store("hf://datasets/operator/results"), Settings())
    desk.add_requests(requests_for())
    with Worker(open_store("hf://datasets/operator/results"), Settings()).in_background():
        child = frozen_job(psutil.Process())
        desk.cancel("maker/guard")
        wait_for(lambda: not child.is_running(), 30)
    assert statuses(desk.store) == ["cancelled"]


def test_a_finished_model_runs_again_under_a_new_name(desk, starter):
    desk.add_requests(requests_for(name="First"))
    finish_next(desk.store, starter)
    assert [is_new for name in ("first", "Second") for _, is_new in desk.add_requests(requests_for(name=name))] == [
        False,
        True,
    ]
    desk.add_requests(requests_for(benchmarks=["xstest"], name="First"))
    suite = desk.add_requests(requests_for(benchmarks=(), suite="paper", name="Third"))
    assert [(job.request.entry.name, is_new) for job, is_new in suite] == [("Third", True)] * 2


def test_the_queue_shows_places_and_models_and_no_dead_link(desk, starter):
    for name in ("Done", "Failed", "Running", "Next", "Last"):
        desk.add_requests(requests_for(name=name), ALICE)
    finish_next(desk.store, starter)
    [(request, lease)] = claim(desk.store)
    failure = Failure(request_id=request.id, reason="It is not finite.")
    claims.store_outcomes(desk.store, [lease], [failure], {})
    claim(desk.store)

    running, following, last, failed, done = rows(ALICE)
    assert "in the queue" not in running and "Number 1 in the queue" in following and "Number 2" in last
    assert all("maker/guard" in row and "Classifier" in row for row in (running, done))
    assert "It is not finite." in failed and "See the result" in done
    assert ['data-action="cancel"' in row for row in rows(ALICE)] == [True, True, True, False, False]
    assert not any("data-action" in row for visitor in (BOB, None) for row in rows(visitor))

    desk.cancel("Next", ALICE)
    desk.withdraw("Running", ALICE)
    desk.withdraw("Done", ALICE)
    last, cancelled, failed = rows()
    assert "Number 1 in the queue" in last and "cancelled by its owner" in cancelled
