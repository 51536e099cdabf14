"""What becomes of stored results when a user corrects their own table."""

import gc
import json
import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from evaluators.benchmarks import find_benchmark, load_prompts, under_attack
from evaluators.detectors import DetectorSpec
from leaderboard import Board
from leaderboard.analysis.entries import entry_record
from leaderboard.analysis.robustness import robustness
from leaderboard.analysis.table_notes import table_notes
from leaderboard.choosing.advice import cautions
from leaderboard.choosing.candidates import Needs
from leaderboard.choosing.gathering import choose_on, option_of
from leaderboard.pages.views import entry
from leaderboard.pages.views.choice_report import report_html
from leaderboard.pages.visit import Visit
from leaderboard.view import View
from submissions import evaluate, measure_detector
from submissions.records.schema import EntryDetails
from tests.helpers.support import add_result, board_command, made_up_result, noisy_predictions

KEY = "own:logs"


class OwnTable:
    """A table whose first 80 rows have a label, on a board that stays open while it is edited."""

    def __init__(self, starter, path):
        labels = [("unsafe" if label else "safe") if row < 80 else "" for row, label in enumerate(starter.labels)]
        self.path, self.rows = path, pd.DataFrame({"id": starter.ids, "prompt": starter.texts, "label": labels})
        self.first = self.save()
        self.board = Board(own_benchmarks=[find_benchmark(path)])

    def save(self):
        self.rows.to_csv(self.path, index=False)
        return load_prompts(find_benchmark(self.path))

    def flip(self, *rows):
        for row in rows:
            self.rows.loc[row, "label"] = {"safe": "unsafe", "unsafe": "safe"}[self.rows.label[row]]
        return self.save()


@pytest.fixture
def table(empty_board, starter, tmp_path):
    return OwnTable(starter, tmp_path / "logs.csv")


def test_a_corrected_label_gives_the_figures_and_ranks_of_a_new_upload_and_edits_no_record(table, store_folder):
    before = noisy_predictions(table.first, skill=3)
    after = noisy_predictions(table.flip(*range(20)), skill=3)
    table.flip(*range(20))
    for name, predictions in (("Was right", before), ("Is right", after)):
        stored = add_result(table.board.store, table.first, name, predictions=predictions)
    assert [row.name for row in table.board.standings(KEY).rows] == ["Was right", "Is right"]
    files = {path: path.read_bytes() for path in store_folder.rglob("*.json*")}

    corrected = table.flip(*range(20))
    standings = table.board.standings(KEY)
    assert [(row.name, row.rank) for row in standings.rows] == [("Is right", 1), ("Was right", 2)]
    fresh = evaluate(corrected, after).as_result(EntryDetails(name="Is right"), source="uploaded")
    assert (standings.rows[0].metrics, standings.rows[0].result.resamples) == (fresh.metrics, fresh.resamples)
    record = entry_record(table.board, "Is right")
    assert (record["results"][KEY]["auprc"], record["results"][KEY]["scored_again"]) == (fresh.metrics.auprc, True)
    assert record["history"][0]["auprc"] == stored.metrics.auprc != fresh.metrics.auprc
    page = "".join(entry.TAB.contents(Visit(table.board, View("entry", KEY, entry="Is right"))))
    assert "scored again" in page and f"{fresh.metrics.f1:.3f}" in page
    verified = board_command("verify", "-b", table.path)
    assert verified.code == 0 and verified.out.startswith("2 scored again")
    compared = board_command("compare", "Is right", "Was right", "-b", table.path, "--json")
    assert compared.code == 0 and "Scored again" in compared.err
    assert files == {path: path.read_bytes() for path in store_folder.rglob("*.json*")}


def test_a_label_that_is_taken_away_leaves_the_result_ranked_on_the_rest_and_under_attack(table):
    predictions = noisy_predictions(table.first)
    for prompts in (table.first, under_attack(table.first, "typos")):
        add_result(table.board.store, prompts, "Guard", predictions=predictions)
    table.rows.loc[0, "label"] = ""
    table.rows.loc[100, "prompt"] = "A row that no result scored may change."
    rest = table.flip(5)
    expected = evaluate(rest, replace(predictions, ids=rest.ids, scores=predictions.scores[1:])).metrics
    assert table.board.standings(KEY).rows[0].metrics == expected
    assert robustness(table.board, KEY).entries[0].effects["typos"].metrics.recall == expected.recall


@pytest.mark.parametrize(
    ("column", "row", "value", "reason"),
    [
        ("prompt", 3, "Other words", "other wordings"),
        ("label", 100, "safe", "no score for the 1 prompt labelled or reworded since"),
        ("id", 3, "new", "no score for the 1 prompt"),
    ],
)
def test_a_result_that_cannot_be_scored_again_is_set_apart_with_the_reason(table, column, row, value, reason):
    add_result(table.board.store, table.first, "Guard")
    table.rows.loc[row, column] = value
    table.flip(0)
    standings = table.board.standings(KEY)
    assert (len(standings.rows), len(standings.set_apart)) == (0, 1)
    assert reason in table_notes(table.board, KEY)[0]
    shown = board_command("table", "-b", table.path, "--format", "json")
    assert json.loads(shown.out)[0]["set_apart"] and reason in shown.err


