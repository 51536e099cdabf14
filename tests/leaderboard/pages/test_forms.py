"""What the Submit forms' handlers answer, without a browser."""

import re

import pandas as pd
import pytest

from evaluators import BoardError
from evaluators.benchmarks.slices import take_slice
from leaderboard.pages.forms.events import Fields
from leaderboard.pages.forms.judge import ModelForm
from leaderboard.pages.forms.scores import ScoreForm
from tests.helpers.queueing import CONFIG, model_files
from tests.helpers.support import add_result, noisy_predictions, write_scores


@pytest.fixture
def uploads(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "uploads"))
    (tmp_path / "uploads").mkdir()
    return tmp_path / "uploads"


def fields(**values):
    values = {"benchmark": "starter", "name": "Mine", "kind": "other", "trained_on": "unknown"} | values
    return Fields({name: value if isinstance(value, list) else [str(value)] for name, value in values.items()})


def field_values(html, name):
    return re.findall(f'name="{name}" value="([^"]*)"', html)


def test_nothing_is_replaced_until_the_user_has_been_told(empty_board, starter, uploads):
    first = add_result(empty_board.store, starter, "Mine")
    form, file = ScoreForm(empty_board), write_scores(uploads / "new.csv", starter, seed=1)
    asked = form.send(fields(file=file, replaces="another result"), None)
    assert not asked.is_done and field_values(asked.regions["notes"], "replaces") == [first.id]
    assert form.send(fields(file=file, replaces=first.id), None).is_done
    assert "already stored" in form.check(fields(file=file), None).regions["notes"]
    assert form.send(fields(file=file), None).is_done and len(empty_board.store.read().results) == 2


def test_a_result_on_a_slice_and_one_on_the_whole_replace_each_other(empty_board, xstest, uploads):
    on_slice = add_result(empty_board.store, take_slice(xstest, "sample"), "Part")
    on_whole = add_result(empty_board.store, xstest, "Whole")
    form, file = ScoreForm(empty_board), write_scores(uploads / "new.csv", xstest, seed=1)

    def notes(name, slice_key):
        return form.check(fields(file=file, benchmark="xstest", slice=slice_key, name=name), None).regions["notes"]

    assert field_values(notes("Part", ""), "replaces") == [on_slice.id]
    assert field_values(notes("Whole", "sample"), "replaces") == [on_whole.id]
    assert "still counts on the whole benchmark" in notes("Whole", "sample")
    assert field_values(notes("Part", "homonyms") + notes("Other", ""), "replaces") == []


@pytest.mark.parametrize(("column", "flip"), [("score", ["safe"]), ("prob_safe", ["unsafe"]), ("flagged", ["safe"])])
def test_inverted_predictions_are_offered_the_flip_that_mends_them(empty_board, starter, uploads, column, flip):
    scores = noisy_predictions(starter).scores
    values = {"score": 1 - scores, "prob_safe": scores, "flagged": scores < 0.5}[column]
    pd.DataFrame({"id": starter.ids, column: values}).to_csv(file := uploads / "scores.csv", index=False)
    form = ScoreForm(empty_board)
    asked = form.send(fields(file=file, inverted="another file"), None)
    assert not asked.is_done and re.findall(r'"score_means" value="(\w+)"', asked.regions["question"]) == flip
    assert form.send(fields(file=file, inverted=field_values(asked.regions["question"], "inverted")), None).is_done


def test_only_an_uploaded_file_is_read(empty_board, starter, uploads, tmp_path):
    write_scores(tmp_path / "scores.csv", starter)
    for path in (tmp_path / "scores.csv", uploads / ".." / "scores.csv", uploads, "\0"):
        with pytest.raises(BoardError, match="does not have this file"):
            ScoreForm(empty_board).send(fields(file=path), None)


@pytest.mark.parametrize("sent", [None, [], {"benchmark": 7, "file": [None], "name": ["\ud800"]}])
def test_values_of_the_wrong_type_count_as_blank(empty_board, sent):
    assert "There is no benchmark" in ScoreForm(empty_board).check(Fields(sent), None).regions["downloads"]


def test_ticks_count_only_for_their_own_model_and_none_is_never_read_as_the_usual_ones(empty_board, hub):
    commit = hub.add_repo("model", "maker/guard", model_files(CONFIG)).head
    form = ModelForm(empty_board)

    def card(**values):
        return form.check(fields(model="maker/guard", kind="classifier", suite="paper", **values), None).regions[
            "model"
        ]

    assert "<dd>unsafe</dd>" in card(labels_of="another", unsafe_labels=["safe"])
    requests_made = len(hub.requests)
    assert "<dd>safe</dd>" in card(labels_of=commit, unsafe_labels=["safe"])
    assert "Tick at least one" in card(labels_of=commit)
    assert len(hub.requests) <= 2 * requests_made, "The Hub is asked at most once a minute."


def test_a_run_replaces_nothing_until_the_user_has_been_told(empty_board, hub, starter):
    hub.add_repo("model", "maker/guard", model_files())
    first = add_result(empty_board.store, starter, "Mine")
    form, values = ModelForm(empty_board), {"model": "maker/guard", "kind": "classifier", "benchmarks": "starter"}
    assert not form.send(fields(**values), None).is_done and not empty_board.store.read().jobs
    assert "number 1" in form.send(fields(**values, replaces=first.id), None).regions["outcome"]


def test_a_correction_keeps_the_threshold_that_is_left_blank(empty_board, starter, uploads):
    form = ScoreForm(empty_board)

    def send(seed, **values):
        file = write_scores(uploads / f"{seed}.csv", starter, seed=seed)
        replaces = field_values(form.check(fields(file=file, **values), None).regions["notes"], "replaces")
        assert form.send(fields(file=file, replaces=replaces, **values), None).is_done
        return empty_board.standings("starter").by_name["mine"].result.threshold

    named = {"name": "Mine"}
    assert [send(1, threshold="0.7", **named), send(2, **named), send(3, threshold="0.5", **named)] == [0.7, 0.7, 0.5]
