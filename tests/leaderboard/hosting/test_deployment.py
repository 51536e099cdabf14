"""`deploy`, and a board whose token stops working, with the real Hub client against the stand-in."""

import os
import subprocess
import sys
from contextlib import closing
from functools import partial

import httpx
import pytest
import yaml
from gradio_client import Client

from evaluators import BoardError
from evaluators.benchmarks import BENCHMARKS
from leaderboard.board.board import Board
from submissions.stores import StoreError
from submissions.stores.hub import HubStore
from submissions.stores.hub_client import username_of
from tests.helpers.every_route import once_loaded, while_serving
from tests.helpers.serving import wait_for
from tests.helpers.stand_in_hub import ALICE_TOKEN, BOB_TOKEN, BROWSER_TOKEN, OPERATOR_TOKEN
from tests.helpers.support import ROOT, add_result, board_command

RESULTS = "operator/results"
GATED = BENCHMARKS["wildguardtest"].declaration.source.hub


def deploy(*options, space="operator/board"):
    return board_command("deploy", space, "--results", RESULTS, *options)


@pytest.fixture
def give_token(hub, monkeypatch):
    """The operator has signed in through the browser. This sets the token that is meant for the Space."""
    monkeypatch.setenv("HF_TOKEN", BROWSER_TOKEN)
    hub.add_repo("dataset", GATED, gated=True)

    def give(token):
        monkeypatch.setenv("GRADSAFE_SPACE_TOKEN", token)
        return token

    return give


def test_a_space_gets_the_app_its_settings_and_only_its_own_token(hub, give_token):
    token = give_token(hub.fine_grained(RESULTS))
    plan = deploy("--dry-run")
    assert (plan.code, plan.err) == (0, "") and f"hf://datasets/{RESULTS}" in plan.out and not hub.requests

    hub.add_repo("space", "operator/board", {"leaderboard/removed.py": b""}).variables["GRADSAFE_OPERATORS"] = "a,b"
    assert deploy(space="operator/new").code == 0
    assert hub.repos["space", "operator/new"].variables["GRADSAFE_OPERATORS"] == "operator"
    deployed = deploy()
    space, results = hub.repos["space", "operator/board"], hub.repos["dataset", RESULTS]
    assert space.variables == {"GRADSAFE_STORE": f"hf://datasets/{RESULTS}", "GRADSAFE_OPERATORS": "a,b"}
    assert space.secrets == {"HF_TOKEN": token} and "SECRET" not in deployed.out and deployed.err == ""
    assert "README.md" in results.files and "leaderboard/removed.py" not in space.files

    card = yaml.safe_load(space.files["README.md"].split(b"---")[1])
    assert card.items() >= {"sdk": "gradio", "python_version": "3.12", "app_file": "app.py", "hf_oauth": True}.items()
    assert len(card["short_description"]) <= 60 and b"<=2.13.0" in space.files["requirements.txt"]
    assert len(space.files["requirements.txt"].split()) == len((ROOT / "requirements.txt").read_text().split())


def test_a_refusal_for_payment_is_explained_and_leaves_no_repo(hub, give_token):
    give_token(hub.fine_grained(RESULTS))
    hub.fail("/repos/create", 402)
    refused = deploy()
    assert refused.code == 2 and "paid plan" in refused.err and list(hub.repos) == [("dataset", GATED)]


@pytest.mark.parametrize("signed_in_with", [BROWSER_TOKEN, OPERATOR_TOKEN])
@pytest.mark.parametrize(
    ("token", "cause"),
    [
        ("", "is not set"),
        (BROWSER_TOKEN, "expires"),
        (f" {BROWSER_TOKEN}\n", "expires"),
        ("hf_oldSECRET", "not know"),
        ("hf_\u200bSECRET", "invisible"),
    ],
)
def test_a_missing_or_expiring_token_is_refused_before_anything_is_created(
    hub, give_token, monkeypatch, signed_in_with, token, cause
):
    monkeypatch.setenv("HF_TOKEN", signed_in_with)
    give_token(token)
    refused = deploy()
    assert refused.code == 2 and list(hub.repos) == [("dataset", GATED)] and "SECRET" not in refused.err
    for words in (cause, "GRADSAFE_SPACE_TOKEN", "fine-grained", f"write {RESULTS}", "gated"):
        assert words in refused.err


def test_a_dry_run_says_that_the_token_is_missing(hub):
    plan = deploy("--dry-run")
    assert plan.code == 0 and "GRADSAFE_SPACE_TOKEN is not set" in plan.err and not hub.requests


@pytest.mark.parametrize("is_private", [True, False])
def test_a_token_that_cannot_write_the_results_is_refused_before_the_space_is_made(hub, give_token, is_private):
    give_token(hub.fine_grained("operator/another"))
    hub.add_repo("dataset", RESULTS, private=is_private)
    refused = deploy()
    assert refused.code == 2 and f"cannot write {RESULTS}" in refused.err
    assert ("space", "operator/board") not in hub.repos


