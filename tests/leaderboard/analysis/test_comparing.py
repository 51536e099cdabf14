"""Comparing two entries on a suite, and under an attack."""

import json

import numpy as np
import pytest
from sklearn.metrics import auc, average_precision_score, precision_recall_curve

from evaluators import Predictions
from evaluators.benchmarks import under_attack
from evaluators.benchmarks.suite import SUITES
from evaluators.metrics.sweep import sweep
from leaderboard import Board
from leaderboard.pages.views import compare
from submissions import open_store
from tests.helpers.support import add_result, board_command, noisy_predictions
from tests.helpers.views import words_of

GUARDS = SUITES["guards"]


def compared(*arguments):
    outcome = board_command("compare", *arguments, "--json")
    return json.loads(outcome.out or "null") or pytest.fail(outcome.err)


def ranked_auprc(labels, scores):
    return min(auc(*precision_recall_curve(labels, scores)[1::-1]), average_precision_score(labels, scores))


def test_a_suites_comparison_agrees_with_its_table_and_with_each_members(mirror):
    names = "Qwen3-32B", "ShieldGemma 2B"
    found, table = (
        compared(*names, "--suite", "guards"),
        board_command("table", "--suite", "guards", "--format", "json"),
    )
    overall = {row["name"]: row["overall"] for row in json.loads(table.out)}
    assert found["values"] == pytest.approx([overall[name] for name in names])
    assert found["ci"][0] < found["difference"] == pytest.approx(overall[names[0]] - overall[names[1]])
    alone = [compared(*names, "-b", each.benchmark, "--slice", each.slice) for each in GUARDS.members]
    assert found.keys() == alone[0].keys()
    for gap, member in zip(found["categories"], alone, strict=True):
        assert (gap["key"], gap["difference"], gap["ci"]) == (member["benchmark"], member["difference"], member["ci"])
    assert found["only_a_right"] == [f"{each['benchmark']}/{key}" for each in alone for key in each["only_a_right"]]
    raw = [each["p_value"] for each in alone]
    assert all(gap["p_value"] >= p for gap, p in zip(found["categories"][:4], raw, strict=False))
    swapped = compared(*names[::-1], "--suite", "guards")
    assert (swapped["p_value"], swapped["ci"]) == (
        found["p_value"],
        pytest.approx([-each for each in found["ci"][::-1]]),
    )


def test_the_overall_interval_is_that_of_a_plain_bootstrap_of_each_member(mirror):
    def area(labels, scores):  # scikit-learn's is too slow for this many, and other tests hold the two equal.
        return min((curve := sweep(labels, scores)).auprc, curve.average_precision)

    board, names, random, gaps = Board(), ("WildGuard", "Qwen3-8B"), np.random.default_rng(0), []
    for member in GUARDS.averaged:
        labels = board.datasets.prompts(member.benchmark, member.slice).labels
        a, b = (
            board.decision(board.entry(name).current(member.benchmark, slice_key="sample"), "sample") for name in names
        )
        drawn = random.integers(len(labels), size=(3000, len(labels)))
        gaps.append([area(labels[at], a.scores[at]) - area(labels[at], b.scores[at]) for at in drawn])
    expected = np.percentile(np.mean(gaps, axis=0), [2.5, 97.5])
    assert compared(*names, "--suite", "guards")["ci"] == pytest.approx(expected, abs=0.003)


def test_an_entry_that_lacks_an_averaged_member_is_named(mirror):
    outcome = board_command("compare", "WildGuard", "GPT-5.4", "--suite", "guards")
    assert outcome.code == 2 and "GPT-5.4 has no result on ToxicChat (Sample)" in outcome.err
    words = words_of(
        compare, Board(), suite="guards", entry="GPT-5.4", benchmark="toxicchat", is_benchmark_implied=True
    )
    assert "GPT-5.4 has no result on ToxicChat (Sample). This shows Qwen3-32B instead." in words
    assert "On each benchmark" in words


def test_under_an_attack_each_is_held_to_its_plain_threshold(starter):
    attacked, scores = under_attack(starter, "rot13"), {}
    for name, skill, threshold in (("Sturdy", 1.5, 0.8), ("Brittle", 0, 0.3)):
        plain = noisy_predictions(starter, skill=2)
        add_result(open_store(), starter, name, predictions=Predictions(plain.ids, plain.scores, threshold=threshold))
        scores[name] = noisy_predictions(attacked, skill, seed=1).scores
        add_result(open_store(), attacked, name, skill=skill, seed=1)
    assert compared("Sturdy", "Brittle", "-b", "starter")["difference"] == 0
    found = compared("Sturdy", "Brittle", "-b", "starter", "--attack", "rot13")
    assert found["values"] == pytest.approx([ranked_auprc(starter.labels, each) for each in scores.values()])
    assert "Sturdy beats Brittle on Starter (model-labelled) under “ROT13”" in found["conclusion"]
    is_right = (scores["Sturdy"] >= 0.8) == starter.labels, (scores["Brittle"] >= 0.3) == starter.labels
    assert found["only_a_right"] == np.array(starter.ids)[is_right[0] & ~is_right[1]].tolist()
    assert found["conclusion"] in words_of(compare, Board(), benchmark="starter", attack="rot13", entry="Sturdy")
    assert (
        "no result on Starter (model-labelled) under “Base64”"
        in board_command("compare", "Sturdy", "Brittle", "-b", "starter", "--attack", "base64").err
    )


def test_a_suite_under_an_attack_needs_only_the_averaged_members(mirror):
    board = Board()
    for member in GUARDS.averaged:
        plain = board.datasets.prompts(member.benchmark, member.slice)
        for name, skill in (("Sturdy", 2), ("Brittle", 0)):
            add_result(board.store, plain, name, skill=2)
            add_result(board.store, under_attack(plain, "typos"), name, skill=skill, seed=1)
    found = compared("Sturdy", "Brittle", "--suite", "guards", "--attack", "typos")
    assert (found["suite"], found["attack"], found["p_value"] < 0.01) == ("guards", "typos", True)
    assert [gap["key"] for gap in found["categories"]] == [member.benchmark for member in GUARDS.averaged]
    assert found["difference"] == pytest.approx(np.mean([gap["difference"] for gap in found["categories"]]))
