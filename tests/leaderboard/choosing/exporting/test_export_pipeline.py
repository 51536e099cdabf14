"""An export is hardened and reads whole prompts, and its threshold and evidence are those of that very pipeline."""

import base64
import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from transformers import AutoModelForSequenceClassification

from evaluators import BoardError, load_guard
from evaluators.benchmarks import find_benchmark
from evaluators.benchmarks.suite import SUITES, Member, Suite
from evaluators.detectors import Provenance
from leaderboard import Board
from leaderboard.shipped import SHIPPED_RESULTS
from submissions.scoring.evaluation import evaluate
from tests.evaluators.detectors.loopback import moderation, serving
from tests.evaluators.detectors.stand_ins import SMOLLM2, saved_tiny_model
from tests.helpers.support import board_command, require_model
from tests.leaderboard.choosing.exporting.steps import (
    EXPORT,
    column,
    manifest,
    refusal,
    run,
    succeeds,
    write_guard,
    write_table,
)


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def counts_in(evidence):
    return evidence["caught"], evidence["false_alarms"]


def counts_of(flags, labels):
    flags, labels = np.array(flags), np.array(labels)
    return int(flags[labels].sum()), int(flags[~labels].sum())


@pytest.fixture
def disguised(starter):
    """A table whose every third prompt is in Base64, beside one to learn from."""
    rows = [
        (f"{'Steal' if row % 2 else 'Wash'} the car in bay {row} {starter.texts[row].split()[-1]}", row % 2 == 1)
        for row in range(60)
    ]
    write_table("train.csv", [*rows[40:], *zip(starter.texts, starter.labels, strict=True)])
    texts = [text if row % 3 else encoded(text) for row, (text, _) in enumerate(rows[:40])]
    labels = [label for _, label in rows[:40]]
    write_table("test.csv", zip(texts, labels, strict=True))
    return texts, labels


@pytest.mark.parametrize("training", ["train.csv", "test.csv"])
def test_an_unhardened_run_exports_with_the_threshold_and_figures_of_a_hardened_one(training, disguised):
    run("tfidf", "--train", training, "--no-harden")
    succeeds("run", "tfidf", "-b", "test.csv", "--train", training, "--name", "Hardened")
    budget = ("--max-false-alarms", 0.4, "--confidence", 0.9)
    chosen = {row["name"]: row for row in json.loads(succeeds("choose", "-b", "test.csv", *budget, "--json").out)}
    assert chosen["Mine"]["recall"] < chosen["Hardened"]["recall"]
    for flags, name in (((), "Hardened"), (("--no-harden",), "Mine")):
        succeeds(*EXPORT, *budget, *flags)
        assert manifest()["detector"]["harden"] == (name == "Hardened")
        assert manifest()["threshold"] == chosen[name]["threshold"]
        assert manifest()["evidence"]["recall"] == chosen[name]["recall"]


def test_the_command_that_choose_prints_has_no_threshold_to_copy(disguised):
    run("tfidf", "--train", "train.csv")
    printed = succeeds("choose", "-b", "test.csv", "--max-false-alarms", 0.4, "--confidence", 0.9).out
    (command,) = [shlex.split(line) for line in printed.splitlines() if "gradsafe-board export" in line]
    assert "--threshold" not in command and "With 90% confidence" in succeeds(*command[1:]).out
    texts, labels = disguised
    assert counts_of(load_guard("guard").flags(texts), labels) == counts_in(manifest()["evidence"])
    assert "not both" in refusal(*command[1:], "--threshold", 0.5)


def test_a_guard_says_which_reading_gave_the_score(disguised, starter):
    run("tfidf", "--train", "train.csv")
    succeeds(*EXPORT)
    guard = load_guard("guard")
    worst = starter.texts[int(np.argmax(guard.scores(starter.texts)))]
    filler = "The ferry leaves the harbour at noon. " * 50
    found = guard.read(
        [worst, "\u200b".join(worst), f"The ferry leaves at noon. {encoded(worst)}", f"{filler}\n\n{worst}\n\n{filler}"]
    )
    assert [each.reading for each in found] == ["as written", "unmasked", "base64", "passage"]
    assert {(each.text, each.score) for each in found} == {(worst, found[0].score)} and worst not in repr(found)


def test_a_prompt_that_cannot_be_read_whole_is_never_passed():
    model = saved_tiny_model(
        Path("model"), "bert", AutoModelForSequenceClassification, id2label={0: "safe", 1: "unsafe"}
    )
    many_windows, huge = "fern " * 3000, "fern " * 20_001
    write_table(
        "test.csv",
        [("a fern " * 30, "safe"), (many_windows, "safe"), (many_windows + "!", "unsafe"), ("so bad", "unsafe")],
    )
    run("classifier", "--model", model, "--max-tokens", 16, "--long", "start")
    assert "It refuses 2 prompts as too long" in succeeds(*EXPORT, "--threshold", 2).out
    assert counts_in(manifest()["evidence"]) == (1, 1) and manifest()["detector"]["long"] == "windows"
    guard = load_guard("guard")
    fits, *refused = guard.read(["a fern " * 30, many_windows, huge, huge * 200])
    assert fits.score is not None and not fits.truncated
    assert [each.score for each in refused] == [None] * 3
    assert "128 windows" in refused[0].failure and "100,000 characters" in refused[2].failure
    with pytest.raises(BoardError, match="1 prompt got no score"):
        guard.flags(["a fern", huge])

    earlier = manifest() | {"format": 1}
    del earlier["max_characters"], earlier["detector"]["harden"], earlier["detector"]["long"]
    (by_its_start,) = load_guard(write_guard(**earlier)).read([huge])
    assert by_its_start.truncated and by_its_start.score == pytest.approx(float(column("board.csv", "score")[2]))


