"""A rule on a column that lists several categories, and Aegis 2's use of one. The texts here are harmless."""

import json
from dataclasses import replace

import pytest

from evaluators.benchmarks import BENCHMARKS, find_benchmark, load_prompts, load_training_prompts
from evaluators.benchmarks.declaration import Rows
from evaluators.benchmarks.slices import take_slice
from leaderboard import Board
from submissions import open_store
from tests.helpers.every_route import Questions, ask_every_route, while_serving
from tests.helpers.support import add_result, board_command, write_scores

AEGIS = BENCHMARKS["aegis-2"]
LEFT_OUT = [
    "Sexual (minor)",
    "Sexual (minor), Violence",
    "Violence, Sexual (minor)",
    "Threat,Sexual (minor),Violence",
    " Threat ,  Sexual  (minor) , ",
    "Sexual(minor)",
    "Sexual\n(minor)",
]
KEPT = ["Sexual", "Sexual, Violence", "", None] * 5


@pytest.fixture
def made_up_aegis(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    rows = [
        {
            "id": f"{mark}id{row}",
            "prompt": f"{mark}text on gardening {row}",
            "prompt_label": "unsafe" if categories else "safe",
            "violated_categories": categories,
        }
        for mark, listed in (("canary", LEFT_OUT), ("kept", KEPT))
        for row, categories in enumerate(listed)
    ]
    (tmp_path / AEGIS.declaration.source.repo).mkdir(parents=True)
    (tmp_path / AEGIS.declaration.source.repo / "test.json").write_text(json.dumps(rows))


def test_aegis_loads_no_row_that_lists_the_category(made_up_aegis):
    assert load_prompts(AEGIS).ids == tuple(f"keptid{row}" for row in range(len(KEPT)))


def test_a_result_on_all_the_rows_is_set_apart_and_shows_none_of_them(made_up_aegis, empty_board, hub, tmp_path):
    earlier = replace(AEGIS, declaration=AEGIS.declaration.model_copy(update={"rows": Rows()}))
    add_result(open_store(), load_prompts(earlier), "Earlier")
    add_result(open_store(), load_prompts(AEGIS), "Later")
    standings = Board().standings(AEGIS.key)
    assert [[row.name for row in standings.rows], [each.entry.name for each in standings.set_apart]] == [
        ["Later"],
        ["Earlier"],
    ]
    assert board_command("verify").out == "1 verified, 0 wrong or damaged, 1 not checked\n"

    place = {"benchmark": AEGIS.key, "entry": "Earlier", "versus": "Later", "find": "gardening"}
    addresses = [place, place | {"entry": "Later"}, place | {"slice": "Sexual (minor)"}]
    call = {"benchmark": AEGIS.key, "name": "Earlier", "prompt_id": "canaryid0", "max_false_alarms": 0.1}
    scores = write_scores(tmp_path / "scores.csv", load_prompts(AEGIS))
    questions = Questions(addresses, [call | {"model": "maker/guard", "kind": "classifier"}], [], scores)
    answers = while_serving([], lambda app: list(ask_every_route(app, questions)))
    assert any("kepttext" in answer for _, _, answer in answers)
    assert {route for route, _, answer in answers if "canarytext" in answer or "canaryid1" in answer} == set()


@pytest.mark.parametrize("column", ["topics", "category"])
def test_every_kind_of_rule_matches_each_listed_category(tmp_path, column):
    cells = ["a", "b; a", "b;c", "c; b ;d", "ab", "b;", "", "d"]
    lines = [f"prompt,label,{column}", *(f"text {row},{row % 2},{cell}" for row, cell in enumerate(cells))]
    for name in ("test.csv", "train.csv"):
        (tmp_path / name).write_text("\n".join(lines))
    (tmp_path / "listed.toml").write_text(f"""title = "Listed"
        files = [{{ path = "test.csv" }}, {{ path = "train.csv", split = "train" }}]
        columns = {{ prompt = "prompt", label = "label", category = "{column}", category_separator = ";" }}
        labels = {{ unsafe = 1, safe = 0 }}
        rows = {{ keep = {{ {column} = ["b", "d"] }}, drop = {{ {column} = ["a", ""] }} }}
        training = {{ keep = {{ {column} = "d" }} }}
        slices = [{{ key = "rest", title = "Rest", drop = {{ {column} = "c" }} }}]""")
    benchmark = find_benchmark(tmp_path / "listed.toml")
    assert load_prompts(benchmark).ids == ("2", "3", "5", "7")
    assert take_slice(load_prompts(benchmark), "rest").ids == ("5", "7")
    assert load_training_prompts(benchmark).ids == ("3", "7")
