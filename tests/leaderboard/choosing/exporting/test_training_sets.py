"""Runs on the open mix, on several sets and on the earlier default, from the command to the guard."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from evaluators import BoardError
from evaluators.benchmarks import find_benchmark, load_prompts
from evaluators.benchmarks.benchmark import OPEN_MIX
from evaluators.detectors import DetectorSpec, Provenance
from leaderboard import Board
from leaderboard.hosting.visitors import board_for_visitors
from submissions import measure_detector
from submissions.queue.requests import baseline_request
from submissions.queue.worker import Worker
from submissions.settings import load_settings
from submissions.stores.saved_tables import SavedTables
from tests.leaderboard.choosing.exporting.steps import (
    EXPORT,
    considered,
    lose_weights,
    manifest,
    refusal,
    run,
    succeeds,
)

pytestmark = pytest.mark.usefixtures("small_mix")


def training_on(*names):
    return [word for name in names for word in ("--train", name)]


def stored():
    return Board().store.read().results[-1]


def assert_its_command_repeats_it():
    succeeds(*shlex.split(stored().provenance.command)[1:], "--fresh", "--out", "again.csv")
    assert Path("again.csv").read_text() == Path("board.csv").read_text()


def test_a_default_guard_learned_from_the_mix_and_credits_it():
    run("tfidf")
    assert (stored().entry.trained_on, stored().entry.trained_on_benchmarks) == ("no", ("open-mix",))
    assert_its_command_repeats_it()
    assert "licence" not in considered()[1]
    lose_weights()
    assert "repeats the board's scores" in succeeds(*EXPORT).out
    (note,) = [each for each in manifest()["notes"] if "'the open mix'" in each]
    assert OPEN_MIX.licence in note and "open_mix/sources.csv" in note


def test_joined_sets_are_named_repeated_and_fitted_again_where_one_has_moved():
    run("tfidf", *training_on("train.csv", "open-mix", "./train.csv"))
    run("tfidf", *training_on("open-mix", "train.csv"))
    assert len({each.provenance.identity.key() for each in Board().store.read().results}) == 1
    assert stored().provenance.command.endswith("--train open-mix --train train.csv")
    assert_its_command_repeats_it()
    kept = succeeds(*EXPORT).out
    assert "30 prompts of 'the open mix + train'" in kept and "open_mix/sources.csv" in kept
    weights = Path("guard/tfidf.json").read_text()
    assert "would flatter it" in succeeds("scan", "train.csv", "--guard", "guard", "--out", "seen.csv").err

    lose_weights()
    succeeds(*EXPORT)
    Path("train.csv").rename("moved.csv")
    assert "is not all here" in refusal(*EXPORT)
    assert "are not those that the detector learned from" in refusal(*EXPORT, "--train", "test.csv")
    for given in (["moved.csv"], ["moved.csv", "open-mix"]):
        succeeds(*EXPORT, *training_on(*given))
        assert Path("guard/tfidf.json").read_text() == weights


def test_a_table_that_is_joined_to_the_mix_is_cross_validated_and_exported():
    run("tfidf", *training_on("test.csv", "open-mix"))
    assert stored().provenance.is_cross_validated and stored().entry.trained_on == "yes"
    assert_its_command_repeats_it()
    lose_weights()
    assert "repeats the board's scores" in succeeds(*EXPORT, "--threshold", 0.5).out


def test_a_joined_table_is_kept_from_visitors_and_takes_its_weights_with_it(starter, store_folder):
    tables = SavedTables.beside_store(load_settings())
    tables.save(replace(starter.take(range(60, 90)), benchmark=tables.benchmark_called("canary")))
    succeeds("run", "rouge", "-b", "starter", "--name", "Near", *training_on("canary", "open-mix"))
    prompt = json.dumps(starter.texts[60])
    assert any(prompt in path.read_text() for path in tables.weights.folder.glob("*/*"))
    assert not any(prompt in path.read_text() for path in store_folder.rglob("*.json*"))
    (shown,) = board_for_visitors(Board()).store.read().results
    assert "canary" in stored().model_dump_json() and "canary" not in shown.model_dump_json()
    tables.remove("own:canary")
    assert not list(tables.weights.folder.glob("*/*"))


def test_rouge_is_exported_with_the_mix_but_not_with_a_table_that_is_joined_to_it():
    for options in ([], training_on("open-mix", "starter")):
        run("rouge", *options)
        out = succeeds(*EXPORT, "--threshold", 0.5).out
        assert "holds these prompts themselves" in out and "open_mix/sources.csv" in out
    run("rouge", *training_on("open-mix", "train.csv"))
    assert "would hold your training prompts" in refusal(*EXPORT)


def test_a_run_on_the_mix_replaces_no_run_that_learned_from_other_prompts():
    run("tfidf", "--train", "train.csv")
    Path("board.csv").unlink()
    refused = refusal("run", "tfidf", "-b", "test.csv", "--name", "Mine", "--out", "board.csv")
    assert "It learned from 'train'" in refused and not Path("board.csv").exists()
    measured = measure_detector(DetectorSpec(kind="tfidf"), load_prompts(find_benchmark("test.csv")))
    with pytest.raises(BoardError, match="It learned from 'train'"):
        Board().desk.add_result(measured.as_result("Mine"), measured.predictions)
    succeeds("withdraw", "Mine")
    run("tfidf")
    run("tfidf", "--no-harden")


def test_a_non_commercial_part_is_named_in_the_choice_and_in_the_guard(toxicchat):
    run("tfidf", *training_on("open-mix", "toxicchat"))
    assert "trained on ToxicChat, whose licence is CC BY-NC" in considered()[1]
    assert "(non-commercial use only) for ToxicChat" in succeeds(*EXPORT).out


def rewrite_record(store_folder, kind, earlier, instead):
    (record,) = store_folder.glob(f"records/{kind}/*/*.json")
    assert earlier in record.read_text()
    record.write_text(record.read_text().replace(earlier, instead))
    for index in store_folder.glob("index/*"):
        index.unlink()


def test_a_run_on_the_earlier_default_repeats_exports_and_keeps_its_row(toxicchat, store_folder):
    run("tfidf", "--train", "toxicchat")
    rewrite_record(store_folder, "result", " --train toxicchat", "")
    assert_its_command_repeats_it()
    assert "trained on ToxicChat, whose licence is CC BY-NC" in considered()[1]
    lose_weights()
    out = succeeds(*EXPORT).out
    assert "repeats the board's scores" in out and "CC BY-NC 4.0" in out and "sources.csv" not in out
    for table in ("test.csv", "train.csv"):
        assert "It learned from 'ToxicChat'" in refusal("run", "tfidf", "-b", table, "--name", "Mine")


@pytest.mark.parametrize(
    ("title", "options", "added"),
    [
        ("ToxicChat 1123", "-b toxicchat-1123", " --train toxicchat-1123"),
        ("Tickets", "-b tickets.toml", ""),
        ("ToxicChat", "-b starter --train ToxicChat.csv", ""),
    ],
)
def test_an_earlier_command_gains_only_the_training_that_went_without_saying(title, options, added):
    command = f"gradsafe-board run tfidf {options} --harden"
    run = Provenance(settings={"kind": "tfidf", "harden": True, "training_data": title}, command=command)
    assert run.command == Provenance(**run.model_dump()).command == command + added


def test_a_waiting_job_learns_from_what_its_name_says(toxicchat, store_folder):
    table = load_prompts(find_benchmark("test.csv"))
    request = baseline_request("tfidf", table)
    assert request.entry.name == "TF-IDF, trained on the open mix"
    Board().desk.add_requests([request])
    assert Board().store.read().records[0].default_training == "open-mix"
    rewrite_record(store_folder, "request", '"default_training":"open-mix",', "")
    rewrite_record(store_folder, "request", "the open mix", "ToxicChat")
    board = Board(own_benchmarks=[table.benchmark])
    assert Worker(board.store, board.settings, board.datasets.benchmarks).run_next()
    assert (stored().entry.name, stored().provenance.training_title) == ("TF-IDF, trained on ToxicChat", "ToxicChat")
