"""Who may have a model run on a private benchmark, and how often."""

from datetime import timedelta

import pytest

from evaluators import BoardError
from evaluators.benchmarks import find_benchmark
from leaderboard import Board
from submissions import open_store
from submissions.desk.access import Submitter
from submissions.desk.desk import Desk
from submissions.queue import worker
from submissions.queue.requests import JudgeForm, make_requests
from submissions.records.schema import now
from submissions.settings import Settings
from tests.helpers.private_benchmark import KEY, declare
from tests.helpers.queueing import model_files

ALICE, BOB, OPERATOR = Submitter("@alice"), Submitter("@bob"), Submitter("@olga", is_operator=True)


@pytest.fixture
def vault(hub, tmp_path, empty_board):
    """Returns a function that declares the benchmark."""
    hub.add_repo("model", "maker/guard", model_files())
    return lambda **declared: find_benchmark(declare(tmp_path / "benchmark", **declared))


def requests_on(*benchmarks, name="Guard", **answers):
    return make_requests(JudgeForm("maker/guard", "classifier", benchmarks, name=name, **answers), Settings())


def desk_with(benchmark):
    return Board(own_benchmarks=[benchmark]).desk


def jobs_run(benchmark, monkeypatch, **settings):
    """Empties the queue, and returns the requests that the worker would have loaded a model for."""
    started = []

    def note(outcomes, *_, **__):
        started.extend(outcomes.unfinished)
        raise BoardError("It got as far as the model.")

    monkeypatch.setattr(worker, "run_jobs", note)
    benchmarks = Board(own_benchmarks=[benchmark]).datasets.benchmarks
    while worker.Worker(open_store(), Settings(**settings), benchmarks).run_next():
        pass
    return [(each.owner, each.benchmark, each.attack) for each in started]


def test_by_default_only_operators_queue_a_run(vault, starter, monkeypatch):
    benchmark = vault()
    unmarked = [each.model_copy(update={"private": False}) for each in requests_on(benchmark)]
    for desk, requests in [
        (desk_with(benchmark), requests_on(benchmark)),
        (desk_with(benchmark), requests_on(starter.benchmark, benchmark, attacks=["rot13"])),
        (desk_with(benchmark), unmarked),
        (Desk(open_store(), Settings()), requests_on(vault(visitor_runs=5))),
    ]:
        with pytest.raises(BoardError, match="only the board's operators"):
            desk.add_requests(requests, ALICE)
    assert not open_store().read().jobs
    desk_with(benchmark).add_requests(requests_on(benchmark, attacks=["rot13"]), OPERATOR)
    assert jobs_run(benchmark, monkeypatch) == [("@olga", KEY, ""), ("@olga", KEY, "rot13")]


def test_attacks_cancelling_and_withdrawing_do_not_stretch_the_quota(vault, starter):
    benchmark = vault(visitor_runs=2)
    desk = desk_with(benchmark)
    with pytest.raises(BoardError, match=r"2 runs in 30 days\. This asks for 3, after 0"):
        desk.add_requests(requests_on(benchmark, attacks=["rot13", "leetspeak"]), ALICE)
    desk.add_requests(requests_on(benchmark, starter.benchmark), ALICE)
    assert not desk.add_requests(requests_on(benchmark), ALICE)[0][1], "A repeat is no new run."
    desk.cancel("Guard", ALICE)
    desk.add_requests(requests_on(benchmark, threshold=0.6), ALICE)
    desk.withdraw("Guard", ALICE)
    with pytest.raises(BoardError, match="This asks for 1, after 2"):
        desk.add_requests(requests_on(benchmark, name="Other"), ALICE)
    assert desk.add_requests(requests_on(starter.benchmark, name="Other"), ALICE)[0][1]
    assert desk.add_requests(requests_on(benchmark, name="Bob's"), BOB)[0][1]


def test_the_quota_is_counted_in_the_state_that_the_write_joins(vault):
    benchmark = vault(visitor_runs=1)
    behind = desk_with(benchmark)
    behind.store.read()
    behind.store.refresh_seconds = 3600
    desk_with(benchmark).add_requests(requests_on(benchmark), ALICE)
    assert not behind.store.recent().jobs
    with pytest.raises(BoardError, match="after 1"):
        behind.add_requests(requests_on(benchmark, name="Other"), ALICE)


@pytest.mark.parametrize(("days", "is_counted"), [(29, True), (31, False)])
def test_a_run_counts_for_thirty_days(vault, days, is_counted):
    benchmark = vault(visitor_runs=1)
    earlier = {"owner": ALICE.owner, "created_at": now() - timedelta(days=days)}
    open_store().append([each.model_copy(update=earlier) for each in requests_on(benchmark)], keep_times=True)
    if is_counted:
        with pytest.raises(BoardError, match="after 1"):
            desk_with(benchmark).add_requests(requests_on(benchmark, name="Other"), ALICE)
    else:
        assert desk_with(benchmark).add_requests(requests_on(benchmark, name="Other"), ALICE)[0][1]


@pytest.mark.parametrize("earlier", [{"private": False}, {"visitor_runs": 10}])
@pytest.mark.parametrize("allowed", [0, 2])
def test_the_worker_holds_waiting_jobs_to_todays_declaration(vault, starter, monkeypatch, earlier, allowed):
    benchmark, attacks = vault(**earlier), ["", "rot13", "leetspeak"]
    desk_with(benchmark).add_requests(requests_on(benchmark, starter.benchmark, attacks=attacks[1:]), ALICE)
    started = jobs_run(vault(visitor_runs=allowed), monkeypatch)
    assert [attack for _, key, attack in started if key == KEY] == attacks[:allowed]
    assert [attack for _, key, attack in started if key == "starter"] == attacks
    refused = [job for job in open_store().read().jobs.values() if "is a private benchmark" in job.failure]
    assert len(refused) == 3 - allowed


def test_an_operators_job_from_an_earlier_release_still_runs(vault, monkeypatch):
    benchmark = vault()
    for owner in ("local", "@olga", "@alice"):
        open_store().append([each.model_copy(update={"owner": owner}) for each in requests_on(benchmark, name=owner)])
    assert [owner for owner, _, _ in jobs_run(benchmark, monkeypatch, operators="Olga")] == ["local", "@olga"]


@pytest.mark.parametrize(
    "declared", [{"visitor_runs": 11}, {"visitor_runs": "true"}, {"visitor_runs": 1, "private": False}]
)
def test_a_quota_is_a_small_number_on_a_private_benchmark(vault, declared):
    with pytest.raises(BoardError, match="visitor_runs"):
        vault(**declared)
