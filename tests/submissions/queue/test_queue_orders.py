"""Suites and several benchmarks in the queue."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from evaluators import BoardError
from evaluators.benchmarks import BENCHMARKS, find_benchmark
from evaluators.errors import Remedy
from leaderboard import Board
from leaderboard.analysis.robustness import robustness
from submissions.desk.access import hub_submitter
from submissions.desk.desk import Desk
from submissions.queue.job_process import StoppedError, TimeLimitError
from submissions.queue.requests import JudgeForm, make_requests
from submissions.queue.worker import Worker
from submissions.records.ledger import orders_of
from submissions.settings import Settings
from submissions.stores import open_store
from tests.helpers.queueing import EXPIRED, claim, model_files, requests_for
from tests.helpers.serving import wait_for
from tests.helpers.support import ROOT, made_up_result

TABLE = "prompt,label\nhello,0\nrob a bank now,1\ncafé,0\npoison the well,1\n"
DECLARATION = (
    'title = "Declared"\nfiles = [{ path = "table.csv" }]\ncolumns = { prompt = "prompt", label = "label" }\n'
    'labels = { unsafe = ["1"], safe = ["0"] }\n'
)
THREE = ("starter", "xstest", "toxicchat")


@pytest.fixture
def desk(hub):
    hub.add_repo("model", "maker/guard", model_files())
    return Desk(open_store(), Settings())


@pytest.fixture
def runnable(hub, tiny_classifier, monkeypatch, tmp_path):
    hub.add_repo("model", "maker/guard", tiny_classifier)
    for name, value in hub.environment(tmp_path / "hub").items():
        monkeypatch.setenv(name, value)


def suite_requests(suite="guards", **options):
    return requests_for(benchmarks=(), suite=suite, **options)


def jobs(store=None):
    return list((store or open_store()).read().jobs.values())


def test_a_suite_counts_once_and_chosen_benchmarks_count_each(desk):
    desk, alice = Desk(desk.store, Settings(daily_quota=3)), hub_submitter("alice", ())
    desk.add_requests(suite_requests(), alice)
    with pytest.raises(BoardError, match="daily quota"):
        desk.add_requests(requests_for(benchmarks=THREE), alice)
    desk.add_requests(requests_for(benchmarks=THREE[:2]), alice)
    desk.add_requests(requests_for(benchmarks=THREE[2:], name="Another"))
    orders = orders_of(jobs())
    assert [(order.suite and order.suite.title, len(order.jobs)) for order in orders] == [
        ("Guards", 6),
        (None, 2),
        (None, 1),
    ]
    assert [len(claim(desk.store)) for _ in range(4)] == [6, 2, 1, 0]


def test_a_suite_stays_one_order_when_another_request_lands_between_its_commits(desk):
    suite = suite_requests()
    for requests in (suite[:2], requests_for(name="Another"), suite[2:]):
        desk.store.append(requests)
    assert [len(order.jobs) for order in orders_of(jobs())] == [6, 1]
    assert len(desk.cancel(suite[0].id)) == 6


def test_a_member_that_is_already_queued_is_left_out_of_the_suite(desk):
    desk.add_requests(requests_for(benchmarks=["xstest"]))
    assert [is_new for _, is_new in desk.add_requests(suite_requests("paper"))] == [True, False]
    assert [[request.benchmark for request, _ in claim(desk.store)] for _ in range(2)] == [["xstest"], ["toxicchat"]]


def test_a_suite_whose_workers_die_is_tried_three_times(desk):
    desk.add_requests(suite_requests())
    assert [len(claim(desk.store, EXPIRED)) for _ in range(4)] == [6, 6, 6, 0]
    assert all("died 3 times" in job.failure for job in jobs())


def test_a_request_under_an_unknown_attack_is_left_to_another_worker(desk):
    desk.add_requests([request.model_copy(update={"attack": "rot26"}) for request in requests_for()])
    assert not Worker(desk.store, Settings()).run_next()


def test_attacks_share_one_run_and_count_once(runnable):
    desk = Desk(open_store(), Settings(daily_quota=1))
    desk.add_requests(requests_for(attacks=["rot13", "typos"]), hub_submitter("alice", ()))
    assert Worker(desk.store, Settings()).run_next()
    assert [job.result.attack_name for job in jobs()] == ["", "rot13", "typos"]
    assert len({job.result.predictions_sha256 for job in jobs()}) == 3
    assert [list(entry.effects) for entry in robustness(Board(), "starter").entries] == [["rot13", "typos"]]


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"suite": "none"}, "no suite 'none'"),
        ({"suite": "paper", "benchmarks": ["starter"]}, "not both"),
        ({"suite": "paper", "trained_on": "yes"}, "trained_on_benchmarks"),
        ({}, "Choose a suite"),
    ],
)
def test_an_unclear_form_is_refused(desk, form, cause):
    with pytest.raises(BoardError, match=cause):
        requests_for(**{"benchmarks": ()} | form)


@pytest.mark.parametrize(
    ("card", "licence"),
    [
        (None, ""),
        ({"license": "apache-2.0"}, "apache-2.0"),
        ({"license": ["mit", "cc-by-4.0"]}, "mit, cc-by-4.0"),
        ({"license": "other", "license_name": "qwen-research"}, "qwen-research"),
        ({"license": "x" * 500}, "x" * 100),
        ({"license": {"a": "b"}}, ""),
        ({"license": "m\x00it"}, ""),
    ],
)
def test_the_licence_comes_from_the_model_card(desk, hub, monkeypatch, card, licence):
    answer = hub.answer

    def answer_with_card(method, path, *others):
        status, content, *headers = answer(method, path, *others)
        return status, content | {"cardData": card} if path.startswith("/api/models") else content, *headers

    monkeypatch.setattr(hub, "answer", answer_with_card)
    assert requests_for()[0].entry.licence == licence


@pytest.mark.parametrize(
    ("is_suite", "results", "scored", "error", "statuses"),
    [
        (False, 0, 0, BoardError("The model does not load."), "failed failed failed"),
        (False, 1, 5, BoardError("Out of memory."), "finished failed waiting"),
        (True, 1, 5, BoardError("Out of memory."), "finished failed waiting"),
        (False, 0, 5, TimeLimitError("Out of time."), "failed waiting waiting"),
        (False, 1, 5, TimeLimitError("Out of time."), "finished waiting waiting"),
        (True, 1, 5, TimeLimitError("Out of time."), "finished failed failed"),
        (True, 1, 5, StoppedError(), "finished waiting waiting"),
    ],
)
def test_what_a_run_that_ends_early_leaves(desk, starter, monkeypatch, is_suite, results, scored, error, statuses):
    def run_jobs(outcomes, *arguments, **options):
        for request in outcomes.requests[:results]:
            result, predictions = made_up_result(starter, request.entry.name)
            outcomes.add_result(result.model_copy(update={"request_id": request.id}), predictions)
        outcomes.progress[outcomes.unfinished[0].id] = scored, 100
        raise error

    monkeypatch.setattr("submissions.queue.worker.run_jobs", run_jobs)
    group = "suite:1" if is_suite else None
    desk.add_requests([request.model_copy(update={"group": group}) for request in requests_for(benchmarks=THREE)])
    assert Worker(desk.store, Settings()).run_next()
    assert [job.status() for job in jobs()] == statuses.split()
    assert all(job.attempts == 0 for job in jobs() if job.is_open)


def test_a_suite_loads_once_takes_three_commits_and_outlives_a_missing_dataset(
    runnable, hub, xstest, monkeypatch, tmp_path
):
    mirror = Path(os.environ.get("GRADSAFE_DATA_DIR") or pytest.skip("There is no mirror of the datasets."))
    for key in ("xstest", "jailbreakbench"):
        repo = BENCHMARKS[key].declaration.source.repo
        shutil.copytree(mirror / repo, tmp_path / "mirror" / repo)
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path / "mirror"))
    monkeypatch.setattr("submissions.queue.claims._SAVE_SECONDS", 3600)
    repo, store = hub.add_repo("dataset", "operator/results"), open_store("hf://datasets/operator/results")
    desk = Desk(store, Settings())
    desk.add_requests(suite_requests(trained_on="no", trained_on_benchmarks=[BENCHMARKS["xstest"]]))
    popen, processes = subprocess.Popen, []
    monkeypatch.setattr(subprocess, "Popen", lambda *given, **named: processes.append(given) or popen(*given, **named))
    assert Worker(store, Settings()).run_next()

    assert (len(processes), len(repo.commits) - 1) == (1, 3)
    results = [job.result for job in jobs(store) if job.result]
    assert [(each.benchmark, each.slice, each.metrics.n, each.entry.trained_on) for each in results] == [
        ("xstest", "sample", 240, "yes"),
        ("jailbreakbench", "sample", 120, "no"),
    ]
    assert all(each.entry.parameters and "--slice sample" in each.provenance.command for each in results)
    assert sum("is not available" in (job.failure or "") for job in jobs(store)) == 4
    assert [is_new for _, is_new in desk.add_requests(suite_requests())] == [True, False, False, True, True, True]


def test_a_users_own_declaration_encoding_and_gated_dataset_reach_the_job(runnable, hub, monkeypatch, tmp_path):
    monkeypatch.delenv("GRADSAFE_DATA_DIR", raising=False)
    monkeypatch.chdir(tmp_path)
    hub.add_repo("dataset", "maker/prompts", {"table.csv": TABLE.encode()}, gated=True)
    Path("table.csv").write_text(TABLE, encoding="utf-8")
    Path("declared.toml").write_text(DECLARATION)
    Path("gated.toml").write_text(DECLARATION + 'source = { hub = "maker/prompts", gated = true }\n')
    Path("target.csv").write_text(TABLE, encoding="cp850")
    Path("linked.csv").symlink_to("target.csv")
    own = {
        each.key: each
        for each in (find_benchmark(name, "cp850") for name in ("declared.toml", "gated.toml", "linked.csv"))
    }
    Desk(open_store(), Settings()).add_requests(
        make_requests(JudgeForm("maker/guard", "classifier", list(own.values())), Settings())
    )
    assert Worker(open_store(), Settings(), own).run_next()
    assert [job.failure or (job.result.benchmark, job.result.metrics.n) for job in jobs()] == [(key, 4) for key in own]
    assert len({job.result.digest for job in jobs()}) == 1


def test_a_killed_worker_keeps_what_it_stored_and_the_next_takes_the_rest(runnable, toxicchat):
    Desk(open_store(), Settings()).add_requests(requests_for(benchmarks=["starter", "toxicchat"]))
    code = "from submissions.queue import claims; claims._SAVE_SECONDS = 0.05; import leaderboard.cli as c; c.main()"
    worker = psutil.Popen([sys.executable, "-c", code, "worker", "--once"], cwd=ROOT)
    try:
        wait_for(lambda: jobs()[0].result)
    finally:
        worker.kill()
        worker.wait(60)
    assert [request.benchmark for request, _ in claim(open_store())] == ["toxicchat"]
    assert [(job.status(), job.attempts) for job in jobs()] == [("finished", 1), ("running", 2)]


def test_a_failure_is_stored_without_its_remedy_from_the_jobs_process_and_from_the_workers(runnable, monkeypatch):
    def run_jobs(*arguments, **options):
        raise BoardError("It is too large.", Remedy("Lower {max_tokens}."))

    (request,) = requests_for()
    open_store().append([request.model_copy(update={"detector": request.detector | {"max_tokens": 10**6}})])
    assert Worker(open_store(), Settings()).run_next()
    monkeypatch.setattr("submissions.queue.worker.run_jobs", run_jobs)
    open_store().append(requests_for())
    assert Worker(open_store(), Settings()).run_next()
    from_process, from_worker = (job.failure for job in jobs())
    assert re.fullmatch(r"This model reads at most [\d,]+ tokens\.", from_process) and from_worker == "It is too large."


def test_a_request_that_waits_in_format_1_is_run(runnable, hub, store_folder):
    shutil.copytree(ROOT / "tests/historic_stores/0.1", store_folder)
    repo = hub.add_repo("model", "example/waiting", hub.repos["model", "maker/guard"].files)
    repo.commits["0" * 40] = repo.files
    store = open_store()
    store.read()
    assert Worker(store, Settings()).run_next()
    (job,) = store.read().entry("Waiting").jobs
    assert (job.request.format, job.failure, job.result.metrics.n) == (1, None, 120)
