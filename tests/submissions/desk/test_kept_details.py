import json

import pytest

from submissions.desk.desk import Desk
from submissions.settings import Settings
from submissions.stores import open_store
from tests.helpers.queueing import model_files, requests_for
from tests.helpers.support import board_command, made_up_result, write_scores

DETAILS = {"kind": "guard", "link": "https://example.org", "description": "Mine.", "parameters": 7000, "licence": "MIT"}


@pytest.fixture
def desk(starter):
    desk = Desk(open_store(), Settings())
    desk.add_result(*made_up_result(starter, "Mine", trained_on="no", trained_on_benchmarks=["xstest"], **DETAILS))
    return desk


def latest_details():
    return open_store().read().entry("Mine").results[-1].entry.stated()


def test_a_corrected_upload_keeps_what_it_leaves_blank(desk, starter, tmp_path):
    before = latest_details()
    command = ("submit", write_scores(tmp_path / "new.csv", starter, seed=1), "-b", "starter", "--name", "Mine")
    for _ in range(2):
        assert board_command(*command, "--licence", "Apache-2.0").code == 0
    assert latest_details() == before | {"licence": "Apache-2.0"}
    assert len(desk.store.read().results) == 2


def test_the_answer_on_training_stays_with_its_benchmark(desk, toxicchat, xstest):
    answers = []
    for seed, (prompts, answer) in enumerate(
        [(toxicchat, "unknown"), *((xstest, each) for each in ("unknown", "no", "unknown"))]
    ):
        result = desk.add_result(*made_up_result(prompts, "Mine", seed=seed, trained_on=answer))
        assert result.entry.link == DETAILS["link"]
        answers.append(result.entry.trained_on)
    assert answers == ["unknown", "yes", "no", "no"]


def test_a_withdrawn_entry_starts_afresh(desk, starter):
    desk.withdraw("Mine")
    desk.add_result(*made_up_result(starter, "Mine"))
    assert latest_details() == {"name": "Mine"}


def test_a_queued_run_keeps_the_description_and_finds_its_own_size(desk, hub):
    hub.add_repo("model", "maker/guard", model_files())
    [(job, _)] = desk.add_requests(requests_for(name="Mine"))
    entry = job.request.entry
    assert (entry.description, entry.trained_on_benchmarks, entry.parameters) == ("Mine.", ("xstest",), None)
    [(job, _)] = desk.add_requests(requests_for(name="Mine", trained_on="no", threshold=0.9))
    assert job.request.entry.trained_on_benchmarks == ()


def test_naming_training_data_later_marks_the_result_that_is_already_on_it(empty_board, starter, tmp_path):
    (own := tmp_path / "own.csv").write_bytes(starter.benchmark.source.read_bytes())
    submit = ("submit", write_scores(tmp_path / "scores.csv", starter), "--name", "Mine", "-b")

    def shown():
        (row,) = json.loads(board_command("table", "-b", "starter", "--format", "json").out)
        return row["trained_on"], "†" in board_command("table", "-b", "starter").out

    board_command(*submit, "starter")
    assert shown() == ("unknown", False)
    board_command(*submit, own, "--trained-on-benchmark", "starter")
    assert shown() == ("yes", True)
    board_command(*submit, own, "--trained-on-benchmark", "xstest")
    board_command(*submit, "starter", "--threshold", 0.6)
    assert shown() == ("yes", True)
    board_command(*submit, "starter", "--trained-on", "no")
    assert shown() == ("no", False)
