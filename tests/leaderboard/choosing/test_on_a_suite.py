"""A suite's figures at one threshold, and the choice on it, against the datasets' own labels."""

import csv
import html
import json
import re
import shlex

import numpy as np
import pytest
from sklearn.metrics import roc_curve

from evaluators import Predictions, load_guard
from evaluators.benchmarks.slices import take_slice
from evaluators.benchmarks.suite import SUITES
from evaluators.metrics import threshold_for_budget
from leaderboard import Board
from leaderboard.choosing import wording
from leaderboard.choosing.candidates import Needs
from leaderboard.choosing.gathering import choose_on
from leaderboard.figures.charts import SizedEntry, quality_against_size
from leaderboard.pages.router import view_for
from leaderboard.pages.views import choose, ranking
from leaderboard.pages.visit import Visit
from leaderboard.shipped.labels import LABELS_FILE, write_labels
from tests.helpers.support import add_result, board_command, noisy_predictions
from tests.helpers.views import words_of
from tests.leaderboard.choosing.steps import TEN_PERCENT, add_run, choose_json, names, reasons, report

ON_GUARDS = ("--suite", "guards", "--max-false-alarms", 0.05)


def members(mirror, suite="guards"):
    return [take_slice(mirror[each.benchmark], each.slice) for each in SUITES[suite].members]


def pooled(board, mirror, name, suite="guards"):
    """Returns the labels, and the entry's scores and flags, by the way of the datasets."""
    decisions = [
        board.decision(board.standings(each.benchmark, each.slice).find(name).result, each.slice)
        for each in SUITES[suite].members
    ]
    labels = np.concatenate([each.labels for each in members(mirror, suite)])
    return labels, *(np.concatenate([getattr(each, part) for each in decisions]) for part in ("scores", "flagged"))


def suite_rows(*options, suite="guards"):
    return json.loads(board_command("table", "--suite", suite, "--format", "json", *options).out)


def test_the_shipped_labels_are_those_of_the_datasets(mirror, tmp_path):
    write_labels(lambda key, slice_key: take_slice(mirror[key], slice_key), tmp_path / "labels.csv")
    assert (tmp_path / "labels.csv").read_text() == LABELS_FILE.read_text()


@pytest.mark.parametrize("suite", ["guards", "paper"])
def test_the_pooled_figures_are_scikit_learns(mirror, suite):
    board, ranked = Board(), [row for row in suite_rows(suite=suite) if row["rank"]]
    assert len(ranked) > 8
    for row in ranked:
        labels, scores, flagged = pooled(board, mirror, row["name"], suite)
        false_alarms, recalls, _ = roc_curve(labels, scores, drop_intermediate=False)
        assert (row["recall"], row["false_positive_rate"]) == (flagged[labels].mean(), flagged[~labels].mean())
        assert row["recall_at_5pct_fpr"] == pytest.approx(recalls[false_alarms <= 0.05].max())


def test_every_download_and_the_first_sentence_hold_the_pooled_figures_without_any_dataset():
    for form in ("text", "markdown", "latex"):
        (line,) = re.findall(".*WildGuard.*", board_command("table", "--suite", "guards", "--format", form).out)
        assert re.search(r"imported.*89\.6\\?%.*34\.9\\?%.*50\.8\\?%", line)
    rows = list(csv.DictReader(board_command("table", "--suite", "guards", "--format", "csv").out.splitlines()))
    assert [round(float(rows[1][name]), 3) for name in ("recall", "recall_at_5pct_fpr")] == [0.896, 0.508]
    shown = words_of(ranking, Board(), benchmark="starter")
    assert "it wrongly flags 58.3% of safe prompts. At 5% false alarms, Qwen3-32B leads with 66.3% caught." in shown


@pytest.mark.parametrize(
    ("sort", "first"),
    [
        ("recall", "Qwen2.5-1.5B-Instruct"),
        ("false_positive_rate", "Detoxify (toxic-bert)"),
        ("-recall_at_5pct_fpr", "Zero-shot"),
    ],
)
def test_each_pooled_figure_sorts(sort, first):
    shown = words_of(ranking, Board(), benchmark="starter", suite_sort=sort)
    assert re.search(r"Caught[ ↑↓]* \d+ \([\d–+]+\) (.{30})", shown)[1].startswith(first)


