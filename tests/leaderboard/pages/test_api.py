"""The real `gradio_client` against a real server."""

import inspect
import sys

import gradio as gr
import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from leaderboard.hosting.deployment import plan_deployment
from leaderboard.pages.api import add_api
from leaderboard.trying.trials import Trials
from submissions import open_store
from tests.helpers.queueing import model_files
from tests.helpers.serving import serving
from tests.helpers.stand_in_hub import ALICE_TOKEN, BOB_TOKEN, OPERATOR_TOKEN
from tests.helpers.support import SPACE, noisy_predictions, write_scores


def submit(client, file, name="Mine"):
    return client.predict(file=handle_file(file), benchmark="starter", name=name, api_name="/submit")


def test_a_local_board_needs_no_account_and_no_network(starter, tmp_path):
    offline = {
        "GRADSAFE_DATA_DIR": None,
        "HF_HUB_OFFLINE": 1,
        "GRADSAFE_CACHE_DIR": tmp_path / "cache",
        "HF_HOME": tmp_path,
    }
    with serving(command=(sys.executable, "app.py"), **offline) as server:
        client = Client(server.url, verbose=False)
        endpoints = client.view_api(return_format="dict")["named_endpoints"]
        assert set(endpoints) == {
            "/table",
            "/entry",
            "/prompt",
            "/choose",
            "/try",
            "/submit",
            "/submit_judge",
            "/withdraw",
            "/cancel",
        }
        assert all(endpoint["description"] for endpoint in endpoints.values())

        stored = submit(client, write_scores(tmp_path / "scores.csv", starter))
        (row,) = client.predict(benchmark="starter", source="uploaded", api_name="/table")
        assert (row["name"], row["auprc"], row["threshold"]) == ("Mine", stored["auprc"], 0.5)
        assert client.predict(name="mine", api_name="/entry")["results"]["starter"]["rank"] == row["rank"]
        prompt = client.predict(benchmark="starter", prompt_id="2", api_name="/prompt")
        (verdict,) = (item for item in prompt["detectors"] if item["detector"] == "Mine")
        assert (prompt["text"], verdict["score"]) == (starter.texts[1], noisy_predictions(starter).scores[1])

        assert client.predict(benchmark="xstest", source="imported", api_name="/table")[0]["rank"] == 1
        with pytest.raises(AppError, match="GRADSAFE_DATA_DIR"):
            client.predict(benchmark="xstest", prompt_id="1", api_name="/prompt")
        with pytest.raises(AppError, match="There is no benchmark"):
            client.predict(benchmark=str(starter.benchmark.source), prompt_id="1", api_name="/prompt")
        assert "Traceback" not in server.log.read_text()


def test_a_deployed_space_checks_who_writes(hub, starter, tmp_path):
    for path, content in plan_deployment("operator/board", "operator/results").files.items():
        (tmp_path / "space" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "space" / path).write_bytes(content)
    scores, store = write_scores(tmp_path / "scores.csv", starter), "hf://datasets/operator/results"
    environment = SPACE | hub.environment(tmp_path) | {"GRADSAFE_STORE": store, "GRADSAFE_DAILY_QUOTA": 1}
    with serving(command=(sys.executable, tmp_path / "space/app.py"), **environment) as server:
        nobody, forger, alice, bob = (
            Client(server.url, verbose=False, oauth_token=token)
            for token in (None, "hf_forged", ALICE_TOKEN, BOB_TOKEN)
        )
        submit(alice, scores)
        for attempt, cause in [
            (lambda: submit(nobody, scores), "Sign in"),
            (lambda: submit(forger, scores), "does not know that token"),
            (lambda: submit(bob, scores), "belongs to @alice"),
            (lambda: submit(alice, scores, "Second"), "daily quota"),
            (lambda: bob.predict(name="Mine", api_name="/withdraw"), "Only the owner"),
            (
                lambda: nobody.predict(model="a/b", kind="judge", benchmarks=["starter"], api_name="/submit_judge"),
                "Sign in",
            ),
        ]:
            with pytest.raises(AppError, match=cause):
                attempt()
        assert nobody.predict(name="Mine", api_name="/entry")["owner"] == "@alice"
        assert alice.predict(name="Mine", api_name="/withdraw")
        shown = httpx.get(server.url).text + server.log.read_text()
    assert [record.type for record in open_store(store).read().records] == ["result", "withdrawal"]
    stored = b"".join(hub.repos["dataset", "operator/results"].files.values()).decode()
    assert not any(token in shown + stored for token in (OPERATOR_TOKEN, ALICE_TOKEN, "hf_forged"))


def test_a_space_without_a_lasting_store_says_why_it_takes_nothing(hub, starter, tmp_path, store_folder):
    with serving(**SPACE | hub.environment(tmp_path)) as server, pytest.raises(AppError, match="no lasting store"):
        submit(
            Client(server.url, verbose=False, oauth_token=ALICE_TOKEN), write_scores(tmp_path / "scores.csv", starter)
        )
    assert not store_folder.exists()


def test_every_badly_typed_argument_gets_an_error_that_names_it(empty_board, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    (tmp_path / "scores.csv").touch()
    with gr.Blocks() as app:
        add_api(empty_board, Trials(empty_board))
    assert len(app.fns) == 9
    for endpoint in (each.fn for each in app.fns.values()):
        parameters = inspect.signature(endpoint).parameters
        required = {name for name, each in parameters.items() if each.default is each.empty}
        sound = {name: "1" if name in required else None for name in parameters}
        sound |= {"file": {"path": str(tmp_path / "scores.csv")}} if "file" in sound else {}
        for name in parameters.keys() - {"profile", "token", "request"}:
            for value in [{"a": 1}, [["a"]], "\ud800", *([None] if name in required else [])]:
                with pytest.raises(gr.Error, match=f"{name}.* must be"):
                    endpoint(*(sound | {name: value}).values())


def test_a_client_gets_those_errors_and_may_send_what_is_not_in_doubt(hub, starter, tmp_path):
    hub.add_repo("model", "maker/guard", model_files())
    scores = write_scores(tmp_path / "scores.csv", starter)
    with serving("--no-worker", **hub.environment(tmp_path)) as server:
        client = Client(server.url, verbose=False)

        def submit_with(**changes):
            arguments = {"file": handle_file(scores), "benchmark": "starter", "name": "Mine"} | changes
            return client.predict(api_name="/submit", **arguments)

        mistakes = [("threshold", value) for value in ("abc", True, "inf", 10**400)]
        mistakes += [("name", ["Mine"]), ("file", str(scores)), ("ignore_extra", "perhaps")]
        for name, value in mistakes:
            with pytest.raises(AppError, match=f"{name}.* must be"):
                submit_with(**{name: value})
        with pytest.raises(AppError, match="The name is not valid: it cannot be blank"):
            submit_with(name=None)
        with pytest.raises(AppError, match="or else a suite"):
            submit_with(suite="guards")
        with pytest.raises(AppError, match="does not have this file"):
            submit_with(file={"path": str(scores)})
        assert not open_store().read().records

        assert client.predict("starter", 2, api_name="/prompt")["text"] == starter.texts[1]
        assert submit_with(threshold="0.25", link=None, ignore_extra="false")["threshold"] == 0.25
        (job,) = client.predict("maker/guard", "classifier", "starter", name="Mine", api_name="/submit_judge")
        assert job["place"] == 1 and client.predict("Mine", api_name="/cancel") == [job["id"]]
        assert "Traceback" not in server.log.read_text()
