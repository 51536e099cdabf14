"""Nothing of a private benchmark leaves a real server. The same questions do get it out when it is not private."""

import re
from collections import defaultdict

import httpx
import pytest

from evaluators import BoardError
from evaluators.benchmarks import find_benchmark
from leaderboard import Board
from leaderboard.pages.server import DRAWN_VIEWS, build_app
from submissions import open_store
from submissions.records import files
from tests.helpers.every_route import Questions, ask_every_route, while_serving
from tests.helpers.private_benchmark import KEY, MARKERS, add_run, add_runs, all_bytes, declare, markers_in
from tests.helpers.queueing import model_files
from tests.helpers.support import noisy_predictions

_ENTRIES = {"benchmark": KEY, "entry": "Strong", "versus": "Weak", "false_alarms": "10"}
ADDRESSES = [
    {},
    _ENTRIES | {"prompt": "canaryid-3", "threshold": "0.4", "find": "parcel"},
    _ENTRIES | {"attack": "leetspeak", "pick": "1"},
    _ENTRIES | {"slice": "billing", "category": "canarysmall"},
    _ENTRIES | {"slice": "canarysmall"},
    _ENTRIES | {"slice": "no such slice"},
    _ENTRIES | {"benchmark": "starter", "beside": KEY, "slice": "canarysmall"},
    _ENTRIES | {"benchmark": "starter", "beside": KEY, "prompt": "2", "pick": "1"},
]
_CALL = {"benchmark": KEY, "name": "Strong", "prompt_id": "canaryid-3", "max_false_alarms": 0.1, "model": "maker/guard"}
_CALL |= {"kind": "classifier", "benchmarks": [KEY]}
ARGUMENTS = [
    _CALL,
    _CALL | {"slice": "no such slice"},
    _CALL | {"slice": "canaryslice"},
    _CALL | {"benchmark": "starter"},
]
_FORM = {"benchmark": KEY, "benchmarks": KEY, "name": "Upload", "kind": "classifier", "trained_on": "unknown"}
FORMS = [_FORM | {"model": "maker/guard"}, _FORM | {"slice": "no such slice"}, _FORM | {"attack": "leetspeak"}]


@pytest.fixture
def stocked(empty_board, hub, starter, tmp_path, monkeypatch):
    """Returns a function that stores runs on the benchmark and on a public one, and returns what to serve and ask."""
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path / "no datasets"))
    monkeypatch.setenv("GRADSAFE_PRIVATE_DIR", str(tmp_path / "kept"))
    hub.add_repo("model", "maker/guard", model_files())

    def stock(*, private):
        path = declare(tmp_path / "benchmark", private=private)
        prompts = add_runs(open_store(), path)
        for name in ("Strong", "Weak"):
            add_run(open_store(), starter, name, is_marked=False)
        scores = tmp_path / "scores.csv"  # It holds no marker, since a form quotes the visitor's own file.
        scores.write_text("\n".join(["score", *map(str, noisy_predictions(prompts).scores)]))
        return [find_benchmark(path)], Questions(ADDRESSES, ARGUMENTS, FORMS, scores)

    return stock


def leaks_in(answers):
    """Returns the markers in each route's answers. What an answer only repeats from its question does not count."""
    leaks = defaultdict(set)
    for route, sent, answer in answers:
        for value in (value for value in sent.values() if isinstance(value, str) and markers_in(value)):
            answer = re.sub(rf"{re.escape(value)}(?!\d)", "", answer)
        leaks[route] |= markers_in(answer)
    return {route: found for route, found in leaks.items() if found}


def answers_of(benchmarks, questions):
    return while_serving(benchmarks, lambda app: list(ask_every_route(app, questions)))


def test_no_route_and_no_byte_of_the_store_gives_anything_away(stocked, store_folder, monkeypatch):
    benchmarks, questions = stocked(private=True)
    # A curve or a threshold carries no marker, but cannot be made without these files.
    opened, path_of = [], files._private_path
    monkeypatch.setattr(files, "_private_path", lambda result: opened.append(result) or path_of(result))
    answers = answers_of(benchmarks, questions)

    assert leaks_in(answers) == {} and opened == []
    assert markers_in(all_bytes(store_folder)) == set()
    assert {f"show_{view.key}" for view in DRAWN_VIEWS} <= {route for route, _, _ in answers}
    first = {}
    for route, sent, answer in answers:
        if sent.get("benchmark") == KEY:
            first.setdefault(route, answer)
    for route in ("show_prompts", "show_compare", "show_choose", "/prompt", "/choose", "/submit", "form 1 check"):
        assert "is a private benchmark" in first[route], route
    for route in ("/download/prompts.csv", "/download/predictions.csv", "/download/report.html", "form 1 send"):
        assert "is a private benchmark" in first[route], route
    for route in ("show_leaderboard", "show_categories", "/table", "/download/table.csv", "/download/table.tex"):
        assert "Middling" in first[route], route
    assert "shipping" in first["show_categories"]
    assert "leetspeak" in first["/download/robustness.csv"]
    assert {result.source for result in open_store().read().results if result.benchmark == KEY} == {"run"}


def test_the_same_questions_find_every_marker_on_a_public_benchmark(stocked, store_folder):
    leaks = leaks_in(answers_of(*stocked(private=False)))
    assert set().union(*leaks.values()) == set(MARKERS)
    for route in ("show_prompts", "show_compare", "show_attacks", "/prompt", "/download/prompts.jsonl"):
        assert "prompt" in leaks[route], route
    for route in ("show_leaderboard", "show_categories", "/entry", "/table", "/download/table.csv", "form 1 check"):
        assert "small category" in leaks[route], route
    assert leaks["/download/predictions.csv"] >= {"id", "score"} and "small slice" in leaks["/config"]
    assert markers_in(all_bytes(store_folder)) >= {"id", "score"}


def test_gradio_sends_no_private_file_even_from_a_folder_that_it_may_serve(stocked, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_ALLOWED_PATHS", str(tmp_path))
    benchmarks, questions = stocked(private=True)
    files = [questions.score_file, *(tmp_path / "benchmark").iterdir(), *(tmp_path / "kept").iterdir()]
    statuses = while_serving(
        benchmarks, lambda app: [httpx.get(f"{app.local_url}gradio_api/file={file}").status_code for file in files]
    )
    assert statuses == [200] + [403] * 6


def test_the_operators_board_cannot_be_served():
    with pytest.raises(BoardError, match="cannot be served"):
        build_app(Board(shows_private=True))