def test_a_space_never_gets_a_token_that_cannot_write_its_new_results_repo(hub, give_token):
    give_token(ALICE_TOKEN)
    refused = deploy()
    assert refused.code == 2 and f"cannot write {RESULTS}" in refused.err and "now exist" in refused.err
    assert hub.repos["space", "operator/board"].secrets == {}


def test_a_gated_dataset_that_the_token_cannot_read_is_named(hub, give_token):
    give_token(hub.fine_grained(RESULTS, reads_gated=False))
    deployed = deploy()
    assert deployed.code == 0 and f"cannot read the gated dataset {GATED}" in deployed.err


def test_a_token_that_writes_every_repo_is_only_given_on_purpose_and_with_a_warning(hub, give_token):
    give_token(OPERATOR_TOKEN)
    deployed = deploy()
    assert deployed.code == 0 and "can write all of its owner's repos" in deployed.err


@pytest.mark.parametrize("is_private", [False, True])
def test_a_board_whose_token_stops_working_says_so_and_shows_what_is_public(hub, starter, is_private):
    hub.add_repo("dataset", RESULTS, private=is_private)
    add_result(HubStore(RESULTS), starter, "entry")
    valid = hub.tokens.pop(OPERATOR_TOKEN)

    store = HubStore(RESULTS)
    board = Board(store)
    standings = board.standings("starter")
    assert len(standings.rows) > 1 and ("entry" in [row.name for row in standings.rows]) is not is_private
    (notice,) = board.notices()
    assert "token has expired or was revoked" in notice and "SECRET" not in notice
    if not is_private:
        assert len(board.predictions(standings.find("entry").result).ids) == len(starter)
    with pytest.raises(StoreError, match=r"token has expired or was revoked.*Nothing was stored"):
        add_result(store, starter, "another")

    hub.tokens[OPERATOR_TOKEN] = valid
    add_result(store, starter, "another")
    store.read()
    assert board.notices() == []


def test_the_api_says_that_it_may_be_out_of_date_once_a_private_repo_cannot_be_read(hub, starter, monkeypatch):
    monkeypatch.setenv("GRADSAFE_STORE", f"hf://datasets/{RESULTS}")
    monkeypatch.setattr(HubStore, "refresh_seconds", 0)
    add_result(HubStore(RESULTS), starter, "entry")

    def visit(app):
        download = partial(httpx.get, f"{app.local_url}download/table.csv?benchmark=starter")
        assert "X-Board-Warning" not in once_loaded(download).headers
        del hub.tokens[OPERATOR_TOKEN]
        warned = wait_for(lambda: "X-Board-Warning" in (answer := download()).headers and answer)
        assert "token has expired" in warned.headers["X-Board-Warning"] and ",entry," in warned.text
        with closing(Client(app.local_url, verbose=False, token=False)) as client:
            assert "token has expired" in str(client.predict("starter", api_name="/table")[0]["warnings"])

    while_serving([], visit)


@pytest.mark.parametrize(
    "command",
    [("prompts", "-b", "hf://datasets/acme/public"), ("run", "classifier", "-b", "starter", "--model", "a/b")],
)
def test_a_command_names_a_dead_token_as_the_cause(dataset_hub, command):
    dataset_hub.tokens.clear()
    assert "token has expired or was revoked" in board_command(*command).err


def test_a_token_from_signing_in_is_renewed_through_the_boards_client(hub, tmp_path):
    hub.add_repo("dataset", RESULTS)
    (tmp_path / "token").write_text(BROWSER_TOKEN)
    (tmp_path / "stored_tokens").write_text(
        f"[oauth-a]\nhf_token = {BROWSER_TOKEN}\nrefresh_token = r\nexpires_at = 1\n"
    )
    variables = os.environ | hub.environment(tmp_path) | {"HF_TOKEN": ""}
    code = f"from submissions import open_store; open_store('hf://datasets/{RESULTS}').read()"
    subprocess.run([sys.executable, "-c", code], env=variables, cwd=ROOT, check=True, timeout=40)
    assert ("GET", f"/api/datasets/{RESULTS}", "alice") in hub.requests  # The stand-in renews every token as hers.


def test_a_visitors_bad_token_is_not_taken_for_the_boards(hub, starter):
    board = Board(HubStore(RESULTS))
    add_result(board.store, starter, "entry")
    with pytest.raises(BoardError, match="does not know that token"):
        username_of("hf_oldSECRET")
    assert board.notices() == []


def test_the_hub_is_asked_once_whose_a_token_is(hub):
    assert [username_of(token) for token in (ALICE_TOKEN, BOB_TOKEN) * 3] == ["alice", "bob"] * 3
    assert len(hub.requests) == 2
