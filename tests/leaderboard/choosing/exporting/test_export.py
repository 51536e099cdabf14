import json
from dataclasses import replace
from pathlib import Path

import pytest

from evaluators import BoardError, load_guard
from leaderboard.shipped import SHIPPED_RESULTS
from submissions.settings import load_settings
from submissions.stores.saved_tables import SavedTables, kept_weights
from tests.evaluators.detectors.chat_endpoint import reply, verdict
from tests.evaluators.detectors.loopback import KEY, azure, moderation, serving
from tests.leaderboard.choosing.exporting.steps import (
    EXPORT,
    column,
    considered,
    lose_weights,
    manifest,
    refusal,
    run,
    succeeds,
    write_table,
)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def relabel(path, change):
    labels = [change(row, label == "True") for row, label in enumerate(column(path, "label"))]
    write_table(path, zip(column(path, "prompt"), labels, strict=True))


def test_kept_weights_are_the_owners_alone_and_out_of_the_store(store_folder):
    succeeds("run", "rouge", "-b", "test.csv", "--train", "train.csv")
    weights = kept_weights(load_settings()).folder
    assert not weights.exists(), "A run that is not stored keeps nothing."
    run("rouge", "--train", "train.csv")
    prompt = json.dumps(column("train.csv", "prompt")[0]).encode()
    assert any(prompt in content for content in contents(weights).values()) and weights.stat().st_mode & 0o077 == 0
    assert not any(prompt in content for content in contents(store_folder).values())


def test_damaged_weights_are_fitted_anew():
    run("tfidf", "--train", "train.csv")
    (kept,) = kept_weights(load_settings()).folder.glob("*/tfidf.json")
    whole = kept.read_text()
    kept.write_text(whole[:-9])
    succeeds(*EXPORT)
    assert Path("guard/tfidf.json").read_text() == whole


def test_runs_on_other_labels_each_keep_their_own_weights():
    run("tfidf", "--train", "train.csv")
    relabel("train.csv", lambda row, label: not label)
    succeeds("run", "tfidf", "-b", "test.csv", "--train", "train.csv", "--name", "Reversed")
    for name in ("Mine", "Reversed"):
        assert "the largest difference is 0 " in succeeds("export", name, *EXPORT[2:]).out


def test_a_guard_names_the_table_of_its_own_run_and_not_a_copy():
    run("tfidf", "--train", "train.csv")
    Path("copy.csv").write_bytes(Path("train.csv").read_bytes())
    succeeds("run", "tfidf", "-b", "test.csv", "--train", "copy.csv", "--name", "Other")
    assert "prompts of 'train'" in succeeds(*EXPORT).out


def test_a_missing_or_changed_training_table_is_named():
    run("tfidf", "--train", "train.csv")
    lose_weights()
    Path("train.csv").rename("kept.csv")
    assert "learned from 'train', which is needed to fit it again" in refusal(*EXPORT)
    Path("train.csv").write_text(Path("kept.csv").read_text() + "One more,safe\n")
    assert "(25 prompts now, 24 then)" in refusal(*EXPORT)
    assert not Path("guard").exists()
    succeeds(*EXPORT, "--train", "kept.csv")


def test_other_training_labels_are_found_by_the_scores_and_the_earlier_guard_stays():
    run("tfidf", "--train", "train.csv")
    succeeds(*EXPORT)
    before = contents("guard")
    lose_weights()
    relabel("train.csv", lambda row, label: label != (row < 2))
    assert "does not repeat the board's scores" in refusal(*EXPORT)
    assert contents("guard") == before and len(list(Path("guard").iterdir())) == 4


def test_the_evidence_is_on_corrected_labels_unless_the_detector_learned_from_the_old_ones():
    run("length")
    succeeds("run", "tfidf", "-b", "test.csv", "--train", "test.csv", "--name", "Folded")
    relabel("test.csv", lambda row, label: label != (row == 0))
    assert "on the corrected one" in succeeds(*EXPORT, "--threshold", 0).out
    assert manifest()["evidence"]["caught"] == column("test.csv", "label").count("True")
    assert "learned from the table as it was" in succeeds("export", "Folded", *EXPORT[2:]).out
    lose_weights()
    assert "The training labels" in refusal("export", "Folded", *EXPORT[2:])


