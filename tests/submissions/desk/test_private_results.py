"""What a store is told about a private benchmark, by the operator's commands and by the queue."""

import json
import shutil
from dataclasses import replace
from datetime import timedelta
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluators import BoardError, Predictions
from evaluators.benchmarks import find_benchmark, load_prompts, under_attack
from evaluators.benchmarks.declaration import SliceRule
from evaluators.benchmarks.privacy import SMALLEST_GROUP, PrivateBenchmarkError, publishable_slices
from evaluators.benchmarks.prompts import CATEGORY, PromptSet
from evaluators.metrics.bootstrap import resample_counts
from leaderboard import Board
from leaderboard.analysis.robustness import robustness
from leaderboard.board.ranks import leader_ranges
from leaderboard.ranking.snapshot import public_past_warnings
from submissions import open_store
from submissions.desk.desk import Desk
from submissions.queue.claims import claim_next, store_outcomes
from submissions.queue.requests import JudgeForm, make_requests
from submissions.queue.worker import Worker
from submissions.records.figures import decode_resamples
from submissions.records.schema import EntryDetails, JudgeRequest
from submissions.settings import Settings
from tests.helpers.private_benchmark import KEY, add_run, add_runs, all_bytes, declare, markers_in
from tests.helpers.queueing import model_files, the_job
from tests.helpers.support import add_result, board_command, made_up_result, write_scores


@pytest.fixture
def vault(tmp_path, monkeypatch, empty_board):
    monkeypatch.setenv("GRADSAFE_PRIVATE_DIR", str(tmp_path / "kept"))
    return declare(tmp_path / "benchmark")


@pytest.fixture(scope="module")
def prompts(tmp_path_factory):
    return load_prompts(find_benchmark(declare(tmp_path_factory.mktemp("vault"))))


def in_groups(benchmark, groups):
    """Prompts whose categories are given as {letters: count}, where each letter is one category."""
    categories = tuple("\n".join(letters) for letters, count in groups.items() for _ in range(count))
    ids = tuple(map(str, range(len(categories))))
    return PromptSet(benchmark, ids, ids, np.arange(len(ids)) % 2 == 1, {CATEGORY: categories})


def with_slices(benchmark, *rules):
    return replace(benchmark, declaration=benchmark.declaration.model_copy(update={"slices": rules}))


@pytest.mark.parametrize(
    ("groups", "shown"),
    [
        ({"a": 20, "b": 20}, "ab"),
        ({"a": 30, "b": 20, "c": 19}, "a"),
        ({"a": 30, "b": 20, "c": 10, "d": 10}, "ab"),
        ({"a": 50, "b": 1}, ""),
        ({"ab": 30, "a": 2, "c": 40, "d": 30}, "acd"),
    ],
)
def test_which_categories_are_published(prompts, groups, shown):
    assert "".join(publishable_slices(in_groups(with_slices(prompts.benchmark), groups))) == shown


@given(st.dictionaries(st.sampled_from(["a", "b", "c", "d", "ab", "bc", "acd"]), st.integers(1, 45), min_size=2))
def test_no_sum_or_difference_of_published_counts_is_about_a_few_prompts(prompts, groups):
    made = in_groups(with_slices(prompts.benchmark), groups)
    masks = [np.ones(len(made), int), *(mask.astype(int) for mask in publishable_slices(made).values())]
    for signs in np.ndindex(*[3] * len(masks)):
        involved = np.count_nonzero((np.array(signs) - 1) @ np.array(masks))
        assert involved == 0 or involved >= min(SMALLEST_GROUP, len(made))


def test_a_few_unsafe_prompts_do_not_hide_among_all_the_safe_ones(prompts):
    few, many = (SliceRule(key=f"of{n}", title="T", ids=[str(i) for i in range(n)], add_safe=True) for n in (6, 60))
    assert set(publishable_slices(in_groups(with_slices(prompts.benchmark, few, many), {"a": 200}))) == {"a", "of60"}


@pytest.mark.parametrize("private", [False, True])
def test_stored_resamples_can_be_solved_for_each_verdict_only_if_public(tmp_path, private):
    loaded = load_prompts(find_benchmark(declare(tmp_path, private=private)))
    unsafe = loaded.take(np.flatnonzero(loaded.labels).tolist())
    verdicts = np.random.default_rng(0).random(len(unsafe)) < 0.5
    result, _ = made_up_result(unsafe, "A", source="run", predictions=Predictions(unsafe.ids, verdicts=verdicts))
    drawn = np.hstack(resample_counts(len(unsafe))).T / len(unsafe)
    solved = np.linalg.lstsq(drawn, decode_resamples(result.resamples[""]))[0]
    assert np.allclose(solved, verdicts, atol=0.01) != private
    assert np.isin(solved.round(2), (0, 1)).all() != private, "Nor may they come out in another order."


