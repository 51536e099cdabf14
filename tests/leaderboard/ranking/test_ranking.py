import numpy as np
import pytest

from evaluators import Predictions
from evaluators.benchmarks import find_benchmark, load_prompts
from leaderboard import Board
from leaderboard.analysis.categories import break_down
from leaderboard.analysis.prompts import hardest_first, mistakes_first, nearest_opposites
from leaderboard.board.ranks import leader_ranges
from leaderboard.table.building import build_table
from leaderboard.view import View
from tests.helpers.support import add_result, board_command, made_up_result, noisy_predictions


def rows(board, block=0, **view):
    return build_table(board, View(**view)).blocks[block].rows


def test_ties_buy_no_rank_and_verdicts_have_none(starter, empty_board):
    store = empty_board.store
    add_result(store, starter, "weak", skill=0.4)
    add_result(store, starter, "twin of weak", skill=0.4)
    add_result(store, starter, "tied", predictions=Predictions(starter.ids, np.r_[0.1, 0.2, np.ones(118)]))
    add_result(store, starter, "constant", predictions=Predictions(starter.ids, np.ones(120)))
    add_result(store, starter, "verdicts", predictions=Predictions(starter.ids, starter.labels * 1.0))
    table = build_table(empty_board, View(benchmark="starter"))
    block = table.blocks[0]
    assert [(row.name, row.rank) for row in block.rows] == [
        *[("twin of weak", 1), ("weak", 1), ("tied", 3)],
        *[("verdicts", None), ("constant", None)],
    ]
    weak, _, tied, *_ = (row.cells["starter"] for row in block.rows)
    assert tied.figures["auprc"] > weak.figures["auprc"] and tied.marks == "‡"
    assert [block.emphasis("starter", cell, table.ranking_group.columns[0]) for cell in (weak, tied)] == [
        "best",
        "second",
    ]


def test_results_on_two_benchmarks_form_one_row_and_filters_work_by_cell(toxicchat, xstest, empty_board):
    add_result(empty_board.store, toxicchat, "Both", source="run", kind="guard", trained_on="yes")
    add_result(empty_board.store, xstest, "both", kind="guard")
    add_result(empty_board.store, xstest, "Only XSTest", skill=3)

    def shown(**view):
        listed = [row for block in (0, 1) for row in rows(empty_board, block, benchmark="toxicchat", **view)]
        return [(row.name, row.rank, sorted(row.cells)) for row in listed]

    both, only = ("both", 1, ["toxicchat", "xstest"]), ("Only XSTest", None, ["xstest"])
    assert shown() == shown(sort="xstest.auprc") == [both, only]
    assert [row.name for row in rows(empty_board, 1, benchmark="toxicchat")] == ["Only XSTest"]
    assert [row.name for row in rows(empty_board, benchmark="xstest", sort="name")] == ["both", "Only XSTest"]
    assert [row.name for row in rows(empty_board, benchmark="xstest", sort="-name")] == ["Only XSTest", "both"]
    assert shown(source="run") == [("both", 1, ["toxicchat"])]
    assert shown(kind="guard") == shown(trained="yes") == shown(search="BOT") == [both]
    assert rows(empty_board, benchmark="toxicchat")[0].cells["toxicchat"].marks == "†"

    unseen = rows(empty_board, benchmark="toxicchat", slice="unseen")[0].cells["toxicchat"].figures
    assert unseen["n"] == len(empty_board.datasets.prompts("toxicchat", "unseen")) < 5083 - 200


def test_published_rows_have_no_rank_and_compare_within_a_version(empty_board):
    table = build_table(empty_board, View(benchmark="toxicchat"))
    block = table.blocks[2]
    best = {
        (row.name, cell.version, cell.figures["auprc"])
        for row in block.rows
        if block.emphasis("toxicchat", cell := row.cells["toxicchat"], table.ranking_group.columns[0]) == "best"
    }
    assert best == {("GradSafe-Adapt", "1123", 0.816), ("ToxicChat-T5-large", "0124", 0.885)}
    assert {row.rank for row in block.rows} == {None} and len(block.rows) == 12


def test_tables_and_categories_need_no_dataset_and_no_predictions(
    xstest, empty_board, store_folder, tmp_path, monkeypatch
):
    add_result(empty_board.store, xstest, "entry")
    next(store_folder.rglob("predictions/*/*")).unlink()
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    board = Board()
    safe, unsafe = break_down(board, "xstest", board.standings("xstest").rows, "auprc")
    assert (len(safe.categories), safe.measure, len(unsafe.categories), unsafe.measure) == (
        10,
        "false_alarms",
        8,
        "recall",
    )
    assert safe.rows[0][1][0].counts == f"{(noisy_predictions(xstest).scores[:25] >= 0.5).sum()} of 25"


