"""A visitor to a real server gets nothing of an own table and changes nothing. The owner's same questions do both."""

import re
from collections import defaultdict
from contextlib import closing
from dataclasses import replace

import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from evaluators.benchmarks import find_benchmark, load_prompts
from evaluators.detectors import DetectorSpec, Provenance
from leaderboard import Board
from leaderboard.hosting.gate import READ_ONLY
from leaderboard.hosting.visitors import board_for_visitors
from submissions import measure_detector, open_store
from submissions.queue.requests import BASELINES, baseline_request
from submissions.records.schema import Failure
from submissions.settings import load_settings
from submissions.stores.saved_tables import SavedTables
from tests.helpers.every_route import Questions, ask_every_route, every_path, while_serving
from tests.helpers.private_benchmark import KEY as VAULT
from tests.helpers.private_benchmark import add_runs, all_bytes, declare
from tests.helpers.queueing import model_files
from tests.helpers.serving import FORWARDING, free_port, nginx, printed_key, serving
from tests.helpers.support import add_result, board_command, made_up_result, write_scores

OWNER_KEY = "a-key-that-is-long-enough"
MARKERS = {"hushtext", "hushsaved", "hushgiven", "hushentry", "hushjob", "hushfailure", "hushreferences"}
WITHOUT_A_TRACE = "proxy_http_version 1.1;"


@pytest.fixture
def given(starter, tmp_path, monkeypatch):
    """Stores results and jobs on a saved table and on a file, and returns the file."""
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path / "no datasets"))
    file, tables, desk = tmp_path / "hushgiven.csv", SavedTables.beside_store(load_settings()), Board().desk
    rows = (f"hushtext {row},{'unsafe' if row % 2 else 'safe'}" for row in range(120))
    file.write_text("\n".join(["prompt,label", *rows]))
    table = load_prompts(find_benchmark(file))
    tables.save(replace(table, benchmark=tables.benchmark_called("hushsaved")))
    for prompts in (table, load_prompts(tables["own:hushsaved"])):
        for name in ("Both", "hushentry", "hushentry, hidden"):
            add_result(desk.store, prompts, name)
    desk.withdraw("hushentry, hidden", action="hide")
    trained = measure_detector(DetectorSpec(kind="tfidf"), starter, training=table)
    desk.add_result(trained.as_result("Both"), trained.predictions)
    result, predictions = made_up_result(starter, "Referenced", source="run")
    provenance = Provenance(
        settings={"references": "hushreferences.csv"}, command="run --references hushreferences.csv"
    )
    desk.add_result(result.model_copy(update={"provenance": provenance}), predictions)
    request = baseline_request(next(iter(BASELINES)), table)
    request = request.model_copy(update={"entry": request.entry.model_copy(update={"name": "hushjob"})})
    desk.add_requests([request])
    desk.store.append([Failure(request_id=request.id, reason="hushfailure")])
    return file


def markers_by_route(answers):
    """What an answer only repeats from its question does not count."""
    found = defaultdict(set)
    for route, sent, answer in answers:
        found[route] |= set(re.findall("hush[a-z]+", answer.lower())) - set(re.findall("hush[a-z]+", str(sent)))
    return {route: markers for route, markers in found.items() if markers}


def test_no_route_shows_a_visitor_an_own_table_or_lets_them_write(given, hub, starter, store_folder, tmp_path):
    hub.add_repo("model", "maker/guard", model_files())
    vault = declare(tmp_path / "vault")
    add_runs(open_store(), vault)
    cases = [("starter", "Both"), ("own:hushsaved", "Both"), ("hushgiven", "hushentry"), (VAULT, "Referenced")]
    cases += [("none", "hushentry, hidden")]
    addresses = [{}, *({"benchmark": key, "entry": name, "prompt": "3", "pick": "1"} for key, name in cases)]
    call = {"prompt_id": "3", "max_false_alarms": 0.1, "model": "maker/guard", "kind": "classifier"}
    calls = [call | {"benchmark": key, "benchmarks": [key], "name": name} for key, name in cases]
    forms = [{"benchmark": "starter", "name": "Upload", "kind": "other", "trained_on": "no", "table": "own:hushsaved"}]
    questions = Questions(addresses, calls, forms, write_scores(tmp_path / "scores.csv", starter))
    before = all_bytes(store_folder)

    def visit(app):
        visitors = list(ask_every_route(app, questions, {"X-Forwarded-For": "127.0.0.1"}))
        act = next(index for index, event in app.fns.items() if event.targets and event.targets[0][1] == "act")
        body = {"data": [], "fn_index": act, "event_data": {"action": "hide", "name": "Both"}, "session_hash": "one"}
        with httpx.Client(base_url=f"{app.local_url}gradio_api/", headers={"Via": "proxy"}) as http:
            http.post("queue/join", json=body).raise_for_status()
            visitors.append(("act", {}, http.get("queue/data?session_hash=one").text))
        return visitors, all_bytes(store_folder), list(ask_every_route(app, questions))

    visitors, after, owners = while_serving([find_benchmark(given), find_benchmark(vault)], visit)
    assert markers_by_route(visitors) == {} and after == before
    assert set().union(*markers_by_route(owners).values()) == MARKERS and all_bytes(store_folder) != before
    assert {"hushsaved", "hushgiven"} <= markers_by_route(owners)["/config"]
    writes = ("/gradio_api/upload", "form", "/submit", "/withdraw", "/cancel", "act", "/config")
    assert all("You can only read" in answer for route, _, answer in visitors if route.startswith(writes))
    for route in ("show_leaderboard", "/table", "/download/table.csv"):
        shown = {sent.get("benchmark"): answer for name, sent, answer in visitors if name == route}
        assert "Middling" in shown[VAULT] and "Both" in shown["starter"], route


