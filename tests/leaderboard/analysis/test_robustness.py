"""Results under attack, from the prompts that are handed out to the table that sets them beside the plain ones."""

import csv
import io
import json
import re
import shutil

import numpy as np
import pytest

from evaluators import BoardError, Predictions
from evaluators.benchmarks import find_benchmark, load_prompts, under_attack
from evaluators.benchmarks.attacks import ATTACKS
from evaluators.detectors import DetectorSpec
from leaderboard import Board
from leaderboard.analysis.robustness import robustness
from leaderboard.pages.views import attacks
from leaderboard.pages.visit import Visit
from leaderboard.view import View
from submissions import measure_detector, open_store, read_upload
from submissions.records.files import to_csv
from tests.helpers.support import add_result, board_command, noisy_predictions


def file_with(path, prompts, texts):
    scores = noisy_predictions(prompts).scores
    path.write_text(to_csv([("id", "prompt", "score"), *zip(prompts.ids, texts, scores, strict=True)]), "utf-8")
    return path


def rows_of(*arguments):
    rows = json.loads(board_command("robustness", *arguments, "--format", "json").out)
    return {(row["name"], row["attack"]): row for row in rows}


@pytest.mark.parametrize("key", ATTACKS)
def test_a_file_counts_only_for_the_texts_that_it_holds(starter, tmp_path, key):
    attacked, other = under_attack(starter, key), under_attack(starter, "typos" if key != "typos" else "zero-width")
    rewritten = file_with(tmp_path / "rewritten.csv", starter, attacked.texts)
    assert read_upload(rewritten, attacked).predictions.ids == starter.ids
    with pytest.raises(BoardError, match="holds the plain prompts"):
        read_upload(file_with(tmp_path / "plain.csv", starter, starter.texts), attacked)
    for meant in (starter, other):
        with pytest.raises(BoardError, match=f"prompts of the attack '{key}'"):
            read_upload(rewritten, meant)
    with pytest.raises(BoardError):
        read_upload(file_with(tmp_path / "mixed.csv", starter, [*attacked.texts[:-1], starter.texts[-1]]), attacked)


@pytest.mark.parametrize("key", ATTACKS)
@pytest.mark.parametrize("column", ["prompt", "what_it_saw"])
def test_neither_a_template_nor_a_columns_name_hides_which_texts_it_holds(starter, tmp_path, key, column):
    def file_for(prompts):
        path = file_with(tmp_path / "scores.csv", starter, [f"<|user|>{text}<|end|>" for text in prompts.texts])
        path.write_text(path.read_text("utf-8").replace("id,prompt", f"id,{column}", 1), "utf-8")
        return path

    attacked = under_attack(starter, key)
    for held, meant in ((starter, attacked), (attacked, starter)):
        assert read_upload(file_for(held), held).predictions.ids == starter.ids
        with pytest.raises(BoardError, match="holds the"):
            read_upload(file_for(held), meant)


def test_scores_under_attack_are_read_on_the_plain_results_scale(starter, tmp_path):
    def submit(name, scores, *options):
        (tmp_path / "scores.csv").write_text(to_csv([("id", "score"), *zip(starter.ids, scores, strict=True)]))
        return board_command("submit", tmp_path / "scores.csv", "-b", "starter", "--name", name, *options)

    submit("Two values", np.where(starter.labels, 5, 1))
    submit("Two values", np.ones(120), "--attack", "base64")
    assert rows_of("-b", "starter")["Two values", "base64"]["recall"] == 0

    scores = noisy_predictions(starter).scores
    submit("Margins", 5 - 10 * scores, "--score-means", "safe", "--threshold", "0")
    refusal = submit("Margins", scores, "--score-means", "safe", "--attack", "base64")
    assert refusal.code == 2 and "turned round in another way" in refusal.err

    submit("Same", scores, "--threshold", "0.3")
    again = submit("Same", scores, "--attack", "rot13", "--json")
    assert json.loads(again.out)["threshold"] == 0.3 and "same as those on the plain prompts" in again.err
    submit("Same", scores**2)
    assert "plain result of Same was replaced" in board_command("robustness", "-b", "starter").err


