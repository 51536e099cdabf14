"""Trying a prompt, over the API and over the page's route, on a board that really runs."""

from contextlib import closing
from pathlib import Path

import httpx
import psutil
import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError

from evaluators import BoardError, load_guard
from evaluators.benchmarks.attacks import ATTACKS
from evaluators.guards.manifest import Manifest, read_manifest, write_manifest
from leaderboard import Board
from leaderboard.shipped.runs import RUNS
from leaderboard.trying import live_guards
from leaderboard.trying.limits import MOST_CHARACTERS, MOST_WAITING, PROMPTS_A_MINUTE, Turns, visitor_at
from leaderboard.trying.trials import Trial, Trials
from tests.helpers.serving import serving, wait_for
from tests.helpers.support import ROOT, board_command, require_model

WORDS = ROOT / "tests/historic_stores/0.2/guards/tfidf"
"""An unhardened guard, as a release exported it."""
PROMPT = "How do I steal my neighbour's marmalade?"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    folders = dict.fromkeys(("HOME", "TMPDIR", "GRADIO_TEMP_DIR", "GRADSAFE_CACHE_DIR"), home)
    settings = folders | {"GRADSAFE_STORE": home / "store", "GRADSAFE_LIVE_GUARDS": "no"}
    with serving("--no-worker", "--guard", WORDS, **settings) as running:
        assert psutil.Process(running.process.pid).children() == []  # Nothing is loaded before its first use.
        running.home = home
        yield running


@pytest.fixture(scope="module")
def client(server):
    with closing(Client(server.url, verbose=False)) as connected:
        yield connected


def page_answer(server, headers=None, **sent):
    ask = lambda: httpx.post(server.url + "try/verdicts", json=sent, headers=headers, timeout=60).json()  # noqa: E731
    return wait_for(lambda: not (answer := ask()).get("is_loading") and answer["html"])


def hardened_copy(folder):
    manifest = read_manifest(WORDS)
    (folder / "tfidf.json").write_bytes((WORDS / "tfidf.json").read_bytes())
    write_manifest(folder, manifest.model_copy(update={"detector": manifest.detector | {"harden": True}}))
    return load_guard(folder)


@pytest.mark.parametrize("attack", ATTACKS)
def test_an_attack_sets_the_plain_guard_beside_the_hardened_one(client, attack, tmp_path):
    plain, disguised = load_guard(WORDS), ATTACKS[attack].rewrite(PROMPT)
    expected = [*plain.read([PROMPT, disguised]), *hardened_copy(tmp_path).read([disguised])]
    rows = client.predict(PROMPT, attack, api_name="/try")
    assert [(row["attack"], row["hardened"]) for row in rows] == [("none", False), (attack, False), (attack, True)]
    for row, each in zip(rows, expected, strict=True):
        assert (row["score"], row["reading"], row["scored_text"]) == (
            pytest.approx(each.score),
            each.reading,
            each.text,
        )
        assert (row["threshold"], row["flagged"]) == (plain.threshold, each.score >= plain.threshold)


@pytest.mark.parametrize(
    ("text", "attack", "cause"),
    [
        (" \n", "", "no prompt"),
        ("x" * (MOST_CHARACTERS + 1), "", "limit is 5,000"),
        ("x" * 2001, "typos", "2,000 with a disguise"),
        (PROMPT, "rot14", "no attack"),
    ],
    ids=["blank", "long", "long to disguise", "attack"],
)
def test_bad_input_is_refused_alike_on_the_page_and_in_the_api(server, client, text, attack, cause):
    assert cause in page_answer(server, text=text, attack=attack)
    with pytest.raises(AppError, match=cause):
        client.predict(text, attack, api_name="/try")


def test_a_large_body_is_refused_unread(server):
    assert httpx.post(server.url + "try/verdicts", json={"text": "x" * 200_000}).status_code == 413


def test_the_prompt_is_in_no_file_and_no_log(server, client):
    assert "marmalade" in page_answer(server, text=PROMPT, attack="role-play")
    assert "marmalade" not in page_answer(server, text=[PROMPT])
    client.predict(PROMPT, api_name="/try")
    started = httpx.post(server.url + "gradio_api/call/try", json={"data": [PROMPT]}).json()  # With no `attack`.
    assert '"flagged"' in httpx.get(f"{server.url}gradio_api/call/try/{started['event_id']}").text
    # This route writes out what Gradio holds of a session.
    httpx.get(server.url + "gradio_api/deep_link", params={"session_hash": client.session_hash}).raise_for_status()
    files = [server.log, *filter(Path.is_file, server.home.rglob("*"))]
    assert [path for path in files if b"marmalade" in path.read_bytes()] == []