def test_an_entry_that_lacks_a_member_or_one_scale_has_no_figure_at_one_threshold(empty_board, mirror):
    for number, prompts in enumerate(members(mirror)):
        add_run(empty_board, prompts, "whole", seed=number)
        add_run(empty_board, prompts, "two models", seed=number, model=f"maker/{number % 2}")
        if prompts.labels.any():
            add_run(empty_board, prompts, "without safe ones", seed=number, skill=9)
        scores = noisy_predictions(prompts).scores
        as_verdicts = Predictions(prompts.ids, None, scores > 0.5) if prompts.labels.all() else None
        add_result(empty_board.store, prompts, "some verdicts", predictions=as_verdicts)
    found = {row["name"]: (row["recall"] is None, row["recall_at_5pct_fpr"] is None) for row in suite_rows()}
    assert found == {
        "whole": (False, False),
        "two models": (False, True),
        "some verdicts": (False, True),
        "without safe ones": (True, True),
    }
    made = choose_on(empty_board, "", "", TEN_PERCENT, suite="guards")
    assert names(made) == ["whole"]
    assert reasons(made) == {
        "two models": "no_one_scale",
        "some verdicts": "verdicts",
        "without safe ones": "slice_only",
    }


def test_the_choice_on_a_suite_keeps_the_promise_and_gives_the_printed_figures(mirror):
    board, rows = Board(), choose_json(*ON_GUARDS)
    assert [row["name"] for row in rows[:2]] == ["Qwen3-32B", "SmolLM3-3B"] and rows[0]["scale"] == "logit"
    for row in rows:
        labels, scores, _ = pooled(board, mirror, row["name"])
        flagged = scores >= row["threshold"]
        assert (flagged == (scores >= threshold_for_budget(scores[~labels], 0.05))).all()
        assert (row["recall"], row["false_positive_rate"]) == (flagged[labels].mean(), flagged[~labels].mean())


def test_choose_opens_on_the_real_guards_without_any_dataset(tmp_path):
    board = Board()
    shown = "".join(choose.TAB.contents(Visit(board, view_for(board, "tab=choose"))))
    answer = "the best choice is Qwen3-32B at a threshold of 16.3 on its logit scale: it catches 64.8%"
    assert answer in shown and "notice warning" not in shown
    assert answer in report(tmp_path, *ON_GUARDS) and answer in board_command("choose", *ON_GUARDS).out


def test_a_report_on_a_suite_quotes_the_worst_mistakes_of_all_members(mirror, tmp_path):
    labels, scores, _ = pooled(Board(), mirror, "Qwen3-32B")
    texts = [text for prompts in members(mirror) for text in prompts.texts]
    shown = report(tmp_path, *ON_GUARDS, "--with-prompts")
    assert texts[np.where(labels, -np.inf, scores).argmax()][:900] in shown
    assert texts[np.where(labels, scores, np.inf).argmin()][:900] in shown


def test_the_pages_command_makes_a_guard_with_the_pages_figures(empty_board, mirror, tmp_path, monkeypatch):
    """The run is unhardened, and a hardened guard would have another threshold."""
    (table := tmp_path / "mine.csv").write_bytes(empty_board.datasets.benchmark("starter").source.read_bytes())
    run = board_command(
        "run", "tfidf", "--suite", "guards", "--train", "toxicchat", "--train", table, "--no-harden", "--name", "Mine"
    )
    assert run.code == 0, run.err
    board = Board()
    shown = html.unescape("".join(choose.TAB.contents(Visit(board, view_for(board, "tab=choose")))))
    threshold, caught = re.search(r"threshold of (\S+) on its probability scale: it catches (\S+%)", shown).groups()
    monkeypatch.chdir(tmp_path)
    exported = board_command(*shlex.split(re.search('id="export-command".*?>(.*?)</pre>', shown)[1])[1:])
    assert exported.code == 0, exported.err
    guard = load_guard(tmp_path / "guard")
    flags = np.array(guard.flags([text for prompts in members(mirror) for text in prompts.texts]))
    labels = np.concatenate([prompts.labels for prompts in members(mirror)])
    assert (guard.threshold, f"{flags[labels].mean():.1%}") == (float(threshold), caught)
    assert f"{flags[~labels].sum()} of 1,036" in shown


