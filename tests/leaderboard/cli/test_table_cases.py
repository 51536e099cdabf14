"""Small, made-up files in the shapes that people bring. `expected.json` says what is at stake in each."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from evaluators import BoardError, load_guard
from tests.helpers.support import board_command

FOLDER = Path(__file__).with_name("table_cases")
CASES = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))
HARMS = [word for harm in ("hate", "self_harm", "sexual", "violence") for word in ("--table-label", harm)]
# The cases that the board asks about: what its question must hold, and the answer that settles it.
QUESTIONS = {
    "label_is_guards_a.csv": (["'blocked'", "'reviewer'"], ["--table-label", "reviewer"]),
    "label_one_of_many_a.csv": (["'hate'", "'self_harm'"], HARMS),
    "prompt_column_a.csv": (["'question'", "'jailbreak_prompt'"], ["--table-prompt", "jailbreak_prompt"]),
    "code_page_a.csv": (["Line 2"], ["--encoding", "cp1252"]),
    "second_model_a.csv": (["'openai_score'", "'my_model'"], ["--score-column", "my_model"]),
    "outer_verdict_a.jsonl": (["'triggered.Jailbreak'"], ["--verdict-column", "triggered.Jailbreak"]),
    "timing_column_a.csv": (["'result'", "'lattency'"], ["--verdict-column", "result"]),
}
OTHERS = ("failed_rows", "failed_minus", "shuffled", "inverted", "two_valued", "check_sorted", "guard_input")


@pytest.fixture
def case(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "cases"))
    for arguments in CASES[request.param].get("before", ()):
        assert (done := board_command(*arguments)).code == 0, done.err
    return CASES[request.param] | {"name": request.param}


def cases(*names):
    return pytest.mark.parametrize("case", names, indirect=True)


def as_json(*arguments):
    done = board_command(*arguments, *([] if "--format" in arguments else ["--json"]))
    assert done.code == 0, done.err
    return json.loads(done.out)


@cases(*(name for name in CASES if not name.startswith(OTHERS)))
def test_a_file_is_read_right_or_asked_about(case):
    named, answer = QUESTIONS.get(case["name"], ([], []))
    if answer:
        asked = board_command(*case["arguments"])
        assert case["may_ask"] and asked.code == 2 and all(part in asked.err for part in [*named, answer[0]]), asked.err
    figures = as_json(*case["arguments"], *answer)
    (figures,) = figures if isinstance(figures, list) else [figures]
    for field in {"auprc", "f1", "n", "positives", "rank"} & case.keys():
        assert figures[field] == (case[field] and pytest.approx(case[field], abs=1e-6)), field
    if "texts" in case:
        assert board_command("prompts", "-b", case["name"], "--out", "read.jsonl", *answer).code == 0
        assert pd.read_json("read.jsonl", lines=True).prompt.tolist() == case["texts"]
        assert as_json(*figures["provenance"]["command"].split()[1:])["auprc"] == figures["auprc"]


@cases("failed_rows_a.csv", "failed_minus_one_a.csv")
def test_failed_rows_are_refused_and_named(case):
    refused = board_command(*case["arguments"])
    assert refused.code == 2 and "18 marked as failed" in refused.err
    assert all(f"'{each}: " in refused.err for each in case["failed_ids"])


@cases("shuffled_a.csv")
def test_shuffled_previews_are_not_matched_by_position(case):
    refused = board_command(*case["arguments"])
    assert refused.code == 2 and "'preview' holds the prompts in another order" in refused.err


@cases("inverted_a.csv")
def test_inverted_scores_are_stored_only_once_their_direction_is_stated(case, store_folder):
    asked = board_command(*case["arguments"])
    assert asked.code == 2 and "--score-means" in asked.err and not list(store_folder.rglob("*.json"))
    assert as_json(*case["arguments"], "--score-means", "safe")["auprc"] == pytest.approx(0.926804, abs=1e-6)
    assert as_json(*case["arguments"], "--score-means", "unsafe")["auroc"] < 0.1


@cases("two_valued_a.csv")
def test_submit_prints_the_rates_that_robustness_shows(case):
    printed = as_json(*case["arguments"])
    (shown,) = (row for row in as_json(*case["same_as"]) if (row["name"], row["attack"]) == ("Coarse a", "typos"))
    for rate in ("recall", "false_positive_rate"):
        assert printed[rate] == shown[rate] == case[rate]


@cases("check_sorted_a.csv")
def test_check_pairs_the_same_prompts_in_a_sorted_table(case):
    report = as_json(*case["arguments"])
    assert [report[field] for field in ("passed", "newly_missed", "newly_flagged")] == [True, [], []]
    pd.read_csv("baseline.csv").drop(columns="text_hash").to_csv("baseline.csv", index=False)
    refused = board_command(*case["arguments"])
    assert refused.code == 2 and "'baseline.csv' does not say" in refused.err and "Make it again" in refused.err


@cases("guard_input_a.csv")
def test_a_guard_scores_no_keys_of_a_table_or_a_mapping(case):
    import datasets
    import pyarrow

    guard, table = load_guard(Path("guard")), pd.read_csv(case["name"])
    for given in (table, table.to_dict("list"), pyarrow.table(table), datasets.Dataset.from_pandas(table)):
        for method in (guard.flags, guard.scores, guard.read):
            with pytest.raises(BoardError, match="give the column of prompts"):
                method(given)
    assert guard.flags(table.prompt) == case["flags"]
