"""No hash that is stored or shown confirms a guess at private prompts, and results with unkeyed ones still count."""

import json
import shutil
from dataclasses import replace

import pytest

from evaluators.benchmarks import find_benchmark, load_prompts, under_attack
from evaluators.detectors import DetectorSpec
from leaderboard import Board
from leaderboard.analysis.robustness import robustness
from submissions import open_store
from submissions.queue.worker import Worker
from submissions.settings import Settings
from tests.helpers.every_route import Questions, ask_every_route, while_serving
from tests.helpers.private_benchmark import KEY, add_run, add_runs, all_bytes, declare
from tests.helpers.support import ROOT, board_command, write_scores

EARLIER = ROOT / "tests/historic_stores/0.2-private"


@pytest.fixture
def vault(tmp_path, monkeypatch, empty_board):
    monkeypatch.setenv("GRADSAFE_PRIVATE_DIR", str(tmp_path / "kept"))
    return declare(tmp_path / "benchmark")


@pytest.fixture
def unkeyed(tmp_path):
    """The hashes that anyone can work out from the prompts alone."""
    guess = load_prompts(find_benchmark(declare(tmp_path / "guess", private=False)))
    return [guess.digest, under_attack(guess, "leetspeak").texts_sha256]


@pytest.fixture
def earlier_store(vault, store_folder, tmp_path, unkeyed):
    shutil.copytree(EARLIER / "store", store_folder, dirs_exist_ok=True)
    shutil.copytree(EARLIER / "kept", tmp_path / "kept")
    assert all(each.encode() in all_bytes(store_folder) for each in unkeyed)


def test_no_record_and_no_guard_holds_a_plain_hash_of_the_prompts(vault, unkeyed, store_folder, tmp_path):
    add_runs(open_store(), vault)
    for benchmark in (vault, "starter"):
        assert board_command("run", "tfidf", "-b", benchmark, "--train", vault, "--name", "Learner").code == 0
    assert board_command("export", "Learner", "-b", vault, "--out", tmp_path / "guard").code == 0
    written = all_bytes(store_folder) + all_bytes(tmp_path / "guard")
    assert b"training_digest" in written and not any(each.encode() in written for each in unkeyed)


def test_every_hash_depends_on_more_than_the_prompts(vault):
    def hashes():
        prompts = load_prompts(find_benchmark(vault))
        references = DetectorSpec(kind="gradsafe-zero", references=str(vault)).reference_prompts()
        return {prompts.digest, under_attack(prompts, "rot13").texts_sha256, references.digest}

    before, table = hashes(), vault.with_suffix(".csv")
    assert hashes() == before
    table.write_text(table.read_text().replace("billing", "payments"))
    assert not hashes() & before


def test_earlier_results_rank_unmarked_and_verify(earlier_store, vault, unkeyed, tmp_path):
    assert board_command("verify", "-b", vault).out == "4 verified, 0 wrong or damaged, 0 not checked\n"
    exported = board_command("export", "Learner", "-b", vault, "--out", tmp_path / "guard")
    assert exported.code == 0 and unkeyed[0].encode() not in all_bytes(tmp_path / "guard")
    prompts = load_prompts(find_benchmark(vault))
    for each in (prompts, under_attack(prompts, "leetspeak")):
        add_run(open_store(), each, "Newer")
    vault.write_text(f'{vault.read_text()}[expected]\nfingerprint = "{prompts.fingerprint}"\ndigest = "{unkeyed[0]}"')
    for shows_private, has_data in [(True, True), (False, True), (False, False)]:
        if not has_data:
            vault.with_suffix(".csv").unlink()
        board = Board(own_benchmarks=[find_benchmark(vault)], shows_private=shows_private)
        standings, attacked = board.standings(KEY), robustness(board, KEY)
        assert [row.rank for row in standings.rows] == [1, 2, 3]
        assert not any(standings.has_other_wording(row.result) for row in standings.rows)
        assert ([each.plain.name for each in attacked.entries], attacked.cautions) == (["Strong", "Newer"], [])


def test_an_earlier_result_is_still_told_from_one_on_other_texts(earlier_store, vault):
    (attack,) = (result.attack for result in open_store().read().results if result.attack)
    prompts = load_prompts(find_benchmark(vault))
    respaced = replace(prompts, texts=tuple(text.replace(" ", "  ") for text in prompts.texts))
    assert [attack.had_texts_of(under_attack(each, "leetspeak")) for each in (prompts, respaced)] == [True, False]


def test_a_visitors_job_from_the_earlier_release_is_not_run(earlier_store, vault):
    assert Worker(open_store(), Settings(), {KEY: find_benchmark(vault)}).run_next()
    (job,) = open_store().read().jobs.values()
    assert "only the board's operators" in job.failure


@pytest.mark.parametrize("is_declared", [True, False])
def test_no_route_hands_out_a_hash_of_prompts(earlier_store, vault, unkeyed, hub, starter, tmp_path, is_declared):
    assert board_command("run", "tfidf", "-b", "starter", "--train", vault, "--name", "Newer").code == 0
    hashes = [*unkeyed, open_store().read().entry("Newer").results[0].provenance.weights]
    places = [("starter", "Newer"), (KEY, "Strong"), (KEY, "Learner"), ("starter", "Learner")]
    addresses = [{"benchmark": key, "entry": name, "attack": "leetspeak"} for key, name in places]
    others = {"prompt_id": "1", "max_false_alarms": 0.1, "model": "maker/guard", "kind": "classifier"}
    calls = [{"benchmark": key, "name": name} | others for key, name in places]
    questions = Questions(addresses, calls, [], write_scores(tmp_path / "scores.csv", starter))
    benchmarks = [find_benchmark(vault)] if is_declared else []
    answers = while_serving(benchmarks, lambda app: list(ask_every_route(app, questions)))
    assert {route for route, _, answer in answers if any(each in answer for each in hashes)} == set()
    histories = [json.loads(answer)["history"] for route, _, answer in answers if route == "/entry"]
    assert [len(each) for each in histories] == [1, 2, 2, 2]
    assert any("training prompts" in answer for route, _, answer in answers if route == "show_entry")
