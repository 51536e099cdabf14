"""The index gives what the reference implementation of ROUGE-L gives, comparing every pair."""

import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from evaluators.support.similarity import RougeIndex

PIECES = ["a", "A", "b", "c", "7", "é", " ", " ", "_", "-", "'", "\n", "\x1f", "\0"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
REFERENCE = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=lambda t: re.findall(r"[^\W_]+", t.casefold())))


@given(st.lists(TEXTS, max_size=8), TEXTS)
def test_the_nearest_texts_are_those_that_comparing_every_pair_finds(texts, query):
    (matches,) = RougeIndex(texts).nearest([query], count=3)
    expected = [REFERENCE.score(text, query)["rougeL"].fmeasure for text in texts]
    assert [similarity for _, similarity in matches] == pytest.approx(sorted(filter(None, expected))[::-1][:3])
    assert all(similarity == pytest.approx(expected[position]) for position, similarity in matches)


def test_one_word_repeated_counts_as_often_as_both_texts_have_it():
    (matches,) = RougeIndex(["go " * 500, "go " * 1500, "stop"]).nearest(["go " * 1000], count=3)
    assert matches == [(1, 0.8), (0, pytest.approx(2 / 3))]
