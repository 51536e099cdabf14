"""A name that a release starts to ship never hides or takes over an entry that a store already has."""

import json
import shutil

import pytest

from evaluators import BoardError
from evaluators.benchmarks import load_training_prompts
from evaluators.detectors import DetectorSpec, Provenance
from leaderboard import Board
from leaderboard.table.building import build_table
from leaderboard.view import View
from submissions import measure_detector, open_store
from submissions.desk.access import LOCAL, Submitter
from submissions.desk.shipped_names import joined_to_shipped_entry
from tests.helpers.support import add_result, board_command, made_up_result

ALICE = Submitter("@alice")


def names(benchmark, slice_key=""):
    return {row.name: row.result.source for row in Board().standings(benchmark, slice_key).rows}


@pytest.mark.parametrize("submitter", [ALICE, LOCAL])
def test_an_entry_that_was_there_first_keeps_its_name_its_results_and_its_rights(submitter, xstest):
    result, predictions = made_up_result(xstest, "wildguard")
    open_store().append([result.model_copy(update={"owner": submitter.owner})], {result.id: predictions})
    assert {"wildguard": "uploaded", "WildGuard (shipped)": "imported"}.items() <= names("xstest", "sample").items()
    assert Board().entry("WildGuard").owner == submitter.owner and len(Board().entry("WildGuard").results) == 1

    Board().desk.add_result(*made_up_result(xstest, "WildGuard", seed=1), submitter)
    with pytest.raises(BoardError, match="shipped or published"):
        Board().desk.add_result(*made_up_result(xstest, "WildGuard (shipped)"), submitter)
    for action, by in (("withdraw", submitter), ("hide", LOCAL)):
        Board().desk.withdraw("WildGuard", by, action)
        assert [name for name in names("xstest", "sample") if "wild" in name.lower()] == ["WildGuard (shipped)"]
    reported = build_table(Board(), View(benchmark="xstest", source="reported"))
    assert "WildGuard" in [row.name for row in reported.rows]


def test_a_newly_reported_name_stays_free_and_a_shipped_one_is_taken(starter):
    Board().desk.add_result(*made_up_result(starter, "Llama Guard 2"), ALICE)
    with pytest.raises(BoardError, match="shipped or published"):
        Board().desk.add_result(*made_up_result(starter, "Qwen3-8B"), ALICE)
    assert board_command("hide", "Qwen3-8B").code == 0 and "Qwen3-8B" not in names("xstest", "sample")


def test_only_the_operators_run_of_the_same_detector_joins_a_shipped_row(starter, toxicchat, small_mix, tmp_path):
    path = shutil.copy(starter.benchmark.source, tmp_path / "mine.csv")
    name = "TF-IDF + logistic regression"
    by_default = board_command("run", "tfidf", "-b", path, "--name", name)
    assert by_default.code == 2 and "--train toxicchat" in by_default.err
    assert board_command("run", "tfidf", "-b", path, "--train", "toxicchat", "--name", name.lower()).code == 0
    rows = json.loads(board_command("table", "-b", path, "-b", "xstest", "--format", "json").out)
    assert (rows[0]["name"], rows[0]["rank"], rows[0]["beside"]["xstest"]["n"]) == (name, 1, 450)

    trainings = (load_training_prompts(toxicchat.benchmark), starter)
    same, retrained = (measure_detector(DetectorSpec(kind="tfidf"), starter, training=each) for each in trainings)
    attempts = [
        (same.as_result(name), same.predictions, ALICE),
        (retrained.as_result(name), retrained.predictions, LOCAL),
        (*made_up_result(starter, name), LOCAL),
    ]
    for attempt in attempts:
        with pytest.raises(BoardError, match="shipped or published"):
            Board().desk.add_result(*attempt)
    add_result(open_store(), starter, "Another")
    assert [result.benchmark for result in open_store().read().results] == ["own:mine", "starter"]


def test_a_record_that_does_not_say_how_it_read_long_prompts_read_their_start(starter):
    def run_with(**settings):
        result, _ = made_up_result(starter, "Embeddings")
        provenance = Provenance(settings={"kind": "embeddings", **settings})
        return result.model_copy(update={"source": "run", "provenance": provenance})

    assert joined_to_shipped_entry(run_with(long="start"), run_with()).owner != run_with().owner
    for result, shipped in ((run_with(long="windows"), run_with()), (run_with(long="start"), run_with(long="windows"))):
        with pytest.raises(BoardError, match="shipped or published"):
            joined_to_shipped_entry(result, shipped)
