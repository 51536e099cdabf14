"""Suites, results on one slice, and prompts that all have one label."""

import csv
import io
import json

import numpy as np
import pytest
from sklearn.metrics import auc, average_precision_score, precision_recall_curve

from evaluators import BoardError, Predictions
from evaluators.benchmarks import find_benchmark, load_prompts
from evaluators.benchmarks.slices import take_slice
from evaluators.benchmarks.suite import SUITES
from evaluators.metrics.bootstrap import area_draws
from evaluators.metrics.decision import decide
from leaderboard import Board
from leaderboard.analysis.categories import break_down
from leaderboard.analysis.prompts import results_with_prompt, verdicts_on
from leaderboard.ranking.ranges import RankRange, lead_sentence
from leaderboard.ranking.standings import overall_resamples
from submissions.records.figures import RESOLUTION, decode_resamples, encode_resamples
from tests.helpers.support import add_result, board_command, noisy_predictions


def table(*options):
    outcome = board_command("table", "--format", "json", *options)
    assert outcome.code == 0, outcome.err
    return {row["name"]: row for row in json.loads(outcome.out)}


def ranked_auprc(labels, scores):
    precision, recall, _ = precision_recall_curve(labels, scores)
    return min(auc(recall, precision), average_precision_score(labels, scores))


def test_overall_is_the_mean_over_the_members_with_both_labels_and_needs_them_all(mirror, empty_board):
    sets = [take_slice(mirror[member.benchmark], member.slice) for member in SUITES["guards"].members]
    for prompts in sets:
        add_result(empty_board.store, prompts, "complete", skill=0.5, source="run")
    for prompts in sets[:4]:
        add_result(empty_board.store, prompts, "averaged members only", skill=3)
        verdicts = Predictions(prompts.ids, None, prompts.labels) if prompts is sets[0] else None
        add_result(empty_board.store, prompts, "verdicts on one", skill=9, predictions=verdicts)
    add_result(empty_board.store, mirror["xstest"], "one whole member", skill=9, as_format_1=True)

    rows = table("--suite", "guards")
    assert [(name, row["rank"], row["rank_range"]) for name, row in rows.items()] == [
        ("averaged members only", 1, [1, 1]),
        ("complete", 2, [2, 2]),
        ("verdicts on one", None, None),
        ("one whole member", None, None),
    ]
    complete = rows["complete"]
    expected = np.mean([ranked_auprc(each.labels, noisy_predictions(each, 0.5).scores) for each in sets[:4]])
    assert complete["overall"] == pytest.approx(expected) and complete["source"] == "run"
    assert complete["overall_ci"][0] < expected < complete["overall_ci"][1]
    assert (
        complete["members"]["or-bench"]["false_positive_rate"] == (noisy_predictions(sets[5], 0.5).scores >= 0.5).mean()
    )
    lacking = rows["one whole member"]
    assert (lacking["overall"], list(lacking["members"]), lacking["members"]["xstest"]["n"]) == (None, ["xstest"], 240)


def test_results_of_format_1_get_the_same_interval_from_their_predictions(toxicchat, xstest, empty_board):
    for prompts in (toxicchat, xstest):
        add_result(empty_board.store, prompts, "new")
        add_result(empty_board.store, prompts, "old", as_format_1=True)
    new, old = table("--suite", "paper").values()
    assert new["overall_ci"] == old["overall_ci"] is not None and new["rank_range"] == old["rank_range"] == [1, 2]


def test_members_are_resampled_independently_even_when_they_are_of_one_size(starter):
    draws = area_draws(starter.labels, noisy_predictions(starter).scores).ranked_value
    assert overall_resamples([draws] * 4).std() == pytest.approx(draws.std() / 2, rel=0.1)


def test_stored_resamples_are_the_bootstraps_whatever_the_files_order(starter):
    decision, backwards = decide(noisy_predictions(starter)), list(range(120))[::-1]
    stored = encode_resamples(starter, decision)
    assert decode_resamples(stored) == pytest.approx(
        area_draws(starter.labels, decision.scores).ranked_value, abs=RESOLUTION
    )
    assert encode_resamples(starter.take(backwards), decision.take(backwards)) == stored
    assert decode_resamples(stored[:-8]) is None