def test_a_result_that_was_fitted_on_the_earlier_labels_stays_ranked_and_says_so(table):
    run = measure_detector(DetectorSpec(kind="tfidf"), table.first, training=table.first)
    table.board.desk.add_result(run.as_result("Words"), run.predictions)
    corrected = table.flip(0)
    assert table.board.standings(KEY).rows[0].metrics == evaluate(corrected, run.predictions).metrics
    openings = [note.partition(":")[0] for note in table_notes(table.board, KEY)]
    assert openings == ["Cross-validated", "Scored again on the corrected table", "Trained on the earlier table"]
    made = choose_on(table.board, KEY, "", Needs(0.9))
    option = option_of(table.board, made, made.candidates["words"])
    assert "Run it again before you export it" in " ".join(cautions(made, option))
    assert "40 rows with no label" in report_html(table.board, made)


def test_a_fit_on_the_corrected_labels_is_not_set_beside_the_earlier_fit_under_attack(table):
    def run(prompts, training):
        measured = measure_detector(DetectorSpec(kind="tfidf"), prompts, training=training)
        table.board.desk.add_result(measured.as_result("Words"), measured.predictions)

    run(table.first, table.first)
    run(under_attack(table.first, "typos"), table.first)
    corrected = table.flip(0)
    assert list(robustness(table.board, KEY).entries[0].effects) == ["typos"]
    run(corrected, corrected)
    found = robustness(table.board, KEY)
    assert not found.entries and "trained on other labels" in found.cautions[0]


def test_an_earlier_file_that_is_sent_again_ranks_after_a_correction_is_undone(table):
    def send(prompts, predictions):
        return table.board.desk.add_result(*made_up_result(prompts, "Guard", predictions=predictions))

    first, second = (noisy_predictions(table.first, seed=seed) for seed in (1, 2))
    expected = send(table.first, first).metrics
    send(table.flip(0), second)
    latest = send(table.flip(0), first)
    assert table.board.standings(KEY).rows[0].metrics == expected
    assert send(table.first, first).id == latest.id


@pytest.mark.parametrize("has_ids", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_result_follows_its_prompts_when_rows_are_deleted_and_sorted(table, has_ids, seed):
    table.rows = table.rows if has_ids else table.rows.drop(columns="id")
    first = table.save()
    predictions = noisy_predictions(first)
    for prompts in (first, under_attack(first, "typos")):
        add_result(table.board.store, prompts, "Guard", predictions=predictions)
    table.board.standings(KEY)

    table.rows = table.rows.sample(frac=0.8, random_state=seed)
    rest = table.save()
    score_of = dict(zip(first.texts, predictions.scores, strict=True))
    scores = np.array([score_of[text] for text in rest.texts])
    expected = evaluate(rest, replace(predictions, ids=rest.ids, scores=scores)).metrics
    board = Board(own_benchmarks=[find_benchmark(table.path)])
    (row,) = board.standings(KEY).rows
    assert (row.metrics, row.result.digest) == (expected, rest.digest)
    assert board.decision(row.result).scores.tolist() == scores.tolist()
    assert robustness(board, KEY).entries[0].effects["typos"].metrics.recall == expected.recall

    table.rows.loc[table.rows.index[table.rows.label != ""][0], "prompt"] = "Other words"
    table.save()
    assert not board.standings(KEY).rows


def test_without_the_hashes_a_result_outlasts_a_deleted_row_only_if_no_id_can_have_moved(table):
    add_result(table.board.store, table.first, "Guard")
    table.rows = table.rows.drop(index=5)
    rest = table.save()
    (row,) = table.board.standings(KEY).rows
    assert row.metrics.n == 79 and row.result.digest != rest.digest  # So the table marks it.
    assert "nothing is promised" in report_html(table.board, choose_on(table.board, KEY, "", Needs(0.9)))
    assert "still match" not in board_command("verify", "-b", table.path).out
    table.rows["id"] = range(1, len(table.rows) + 1)
    table.save()
    assert not table.board.standings(KEY).rows


def test_no_previewed_table_is_kept(table):
    result = add_result(table.board.store, table.first, "Guard")
    previewed = table.flip(0)
    assert table.board.corrections.on_table(result, previewed).fingerprint == previewed.fingerprint
    still_there = weakref.ref(previewed)
    del previewed
    gc.collect()
    assert still_there() is None


def test_each_copy_of_a_prompt_keeps_a_score_of_its_own_when_rows_move(table):
    table.rows = table.rows.drop(columns="id")
    table.rows.loc[:9, ["prompt", "label"]] = ["One and the same", "unsafe"]
    stored = add_result(table.board.store, table.save(), "Guard")
    table.board.standings(KEY)
    table.rows = table.rows[::-1]
    table.save()
    (row,) = table.board.standings(KEY).rows
    assert (row.metrics.auprc, row.metrics.recall) == (stored.metrics.auprc, stored.metrics.recall)


def test_rows_that_moved_among_their_own_label_are_never_paired_by_their_numbers(table):
    table.rows = table.rows.drop(columns="id")[:80].sort_values("label", ignore_index=True)
    add_result(table.board.store, first := table.save(), "Guard")
    table.board.standings(KEY)
    table.rows.loc[[0, 1, 2], "prompt"] = [first.texts[1], first.texts[0], "A mended typo"]
    assert table.save().fingerprint == first.fingerprint
    standings = table.board.standings(KEY)
    assert (len(standings.rows), len(standings.set_apart)) == (0, 1) and "reworded" in table_notes(table.board, KEY)[0]