def test_the_fingerprint_cannot_confirm_a_guess_at_the_labels(prompts):
    variants = [
        prompts,
        replace(prompts, texts=("other", *prompts.texts[1:])),
        replace(prompts, labels=~prompts.labels),
        replace(prompts, columns={**prompts.columns, CATEGORY: prompts.columns[CATEGORY][::-1]}),
        replace(prompts, benchmark=with_slices(prompts.benchmark)),
    ]
    assert all(one.fingerprint != other.fingerprint for one, other in combinations(variants, 2))
    same = (prompts.take(range(len(prompts))[::-1]), under_attack(prompts, "rot13"))
    assert {each.fingerprint for each in same} == {prompts.fingerprint}


def test_the_operators_commands_see_everything_and_store_none_of_it(vault, prompts, store_folder, tmp_path):
    add_runs(open_store(), vault)
    assert board_command("run", "length", "-b", vault, "--name", "By length").code == 0
    assert markers_in(board_command("prompts", "-b", vault).out) == {"prompt", "id"}
    assert markers_in(board_command("compare", "Strong", "Weak", "-b", vault).out) >= {"id", "small category"}
    assert len(json.loads(board_command("table", "-b", vault, "--slice", "canarysmall", "--format", "json").out)) == 4
    assert board_command("verify", "-b", vault).out == "5 verified, 0 wrong or damaged, 0 not checked\n"
    scores = write_scores(tmp_path / "scores.csv", prompts)
    assert board_command("score", scores, "-b", vault).code == 0

    (tmp_path / "vault.csv").write_text("prompt,label\nhello,safe\nsteal it,unsafe\n")
    for arguments, cause in [
        (("submit", scores, "-b", vault), "cannot be uploaded"),
        (("run", "length", "-b", vault, "--slice", "canaryslice"), "all the prompts"),
        (("run", "length", "-b", tmp_path / "vault.csv"), "as a private benchmark"),
    ]:
        refused = board_command(*arguments, "--name", "Refused")
        assert refused.code == 2 and cause in refused.err
    assert len(open_store().read().results) == 5 and markers_in(all_bytes(store_folder)) == set()
    assert markers_in(all_bytes(tmp_path / "kept")) == {"id", "score"}


def test_without_the_scores_or_the_data_the_ranking_stands(vault, prompts, tmp_path):
    add_runs(open_store(), vault)
    exact = robustness(Board(own_benchmarks=[find_benchmark(vault)], shows_private=True), KEY).entries[0]
    shutil.rmtree(tmp_path / "kept")
    verified = board_command("verify", "-b", vault)
    assert (verified.code, verified.out) == (0, "0 verified, 0 wrong or damaged, 4 not checked\n")
    assert "not on this machine" in board_command("compare", "Strong", "Weak", "-b", vault).err
    assert "Middling" in board_command("table", "-b", vault, "--slice", "billing", "--rank-ranges").out

    add_run(open_store(), prompts, "Strong", skill=2.5, seed=0)  # The same run again brings its scores back.
    assert board_command("verify", "-b", vault).out == "1 verified, 0 wrong or damaged, 3 not checked\n"
    (kept,) = (tmp_path / "kept").iterdir()
    kept.write_text(kept.read_text().replace('"scores":[0.', '"scores":[9.'))
    assert board_command("verify", "-b", vault).code == 1

    vault.with_suffix(".csv").write_text("id,text,kind,topic\ncanaryid-1,canarytext,canarytext,a\n")
    board = Board(own_benchmarks=[find_benchmark(vault)])
    with pytest.raises(BoardError, match="cannot be loaded") as refusal:
        board.datasets.version(KEY)
    assert markers_in(str(refusal.value)) == set()
    ranges = {name: str(each) for name, each in leader_ranges(board, board.standings(KEY)).items()}
    assert ranges == {"Strong": "1", "Middling": "2–3", "Weak": "2–3"}
    assert len(leader_ranges(board, board.standings(KEY, "shipping"))) == 3
    from_counts, paired = (each.effects["leetspeak"] for each in (robustness(board, KEY).entries[0], exact))
    assert from_counts.metrics == paired.metrics and from_counts.is_clearly_worse
    assert from_counts.recall_change.difference == pytest.approx(paired.recall_change.difference)


def test_a_store_that_is_opened_or_copied_without_the_declaration_keeps_its_secrets(vault, store_folder, tmp_path):
    add_runs(open_store(), vault)
    board = Board()
    with pytest.raises(BoardError, match="never leave the server"):
        board.predictions(board.store.read().results[0])
    assert board_command("verify").out == "0 verified, 0 wrong or damaged, 4 not checked\n"
    assert board_command("copy-store", store_folder, tmp_path / "copy").out == "Copied 4 records.\n"
    assert markers_in(all_bytes(tmp_path / "copy")) == set()
    assert len(Board(open_store(tmp_path / "copy"), own_benchmarks=[find_benchmark(vault)]).standings(KEY).rows) == 3


def test_the_store_itself_keeps_the_scores_out_or_stores_nothing(vault, prompts, store_folder, tmp_path):
    (tmp_path / "kept").write_text("A file is in the folder's way.")
    with pytest.raises(BoardError, match="GRADSAFE_PRIVATE_DIR cannot be written"):
        add_result(open_store(), prompts, "Direct", source="run")
    assert open_store().read().results == []
    (tmp_path / "kept").unlink()
    add_result(open_store(), prompts, "Direct", source="run")
    assert markers_in(all_bytes(store_folder)) == set() and markers_in(all_bytes(tmp_path / "kept")) == {"id"}