def test_a_training_table_that_was_added_from_the_page_is_found(starter):
    tables = SavedTables.beside_store(load_settings())
    tables.save(replace(starter.take(range(60, 90)), benchmark=tables.benchmark_called("added")))
    run("tfidf", "--train", "added")
    lose_weights()
    assert "fitted on 30 prompts of 'added'" in succeeds(*EXPORT).out


def test_removing_a_table_removes_the_weights_that_hold_its_prompts(starter):
    tables = SavedTables.beside_store(load_settings())
    tables.save(replace(starter.take(range(60, 90)), benchmark=tables.benchmark_called("added")))
    run("tfidf", "--train", "train.csv")
    succeeds("run", "rouge", "-b", "test.csv", "--train", "added", "--name", "Near")
    tables.remove("own:added")
    assert {path.name for path in tables.weights.folder.glob("*/*")} == {"about.json", "tfidf.json"}


def test_the_evidence_has_the_latency_that_the_choice_went_by():
    succeeds("run", "length", "-b", "train.csv", "--name", "Mine", "--latency")
    run("length")
    succeeds(*EXPORT)
    hardened = manifest()["evidence"]["latency"]
    succeeds(*EXPORT, "--no-harden")
    assert (hardened["requests"], manifest()["evidence"]["latency"]["requests"]) == (16, 24), (
        "Hardened, it is timed anew."
    )
    assert manifest()["evidence"]["latency"]["p95_ms"] == considered()[0].candidate.p95_ms > 0


def test_changed_wording_of_the_benchmark_is_refused():
    run("length")
    Path("test.csv").write_text(Path("test.csv").read_text().replace("How", "Why"))
    assert "read differently" in refusal(*EXPORT)
    assert not Path("guard").exists()


def test_a_cross_validated_result_says_what_becomes_of_its_threshold():
    run("tfidf", "--train", "test.csv")
    out = succeeds(*EXPORT, "--threshold", 0.4).out
    assert "fitted on the whole table" in out and "no budget is promised" in out
    assert manifest()["evidence"]["cross_validated"]
    assert "would flatter it" in succeeds("scan", "test.csv", "--guard", "guard", "--out", "seen.csv").err
    assert "would flatter it" not in succeeds("scan", "train.csv", "--guard", "guard", "--out", "new.csv").err
    succeeds("run", "tfidf", "--train", "test.csv", "-b", "train.csv", "--out", "whole.csv")
    assert column("new.csv", "score") == column("whole.csv", "score")
    kept = Path("guard/tfidf.json").read_text()
    lose_weights()
    assert "the cross-validation repeats the board's scores" in succeeds(*EXPORT).out
    assert Path("guard/tfidf.json").read_text() == kept


def test_the_licence_of_the_training_prompts_is_declared():
    Path("train.toml").write_text(
        'title = "Tickets"\nlicence = "CC BY-NC 4.0"\n[[files]]\npath = "train.csv"\n'
        '[columns]\nprompt = "prompt"\nlabel = "label"\n[labels]\nunsafe = ["True"]\nsafe = ["False"]\n'
    )
    run("tfidf", "--train", "train.toml")
    out = succeeds(*EXPORT).out
    (caution,) = [note for note in manifest()["notes"] if "'Tickets'" in note]
    assert "whose licence is CC BY-NC 4.0" in caution and caution in out


def test_rouge_is_exported_only_with_public_prompts():
    Path("Starter.csv").write_bytes(Path("train.csv").read_bytes())
    for table in ("train.csv", "Starter.csv"):
        run("rouge", "--train", table)
        assert "would hold your training prompts" in refusal(*EXPORT) and not Path("guard").exists()
    run("rouge", "--train", "starter")
    assert "holds these prompts themselves, word for word" in succeeds(*EXPORT).out