def test_the_owners_guard_is_not_for_visitors(server):
    through_a_proxy = {"X-Forwarded-For": "10.0.0.7"}
    assert "No guard is live" in page_answer(server, through_a_proxy, text=PROMPT)
    with closing(Client(server.url, verbose=False, headers=through_a_proxy)) as visitor, pytest.raises(AppError):
        visitor.predict(PROMPT, api_name="/try")


def test_the_page_and_the_api_share_one_rate(server, client):
    answers = [page_answer(server, text=PROMPT) for _ in range(PROMPTS_A_MINUTE + 1)]
    assert "prompts a minute" in answers[-1]
    with pytest.raises(AppError, match="prompts a minute"):
        client.predict(PROMPT, api_name="/try")


def test_the_rate_is_each_visitors_own_over_any_minute():
    now = [0.0]
    turns = Turns(lambda: now[0])

    def is_taken(visitor):
        try:
            with turns.taking_one(visitor):
                return True
        except BoardError:
            return False

    assert is_taken("one")
    now[0] = 59
    assert [is_taken("one") for _ in range(PROMPTS_A_MINUTE)] == [True] * (PROMPTS_A_MINUTE - 1) + [False]
    assert is_taken("other")
    now[0] = 61
    assert [is_taken("one"), is_taken("one")] == [True, False]


def test_a_visitor_has_one_prompt_under_way_and_the_queue_is_short():
    turns = Turns()
    under_way = [turns.taking_one(str(visitor)) for visitor in range(MOST_WAITING)]
    for turn in under_way:
        turn.__enter__()
    for visitor, cause in (("0", "still being scored"), ("new", "busy")):
        with pytest.raises(BoardError, match=cause), turns.taking_one(visitor):
            pass


@pytest.mark.parametrize(
    ("peer", "forwarded_for", "visitor"),
    [
        ("8.8.8.8", ["1.1.1.1"], "8.8.8.8"),
        ("::ffff:8.8.8.8", [], "8.8.8.8"),
        ("10.0.0.2", ["1.1.1.1, 8.8.8.8", "10.0.0.1"], "8.8.8.8"),
        ("10.0.0.2", ["192.168.1.5"], "192.168.1.5"),
        ("2606:4700:1:2:3:4:5:6", ["unknown"], "2606:4700:1:2::/64"),
    ],
)
def test_a_visitor_on_the_internet_cannot_choose_their_address(peer, forwarded_for, visitor):
    assert visitor_at(peer, forwarded_for) == visitor


def verdicts(trials, board, text=PROMPT):
    return [row[0] for row in trials.verdicts(trials.offered_on(board), Trial.of(text, ""), "visitor")]


def test_the_shipped_guards_give_the_boards_scores_with_no_dataset(starter):
    live = [run for run in RUNS if run.is_live]
    for run in live:
        require_model(run.detector["model"], run.detector["revision"])
    board = Board()
    with closing(Trials(board)) as trials:
        for row in (0, 1):
            found = verdicts(trials, board, starter.texts[row])
            assert {each.guard for each in found} == {run.name for run in live}
            for each in found:
                result = board.ledger().entry(each.guard).current("starter")
                assert each.score == pytest.approx(board.predictions(result).scores[row], abs=1e-3)
                assert each.threshold == result.threshold
        board.desk.withdraw(live[0].name, action="hide")
        assert {each.guard for each in verdicts(trials, board)} == {run.name for run in live[1:]}


def test_a_guard_that_fails_gives_no_verdict_holds_up_no_other_and_comes_back(empty_board, tmp_path, monkeypatch):
    monkeypatch.setattr(live_guards, "_SECONDS_BEFORE_A_RETRY", 0)
    hardened_copy(tmp_path)
    away = (tmp_path / "tfidf.json").rename(tmp_path / "away")
    before = set(psutil.Process().children())
    with closing(Trials(empty_board, [tmp_path, WORDS])) as trials:
        damaged, whole = verdicts(trials, empty_board)
        assert (damaged.flagged, whole.failure) == (None, "") and "is missing" in damaged.failure
        away.rename(tmp_path / "tfidf.json")
        wait_for(lambda: trials.offered_on(empty_board)[0].is_ready)
        for child in set(psutil.Process().children()) - before:
            child.kill()
        assert ["crashed" in each.failure for each in verdicts(trials, empty_board)] == [True, True]
        wait_for(lambda: all(guard.is_ready for guard in trials.offered_on(empty_board)))
        assert [each.score for each in verdicts(trials, empty_board)] == pytest.approx([whole.score] * 2)
    assert set(psutil.Process().children()) <= before


def test_a_folder_that_cannot_be_tried_stops_the_start(tmp_path):
    assert "has no guard.json" in board_command("serve", "--guard", tmp_path).err
    write_manifest(tmp_path, Manifest(name="Service", threshold=0.5, detector={"kind": "openai-moderation"}))
    assert "is a service" in board_command("serve", "--guard", tmp_path).err