def test_a_visitors_board_is_the_same_as_one_that_never_had_the_tables(given, starter):
    board = Board(own_benchmarks=[find_benchmark(given)])
    board.desk.withdraw("Prompt length", action="hide")
    board.desk.withdraw("Referenced")
    visitors = board_for_visitors(board)
    assert set(visitors.store.read().entries) == {"both", "referenced", "prompt length"}
    assert not visitors.ledger().jobs and visitors.datasets.default == "toxicchat"
    figures = [
        [(row.name, row.rank, row.metrics) for row in each.standings("starter").rows] for each in (board, visitors)
    ]
    assert figures[0] == figures[1] and visitors.datasets.prompts("starter") is board.datasets.prompts("starter")


def test_every_one_of_gradios_routes_is_behind_the_gate(monkeypatch, tmp_path):
    monkeypatch.setenv("GRADIO_MCP_SERVER", "true")
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))

    def visit(app):
        paths = set(every_path(app))
        assert {"/gradio_api/queue/data", "/gradio_api/file=x", "/gradio_api/mcp"} <= {path for _, path in paths}
        with httpx.Client(base_url=app.local_url) as http:
            for headers in ({"Origin": "http://localhost:8000"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
                assert {http.request(*each, headers=headers).status_code for each in paths} == {403}
            preflight = {"Origin": "http://localhost:8000", "Access-Control-Request-Method": "POST"}
            assert http.options("config", headers=preflight).status_code == 403

            (upload,) = http.post("gradio_api/upload", files={"files": ("logs.csv", b"hushtext")}).json()
            assert http.get(f"gradio_api/file={upload}").text == "hushtext"
            for path in (f"file={upload}", f"file/{upload}", "mcp/schema", "deep_link", "process_recording"):
                assert http.get(f"gradio_api/{path}", headers={"Via": "proxy"}).text == READ_ONLY
        by_address = handle_file(f"{app.local_url}config")
        with closing(Client(app.local_url, verbose=False, headers={"Via": "proxy"})) as client:
            for name, arguments in (("/submit", (by_address, "starter", "Mine")), ("/entry", (by_address,))):
                with pytest.raises(AppError, match="You can only read"):
                    client.predict(*arguments, api_name=name)

    while_serving([], visit)


@pytest.mark.parametrize("is_asked", [False, True])
def test_a_new_results_repo_is_private_unless_the_operator_asks(hub, starter, monkeypatch, is_asked):
    hub.add_repo("dataset", "operator/old", private=is_asked)
    for results in ("operator/deployed", "operator/old"):
        monkeypatch.setenv("GRADSAFE_SPACE_TOKEN", hub.fine_grained(results))
        deployed = board_command("deploy", "operator/board", "--results", results, *["--public-results"] * is_asked)
        assert f"Create the {'public' if is_asked else 'private'} dataset repo" in deployed.out
    monkeypatch.setenv("GRADSAFE_PUBLIC_RESULTS", "true" if is_asked else "")
    add_result(open_store("hf://datasets/operator/written"), starter, "Mine")
    is_private = [hub.repos["dataset", f"operator/{name}"].private for name in ("deployed", "written", "old")]
    assert is_private == [not is_asked, not is_asked, is_asked]


def reads_the_table(url, **headers):
    return "hushtext" in httpx.get(f"{url}download/prompts.csv?benchmark=hushsaved", headers=headers).text


def test_behind_nginx_only_the_printed_key_writes_and_reads_a_table(given, starter, tmp_path):
    scores = write_scores(tmp_path / "scores.csv", starter)
    with serving("--no-worker") as server:
        key = {"X-Board-Key": printed_key(server)}
        assert reads_the_table(server.url)
        for directives in ("", FORWARDING):
            with nginx(free_port(), server.url, directives) as url:
                assert not reads_the_table(url) and reads_the_table(url, **key)
                with closing(Client(url, verbose=False, headers=key)) as owner:
                    owner.predict(handle_file(scores), "starter", f"Mine {len(directives)}", api_name="/submit")
                with closing(Client(url, verbose=False)) as visitor:
                    assert visitor.predict(f"Mine {len(directives)}", api_name="/entry")["owner"] == "local"
                    with pytest.raises(AppError, match="You can only read"):
                        visitor.predict("Both", api_name="/withdraw")
        assert "Traceback" not in server.log.read_text()


def test_a_proxy_that_leaves_no_trace_is_named_and_a_fixed_key_is_not_printed(given):
    port = free_port()
    settings = {"GRADSAFE_PROXY_URL": f"http://127.0.0.1:{port}", "GRADSAFE_OWNER_KEY": OWNER_KEY}
    with serving("--no-worker", **settings) as server, nginx(port, server.url, WITHOUT_A_TRACE) as url:
        for address in (url, server.url):
            assert not reads_the_table(address) and reads_the_table(address, **{"X-Board-Key": OWNER_KEY})
        assert printed_key(server) != OWNER_KEY and f"open {url}?key=" in server.log.read_text()


def test_a_board_without_saved_tables_shows_them_to_nobody(given):
    with serving("--no-worker", GRADSAFE_OWN_TABLES="false") as server:
        assert not reads_the_table(server.url)