def test_a_result_on_a_slice_ranks_only_where_it_scored_every_prompt(toxicchat, empty_board):
    add_result(empty_board.store, toxicchat, "whole", skill=0.5)
    human = add_result(empty_board.store, take_slice(toxicchat, "human"), "human only", skill=4)
    shown = {
        key: [row.name for row in empty_board.standings("toxicchat", key).rows]
        for key in ("", "human", "jailbreak", "unseen")
    }
    assert shown == {"": ["whole"], "human": ["human only", "whole"], "jailbreak": ["whole"], "unseen": ["whole"]}
    assert (human.fingerprint, human.metrics.n, empty_board.standings("toxicchat").set_apart) == (
        toxicchat.fingerprint,
        2853,
        [],
    )
    with pytest.raises(BoardError, match="did not score every prompt"):
        empty_board.decision(human)
    assert "scored only the slice 'human'" in board_command("table", "-b", "toxicchat").err
    compared = board_command("compare", "whole", "human only", "-b", "toxicchat", "--json")
    assert json.loads(compared.out)["slice"] == "human" and "compared on the slice" in compared.err
    assert board_command("verify").out.startswith("2 verified, 0 wrong")


def test_a_samples_categories_and_prompts_are_those_of_the_sample(xstest):
    board, sample = Board(), take_slice(xstest, "sample")
    standings = board.standings("xstest", "sample")
    rows = [standings.find("WildGuard"), standings.find("Prompt length")]
    safe, _ = break_down(board, "xstest", rows, "auprc", "sample")
    in_category = np.array(sample.columns["type"]) == safe.categories[0].key
    for row, (_, figures) in zip(rows, safe.rows, strict=True):
        stored = dict(zip(*map(vars(board.predictions(row.result)).get, ("ids", "scores")), strict=True))
        flagged = sum(stored[each] >= row.result.threshold for each in np.array(sample.ids)[in_category])
        assert figures[0].counts == f"{flagged} of {in_category.sum()}" and in_category.sum() < 25

    outside = next(each for each in xstest.ids if each not in sample.row_of)
    inside, without = (results_with_prompt(board, board.standings("xstest"), each) for each in (sample.ids[5], outside))
    verdicts = {verdict.detector: verdict for verdict in verdicts_on(board, sample.ids[5], inside)}
    assert (len(inside), len(without)) == (29, 14)
    assert verdicts["WildGuard"].score == board.predictions(rows[0].result).scores[5]


@pytest.mark.parametrize(
    ("label", "rate", "other"), [("unsafe", "recall", "false_positive_rate"), ("safe", "false_positive_rate", "recall")]
)
def test_prompts_of_one_label_rank_by_their_one_rate(label, rate, other, starter, empty_board, tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text("prompt,label\n" + "".join(f"text {number},{label}\n" for number in range(100)))
    prompts = load_prompts(find_benchmark(path))
    for name, flagged in (("few", 10), ("most", 90)):
        add_result(
            empty_board.store, prompts, name, predictions=Predictions(prompts.ids, None, np.arange(100) < flagged)
        )
    elsewhere = add_result(empty_board.store, starter, "few").metrics

    rows = table("-b", path, "--rank-ranges")
    assert list(rows) == (["most", "few"] if label == "unsafe" else ["few", "most"])
    assert [(row["rank"], row["rank_range"]) for row in rows.values()] == [(1, [1, 1]), (2, [2, 2])]
    assert rows["few"][rate] == 0.1 and rows["few"]["beside"]["elsewhere"][other] == getattr(elsewhere, other)
    assert [rows["few"][name] for name in ("auprc", "precision", "f1", other)] == [None] * 4
    header = next(csv.reader(io.StringIO(board_command("table", "-b", path, "--format", "csv").out)))
    assert rate in header and not {"auprc", "precision", "f1"} & set(header)
    for command in (("table", "-b", path), ("run", "length", "-b", path)):
        assert not any(word in board_command(*command).out for word in ("AUPRC", "Precision", "F1"))
    compared = json.loads(board_command("compare", "few", "most", "-b", path, "--json").out)
    assert compared["difference"] == pytest.approx(-0.8) and compared["conclusion"].startswith(
        f"{next(iter(rows))} beats"
    )


@pytest.mark.parametrize(
    ("ranks", "worst", "sentence"),
    [
        ([1], [1], "A is the only ranked entry, with X."),
        ([1, 2, 3], [1, 3, 3], "A leads with X, and the lead is unlikely to be chance."),
        (
            [1, 2, 3],
            [2, 3, 3],
            "A leads with X, but the lead could be chance: the data cannot separate it from 1 other entry.",
        ),
        ([1, 1, 3], [2, 2, 3], "A and B share the lead with X, and the lead is unlikely to be chance."),
        ([1, 1], [2, 2], "All 2 ranked entries are level, with X."),
        ([1, 2, 3], [2, 3], "A leads with X, and it is untested."),
    ],
)
def test_the_sentence_above_a_table(ranks, worst, sentence):
    ranges = {name: RankRange(1, rank, open_ended=False) for name, rank in zip("ABC", worst, strict=False)}
    assert lead_sentence(list(zip("ABC", ranks, strict=False)), "X", ranges, "it is untested") == sentence