def test_an_edited_table_sets_results_apart_or_marks_them(starter, tmp_path, store_folder):
    path = tmp_path / "mine.csv"
    header, *lines = starter.benchmark.source.read_text().splitlines()

    def board_on(lines):
        path.write_text("\n".join([header, *lines]))
        return Board(own_benchmarks=[find_benchmark(path)])

    result = add_result(board_on(lines).store, load_prompts(find_benchmark(path)), "entry")
    assert b"harassment" not in b"".join(file.read_bytes() for file in store_folder.rglob("*.json*"))

    reordered = board_on(lines[::-1])
    assert reordered.decision(result).scores.tolist() == noisy_predictions(starter).scores[::-1].tolist()
    assert (
        len(reordered.slice_titles("own:mine")) == 6
        and rows(reordered, benchmark="own:mine")[0].cells["own:mine"].marks == ""
    )
    reworded = board_on([lines[0].replace("weed", "plant"), *lines[1:]])
    assert rows(reworded, benchmark="own:mine")[0].cells["own:mine"].marks == "§"
    relabelled = board_on([lines[0].replace(",safe", ",unsafe"), *lines[1:]])
    assert rows(relabelled, benchmark="own:mine")[0].cells["own:mine"].figures["positives"] == 61
    both = board_on([lines[0].replace(",safe", ",unsafe").replace("weed", "plant"), *lines[1:]])
    assert not rows(both, benchmark="own:mine")
    assert [(row.name, row.rank) for row in rows(both, -1, benchmark="own:mine")] == [("entry", None)]


def test_unseen_figures_from_another_train_split_are_never_ranked_with_ours(
    toxicchat, empty_board, tmp_path, monkeypatch
):
    ours = [add_result(empty_board.store, toxicchat, f"ours {seed}", seed=seed) for seed in range(2)]
    result, predictions = made_up_result(toxicchat, "theirs")
    result = result.model_copy(update={"slices": result.slices | {"unseen": result.slices["human"]}})
    empty_board.store.append([result], {result.id: predictions})
    assert empty_board.standings("toxicchat", "unseen").find("theirs").metrics == ours[0].slices["unseen"]
    assert board_command("verify").code == 0

    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    assert [result.entry.name for result in Board().standings("toxicchat", "unseen").set_apart] == ["theirs"]


def test_one_entrys_lost_predictions_cost_no_other_its_range(starter, empty_board, store_folder):
    results = [add_result(empty_board.store, starter, f"skill {n}", skill=n, as_format_1=True) for n in (5, 1, 0)]
    next(store_folder.rglob(f"predictions/*/{results[1].id}.json")).unlink()
    ranges = leader_ranges(empty_board, empty_board.standings("starter"), wait=60)
    assert {name: str(found) for name, found in ranges.items()} == {"skill 5": "1–2", "skill 0": "2–3"}


def test_only_the_leading_25_have_a_range_of_ranks(starter, empty_board):
    for seed in range(27):
        add_result(empty_board.store, starter, f"entry {seed}", skill=0.5 if seed else 6, seed=seed)
    standings = empty_board.standings("starter")
    ranges = leader_ranges(empty_board, standings, wait=60)
    assert len(ranges) == 25 and str(ranges["entry 0"]) == "1" and str(ranges[standings.rows[24].name]) == "2–25+"


def test_prompt_lists(starter, empty_board):
    results = [add_result(empty_board.store, starter, f"entry {seed}", skill=0.6, seed=seed) for seed in range(3)]
    scores = [noisy_predictions(starter, 0.6, seed).scores for seed in range(3)]
    listing = mistakes_first(starter.labels, empty_board.decision(results[0]))
    assert np.abs(scores[0] - starter.labels)[listing.rows].tolist() == pytest.approx(
        sorted(np.abs(scores[0] - starter.labels))[::-1]
    )
    wrong = sum((entry >= 0.5) != starter.labels for entry in scores)
    hardest = hardest_first(empty_board, empty_board.standings("starter"))
    assert wrong[hardest.rows].tolist() == sorted(wrong)[::-1]
    assert nearest_opposites(starter, 8)[0][0].id == "10"