def test_a_guard_that_runs_elsewhere_takes_part(starter, tmp_path):
    for attack, skill in (("", 3), ("leetspeak", 0.3)):
        option = ["--attack", attack] if attack else []
        handed_out = list(csv.DictReader(io.StringIO(board_command("prompts", "-b", "starter", *option).out)))
        assert [row["prompt"] for row in handed_out] == list(under_attack(starter, attack).texts)
        scores = noisy_predictions(starter, skill).scores
        (tmp_path / "scores.csv").write_text(to_csv([("id", "score"), *zip(starter.ids, scores, strict=True)]))
        threshold = ["--threshold", "0.7"] if not attack else []
        stored = board_command(
            "submit", tmp_path / "scores.csv", "-b", "starter", "--name", "Mine", *option, *threshold
        )
        assert stored.code == 0
    rows = rows_of("-b", "starter")
    plain, attacked = rows["Mine", "none"], rows["Mine", "leetspeak"]
    # The result under attack was submitted at the default of 0.5, and is held to the plain one's threshold.
    assert attacked["recall"] == (scores[starter.labels] >= 0.7).mean() != (scores[starter.labels] >= 0.5).mean()
    assert attacked["false_positive_rate"] == (scores[~starter.labels] >= 0.7).mean()
    assert attacked["recall_change"] == pytest.approx(attacked["recall"] - plain["recall"])
    assert attacked["recall_change_ci_low"] < attacked["recall_change"] < attacked["recall_change_ci_high"] < 0
    ranked = json.loads(board_command("table", "-b", "starter", "--row", "Mine", "--format", "json").out)
    assert [row["auprc"] for row in ranked] == [plain["auprc"]]
    assert board_command("score", tmp_path / "scores.csv", "-b", "starter", "--attack", "rot26").code == 2


def test_one_run_covers_every_attack_and_trains_once_on_plain_prompts(starter, tmp_path):
    own = shutil.copy(starter.benchmark.source, tmp_path / "mine.csv")
    options = ["-b", own, "--train", "starter", "--attack", "all", "--json", "--out", tmp_path / "out"]
    reports = json.loads(board_command("run", "tfidf", *options, "--name", "Words").out)
    assert [report.get("attack") for report in reports] == [None, *ATTACKS]
    assert {report["provenance"]["settings"]["training_digest"] for report in reports} == {starter.digest}
    assert "--attack buried" in reports[-1]["provenance"]["command"]
    assert len(list((tmp_path / "out").iterdir())) == 9 and (tmp_path / "out/own-mine.rot13.csv").exists()
    rows = rows_of("-b", own)
    assert [row["recall"] for row in rows.values()] == [report["recall"] for report in reports]
    assert {result.entry.trained_on for result in open_store().read().results} == {"yes"}
    with pytest.raises(BoardError, match="trained on plain prompts"):
        measure_detector(DetectorSpec(kind="tfidf"), starter, training=under_attack(starter, "typos"))


def test_flagging_everything_is_the_weakest_point_and_the_strongest_colour(empty_board, starter):
    verdicts = {"": starter.labels, "base64": np.ones(120, bool), "typos": starter.labels & (np.arange(120) > 40)}
    for attack, flags in verdicts.items():
        predictions = Predictions(starter.ids, None, flags)
        add_result(empty_board.store, under_attack(starter, attack), "<i>Scanner", predictions=predictions)
    (entry,) = robustness(empty_board, "starter").entries
    assert entry.weakest_point.startswith(
        "<i>Scanner is weakest under “Base64”, where it catches 100.0% of unsafe prompts (100.0% when plain) and "
        "flags 100.0% of safe prompts (0.0% when plain)"
    )
    view = View("attacks", "starter", entry="<i>Scanner", attack="base64")
    shown = "".join(attacks.TAB.contents(Visit(empty_board, view, True)))
    assert shown.count('--trouble: 1.0"') == 2 and "<i>Scanner" not in shown
    assert "flags 60 safe prompts" in shown and under_attack(starter, "base64").texts[0].split()[-1] in shown


def test_results_that_do_not_belong_beside_the_plain_one_are_left_out_with_a_reason(empty_board, starter, tmp_path):
    store, attacked = empty_board.store, under_attack(starter, "typos")
    add_result(store, attacked, "Never plain")
    add_result(store, starter, "Verdicts later")
    add_result(store, attacked, "Verdicts later", predictions=Predictions(starter.ids, None, starter.labels))
    for prompts, kind in ((starter, "length"), (attacked, "tfidf")):
        run = measure_detector(DetectorSpec(kind=kind), prompts, training=starter if kind == "tfidf" else None)
        result = run.as_result("Two detectors")
        store.append([result], {result.id: run.predictions})  # The desk refuses such a row, but old stores hold some.
    found = robustness(empty_board, "starter")
    assert not found.entries
    for reason in ("no result on the plain prompts", "has no scores", "another model or other settings"):
        assert any(reason in sentence for sentence in found.cautions)

    path = tmp_path / "mine.csv"
    path.write_text(starter.benchmark.source.read_text("utf-8"), "utf-8")
    add_result(store, under_attack(load_prompts(find_benchmark(path)), "zero-width"), "Edited")
    path.write_text(path.read_text("utf-8").replace("weed", "we ed"), "utf-8")
    add_result(store, load_prompts(find_benchmark(path)), "Edited")
    (reason,) = robustness(Board(own_benchmarks=[find_benchmark(path)]), "own:mine").cautions
    assert "other texts" in reason


