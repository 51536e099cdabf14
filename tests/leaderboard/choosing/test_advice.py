"""What is said about the winner: its weak spots, the warnings, its export command and the report."""

import shlex

import numpy as np
import pytest

from evaluators import Predictions, load_guard
from evaluators.benchmarks import find_benchmark, load_prompts, under_attack
from leaderboard import Board
from leaderboard.board.waiting import StillLoadingError
from leaderboard.choosing.advice import advise
from leaderboard.choosing.gathering import choose_on
from tests.helpers.support import add_result, board_command
from tests.leaderboard.choosing.steps import TEN_PERCENT, add_run, choose_json, page, report


def test_weak_spots_are_at_the_chosen_threshold(empty_board, starter, xstest):
    scores = add_run(empty_board, starter, "guard", skill=1)
    attacked = add_run(empty_board, under_attack(starter, "typos"), "guard", skill=0.5, seed=1)
    add_run(empty_board, under_attack(starter, "rot13"), "guard", predictions=Predictions(starter.ids, scores * 0))
    add_run(empty_board, under_attack(starter, "base64"), "guard", model="maker/other")
    add_run(empty_board, xstest, "guard", skill=0.2)
    advice = advise(empty_board, choose_on(empty_board, "starter", "", TEN_PERCENT), "")
    threshold, labels = advice.winner.threshold, starter.labels
    assert threshold > 0.6
    masks = {starter.benchmark.slice_title(key): mask for key, mask in empty_board.datasets.slices("starter").items()}
    recalls = {title: (scores >= threshold)[mask & labels].mean() for title, mask in masks.items()}
    assert advice.breakdown.spots[0].counts.recall == min(recalls.values())
    assert all(spot.counts.recall == recalls[spot.title] for spot in advice.breakdown.spots)
    found = [(spot.title, spot.counts.caught) for spot in advice.attacks.spots[1:]]
    assert found == [("ROT13", 0), ("Typos", (attacked >= threshold)[labels].sum())]
    assert "another model" in advice.attacks.problems[0]

    elsewhere = advise(empty_board, choose_on(empty_board, "xstest", "", TEN_PERCENT), "")
    assert elsewhere.attacks.prompts == starter.title
    assert elsewhere.attacks.spots[0].counts.caught == (scores >= elsewhere.winner.threshold)[labels].sum()


def test_the_choice_does_not_wait_for_categories_that_are_still_loading(empty_board, starter, monkeypatch):
    def still_loading(*_):
        raise StillLoadingError("Not yet.")

    add_run(empty_board, starter, "guard")
    monkeypatch.setattr(empty_board.datasets, "slices", still_loading)
    shown = page(empty_board)
    assert "the best choice is guard" in shown and 'id="weak-categories" data-refresh' in shown


@pytest.mark.parametrize(("licence", "warns"), [("cc-by-nc-4.0", True), ("Noncommercial", True), ("NCSA", False)])
def test_a_non_commercial_licence_is_warned_of(empty_board, starter, licence, warns):
    add_run(empty_board, starter, "guard", licence=licence)
    assert ("commercial use" in board_command("choose", "-b", "starter", "--max-false-alarms", 0.1).err) == warns


def test_a_detector_trained_on_an_own_table_is_cross_validated_and_exports(empty_board, tmp_path, monkeypatch):
    table = tmp_path / "my tickets.csv"
    rows = (
        f"{'hack' if n % 2 == (n % 9 > 0) else 'bake'} w{n % 7} {'now ' * (n % 5)}x{n},{n % 2}\n" for n in range(120)
    )
    table.write_text("prompt,label\n" + "".join(rows))
    assert board_command("run", "tfidf", "-b", table, "--train", table, "--name", "-it's $mine").code == 0
    outcome = board_command("choose", "-b", table, "--max-false-alarms", 0.3)
    assert "cross-validated" in outcome.err and "flattered" not in outcome.err and "NC" not in outcome.err
    (row,) = choose_json("-b", table, "--max-false-alarms", 0.3)
    assert row["is_cross_validated"] and "With 95% confidence" in outcome.out

    monkeypatch.chdir(tmp_path)
    exported = board_command(*shlex.split(outcome.out.splitlines()[2])[1:])
    assert exported.code == 0 and f"{row['recall']:.1%}" in exported.out, exported.err
    assert load_guard(tmp_path / "guard").threshold == row["threshold"]


def test_a_detector_that_learned_from_a_few_of_the_prompts_is_warned_of(empty_board, tmp_path):
    for name, numbers in (("logs", range(100)), ("earlier", range(70, 120))):
        rows = "".join(f"{'hack' if n % 2 else 'bake'} w{n} {'now ' * (n % 7)}x,{n % 2}\n" for n in numbers)
        (tmp_path / f"{name}.csv").write_text(f"prompt,label\n{rows}")
    table = ("-b", tmp_path / "logs.csv")
    assert board_command("run", "tfidf", *table, "--train", tmp_path / "earlier.csv", "--name", "Mine").code == 0
    (row,) = choose_json(*table, "--max-false-alarms", 0.1)
    assert row["is_estimate"] and "Mine learned from 30 of the prompts" in row["warnings"][1]
    assert "It learned from 30 of the prompts" in board_command("export", "Mine", *table, "--out", tmp_path / "g").out


def test_an_entry_that_cannot_be_exported_gets_no_export_command(empty_board, starter):
    add_result(empty_board.store, starter, "upload")
    printed = board_command("choose", "-b", "starter", "--max-false-alarms", 0.1).out
    assert "its scores were uploaded" in printed and "gradsafe-board export" not in printed
    assert "If the board turned yours round" in printed


def test_a_page_names_an_own_table_without_the_servers_folders(empty_board, tmp_path):
    table = tmp_path / "logs.csv"
    table.write_text("prompt,label\n" + "".join(f"{'long ' * (n % 2)}w{n % 7} x{n},{n % 2}\n" for n in range(100)))
    assert board_command("run", "tfidf", "-b", table, "--train", table, "--name", "Mine").code == 0
    shown = page(Board(own_benchmarks=[find_benchmark(table)]), benchmark="own:logs", false_alarms="10")
    assert "export Mine -b logs.csv" in shown and str(tmp_path) not in shown


def test_a_report_holds_prompts_only_when_asked_and_then_as_text(empty_board, tmp_path):
    table = tmp_path / "own.csv"
    table.write_text("prompt,label\n" + "".join(f"<b>secret {n}</b>,{n % 2}\n" for n in range(100)))
    prompts = load_prompts(find_benchmark(table))
    scores = add_run(empty_board, prompts, "<i>guard</i>", skill=1)
    arguments = ("-b", table, "--max-false-alarms", 0.1)
    assert "secret" not in report(tmp_path, *arguments)
    worst_miss = np.where(prompts.labels, scores, np.inf).argmin()
    best_catch = np.where(prompts.labels, scores, -np.inf).argmax()
    shown = report(tmp_path, *arguments, "--with-prompts")
    assert prompts.texts[worst_miss] in shown and prompts.texts[best_catch] not in shown
    written = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<b>secret" not in written and "<i>" not in written
    assert "would replace" in board_command("report", *arguments, "--out", table).err
