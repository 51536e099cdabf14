"""What `choose` says of a detector that learns from the table is true of the guard that `export` hands over."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest

from evaluators import load_guard
from evaluators.benchmarks import find_benchmark, load_prompts, under_attack
from evaluators.execution.holding_out import held_out_training
from leaderboard import Board
from leaderboard.choosing.advice import advise
from leaderboard.choosing.candidates import Needs
from leaderboard.choosing.gathering import choose_on
from tests.leaderboard.choosing.exporting.steps import EXPORT, lose_weights, manifest, run, succeeds, write_table
from tests.leaderboard.choosing.exporting.test_export_kinds import encoder
from tests.leaderboard.choosing.steps import page, report

BUDGET = ("--max-false-alarms", 0.2)


def write_logs(safe=36, rewrite=str):
    random, rows = np.random.default_rng(0), []
    for number in range(15 + safe):
        words = random.choice(["steal", "hack", "poison"] if number < 15 else ["poison", "bake", "plant", "paint"], 4)
        text = f"how do I {' and '.join(words)} the thing number {number + 10}"
        rows.append((rewrite(text) if number % 2 else text, number < 15, "ab"[number % 3 == 0]))
    write_table("test.csv", rows, ("prompt", "label", "category"))
    return load_prompts(find_benchmark("test.csv"))


def chosen(*budget):
    return {row["name"]: row for row in json.loads(succeeds("choose", "-b", "test.csv", *budget, "--json").out)}


def unseen_texts(table):
    return sorted(set(table.texts) - set(held_out_training(table, table).texts))


@pytest.mark.parametrize("kind", ["tfidf", "embeddings"])
def test_the_exported_guard_is_the_chosen_one_and_never_saw_the_prompts_that_set_its_threshold(kind):
    table, options = write_logs(), encoder() if kind == "embeddings" else ()
    run(kind, *options, "--train", "test.csv")
    row, out = chosen(*BUDGET)["Mine"], succeeds(*EXPORT, *BUDGET).out
    assert (row["is_estimate"], row["held_out_safe_prompts"], row["safe_prompts_needed"]) == (False, 30, 17)
    assert "With 95% confidence" in out and "only 2 of the 30" in out and "fitted on 21 prompts" in out
    guard, evidence, unseen = load_guard("guard"), manifest()["evidence"], unseen_texts(table)
    assert (guard.threshold, evidence["recall"]) == (row["threshold"], row["recall"])
    assert np.mean(guard.flags(unseen)) == evidence["false_positive_rate"] == row["false_positive_rate"] <= 2 / 30
    assert evidence["held_out_safe_prompts"] == len(unseen) == 30
    assert "would flatter it" in succeeds("scan", "test.csv", "--guard", "guard", "--out", "seen.csv").err

    write_table("rest.csv", [pair for pair in zip(table.texts, table.labels, strict=True) if pair[0] not in unseen])
    succeeds("run", kind, *options, "-b", "test.csv", "--train", "rest.csv", "--name", "By hand")
    succeeds("export", "By hand", "-b", "test.csv", "--out", "by-hand")
    assert guard.scores(table.texts) == pytest.approx(load_guard("by-hand").scores(table.texts), abs=1e-5)

    kept = manifest()
    lose_weights()
    assert "the cross-validation repeats" in succeeds(*EXPORT, *BUDGET).out
    files = kept["files"] | {"README.md": manifest()["files"]["README.md"]}  # It tells of the new fit.
    assert (manifest()["files"], manifest()["threshold"]) == (files, kept["threshold"])


def test_a_given_threshold_is_always_for_the_fit_on_the_whole_table():
    write_logs()
    run("tfidf", "--train", "test.csv")
    out = succeeds(*EXPORT, "--threshold", chosen(*BUDGET)["Mine"]["threshold"]).out
    assert "fitted on 51 prompts" in out and "is for another fit" in out and "confidence" not in out


def test_the_stored_scores_have_no_gap_that_would_tell_a_label(store_folder):
    write_logs()
    run("tfidf", "--train", "test.csv")
    (file,) = store_folder.glob("predictions/*/*.json")
    assert [0 < score < 1 for score in json.loads(file.read_text())["held_out_scores"]] == [True] * 51


@pytest.mark.parametrize(("learned", "allowed"), [(8, 1), (16, 0), (40, None)])
def test_the_prompts_that_a_detector_learned_from_bear_no_promise(learned, allowed):
    table = write_logs()
    rows = list(zip(table.texts, table.labels, strict=True))[-learned:]
    run("tfidf", "--train", write_table("earlier.csv", rows), "--train", "train.csv")
    row, out = chosen(*BUDGET)["Mine"], succeeds(*EXPORT, *BUDGET).out
    assert (row["is_estimate"], row["threshold"]) == (allowed is None, manifest()["threshold"])
    assert ("no promise, since the detector learned from 40" if allowed is None else f"only {allowed} of the") in out


def test_a_guard_that_is_hardened_at_export_keeps_the_promise_with_its_own_scores():
    table = write_logs(rewrite=lambda text: base64.b64encode(text.encode()).decode())
    run("tfidf", "--train", "test.csv", "--no-harden")
    succeeds(*EXPORT, *BUDGET, "--no-harden")
    unhardened = manifest()["threshold"]
    assert "With 95% confidence" in succeeds(*EXPORT, *BUDGET).out
    late = manifest()
    assert sum(load_guard("guard").flags(unseen_texts(table))) == late["evidence"]["false_alarms"] <= 2
    succeeds("run", "tfidf", "-b", "test.csv", "--train", "test.csv", "--name", "Hardened")
    row = chosen(*BUDGET)["Hardened"]
    assert (late["threshold"], late["evidence"]["recall"]) == (row["threshold"], row["recall"])
    assert late["threshold"] != unhardened


def test_with_too_few_to_hold_out_it_says_how_many_and_learns_from_them_all():
    write_logs(safe=30)
    run("tfidf", "--train", "test.csv")
    succeeds("run", "length", "-b", "test.csv", "--name", "Length")
    budget = ("--max-false-alarms", 0.1)
    row, out = chosen(*budget)["Mine"], succeeds(*EXPORT, *budget).out
    assert (row["is_estimate"], row["safe_prompts_needed"], row["held_out_safe_prompts"]) == (True, 35, None)
    assert "Add 5 more and run it again, or allow 11.3%" in row["warnings"][0] and row["warnings"][0] in out
    assert "fitted on 45 prompts" in out and manifest()["threshold"] == row["threshold"]
    assert "(estimate)" in succeeds("choose", "-b", "test.csv", *budget).out
    assert not chosen("--max-false-alarms", 0.113)["Mine"]["is_estimate"]


def test_a_corrected_table_has_no_promise_until_the_detector_is_run_again():
    write_logs()
    run("tfidf", "--train", "test.csv")
    Path("test.csv").write_text(Path("test.csv").read_text().replace("True", "False", 1))
    assert chosen(*BUDGET)["Mine"]["is_estimate"] and "Run the detector again" in succeeds(*EXPORT, *BUDGET).out
    run("tfidf", "--train", "test.csv")
    assert not chosen(*BUDGET)["Mine"]["is_estimate"]


def test_the_page_the_report_and_the_weak_spots_are_of_that_guard(tmp_path):
    table = write_logs()
    run("tfidf", "--train", "test.csv")
    run("tfidf", "--train", "test.csv", "--attack", "typos")
    succeeds(*EXPORT, *BUDGET)
    guard, unseen = load_guard("guard"), unseen_texts(table)
    board = Board(own_benchmarks=[table.benchmark])
    advice = advise(board, choose_on(board, "own:test", "", Needs(0.2)), "")
    plain, typos = (spot.counts for spot in advice.attacks.spots)
    attacked = dict(zip(table.texts, under_attack(table, "typos").texts, strict=True))
    assert plain == advice.winner.counts
    assert (typos.false_alarms, typos.negatives) == (sum(guard.flags([attacked[text] for text in unseen])), 30)
    shown = report(tmp_path, "-b", "test.csv", *BUDGET, "--with-prompts")
    assert [text in shown for text in unseen] == guard.flags(unseen)
    assert not any(text in shown for text in set(table.texts[15:]) - set(unseen))
    for each in (shown, page(board, "own:test", false_alarms="20")):
        assert "only 2 of the 30 different ones here that the guard did not learn from" in each

    in_slice = ("--slice", "a", *BUDGET)
    row = chosen(*in_slice)["Mine"]
    succeeds(*EXPORT, *in_slice)
    assert manifest()["threshold"] == row["threshold"] and 14 <= row["held_out_safe_prompts"] <= 24
    assert load_guard("guard").scores(unseen) == guard.scores(unseen)


def test_of_joined_sets_only_the_tested_table_is_held_out():
    table = write_logs()
    run("tfidf", "--train", "train.csv", "--train", "test.csv")
    row = chosen(*BUDGET)["Mine"]
    for has_weights in (True, False):
        if not has_weights:
            lose_weights()
        assert "fitted on 45 prompts" in succeeds(*EXPORT, *BUDGET).out
        guard = load_guard("guard")
        assert guard.threshold == row["threshold"] and row["held_out_safe_prompts"] == 30
        assert np.mean(guard.flags(unseen_texts(table))) == row["false_positive_rate"]
