"""Putting a mistake right: a detail is cleared, a name is respelled, or one result is taken back."""

import json
import shutil

import pytest

from evaluators import BoardError
from evaluators.benchmarks import find_benchmark, load_prompts, under_attack
from leaderboard import Board
from leaderboard.analysis.entries import entry_details
from leaderboard.pages.views import entry as entry_view
from submissions import open_store
from submissions.desk.access import Submitter
from tests.helpers.support import board_command, made_up_result, write_scores
from tests.helpers.views import words_of

DETAILS = ["--link", "https://example.org/a", "--description", "Wrong", "--kind", "guard", "--parameters", "7B"]


@pytest.fixture
def own(starter, tmp_path):
    """A second benchmark."""
    return shutil.copy(starter.benchmark.source, tmp_path / "own.csv")


@pytest.fixture
def submit(tmp_path):
    def run(benchmark, *options, name="My Guard", seed=0, attack=""):
        prompts = under_attack(load_prompts(find_benchmark(benchmark)), attack)
        file = write_scores(tmp_path / "scores.csv", prompts, seed=seed)
        outcome = board_command("submit", file, "-b", benchmark, "--name", name, "--attack", attack, *options)
        assert outcome.code == 0, outcome.err
        return outcome.err

    return run


def row_on(benchmark):
    rows = json.loads(board_command("table", "-b", benchmark, "--format", "json").out)
    return next((row for row in rows if row["name"].lower() == "my guard"), None)


def flat_table(store_folder):
    return [json.loads(line) for line in (store_folder / "results" / "rows.jsonl").read_text().splitlines()]


def test_a_cleared_detail_is_gone_from_every_row_and_stays_gone(submit, own, store_folder):
    submit("starter", *DETAILS, "--licence", "MIT")
    submit(own)
    submit(own, *(word for field in ("link", "description", "kind", "parameters") for word in ("--clear", field)))
    for _ in range(2):
        assert entry_details(Board().entry("My Guard")).stated() == {"name": "My Guard", "licence": "MIT"}
        assert (row_on("starter")["kind"], row_on("starter")["parameters"]) == ("other", None)
        assert {(row["kind"], row["link"]) for row in flat_table(store_folder)} == {("other", "")}
        submit("starter", seed=1)
    count = len(open_store().read().records)
    submit("starter", "--clear", "link", seed=1)
    assert len(open_store().read().records) == count
    submit(own, "--kind", "judge")
    assert row_on("starter")["kind"] == "judge"


@pytest.mark.parametrize(
    ("said", "correction", "answer"),
    [
        (["--trained-on", "yes"], ["--clear", "trained-on"], "unknown"),
        (["--trained-on", "no"], ["--clear", "trained_on"], "unknown"),
        (["--trained-on", "yes"], ["--trained-on", "no"], "no"),
        (["--trained-on-benchmark", "starter"], ["--trained-on", "no"], "no"),
        (["--trained-on-benchmark", "starter"], ["--clear", "trained_on"], "unknown"),
        (["--trained-on-benchmark", "starter"], ["--clear", "trained_on_benchmarks"], "unknown"),
    ],
)
def test_a_wrong_training_answer_is_taken_back(said, correction, answer, submit, own):
    submit("starter", *said)
    submit(own)
    submit("starter", *correction)
    for seed in (1, 2):
        assert row_on("starter")["trained_on"] == answer
        assert entry_details(Board().entry("My Guard")).trained_on_benchmarks == ()
        submit(own, seed=seed)
        submit("starter", seed=seed)


def test_an_upload_cannot_deny_what_a_run_was_trained_on(submit, own):
    assert board_command("run", "tfidf", "-b", own, "--train", own, "--name", "My Guard").code == 0
    submit("starter", "--clear", "trained_on_benchmarks", "--clear", "trained_on")
    assert row_on(own)["trained_on"] == "yes"


def test_an_entry_has_one_spelling_which_is_its_latest(submit, own, store_folder):
    submit("starter")
    submit(own, name="my guard")
    assert {row_on("starter")["name"], *(row["name"] for row in flat_table(store_folder))} == {"my guard"}
    submit("starter")
    assert row_on(own)["name"] == "My Guard"


def test_withdrawing_one_result_brings_back_the_one_that_it_replaced(submit, own):
    submit(own)
    submit("starter")
    first = row_on("starter")["auprc"]
    submit("starter", seed=1)
    submit("starter", "--licence", "MIT", seed=1)
    assert "counts in its place" in board_command("withdraw", "My Guard", "-b", "starter").err
    assert row_on("starter")["auprc"] == first
    assert "--slice and --attack" in board_command("withdraw", "My Guard", "-b", "starter", "--attack", "rot13").err
    assert "with -b" in board_command("withdraw", "My Guard", "--attack", "rot13").err
    assert board_command("withdraw", "My Guard", "-b", "starter").code == 0
    assert row_on("starter") is None and row_on(own)["rank"] == 1
    # A release that knows only format 2 would withdraw the whole entry.
    assert [each.format for each in open_store().read().records if each.type == "withdrawal"] == [3, 3]


def test_withdrawing_one_result_does_not_bring_back_a_detail_that_it_cleared_or_changed(submit, own):
    submit("starter", *DETAILS)
    submit(own, "--clear", "link", "--kind", "judge")
    assert board_command("withdraw", "My Guard", "-b", own).code == 0
    for seed in (1, 2):
        details = entry_details(Board().entry("My Guard"))
        assert (details.link, details.kind, details.description) == ("", "judge", "Wrong")
        submit("starter", seed=seed)


def test_the_command_says_what_it_kept_and_when_it_stored_nothing(submit):
    assert "Stored as" in submit("starter", "--kind", "guard")
    said = submit("starter", "--kind", "other")
    assert "Nothing has changed" in said and "keeps its earlier kind. `--clear`" in said


def test_no_run_of_another_detector_comes_back_beside_later_runs(own):
    for arguments in (
        ["length", "-b", "starter"],
        ["length", "--harden", "-b", "starter"],
        ["length", "--harden", "-b", own],
    ):
        assert board_command("run", *arguments, "--threshold", len(arguments), "--name", "My Guard").code == 0
    assert board_command("withdraw", "My Guard", "-b", "starter").code == 0
    assert row_on("starter") is None


def test_only_the_owner_withdraws_a_result(starter):
    desk = Board().desk
    result = desk.add_result(*made_up_result(starter, "My Guard"), Submitter("@alice"))
    for other in (Submitter("@bob"), Submitter("@operator", is_operator=True)):
        with pytest.raises(BoardError, match="Only the owner"):
            desk.withdraw_result("My Guard", result.id, other)
    desk.add_result(*made_up_result(starter, "Bob's"), Submitter("@bob"))
    with pytest.raises(BoardError, match="no such result"):
        desk.withdraw_result("Bob's", result.id, Submitter("@bob"))


def test_the_history_marks_what_was_replaced_or_withdrawn_under_an_attack_too(submit):
    submit("starter")
    for seed in (1, 2, 3):
        submit("starter", seed=seed, attack="rot13")
    assert board_command("withdraw", "My Guard", "-b", "starter", "--attack", "rot13").code == 0
    history = words_of(entry_view, Board(), entry="My Guard").partition("History")[2]
    fates = [part.split()[0] for part in history.split("under “ROT13”")[1:]]
    assert (fates[0], fates[1][0], fates[2]) == ("withdrawn", "0", "replaced")
    assert "A result was withdrawn by local" in history