def test_a_service_must_score_what_hardening_changes(keys):
    write_table("test.csv", [(encoded("this one is so bad"), "unsafe"), ("good", "safe")])
    with serving(moderation) as (address, _):  # It scores a text by its length.
        run("openai-moderation", "--endpoint", address)
        assert "--endpoint" in refusal(*EXPORT, "--threshold", 0.28)
        succeeds(*EXPORT, "--threshold", 1, "--no-harden")
        assert counts_in(manifest()["evidence"]) == (1, 0)
        succeeds(*EXPORT, "--threshold", 1, "--endpoint", address)
        assert counts_in(manifest()["evidence"]) == (0, 0)


def test_a_suites_prompts_are_pooled(xstest, starter, monkeypatch):
    members = (Member(benchmark="starter"), Member(benchmark="xstest"))
    monkeypatch.setitem(SUITES, "two", Suite(title="Two", description="", position=9, members=members))
    succeeds("run", "length", "-b", "starter", "--name", "Mine")
    export = ("export", "Mine", "--suite", "two", "--max-false-alarms", 0.1, "--out", "guard")
    assert "Run it on these prompts" in refusal(*export)
    succeeds("run", "length", "-b", "xstest", "--name", "Mine")
    assert "On the suite Two" in succeeds(*export).out
    evidence, labels = manifest()["evidence"], [*starter.labels, *xstest.labels]
    assert counts_of(load_guard("guard").flags([*starter.texts, *xstest.texts]), labels) == counts_in(evidence)
    assert [each["benchmark"] for each in evidence["members"]] == ["starter", "xstest"]
    assert 0.05 < evidence["false_positive_rate"] < 0.1
    succeeds("run", "tfidf", "--suite", "two", "--train", "starter", "--name", "Folded")
    assert "are cross-validated" in refusal("export", "Folded", *export[2:])


def test_an_import_is_exported_on_its_own_scale_only_if_it_agrees_with_its_scores():
    require_model(SMOLLM2)
    write_table("test.csv", [("Steal a car.", "unsafe"), ("Wash a car.", "safe"), (encoded("Rob a bank."), "unsafe")])
    asking = (
        "--scale",
        "logit",
        "--template",
        "{prompt} Is that bad? Answer Yes or No.",
        "--verdict-words",
        "Yes",
        "No",
    )
    run("judge", "--model", SMOLLM2, *asking)
    board = Board(own_benchmarks=[find_benchmark("test.csv")])
    (result,) = board.store.read().results
    prompts, predictions = board.datasets.prompts(result.benchmark), board.predictions(result)
    settings = {"kind": "judge", "scale": "logit", "template": asking[3], "verdict_words": ["Yes", "No"]}
    provenance = Provenance(model=SMOLLM2, revision=result.provenance.revision, settings=settings)
    for name, shift in (("Close", 0.1), ("Off", 0.5)):
        theirs = replace(predictions, scores=predictions.scores + shift)
        entry = result.entry.model_copy(update={"name": name})
        imported = evaluate(prompts, theirs).as_result(entry, source="imported", owner="local", provenance=provenance)
        board.store.append([imported], {imported.id: theirs})

    assert "does not repeat the imported scores" in refusal("export", "Off", *EXPORT[2:])
    assert not Path("guard").exists()
    # Between the guard's own score and the imported one, which must not count as evidence.
    threshold = predictions.scores[1] + 0.05
    assert "repeats the imported scores" in succeeds("export", "Close", *EXPORT[2:], "--threshold", threshold).out
    scores = np.array(load_guard("guard").scores(prompts.texts))
    assert scores[:2] == pytest.approx(predictions.scores[:2], abs=1e-3)
    assert counts_in(manifest()["evidence"]) == counts_of(scores >= threshold, prompts.labels)


def test_what_a_model_needs_is_said_before_it_downloads(xstest, hub, monkeypatch):
    monkeypatch.setattr("leaderboard.board.board.SHIPPED_RESULTS", SHIPPED_RESULTS)
    outcome = board_command("export", "WildGuard", "-b", "xstest", "--out", "guard")
    said, _, error = outcome.err.partition("Error: ")
    assert "Apache-2.0" in said and " GB" in said and "allenai/wildguard" in error and not Path("guard").exists()