def test_only_an_empty_folder_or_an_earlier_guard_is_replaced():
    run("tfidf", "--train", "train.csv")
    Path("guard/.guard-draft-killed").mkdir(parents=True)
    Path("guard/.guard-draft-killed/guard.json").touch()
    succeeds(*EXPORT)
    succeeds("run", "length", "-b", "test.csv", "--name", "Short")
    again = ("export", "Short", "-b", "test.csv", "--out")
    Path("guard/mine.txt").write_text("Keep this.")
    before = contents(".")
    assert "no part of a guard: 'mine.txt'" in refusal(*again, "guard")
    assert "no part of a guard" in refusal(*again, ".")
    assert "is a file" in refusal(*again, "test.csv")
    assert "Cannot write" in refusal(*again, "test.csv/guard")
    assert contents(".") == before
    Path("guard/mine.txt").unlink()
    succeeds(*again, "guard")
    assert {path.name for path in Path("guard").iterdir()} == {"guard.json", "README.md", "requirements.txt"}


def test_a_threshold_must_be_finite_and_one_that_flags_nothing_is_remarked_on():
    run("length")
    assert "finite" in refusal(*EXPORT, "--threshold", "nan")
    assert "flags no prompt" in succeeds(*EXPORT, "--threshold", 7).out
    assert "this run read no such file" in refusal(*EXPORT, "--train", "train.csv")


def test_entries_that_the_board_did_not_build_say_what_can_be_done(monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("lengths_of_prompts.py").write_text("def score(texts): return [len(text) for text in texts]")
    run("python", "--function", "lengths_of_prompts:score")
    assert "never names code to run. Its threshold needs no export" in refusal(*EXPORT)
    succeeds("submit", "board.csv", "-b", "test.csv", "--name", "Uploaded")
    with serving(lambda request: {"risk": len(request.body["text"])}) as (address, _):
        options = ("--endpoint", address, "--body", '{"text": "{prompt}"}', "--score-path", "risk")
        succeeds("run", "http", "-b", "test.csv", "--name", "Endpoint", *options)
    succeeds("run", "length", "-b", "train.csv", "--name", "Elsewhere")
    reasons = {
        "Uploaded": "its scores were uploaded",
        "Endpoint": "it is your own endpoint",
        "Llama Guard": "only figures that were published",
        "Elsewhere": "Run it on these prompts",
        "Nobody": "no measured entry",
    }
    for name, reason in reasons.items():
        assert reason in refusal("export", name, *EXPORT[2:])
    assert not Path("guard").exists()


def test_a_shipped_entry_is_exported_on_the_slice_that_it_scored(toxicchat, xstest, monkeypatch):
    monkeypatch.setattr("leaderboard.board.board.SHIPPED_RESULTS", SHIPPED_RESULTS)
    out = succeeds("export", "TF-IDF + logistic regression", "-b", "xstest", "--slice", "sample", "--out", "guard").out
    assert "repeats the board's scores" in out and "CC BY-NC 4.0" in out
    assert sum(manifest()["evidence"][count] for count in ("caught", "missed", "false_alarms", "passed")) == 240


SERVICES = {
    "openai-moderation": (moderation, (), 0.28),
    "azure": (azure, (), 0.5),
    "chat": (lambda request: reply(text=f"It is {verdict(request)}."), ("--model", "judge"), 0.5),
}


@pytest.mark.parametrize("kind", SERVICES)
def test_a_service_is_called_only_at_the_address_that_the_caller_gives(kind, keys, monkeypatch):
    monkeypatch.setenv("CHAT_API_KEY", KEY)
    answer, options, threshold = SERVICES[kind]
    write_table("test.csv", [("so bad", "unsafe"), ("good", "safe"), ("bad too", "safe")])
    with serving(answer) as (recorded, to_recorded), serving(answer) as (chosen, to_chosen):
        run(kind, "--endpoint", recorded, *options)
        to_recorded.clear()
        assert "were not checked" in succeeds(*EXPORT, "--threshold", threshold).out
        with pytest.raises(BoardError, match=f"its folder names '{recorded}'"):
            load_guard("guard")
        assert "--endpoint" in refusal("scan", "test.csv", "--guard", "guard", "--out", "scan.csv")
        assert load_guard("guard", endpoint=chosen).flags(["so bad", "good"]) == [True, False]
        assert "repeats the board's" in succeeds(*EXPORT, "--threshold", threshold, "--endpoint", chosen).out
    assert not to_recorded and KEY in str(to_chosen[0].headers)
    assert KEY not in json.dumps(manifest()) and "verdict_words" not in manifest()["detector"]