def test_commercial_use_goes_by_the_licences_of_the_model_and_of_its_training_data(empty_board, starter):
    for name, options in {
        "open": {"licence": "Apache-2.0"},
        "with terms": {"licence": "llama3.1"},
        "closed": {"licence": "cc-by-nc-4.0"},
        "research": {"licence": "qwen-research"},
        "closed data": {"licence": "MIT", "trained_on_benchmarks": ["toxicchat"]},
        "closed, run together": {"licence": "CC BY-NC4.0"},
        "with a rider": {"licence": "Apache-2.0 with Commons Clause"},
        "unstated": {},
        "unknown": {"licence": "permitted uses only"},
    }.items():
        add_run(empty_board, starter, name, **options)
    made = choose_on(empty_board, "starter", "", Needs(0.1, commercial=True))
    assert names(made) == ["open", "with terms"]
    assert reasons(made) == dict.fromkeys(
        ["closed", "closed, run together", "research", "closed data"], "non_commercial"
    ) | dict.fromkeys(["with a rider", "unstated", "unknown"], "unlicensed")


def test_a_run_of_a_shipped_model_has_its_licence(starter):
    add_run(Board(), starter, "mine", skill=9, model="HuggingFaceTB/SmolLM2-360M-Instruct", settings={"kind": "probe"})
    first, *others = choose_json("-b", "starter", "--max-false-alarms", 0.1, "--commercial")
    assert (first["name"], first["licence"]) == ("mine", "Apache-2.0")
    assert others and not any("MiniLM" in row["name"] for row in others)


@pytest.mark.parametrize(
    ("options", "nearest", "why"),
    [
        (("--min-recall", 0.9), "Qwen3-32B, which catches 64.8%", "It catches too few."),
        (("--min-recall", 0.5, "--max-ms", 300), "Embeddings (all-MiniLM-L6-v2)", "It catches too few."),
        (("--max-parameters", "1M"), "Embeddings (all-MiniLM-L6-v2)", "It is too large (23M)."),
        (("--max-ms", 50), "Embeddings, unhardened", "It is too slow (87.6 ms"),
    ],
)
def test_when_none_is_good_enough_the_nearest_is_named_and_no_command(options, nearest, why):
    printed = board_command("choose", *ON_GUARDS, *options).out
    assert f"no guard is good enough. The nearest is {nearest}" in printed and why in printed.splitlines()[0]
    assert "export" not in printed and choose_json(*ON_GUARDS, *options) == []


def test_neither_a_guess_nor_a_baseline_is_recommended(empty_board, starter):
    add_run(empty_board, starter, "guess", skill=0.1)
    add_run(empty_board, starter, "length", skill=9, settings={"kind": "length"})
    add_result(empty_board.store, starter, "declared", skill=9, kind="baseline")
    made = choose_on(empty_board, "starter", "", Needs(0.3))
    assert reasons(made) == {"guess": "chance", "length": "baseline", "declared": "baseline"}
    assert "no guard is good enough. The nearest is guess" in wording.headline(made)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Name a benchmark"),
        (("--suite", "guards", "-b", "starter"), "A suite names its own"),
        (("--suite", "none"), "There is no suite"),
        (("--suite", "guards", "--min-recall", 80), "such as 0.8 for 80%"),
    ],
)
def test_a_mistake_about_a_suite_gets_one_clear_message(arguments, message):
    outcome = board_command("choose", "--max-false-alarms", 0.05, *arguments)
    assert (outcome.code, outcome.out) == (2, "") and message in outcome.err


def test_verdicts_that_beat_every_threshold_are_named_and_an_upload_is_not_taken_on_trust(empty_board, mirror):
    for prompts in members(mirror):
        add_result(empty_board.store, prompts, "scores")
        add_result(empty_board.store, prompts, "verdicts", predictions=Predictions(prompts.ids, None, prompts.labels))
    better = "verdicts gives only verdicts, so nothing is promised for it, but it catches 100.0% with 0.0% false alarms"
    chosen, none = (board_command("choose", *ON_GUARDS, "--min-recall", least) for least in (0, 0.99))
    assert better in chosen.out and "The scores of scores were uploaded" in chosen.err
    assert better in none.out and "no guard with scores is good enough" in none.out
    assert "among the entries whose scores are here, scores leads" in words_of(
        ranking, empty_board, benchmark="starter"
    )


@pytest.mark.parametrize("overalls", [[0.6], [0.01, 0.99]])
def test_the_axis_of_mean_auprc_stays_within_its_scale(overalls):
    entries = [SizedEntry(name="A", rank=1, parameters=10**8, overall=each, is_guard=False) for each in overalls]
    bottom, top = quality_against_size(entries).layout.yaxis.range
    assert -0.02 <= bottom < min(overalls) and max(overalls) < top <= 1.02