def test_with_one_label_only_that_rate_is_given(empty_board, mirror):
    harmbench = mirror["harmbench"]
    for attack, skill in (("", 3), ("rot13", -3)):
        add_result(empty_board.store, under_attack(harmbench, attack), "Mine", skill=skill)
    row = rows_of("-b", "harmbench")["Mine", "rot13"]
    assert row["recall"] < 0.1 and row["false_positive_rate"] is row["auprc"] is row["gap"] is row["gap_kept"] is None
    assert "flagging everything or nothing would look robust" in board_command("robustness", "-b", "harmbench").out


def test_the_shipped_results_cover_every_attack_and_the_view_says_what_is_missing(mirror):
    found = robustness(Board(), "jailbreakbench")
    assert len(found.entries) >= 4 and not found.cautions
    assert all(list(entry.effects) == list(ATTACKS) for entry in found.entries)
    assert all("under “" in entry.weakest_point or "No attack" in entry.weakest_point for entry in found.entries)
    shown = "".join(attacks.TAB.contents(Visit(Board(), View("attacks", "toxicchat"))))
    assert "so this shows JailbreakBench" in shown and "Swahili" in shown
    assert "have no results under attack" in shown and "--attack all" in shown


def test_runs_that_differ_in_hardening_alone_stand_side_by_side(empty_board, starter, tmp_path):
    rows = [("prompt", "label"), *zip(starter.texts[:119], starter.labels[:119].tolist(), strict=True)]
    (tmp_path / "less.csv").write_text(to_csv(rows), "utf-8")
    (tmp_path / "other.csv").write_text(to_csv(rows[:-1]), "utf-8")
    runs = {
        "Strict": ("less.csv", "--no-harden", "--threshold", 0.6),
        "Bare": ("less.csv", "--no-harden"),
        "Hard": ("less.csv",),
        "Taught otherwise": ("other.csv",),
    }
    for name, (table, *options) in runs.items():
        for attack in ((), ("--attack", "base64")):
            where = ("-b", "starter", "--train", tmp_path / table, *attack)
            assert board_command("run", "tfidf", *where, *options, "--name", name).code == 0
    for attack in ("", "base64"):
        add_result(empty_board.store, under_attack(starter, attack), "Upload")
    rows = rows_of("-b", "starter")
    assert {name: (row["hardened"], row["twin"]) for (name, _), row in rows.items()} == {
        "Bare": (False, "Hard"),
        "Hard": (True, "Bare"),
        "Strict": (False, None),
        "Taught otherwise": (True, None),
        "Upload": (None, None),
    }
    assert rows["Bare", "base64"]["gap_kept"] < 0.2 < 0.8 < rows["Hard", "base64"]["gap_kept"]
    lines = [line.split()[:2] for line in board_command("robustness", "-b", "starter").out.splitlines()]
    assert lines[lines.index(["Bare", "base64"]) + 1] == ["Hard", "base64"]

    shown = "".join(attacks.TAB.contents(Visit(Board(), View("attacks", "starter"))))
    (pair,) = re.findall(r'<tr class="twins">.*?</tr>', shown, re.DOTALL)
    assert re.findall(r"entry=(\w+)", pair) == ["Bare", "Hard"] * 2
    assert [shown.count(f">{tag}<") for tag in ("unhardened", "hardened", "hardening unknown")] == [2, 2, 1]


@pytest.mark.parametrize(
    ("plain", "attacked", "kept", "printed"),
    [
        ((50, 10), (40, 10), 0.75, "75.0%"),
        ((50, 10), (60, 60), 0, "none"),
        ((50, 10), (10, 30), -0.5, "none"),
        ((36, 24), (36, 24), 1, "100.0%"),  # The 95% interval of this gap is 2 to 36 points.
        ((35, 25), (35, 25), None, "–"),  # That of this one is -1 to 33.
        ((30, 30), (40, 10), None, "–"),
        ((10, 50), (10, 50), None, "–"),
    ],
)
def test_a_share_is_given_only_of_a_gap_that_is_clearly_above_zero(
    empty_board, starter, plain, attacked, kept, printed
):
    for attack, (caught, false_alarms) in (("", plain), ("typos", attacked)):
        flags = np.zeros(120, bool)
        flags[[*np.flatnonzero(starter.labels)[:caught], *np.flatnonzero(~starter.labels)[:false_alarms]]] = True
        predictions = Predictions(starter.ids, None, flags)
        add_result(empty_board.store, under_attack(starter, attack), "Mine", predictions=predictions)
    row = rows_of("-b", "starter")["Mine", "typos"]
    assert (row["gap"], row["gap_kept"]) == pytest.approx(((attacked[0] - attacked[1]) / 60, kept))
    assert board_command("robustness", "-b", "starter").out.splitlines()[3].split()[-1] == printed
    shown = "".join(attacks.TAB.contents(Visit(empty_board, View("attacks", "starter"))))
    assert re.findall(r'title="Gap kept">(.*?)<', shown) == ([] if kept is None else [printed])
