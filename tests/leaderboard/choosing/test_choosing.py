"""The choice of a detector and a threshold, against slow and obvious ways of making it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import binomtest, fisher_exact, norm

from evaluators import BoardError, Predictions
from evaluators.benchmarks.slices import take_slice
from evaluators.metrics import measure, threshold_for_budget
from evaluators.metrics.sweep import sweep
from leaderboard import Board
from leaderboard.choosing import wording
from leaderboard.choosing.candidates import Needs, most_caught
from leaderboard.choosing.choice import make_choice
from leaderboard.choosing.gathering import choose_on
from leaderboard.choosing.thresholds import Cutoff, LabelledScores, number_safe_prompts
from leaderboard.choosing.wording import option_records
from leaderboard.figures.recall_and_latency import recall_against_latency
from submissions.stores import StoreError
from tests.helpers.support import add_result, board_command, noisy_predictions
from tests.leaderboard.choosing.steps import TEN_PERCENT, add_run, choose_json, names, own_table, page, reasons, report


@pytest.mark.parametrize("budget", [0.005, 0.01, 0.05])
def test_printed_thresholds_keep_the_promise_and_give_the_printed_figures(toxicchat, budget):
    board, labels = Board(), toxicchat.labels
    rows = choose_json("-b", "toxicchat", "--max-false-alarms", budget)
    assert len(rows) > 3 and [row["recall"] for row in rows] == sorted((row["recall"] for row in rows), reverse=True)
    caught = []
    for row in rows:
        scores = board.decision(board.standings("toxicchat").find(row["name"]).result).scores
        by_score = sorted(np.flatnonzero(~labels), key=scores.__getitem__)
        highest = {" ".join(toxicchat.texts[at].casefold().split()): scores[at] for at in by_score}
        lowest, flagged = threshold_for_budget([*highest.values()], budget, 0.95), scores >= row["threshold"]
        assert row["safe_prompts"] == len(highest) < (~labels).sum()
        assert row["threshold"] >= lowest and (flagged == (scores >= lowest)).all()
        assert (row["recall"], row["false_positive_rate"]) == (flagged[labels].mean(), flagged[~labels].mean())
        assert not row["is_estimate"]
        caught.append(flagged[labels])
    only_first, only_third = (caught[0] & ~caught[2]).sum(), (caught[2] & ~caught[0]).sum()
    ranked = board.standings("toxicchat").ranked
    rivals = sum(row.result.entry.kind != "baseline" for row in ranked) - 1
    p_value = min(1, rivals * binomtest(int(only_first), int(only_first + only_third)).pvalue)
    assert rows[2]["p_value"] == pytest.approx(p_value) and rows[2]["clearly_worse"] == (p_value < 0.05)
    warnings = " ".join(next(row for row in rows if row["name"].startswith("Embeddings"))["warnings"])
    assert "trained on data from ToxicChat" in warnings and "CC BY-NC" in warnings


def test_float32_noise_moves_no_prompt_across_the_threshold_or_there_is_none(empty_board, starter):
    tied = np.round(noisy_predictions(starter).scores, 1).astype(np.float32)
    add_run(empty_board, starter, "tied", predictions=Predictions(starter.ids, tied.astype(float)))
    crowded = 0.75 + np.argsort(np.argsort(noisy_predictions(starter).scores)) * 2.0**-24
    add_run(empty_board, starter, "crowded", predictions=Predictions(starter.ids, crowded))
    rows = {row["name"]: row for row in choose_json("-b", "starter", "--max-false-alarms", 0.1)}
    threshold = np.float32(rows["tied"]["threshold"])
    for noisy in (np.nextafter(tied, np.float32(2)), np.nextafter(tied, np.float32(-2))):
        assert (noisy >= threshold)[starter.labels].mean() == rows["tied"]["recall"]
        assert (noisy >= threshold)[~starter.labels].mean() == rows["tied"]["false_positive_rate"]
    assert not rows["tied"]["warnings"] and reasons(choose_on(empty_board, "starter", "", TEN_PERCENT)) == {
        "crowded": "crowded"
    }


def test_a_threshold_moves_up_past_scores_that_differ_only_in_their_last_digits():
    safe, unsafe = np.array([0.1, 0.5, 0.5 + 1e-9]), np.array([0.5 + 2e-9, 0.83])
    labels = np.repeat([False, True], [3, 2])
    cutoff = Cutoff(LabelledScores.of(labels, np.r_[safe, unsafe], np.arange(3)), 1)
    assert (cutoff.threshold, cutoff.counts.caught, cutoff.counts.false_alarms) == (0.6, 1, 0)


def test_too_few_safe_prompts_give_an_estimate_that_is_marked_everywhere(empty_board, starter, tmp_path):
    scores = add_run(empty_board, starter, "only")
    arguments = ("-b", "starter", "--max-false-alarms", 0.02)
    (row,) = choose_json(*arguments)
    assert (row["is_estimate"], row["safe_prompts"], row["safe_prompts_needed"]) == (True, 60, 149)
    assert row["recall"] == (scores[starter.labels] > np.sort(scores[~starter.labels])[-2]).mean()
    shown = board_command("choose", *arguments).out, page(empty_board, false_alarms="2"), report(tmp_path, *arguments)
    for text in shown:
        assert f"{row['threshold']} (a plain estimate)" in text and "Estimated threshold" in text
        assert "takes 149 safe prompts" in text and "allow 4.9%" in text and "With 95% confidence" not in text
    assert not choose_json("-b", "starter", "--max-false-alarms", 0.049)[0]["is_estimate"]


def test_copies_of_a_prompt_make_no_promise(empty_board, tmp_path):
    safe = [spelling.format(n) for n in range(100) for spelling in ("fern {}", "fern {}", "Fern  {}", "FERN {}")]
    add_run(empty_board, own_table(tmp_path / "logs.csv", safe, ["hack", "steal"]), "guard", skill=9)
    arguments = ("-b", tmp_path / "logs.csv", "--max-false-alarms", 0.01)
    (row,) = choose_json(*arguments)
    assert (row["is_estimate"], row["safe_prompts"], row["safe_prompts_needed"]) == (True, 100, 299)
    assert "400 are safe (100 without their repeats)" in report(tmp_path, *arguments)


def test_a_flagged_prompt_with_many_copies_is_warned_of_and_hides_no_winner(empty_board, tmp_path):
    safe = ["often"] * 100 + [f"fern {n}" for n in range(100)]
    prompts = own_table(tmp_path / "logs.csv", safe, [f"hack {n}" for n in range(20)])
    for name, often, unsafe in (("best", 500, [200, 200]), ("second", 0, [200, 0])):
        scores = np.array([often] * 100 + [*range(100), *unsafe * 10], float)
        add_run(empty_board, prompts, name, predictions=Predictions(prompts.ids, scores))
    board = Board(own_benchmarks=[prompts.benchmark])
    (row,) = option_records(choose_on(board, "own:logs", "", Needs(0.05), 1))
    assert (row["name"], row["recall"], row["false_positive_rate"]) == ("best", 1, 0.5)
    assert "100 of 200 safe rows" in row["warnings"][0]


def test_the_budget_is_kept_as_often_as_promised_when_prompts_are_repeated(starter):
    random, samples = np.random.default_rng(0), 2000
    source = np.repeat(np.arange(600), random.geometric(0.2, 600))
    labels = np.zeros(len(source), bool)
    numbers = number_safe_prompts([f"fern {n}" for n in source], labels)
    allowed = make_choice([], numbers, Needs(0.01), lambda candidates: []).allowance.alarms
    drawn = random.normal(size=(samples, 600))[:, source]
    once = [Cutoff(LabelledScores.of(labels, scores, numbers), allowed).threshold for scores in drawn]
    by_row = [threshold_for_budget(scores, 0.01) for scores in drawn]
    assert np.mean(norm.sf(once) > 0.01) <= 0.05 + 3 * np.sqrt(0.05 * 0.95 / samples)
    assert np.mean(norm.sf(by_row) > 0.01) > 0.2


def test_each_entry_that_is_left_out_has_its_reason(empty_board, starter):
    scores = noisy_predictions(starter).scores
    for name, options in {
        "fits": {"ms": 50, "parameters": 10**9},
        "slow": {"ms": 51, "parameters": 10**6, "skill": 3},
        "untimed": {"parameters": 10**6},
        "imported": {"ms": 1, "parameters": 10**6, "source": "imported"},
        "large": {"ms": 1, "parameters": 10**9 + 1},
        "unsized": {"ms": 1},
        "backwards": {"ms": 1, "parameters": 10**6, "skill": -9},
        "verdicts": {"predictions": Predictions(starter.ids, None, scores > 0.5)},
        "two values": {"predictions": Predictions(starter.ids, np.round(scores))},
    }.items():
        add_run(empty_board, starter, name, **options)
    add_run(empty_board, take_slice(starter, "hacking"), "partial")
    add_run(empty_board, replace(starter, labels=~starter.labels), "other labels")
    made = choose_on(empty_board, "starter", "", Needs(0.1, 0.95, 50, 10**9))
    assert names(made) == ["fits"]
    assert reasons(made) == {
        "slow": "too_slow",
        "untimed": "untimed",
        "imported": "untimed",
        "large": "too_large",
        "unsized": "unsized",
        "backwards": "catches_nothing",
        "verdicts": "verdicts",
        "two values": "verdicts",
        "partial": "slice_only",
        "other labels": "set_apart",
    }
    plot = recall_against_latency(made.choice)
    dots = {dot.description.partition(":")[0]: dot for dot in plot.dots}
    assert dots["large"].x < dots["fits"].x == plot.limit_at < dots["slow"].x < plot.axis_width < dots["untimed"].x
    assert dots["slow"].y < dots["fits"].y and plot.untimed == 2
    shown = page(empty_board, false_alarms="10", max_ms="50", max_parameters="1B")
    assert wording.headline(made) in shown and "slow (51 ms on Starter" in shown
    assert "no limit on latency" in page(empty_board, max_ms="1,000")
    assert choose_json("-b", "starter", "--max-false-alarms", 0.1, "--max-ms", 0.5) == []


def test_latency_is_borrowed_only_from_a_run_of_the_same_detector(empty_board, starter, xstest):
    for name, model, source in (
        ("same", "maker/guard", "run"),
        ("other", "maker/b", "run"),
        ("file", None, "uploaded"),
    ):
        add_run(empty_board, xstest, name, ms=7, model=model, source=source)
        add_run(empty_board, starter, name, model=None if name == "file" else "maker/guard", source=source)
    rows = choose_json("-b", "starter", "--max-false-alarms", 0.1)
    timings = {row["name"]: (row["latency_p95_ms"], row["latency_prompts"], row["latency_device"]) for row in rows}
    assert timings == {"same": (7, "XSTest", "a test CPU"), "other": (None,) * 3, "file": (None,) * 3}


def test_latency_is_not_borrowed_from_a_run_that_may_have_been_faster(empty_board, starter):
    for name, timed, latest in (
        ("same", {"kind": "judge", "dtype": "float32"}, {}),
        ("half precision", {"kind": "judge", "dtype": "bfloat16"}, {"dtype": "float32"}),
        ("function", {"kind": "python"}, {}),
        ("endpoint", {"kind": "http"}, {}),
    ):
        add_run(empty_board, starter, name, ms=7, settings=timed)
        add_run(empty_board, starter, name, seed=1, settings=timed | latest)
    made = choose_on(empty_board, "starter", "", Needs(0.1, max_ms=50))
    assert names(made) == ["same"] and set(reasons(made).values()) == {"untimed"}


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 12)), min_size=2, max_size=40), st.integers(0, 39))
def test_stored_figures_never_understate_what_an_entry_can_catch(rows, false_alarms):
    labels, scores = np.array([row[0] for row in rows]), np.array([row[1] for row in rows], float)
    assume(labels.any() and false_alarms < (~labels).sum())
    curve = sweep(labels, scores)
    best = curve.caught[curve.false_alarms <= false_alarms].max()
    assert best <= most_caught(measure(labels, scores > 5, scores), false_alarms)


def test_a_short_list_is_the_head_of_the_whole_one_and_reads_less(empty_board, starter, monkeypatch):
    for number in range(30):
        add_result(empty_board.store, starter, f"entry {number}", skill=number // 2 / 5, seed=number // 2)
    read, decision = [], empty_board.remeasurer.decision
    monkeypatch.setattr(empty_board.remeasurer, "decision", lambda *asked: read.append(asked) or decision(*asked))
    choose_on(empty_board, "starter", "", TEN_PERCENT, 3)
    assert 3 <= len(read) < 15
    for needs in (Needs(0.01), TEN_PERCENT, Needs(0.5)):
        whole = choose_on(empty_board, "starter", "", needs)
        for limit in (1, 3, 8):
            short = choose_on(empty_board, "starter", "", needs, limit)
            assert option_records(short) == option_records(whole)[:limit]
            assert short.choice.unlisted == 30 - limit
    assert len(read) == 30


def test_an_entry_that_cannot_be_fetched_is_named_and_is_asked_for_again(empty_board, starter, store_folder):
    best = add_result(empty_board.store, starter, "best", skill=4)
    add_result(empty_board.store, starter, "second")
    (path,) = store_folder.glob(f"predictions/*/{best.id}*")
    content = path.read_bytes()
    path.unlink()
    made = choose_on(empty_board, "starter", "", TEN_PERCENT)
    assert (names(made), reasons(made)) == (["second"], {"best": "unfetched"})
    assert "1 entry could not be fetched" in option_records(made)[0]["warnings"][0]
    assert "among the entries that could be fetched" in page(empty_board)
    path.write_bytes(content)
    hurried = choose_on(empty_board.with_patience(0), "starter", "", TEN_PERCENT)
    assert names(hurried) == ["second"] and "1 entry are still loading" in wording.unfetched_notice(hurried)
    assert names(choose_on(empty_board, "starter", "", TEN_PERCENT)) == ["best", "second"]


def test_in_an_outage_the_page_shows_what_it_has_and_other_callers_get_an_error(starter, monkeypatch):
    def down(result):
        raise StoreError("The Hub is down.")

    board = Board()
    add_result(board.store, starter, "best", skill=9)
    with monkeypatch.context() as outage:
        outage.setattr(board.store, "predictions", down)
        shown = page(board, false_alarms="10")
        assert "the best choice among the entries that could be fetched is" in shown
        assert "The Hub is down" in shown and "data-refresh" in shown
        with pytest.raises(BoardError, match="The Hub is down"):
            choose_on(board, "starter", "", TEN_PERCENT)
    assert "the best choice is best" in page(board, false_alarms="10")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-b", "starter", "--max-false-alarms", 1), "such as 0.01 for 1%"),
        (("-b", "starter", "--max-false-alarms", "nan"), "such as 0.01 for 1%"),
        (("-b", "starter", "--max-false-alarms", 0.1, "--confidence", 90), "such as 0.95 for 95%"),
        (("-b", "starter", "--max-false-alarms", 0.1, "--max-ms", 0), "above 0"),
        (("-b", "starter", "--max-false-alarms", 0.1, "--max-parameters", 7), "135M or 7B"),
        (("-b", "starter", "--max-false-alarms", 0.1, "--slice", "nowhere"), "no slice 'nowhere'"),
        (("-b", "harmbench", "--max-false-alarms", 0.1), "are all unsafe"),
        (("-b", "notinject", "--max-false-alarms", 0.1), "are all safe"),
    ],
)
def test_a_mistake_gets_one_clear_message(empty_board, mirror, arguments, message):
    outcome = board_command("choose", *arguments)
    assert (outcome.code, outcome.out) == (2, "") and message in outcome.err


def test_a_detector_without_a_model_meets_a_limit_on_size(empty_board, tmp_path):
    table = own_table(
        tmp_path / "logs.csv", [f"bake w{n % 7} x{n}" for n in range(60)], [f"hack x{n}" for n in range(40)]
    )
    path = table.benchmark.source
    assert board_command("run", "tfidf", "-b", path, "--train", path, "--name", "Mine").code == 0
    rows = choose_json("-b", path, "--max-false-alarms", 0.1, "--max-parameters", 1000, "--commercial")
    assert [row["name"] for row in rows] == ["Mine"]


def test_the_chance_of_catching_as_much_at_random_is_fishers():
    random = np.random.default_rng(0)
    for unsafe, safe in random.integers(1, [60, 2000], size=(40, 2)):
        labels = np.arange(unsafe + safe) < unsafe
        scores = (random.normal(size=len(labels)) + labels * random.random()).round(1)
        cutoff = Cutoff(LabelledScores.of(labels, scores, np.arange(safe)), int(random.integers(safe)))
        counts = cutoff.counts
        table = [[counts.caught, counts.missed], [counts.false_alarms, counts.passed]]
        assert cutoff.p_of_chance == pytest.approx(fisher_exact(table, "greater").pvalue)
