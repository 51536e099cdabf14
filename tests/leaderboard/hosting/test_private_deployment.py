"""`deploy -b`, with the real Hub client against the stand-in, and the Space that it writes."""

import sys
from functools import partial

import httpx
import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError

from evaluators import BoardError
from evaluators.benchmarks import find_benchmark, load_prompts
from leaderboard.hosting.deployment import plan_deployment
from submissions import open_store
from tests.helpers.every_route import once_loaded, while_serving
from tests.helpers.private_benchmark import KEY, add_runs, declare, markers_in, table
from tests.helpers.serving import serving, wait_for
from tests.helpers.stand_in_hub import ALICE_TOKEN
from tests.helpers.support import ROOT, SPACE, board_command

DATASET = "operator/vault"
BROKEN = b"id,text,kind,topic\ncanaryid-1,a,canarytext,a\n"


@pytest.fixture(autouse=True)
def own_cache_and_token(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADSAFE_SPACE_TOKEN", hub.fine_grained("operator/results", DATASET))
    monkeypatch.setenv("GRADSAFE_CACHE_DIR", str(tmp_path / "cache"))


def deploy(*declarations, results="operator/results"):
    options = [word for each in declarations for word in ("-b", each)]
    return board_command("deploy", "operator/board", "--results", results, *options)


def public_bytes(hub):
    """Every path and file in every commit of the Space and the results, and the Space's variables."""
    repos = [hub.repos["space", "operator/board"], hub.repos["dataset", "operator/results"]]
    files = {file for repo in repos for commit in repo.commits.values() for file in commit.items()}
    return b"\n".join([repr(repos[0].variables).encode(), *(path.encode() + content for path, content in files)])


def running_space(hub, folder):
    """Starts the deployed files with nothing but the variables and secrets that were deployed with them."""
    space = hub.repos["space", "operator/board"]
    for path, content in space.files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    disk = {"GRADSAFE_CACHE_DIR": folder / "cache", "GRADSAFE_PRIVATE_DIR": folder / "kept", "GRADSAFE_DATA_DIR": None}
    environment = SPACE | hub.environment(folder / "home") | space.variables | space.secrets | disk
    return serving(command=(sys.executable, folder / "app.py"), **environment)


@pytest.mark.parametrize(
    ("declared", "repo", "cause"),
    [
        ({}, {"private": False}, "is public"),
        ({}, {"private": False, "gated": True}, "is public"),
        ({}, {"files": {"vault.csv": BROKEN}}, "[labels] does not list"),
        ({"hub": "operator/absent"}, {}, "no dataset"),
        ({"hub": None}, {}, "Put them in a private Hub dataset"),
        ({"private": False}, {}, "Declare it with private = true"),
        ({"hub": "operator/results"}, {}, "a repo of their own"),
    ],
)
def test_what_would_not_stay_private_or_would_not_load_is_not_deployed(hub, tmp_path, declared, repo, cause):
    hub.add_repo("dataset", DATASET, **{"files": {"vault.csv": table()}, "private": True} | repo)
    refused = deploy(declare(tmp_path, **{"hub": DATASET} | declared))
    assert refused.code == 2 and cause in refused.err and list(hub.repos) == [("dataset", DATASET)]


def test_the_spaces_own_token_must_be_able_to_read_the_dataset(hub, tmp_path, monkeypatch):
    hub.add_repo("dataset", DATASET, {"vault.csv": table()}, private=True)
    monkeypatch.setenv("GRADSAFE_SPACE_TOKEN", hub.fine_grained("operator/results"))
    assert "that the Space's token may read" in deploy(declare(tmp_path, hub=DATASET)).err


def test_a_visitors_model_is_ranked_on_a_space_and_nothing_leaks(hub, tiny_classifier, tmp_path):
    hub.add_repo("dataset", DATASET, {"vault.csv": table()}, private=True)
    hub.add_repo("model", "maker/guard", tiny_classifier)
    assert deploy(declare(tmp_path, hub=DATASET, visitor_runs=1)).code == 0
    with running_space(hub, tmp_path / "space") as server:
        alice = Client(server.url, oauth_token=ALICE_TOKEN, verbose=False)
        form = {"model": "maker/guard", "kind": "classifier", "name": "Mood"}
        (job,) = alice.predict(**form, benchmarks=[KEY], api_name="/submit_judge")
        store = open_store("hf://datasets/operator/results")
        wait_for(lambda: not store.read().jobs[job["id"]].is_open, 400)
        (row,) = wait_for(lambda: alice.predict(benchmark=KEY, api_name="/table"))
        assert (row["name"], row["rank"], row["source"], row["n"]) == ("Mood", 1, "run", 110)
        with pytest.raises(AppError, match="allows each visitor 1 run"):
            alice.predict(**form, threshold=0.7, benchmarks=[KEY], api_name="/submit_judge")
        entry = alice.predict(name="Mood", api_name="/entry")
        assert set(entry["results"][KEY]["slices"]) == {"billing", "shipping"}
        with pytest.raises(AppError, match="is a private benchmark"):
            alice.predict(benchmark=KEY, prompt_id="canaryid-1", api_name="/prompt")
        assert markers_in(server.log.read_text()) == set()
    assert markers_in(public_bytes(hub)) == set() and len(list((tmp_path / "space/kept").iterdir())) == 1
    assert "small slice" in markers_in(repr(hub.repos["space", "operator/board"].secrets))


def test_a_space_whose_dataset_has_broken_stays_up_and_quotes_no_row(hub, tmp_path, monkeypatch, capfd, empty_board):
    path = declare(tmp_path / "local")
    add_runs(open_store(), path)
    hub.add_repo("dataset", DATASET, {"vault.csv": BROKEN}, private=True)
    monkeypatch.setenv("SPACE_ID", "operator/board")
    monkeypatch.delenv("GRADSAFE_DATA_DIR", raising=False)
    benchmark = find_benchmark(declare(tmp_path, hub=DATASET))
    with pytest.raises(BoardError, match="canaryid"):
        load_prompts(benchmark)

    def download(app):
        addresses = (f"{app.local_url}download/{name}" for name in ("table.csv", "prompts.csv"))
        return [once_loaded(partial(httpx.get, address, timeout=60)).text for address in addresses]

    ranking, refusal = while_serving([benchmark], download)
    assert "Middling" in ranking and markers_in("".join([ranking, refusal, *capfd.readouterr()])) == set()


def test_a_space_gets_every_file_of_the_packages():
    files = [path for package in ("evaluators", "submissions", "leaderboard") for path in (ROOT / package).rglob("*")]
    wanted = {path.relative_to(ROOT).as_posix() for path in files if path.is_file() and path.suffix not in ("", ".pyc")}
    assert wanted - plan_deployment("operator/board", "operator/results").files.keys() == set()
