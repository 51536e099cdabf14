"""One row is one detector, and one identity says which runs are of the same."""

from pathlib import Path

import pytest

from evaluators import BoardError
from evaluators.detectors import DetectorSpec, Provenance
from evaluators.detectors.identity import Identity
from leaderboard import Board
from submissions import measure_detector, measure_function
from submissions.records.schema import EntryDetails, JudgeRequest
from tests.helpers.support import board_command, write_scores
from tests.leaderboard.choosing.exporting.steps import write_table

FUNCTIONS = """
calls = []
def first(texts): calls.append("first"); return [len(text) / 1000 for text in texts]
def second(texts): calls.append("second"); return [text.count("e") / 100 for text in texts]
"""


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch, starter, empty_board):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("two.py").write_text(FUNCTIONS)
    rows = list(zip(starter.texts, starter.labels.tolist(), strict=True))
    for name, part in {"a": rows[:30], "b": rows[30:60], "c": rows[60:90]}.items():
        write_table(f"{name}.csv", part)


def run(*arguments):
    return board_command("run", *arguments, "--name", "Mine")


def function(name, *arguments):
    return run("python", "--function", f"two:{name}", *arguments)


def test_another_detector_is_refused_before_it_runs_and_withdrawing_makes_room():
    assert function("first", "-b", "a.csv").code == 0
    import two

    two.calls.clear()
    refused = function("second", "-b", "b.csv")
    assert refused.code == 2 and "differs in: function" in refused.err and "gradsafe-board withdraw" in refused.err
    assert not two.calls and len(Board().store.read().results) == 1
    assert function("first", "-b", "b.csv").code == 0
    assert board_command("withdraw", "Mine").code == function("second", "-b", "b.csv").code == 0


def test_a_run_may_replace_all_that_there_is_of_another_detector():
    assert function("first", "-b", "a.csv").code == function("second", "-b", "a.csv").code == 0
    assert function("second", "-b", "b.csv").code == function("second", "-b", "a.csv", "--attack", "base64").code == 0
    assert function("first", "-b", "a.csv").code == function("first", "-b", "a.csv", "-b", "b.csv").code == 2


def test_a_run_under_attack_must_be_of_the_plain_detector_which_may_be_replaced_with_it():
    attacks = ("-b", "a.csv", "--attack", "none", "--attack", "base64")
    assert function("first", *attacks).code == 0
    assert function("second", "-b", "a.csv", "--attack", "rot13").code == 2
    assert function("second", *attacks).code == 0


def test_other_training_labels_make_another_detector(starter):
    write_table("reversed.csv", zip(starter.texts[60:90], (~starter.labels[60:90]).tolist(), strict=True))
    assert run("tfidf", "-b", "a.csv", "--train", "c.csv").code == 0
    assert "differs in: training labels" in run("tfidf", "-b", "b.csv", "--train", "reversed.csv").err


def test_other_training_prompts_make_another_detector_and_another_name_for_their_file_does_not():
    assert run("tfidf", "-b", "a.csv", "--train", "c.csv").code == 0
    assert "differs in: training" in run("tfidf", "-b", "b.csv", "--train", "a.csv").err
    Path("c.csv").rename("d.csv")
    assert run("tfidf", "-b", "b.csv", "-b", "d.csv", "--train", "d.csv", "--threshold", 0.3).code == 0


def test_a_program_is_held_to_it_too_and_an_upload_cannot_be(starter):
    assert function("first", "-b", "a.csv").code == 0
    for mine in (
        measure_function(lambda texts: [0.5] * len(texts), starter),
        measure_detector(DetectorSpec(kind="length"), starter),
    ):
        with pytest.raises(BoardError, match="another detector"):
            Board().desk.add_result(mine.as_result("mine"), mine.predictions)
    import two

    same = measure_function(two.first, starter)
    Board().desk.add_result(same.as_result("Mine"), same.predictions)
    assert board_command("submit", write_scores(Path("s.csv"), starter), "-b", "starter", "--name", "Mine").code == 0


def test_the_queue_takes_no_other_detector_for_a_row_and_knows_a_default_from_its_name():
    def ask(benchmark, **options):
        detector = {"kind": "judge", "model": "a/b", "revision": "0" * 40} | options
        request = JudgeRequest(entry=EntryDetails(name="Mine"), owner="local", benchmark=benchmark, detector=detector)
        ((_, is_new),) = Board().desk.add_requests([request])
        return is_new

    assert ask("starter") and not ask("starter", long="start", batch_tokens=9) and ask("xstest")
    with pytest.raises(BoardError, match=r"a job in the queue on 'starter'.* differs in: revision"):
        ask("toxicchat", revision="1" * 40)
    assert "a job in the queue" in run("length", "-b", "a.csv").err


CLASSIFIER = {"kind": "classifier", "long": "start", "max_tokens": 512, "unsafe_labels": ["BAD"], "dtype": "float32"}


def identity(model="a/b", revision="0" * 40, **settings):
    stored = {name: value for name, value in (CLASSIFIER | settings).items() if value is not None}
    return Provenance(model=model, revision=revision, settings=stored).identity


@pytest.mark.parametrize("change", [{"device": "cuda"}, {"dtype": "bfloat16"}, {"batch_tokens": 9}, {"long": None}])
def test_where_and_how_fast_it_ran_and_an_option_that_went_without_saying_change_nothing(change):
    assert not identity(**change).differences(identity())


@pytest.mark.parametrize(
    "change",
    [{"model": "a/c"}, {"revision": "1" * 40}, {"long": "windows"}, {"max_tokens": 64}, {"unsafe_labels": ["OK"]}],
)
def test_the_model_and_what_it_is_asked_make_the_detector(change):
    assert identity(**change).differences(identity()) == list(change)


def test_a_folder_goes_by_its_files():
    assert identity("here", "sha256:1").differences(identity("/there", "sha256:1")) == []
    assert identity("here", "sha256:1").differences(identity("here", "sha256:2")) == ["revision"]


def test_a_record_from_before_labels_were_hashed_takes_any():
    assert not identity(training_digest="a").differences(identity(training_digest="a", labels_digest="b"))


def test_a_request_is_not_held_to_what_only_its_run_can_settle():
    request = {"kind": "classifier", "model": "a/b", "revision": "0" * 40, "unsafe_labels": ["bad"]}
    assert Identity.of_request(request).differences(identity()) == []
    assert Identity.of_request(request | {"long": "windows"}).differences(identity()) == ["long"]
    assert Identity.of_request(request | {"revision": None}).differences(identity()) == []
    assert Identity.of_request(request).differences(Identity.of_request(request | {"unsafe_labels": ["ok"]}))
