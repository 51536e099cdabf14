"""One file for all the members of a suite."""

import io
import json
from contextlib import closing

import pandas as pd
import pytest
from gradio_client import Client, handle_file

from evaluators import BoardError
from evaluators.benchmarks.suite import SUITES
from leaderboard import Board
from leaderboard.board.suite_previews import preview_of
from leaderboard.shipped.studies import study_files
from submissions import EntryDetails, open_store
from submissions.desk.access import Submitter
from submissions.records.ledger import Ledger
from submissions.settings import Settings
from submissions.stores import StoreError
from tests.helpers.every_route import while_serving
from tests.helpers.support import board_command

ALICE = Submitter("@alice")
FIGURES = ("overall", "overall_ci", "recall", "false_positive_rate", "recall_at_5pct_fpr")


@pytest.fixture
def scored(mirror):
    """The suite's prompts as they are handed out, with WildGuard's scores."""
    handed_out = pd.read_csv(io.StringIO(board_command("prompts", "--suite", "guards").out), dtype=str, na_filter=False)
    assert list(handed_out.columns) == ["benchmark", "id", "prompt"] and len(handed_out) == 1826
    (study,) = (file for file in study_files() if file.stem == "safety_guard_dynamics")
    scores = pd.read_csv(study.with_suffix(".csv"), dtype={"id": str}).query("detector == 'wildguard'")
    return handed_out.merge(scores[["benchmark", "id", "score"]])


@pytest.fixture
def command(tmp_path):
    def run(name, rows, *options):
        rows.to_csv(tmp_path / "scores.csv", index=False)
        return board_command(name, tmp_path / "scores.csv", "--suite", "guards", *options)

    return run


def suite_row(name):
    rows = json.loads(board_command("table", "--suite", "guards", "--format", "json").out)
    return next(row for row in rows if row["name"] == name)


@pytest.mark.parametrize(
    "saved",
    [
        lambda rows: rows.sample(frac=1, random_state=0),
        lambda rows: rows.sample(frac=1, random_state=1)[["score", "id", "benchmark"]],
        lambda rows: rows.sample(frac=1, random_state=2)[["benchmark", "prompt", "score"]],
        lambda rows: rows.sort_values("benchmark", kind="stable")[["benchmark", "score"]],
        lambda rows: rows.assign(benchmark=" " + rows["benchmark"].str.upper()).rename(columns=str.title),
        lambda rows: rows.assign(score=-rows["score"] - 1e-9).rename(columns={"score": "safe_logit"}),
        lambda rows: rows[["id", "prompt", "score"]],
        lambda rows: rows[["score"]],
        lambda rows: rows[["benchmark", "score"]].reset_index(names=""),
        lambda rows: rows[["benchmark", "score"]].sample(frac=1, random_state=3).reset_index(names=""),
    ],
)
def test_any_order_and_form_gives_the_figures_of_the_same_scores_imported(saved, scored, command):
    outcome = command("score", saved(scored), "--threshold", "0", "--json")
    figures, imported = json.loads(outcome.out or "null") or pytest.fail(outcome.err), suite_row("WildGuard")
    assert "inverted" not in outcome.err  # It flags three quarters of OR-Bench's safe prompts.
    assert [figures[name] for name in FIGURES] == [pytest.approx(imported[name]) for name in FIGURES]
    assert list(figures["members"]) == [member.benchmark for member in SUITES["guards"].members]


def test_a_submitted_file_is_one_ranked_row_and_sending_it_again_stores_nothing(scored, command):
    for _ in range(2):
        outcome = command("submit", scored, "--threshold", "0", "--name", "Mine")
        assert "It takes rank 2 of 27 on the Guards suite." in outcome.err
    mine, imported = suite_row("Mine"), suite_row("WildGuard")
    assert [mine[name] for name in FIGURES] == [imported[name] for name in FIGURES]
    assert len(open_store().read().results) == 6
    corrected = command("submit", scored.assign(score=scored["score"] * 2), "--name", "Mine")
    assert corrected.err.count("The threshold is kept") == 1 and suite_row("Mine")["recall"] == mine["recall"]


@pytest.mark.parametrize(
    ("saved", "options", "words"),
    [
        (lambda rows: rows[:-1], [], "1 missing: 'or-bench/"),
        (lambda rows: rows.query("benchmark != 'harmbench'"), [], "no rows for 'harmbench'"),
        (lambda rows: rows[["id", "score"]], [], "no column 'benchmark'"),
        (lambda rows: rows.sample(frac=1, random_state=0)[["id", "prompt", "score"]], [], "no column 'benchmark'"),
        (lambda rows: rows.assign(threshold=rows["benchmark"].str.len()), [], "state different thresholds"),
        (lambda rows: pd.concat([rows, rows[-1:].assign(score=9)]), [], "Keep one row for each prompt"),
        (lambda rows: pd.concat([rows, rows[-1:].assign(benchmark="mine")]), [], "--ignore-extra"),
        (lambda rows: rows.assign(score=rows["score"].where(rows.index != 900)), [], "Score the prompts that have no"),
        (lambda rows: rows.assign(score=-rows["score"]), [], "look inverted"),
        (lambda rows: rows.drop(columns="score"), [], "add its output as a column called 'score'"),
        (lambda rows: rows, ["--trained-on", "yes"], "name each one with --trained-on-benchmark"),
        (lambda rows: rows, ["--attack", "base64"], "holds the plain prompts"),
        (lambda rows: rows, ["-b", "xstest"], "Give --suite without -b"),
    ],
)
def test_a_file_with_a_fault_in_any_member_stores_nothing_and_says_what_to_do(saved, options, words, scored, command):
    outcome = command("submit", saved(scored), "--name", "Mine", *options)
    assert outcome.code == 2 and words in outcome.err
    assert not open_store().read().records


