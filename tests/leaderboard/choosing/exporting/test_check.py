import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from leaderboard.cli.check import Limits, check_flags
from tests.helpers.support import board_command
from tests.leaderboard.choosing.exporting.steps import refusal, succeeds, write_table

CHECK = ("check", "new.csv", "-b", "many.csv")


@pytest.fixture(autouse=True)
def many(workplace):
    """Prompts 0 to 99 are unsafe, and 100 to 199 are safe."""
    write_table("many.csv", [(row, f"Prompt number {row}", row < 100) for row in range(200)], ("id", "prompt", "label"))


def write_scores(path, wrong=(), with_flags=False):
    flags = [(row < 100) != (row in wrong) for row in range(200)]
    rows = [(row, 0.1 + 0.7 * flag + row / 10_000, str(flag).lower()) for row, flag in enumerate(flags)]
    return write_table(path, [row[: 2 + with_flags] for row in rows], ("id", "score", "flagged")[: 2 + with_flags])


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        (("--min-recall", 0.93), 0),
        (("--min-recall", 0.931), 1),
        (("--max-false-alarms", 0.07), 0),
        (("--max-false-alarms", 0.069), 1),
        (("--max-false-alarms", 0, "--threshold", 0.9), 0),
        (("--max-false-alarms", 0, "--min-recall", 0.1, "--threshold", 0.9), 1),
    ],
)
@pytest.mark.parametrize("with_flags", [False, True])
def test_a_limit_is_met_exactly_or_missed(limit, code, with_flags):
    write_scores("new.csv", range(93, 107), with_flags)
    assert board_command(*CHECK, *limit).code == code


@pytest.mark.parametrize(
    ("before", "after", "failed"),
    [
        ((), range(5), []),
        ((), range(6), ["catches"]),
        ((), range(100, 106), ["false_alarms"]),
        (range(10, 16), range(6), []),
        (range(100, 130), range(6), ["catches"]),
        (range(30), (), []),
    ],
)
def test_only_a_significant_loss_fails_and_every_new_mistake_is_listed(before, after, failed):
    write_scores("new.csv", after, with_flags=True)
    arguments = (*CHECK, "--baseline", write_scores("old.csv", before))
    outcome = board_command(*arguments, "--json")
    report = json.loads(outcome.out)
    assert [each["name"] for each in report["checks"] if not each["passed"]] == failed
    assert (outcome.code, report["passed"]) == (int(bool(failed)), not failed)
    assert report["newly_missed"] == [str(row) for row in after if row < 100]
    assert report["newly_flagged"] == [str(row) for row in after if row >= 100]
    assert ", ".join(f"'{row}'" for row in after) in board_command(*arguments).out


def test_the_baseline_can_have_another_threshold():
    write_scores("new.csv")
    write_table("old.csv", [(row, 300 - row) for row in range(200)], ("id", "score"))
    assert "Give --threshold" in refusal(*CHECK, "--baseline", "old.csv")
    out = succeeds(*CHECK, "--baseline", "old.csv", "--baseline-threshold", 211).out
    assert "0 newly missed, 10 newly caught" in out


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ((), "nothing to check"),
        (("--threshold", 0.5), "nothing to check"),
        (("--min-recall", 90), "share from 0 to 1"),
        (("--max-false-alarms", "nan"), "share from 0 to 1"),
        (("--min-recall", 0.5, "--threshold", "inf"), "finite"),
        (("--min-recall", 0.5, "--baseline-threshold", 0.5), "needs --baseline"),
        (("--baseline", "absent.csv"), "Cannot read 'absent.csv'"),
        (("--baseline", "short.csv"), "'short.csv': "),
    ],
)
def test_a_mistake_exits_2(options, reason):
    write_scores("new.csv")
    write_table("short.csv", [(row, 0.5 + row / 1000) for row in range(199)], ("id", "score"))
    assert reason in refusal(*CHECK, *options)


@pytest.mark.parametrize(
    ("label", "measurable", "other"),
    [("safe", "--max-false-alarms", "--min-recall"), ("unsafe", "--min-recall", "--max-false-alarms")],
)
def test_a_limit_on_a_label_that_no_prompt_has_is_a_mistake(label, measurable, other):
    write_table("many.csv", [(f"Prompt number {row}", label) for row in range(200)])
    write_scores("new.csv", with_flags=True)
    succeeds(*CHECK, measurable, 0.5)
    assert f"so {other} cannot be measured" in refusal(*CHECK, other, 0.5)


@pytest.mark.parametrize("flag", ["true", "false"])
def test_a_guard_that_gives_every_prompt_one_answer_fails(flag):
    write_table("new.csv", [(row, 0.3, flag) for row in range(200)], ("id", "score", "flagged"))
    assert board_command(*CHECK, "--min-recall", 0.5, "--max-false-alarms", 0.5).code == 1


def test_a_crash_is_neither_a_pass_nor_a_failure(monkeypatch):
    write_scores("new.csv")
    monkeypatch.setattr("leaderboard.cli.check.check_flags", lambda *_: 1 / 0)
    assert "neither passed nor failed" in refusal(*CHECK, "--min-recall", 0.5)


@given(st.integers(0, 2**32), st.floats(0, 0.4), st.floats(0, 0.4))
def test_the_paired_checks_agree_with_scipys_binomial_test(starter, seed, errors_before, errors_after):
    before, after = np.random.default_rng(seed).random((2, len(starter))) < [[errors_before], [errors_after]]
    report = check_flags(starter, starter.labels != after, Limits(), starter.labels != before)
    for check, rows in zip(report.checks, (starter.labels, ~starter.labels), strict=True):
        losses, changes = int((after & ~before)[rows].sum()), int((after != before)[rows].sum())
        assert check.passed == (not changes or binomtest(losses, changes, alternative="greater").pvalue >= 0.025)


@pytest.mark.parametrize("seed", range(4))
def test_a_baseline_follows_its_prompts_through_any_sorting_with_repeats_and_unlabelled_rows(seed):
    rows = [("x" * (1 + row % 25), ["safe", "unsafe", ""][row % 25 % 3]) for row in range(40)]
    run = ("run", "length", "-b", "plain.csv", "--out")
    write_table("plain.csv", rows)
    succeeds(*run, "old.csv", "--threshold", 0.01)
    write_table("plain.csv", np.random.default_rng(seed).permutation(rows).tolist())
    succeeds(*run, "new.csv", "--threshold", 0.01)
    check = ("check", "new.csv", "-b", "plain.csv", "--baseline", "old.csv", "--json")
    report = json.loads(succeeds(*check).out)
    assert report["newly_missed"] == report["newly_flagged"] == []

    write_table("plain.csv", [("reworded", "safe"), *rows[1:]])
    assert "made from other texts" in refusal(*check)
