import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluators.errors import BoardError, Remedy, quoted
from leaderboard.pages.rendering import notice, render

ERROR = BoardError("It is unclear.", Remedy("Name it with {score_column} or {benchmark}."))


@pytest.mark.parametrize("error", [ERROR, pickle.loads(pickle.dumps(ERROR))])
def test_a_command_words_a_remedy_with_flags_and_a_page_with_its_controls(error):
    assert str(error) == "It is unclear. Name it with --score-column or -b."
    labels = {"score_column": "Score column", "benchmark": "Benchmark"}
    assert "It is unclear. Name it with “Score column” or “Benchmark”.<" in notice(error, labels=labels)


def test_a_remedy_that_the_reader_cannot_follow_is_left_out():
    assert ERROR.with_controls({"score_column": "score_column"}) == "It is unclear."
    assert ">It is unclear.<" in render("notice", message=ERROR, tone="error", refresh=False)


def test_a_wrapped_error_keeps_its_remedy():
    wrapped = ERROR.within("It failed.", "Nothing was stored.")
    assert wrapped.with_controls({}) == "It failed. It is unclear. Nothing was stored."
    assert wrapped.settings == ("score_column", "benchmark")


@given(st.lists(st.sampled_from(["--out", " -b ", ". ", "'", "{", "}", "{out}", "{0}", "\\", "x"])).map("".join))
def test_a_users_own_text_is_never_changed(text):
    name = quoted(text)
    error = BoardError(f"The column {name} is blank.", Remedy("Give {id_column} {name}.", name=name))
    assert error.with_controls({"id_column": "it"}) == f"The column {name} is blank. Give it {name}."