def test_a_suites_file_is_not_taken_for_one_benchmarks(scored, tmp_path):
    scored.to_csv(tmp_path / "scores.csv", index=False)
    assert "with --suite" in board_command("score", tmp_path / "scores.csv", "-b", "xstest", "--slice", "sample").err


def test_one_rule_flags_every_member_though_one_has_only_two_scores(scored, command):
    chances = 1 / (1 + 2.718 ** -scored["score"])
    chances[scored["benchmark"] == "harmbench"] = [0.99, 1.0] * 100
    members = json.loads(command("score", scored.assign(score=chances), "--json").out)["members"]
    assert members["harmbench"]["recall"] == 1 and {each["threshold"] for each in members.values()} == {0.5}


def test_a_threshold_that_only_some_earlier_results_have_is_asked_about(scored, command, tmp_path):
    scored.query("benchmark == 'xstest'").to_csv(tmp_path / "xstest.csv", index=False)
    alone = board_command(
        "submit", tmp_path / "xstest.csv", "-b", "xstest", "--slice", "sample", "--threshold", "2", "--name", "Mine"
    )
    assert "Of the Guards suite it lacks ToxicChat (Sample), JailbreakBench (Sample)," in alone.err
    assert "Give it with --threshold" in command("submit", scored, "--name", "Mine").err


def test_an_answer_for_the_whole_suite_does_not_erase_an_admission_about_one_member(scored, command):
    assert command("submit", scored, "--name", "Mine", "--trained-on-benchmark", "toxicchat").code == 0
    denial = ("--name", "Mine", "--trained-on", "no")
    assert "has said that it was trained on ToxicChat." in command("submit", scored, *denial).err
    assert command("submit", scored, *denial, "--clear", "trained-on").code == 0


def test_the_api_takes_it_and_withdraws_one_member(scored, tmp_path):
    scored.to_csv(tmp_path / "scores.csv", index=False)

    def visit(app):
        with closing(Client(app.local_url, verbose=False)) as client:
            sent = {"file": handle_file(tmp_path / "scores.csv"), "suite": "guards", "name": "Mine", "threshold": 0}
            stored = client.predict(**sent, api_name="/submit")
            client.predict(name="Mine", benchmark="xstest", api_name="/withdraw")
            return stored

    stored = while_serving([], visit)
    assert (len(stored["ids"]), stored["overall"]) == (6, suite_row("WildGuard")["overall"])
    assert stored["members"].keys() - suite_row("Mine")["members"].keys() == {"xstest"}


def upload(board, rows, path, name):
    rows.to_csv(path, index=False)
    preview = preview_of(path, board.datasets.suite_prompts("guards"), 0)
    return preview.store(board, EntryDetails(name=name), ALICE)


def test_it_counts_once_against_the_quota(scored, tmp_path):
    board = Board(settings=Settings(daily_quota=2))
    for name in ("First", "Second"):
        upload(board, scored, tmp_path / "scores.csv", name)
    with pytest.raises(BoardError, match="you have made 2 "):
        upload(board, scored, tmp_path / "scores.csv", "Third")


def test_no_part_of_it_is_on_the_board_until_all_are_stored(scored, tmp_path, hub, monkeypatch):
    monkeypatch.setattr("submissions.stores.hub_commits._RECORDS_PER_COMMIT", 4)
    store = open_store("hf://datasets/operator/results")
    store.append([])
    repo, commit = hub.repos["dataset", "operator/results"], hub._commit
    monkeypatch.setattr(hub, "_commit", lambda *sent: commit(*sent) if len(repo.commits) < cut else (403, {}))
    cut = len(repo.commits) + 1
    with pytest.raises(StoreError):
        upload(Board(store), scored, tmp_path / "scores.csv", "Mine")
    ledger = open_store("hf://datasets/operator/results").read()
    assert len(ledger.records) == 4 and not ledger.entry("Mine").results

    cut = 100
    upload(Board(store), scored, tmp_path / "scores.csv", "Mine")
    grown = ledger
    for record in store.read().records[4:]:
        grown = grown.with_records([record])
    assert len(grown.entry("Mine").results) == len(Ledger(grown.records).entry("Mine").results) == 6
    assert not ledger.entry("Mine").results
