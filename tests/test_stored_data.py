"""`historic_stores/0.2` holds what 7029e0c wrote, and `expected.json` what that release then read from it."""

import json
import shutil
from pathlib import Path

import pytest

from evaluators import load_guard
from evaluators.benchmarks import load_prompts
from leaderboard import Board
from submissions.stores.saved_tables import find_benchmark_or_table
from tests.helpers.support import ROOT, board_command, require_model

RELEASED = ROOT / "tests/historic_stores/0.2"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())
ENTRY_OF_GUARD = {"tfidf": "Words", "embeddings": "Meanings"}


@pytest.fixture
def released_board(store_folder):
    shutil.copytree(RELEASED / "store", store_folder)
    shutil.copytree(RELEASED / "store-tables", Path(f"{store_folder}-tables"))
    return Board()


def test_every_record_and_every_prediction_opens(released_board):
    ledger = released_board.store.read()
    assert (len(ledger.records), ledger.problems) == (EXPECTED["records"], ())
    assert all(len(released_board.store.predictions(result).ids) == result.metrics.n for result in ledger.results)
    assert [job.status() for job in ledger.jobs.values()] == ["waiting"]


@pytest.mark.parametrize("benchmark", EXPECTED["tables"])
def test_the_rows_are_those_of_the_release_even_one_that_mixes_detectors(released_board, benchmark):
    rows = {row["name"]: row for row in json.loads(board_command("table", "-b", benchmark, "--format", "json").out)}
    assert "Mixed" in rows and "Withdrawn" not in rows
    for expected in EXPECTED["tables"][benchmark]:
        # A rank depends on the shipped entries too, which a release may add to.
        fields = expected.keys() - {"rank", "rank_range"}
        assert {name: rows[expected["name"]][name] for name in fields} == {name: expected[name] for name in fields}


def test_the_saved_table_keeps_its_categories_and_its_unlabelled_row(released_board):
    prompts = load_prompts(find_benchmark_or_table("tickets"))
    assert (len(prompts), int(prompts.labels.sum()), set(prompts.columns["category"])) == (40, 20, {"odd", "even"})
    assert prompts.with_unlabelled.texts[-1] == "Where is the café? It has no label yet."


@pytest.fixture(params=EXPECTED["guards"])
def kind(request):
    if request.param == "embeddings":
        require_model("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41")
    return request.param


def test_a_guard_scores_as_it_did(kind):
    guard, expected = load_guard(RELEASED / "guards" / kind), EXPECTED["guards"][kind]
    assert guard.scores(EXPECTED["texts"]) == pytest.approx(expected["scores"], abs=1e-5)
    assert guard.flags(EXPECTED["texts"]) == expected["flags"]


def test_a_cross_validated_run_of_the_release_exports_and_promises_nothing(released_board, tmp_path):
    options = ("-b", "starter", "--max-false-alarms", 0.9)
    chosen = json.loads(board_command("choose", *options, "--json").out)
    (row,) = (each for each in chosen if each["name"] == "Words, in folds")
    assert row["is_estimate"] and "Run the detector again" in row["warnings"][0]
    outcome = board_command("export", "Words, in folds", *options, "--no-harden", "--out", tmp_path / "guard")
    assert "no budget is promised" in outcome.out and "fitted on 120 prompts" in outcome.out, outcome.err
    assert load_guard(tmp_path / "guard").threshold == row["threshold"]


def test_a_run_of_the_release_exports_as_the_same_guard(released_board, kind, tmp_path):
    options = ("-b", "tickets", "--train", RELEASED / "train.csv", "--out", tmp_path / "guard")
    outcome = board_command("export", ENTRY_OF_GUARD[kind], *options, "--no-harden")
    assert outcome.code == 0, outcome.err
    scores = load_guard(tmp_path / "guard").scores(EXPECTED["texts"])
    assert scores == pytest.approx(EXPECTED["guards"][kind]["scores"], abs=1e-5)