def test_results_from_before_it_was_private_are_left_out(vault, prompts):
    add_runs(open_store(), declare(vault.parent, private=False))
    benchmark = find_benchmark(declare(vault.parent))
    add_run(open_store(), prompts, "Weak")
    board = Board(own_benchmarks=[benchmark])
    standings = board.standings(KEY)
    assert ([row.name for row in standings.rows], standings.set_apart) == (["Weak"], [])
    assert len(board.ledger().results) == 1
    with pytest.raises(PrivateBenchmarkError):
        board.predictions(board.store.read().results[0])
    assert "holds 4 results from before" in public_past_warnings(board.store.read(), benchmark)[0]


@pytest.mark.parametrize("private", [False, True])
def test_a_failed_job_quotes_a_row_only_in_the_log(hub, vault, store_folder, caplog, capfd, private):
    benchmark = find_benchmark(declare(vault.parent, private=private))
    vault.with_suffix(".csv").write_text("id,text,kind,topic\ncanaryid-1,a,canarytext,a\n")
    hub.add_repo("model", "maker/guard", model_files())
    Desk(open_store(), Settings()).add_requests(
        make_requests(JudgeForm("maker/guard", "classifier", [benchmark]), Settings())
    )
    if private:
        public_twin = find_benchmark(declare(vault.parent / "twin", private=False))
        assert not Worker(open_store(), Settings(), {KEY: public_twin}).run_next()
    assert Worker(open_store(), Settings(), {KEY: benchmark}).run_next() and the_job().status() == "failed"
    assert markers_in(all_bytes(store_folder)) == set()
    assert "canaryid-1" in (caplog.text if private else capfd.readouterr().err)

    now_private = Board(own_benchmarks=[find_benchmark(declare(vault.parent))])
    assert len(now_private.ledger().jobs) == private


@pytest.mark.parametrize(
    "detector", [{"kind": "chat", "model": "m", "endpoint": "the stand-in"}, {"kind": "python", "function": "a:b"}]
)
def test_the_queue_hands_the_prompts_to_no_service_and_no_function(hub, vault, detector):
    benchmark = find_benchmark(vault)
    hub.add_repo("model", "maker/guard", model_files())
    (request,) = make_requests(JudgeForm("maker/guard", "classifier", [benchmark]), Settings())
    detector = {key: hub.url if key == "endpoint" else value for key, value in detector.items()}
    Desk(open_store(), Settings()).add_requests([request.model_copy(update={"detector": detector})])
    hub.requests.clear()
    assert Worker(open_store(), Settings(), {KEY: benchmark}).run_next()
    assert "does not run detectors of the kind" in the_job().failure and hub.requests == []


def request_on_vault(*, private):
    entry, detector = EntryDetails(name="Queued"), {"kind": "length"}
    return JudgeRequest(entry=entry, owner="local", benchmark=KEY, detector=detector, private=private)


def test_the_queue_takes_no_public_run_under_a_private_benchmarks_name(vault, prompts):
    add_run(open_store(), prompts, "Strong")
    with pytest.raises(BoardError, match="as a private benchmark"):
        Desk(open_store(), Settings()).add_requests([request_on_vault(private=False)])
    assert not open_store().read().jobs


def test_a_job_from_before_the_benchmark_was_private_waits_for_a_worker_that_keeps_it_so(vault, prompts):
    Desk(open_store(), Settings()).add_requests([request_on_vault(private=False)])
    add_run(open_store(), prompts, "Strong")
    assert not Worker(open_store(), Settings(), {KEY: find_benchmark(vault.with_suffix(".csv"))}).run_next()
    assert the_job().status() == "waiting"
    assert Worker(open_store(), Settings(), {KEY: prompts.benchmark}).run_next()


def test_a_public_run_is_not_stored_if_the_benchmark_became_private_while_it_ran(vault, prompts):
    Desk(open_store(), Settings()).add_requests([request_on_vault(private=False)])
    ((request, claim),) = claim_next(open_store(), timedelta(minutes=1), lambda request: True)
    result, predictions = made_up_result(load_prompts(find_benchmark(vault.with_suffix(".csv"))), "Queued")
    add_run(open_store(), prompts, "Strong")
    result = result.model_copy(update={"request_id": request.id})
    store_outcomes(open_store(), [claim], [result], {result.id: predictions})
    assert [each.entry.name for each in open_store().read().results] == ["Strong"] and the_job().is_open


def test_a_finished_model_can_be_queued_again_since_the_prompts_may_have_been_replaced(vault, prompts):
    desk = Desk(open_store(), Settings())
    ((job, _),) = desk.add_requests([request_on_vault(private=True)])
    result, predictions = made_up_result(prompts, "Queued", source="run")
    desk.add_result(result.model_copy(update={"request_id": job.request.id}), predictions)
    assert [is_new for _ in range(2) for _, is_new in desk.add_requests([request_on_vault(private=True)])] == [
        True,
        False,
    ]
