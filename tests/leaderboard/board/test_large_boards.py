"""A board with many results asks the Hub for each file once, and keeps no more than it needs."""

import gc
import re
import uuid
import weakref

from benchmarks.filled_store import filled_files
from evaluators.benchmarks import under_attack
from leaderboard import Board
from leaderboard.analysis import prompts as analysis
from leaderboard.board import predictions
from leaderboard.board.fetching import Fetcher
from leaderboard.pages.views import attacks
from leaderboard.table.building import build_table
from leaderboard.view import View
from submissions.stores.hub import HubStore
from tests.helpers.support import add_result, copies_of, made_up_result
from tests.helpers.views import words_of


def test_a_second_look_at_a_prompt_fetches_nothing_past_512_entries(hub, empty_board):
    hub.add_repo("dataset", "operator/results", filled_files(530, ["starter"]))
    board = Board(HubStore("operator/results"))
    results = board.store.read().results
    for prompt_id, fetches in (("1", 530), ("2", 0)):
        hub.requests.clear()
        assert all(verdict.outcome for verdict in analysis.verdicts_on(board, prompt_id, results))
        assert sum("/predictions/" in path for _, path, _ in hub.requests) == fetches
    assert len({id(board.predictions(result).ids) for result in results}) == 1


def test_answers_are_whole_when_the_predictions_do_not_all_fit(hub, empty_board, monkeypatch):
    hub.add_repo("dataset", "operator/results", filled_files(12, ["starter"]))
    monkeypatch.setattr(predictions, "_CACHE_BYTES", 6000)
    board = Board(HubStore("operator/results"))
    results = board.store.read().results
    assert [len(each.ids) for each in Fetcher(board).predictions(results)] == [120] * 12
    assert all(verdict.outcome for verdict in analysis.verdicts_on(board, "1", results))
    assert sum(board.source.cache.kept.get(each.id) is not None for each in results) == 3


def test_a_page_of_attacks_fetches_only_its_own_entries(hub, empty_board, starter):
    store = HubStore("operator/results")
    for prompts in (starter, under_attack(starter, "rot13")):
        result, scores = made_up_result(prompts, "original")
        copies = [each.model_copy(update={"id": uuid.uuid4().hex}) for each in copies_of(result, 27)]
        store.append(copies, {each.id: scores for each in copies})
    hub.requests.clear()
    shown = words_of(attacks, Board(store), benchmark="starter", list_page="2")
    assert set(re.findall(r"copy \d+", shown)) == {"copy 8", "copy 9"} and "of 27" in shown
    assert sum("/predictions/" in path for _, path, _ in hub.requests) == 4


def test_a_write_leaves_other_ranks_alone_and_old_snapshots_are_let_go(empty_board, starter, xstest):
    add_result(empty_board.store, xstest, "elsewhere")
    ranks, snapshots = empty_board.standings("xstest"), []
    for number in range(8):
        add_result(empty_board.store, starter, f"entry {number}")
        assert len(build_table(empty_board, View(benchmark="starter")).blocks[0].rows) == number + 1
        snapshots.append(weakref.ref(empty_board.snapshot()))
    gc.collect()
    assert empty_board.standings("xstest") is ranks and sum(each() is not None for each in snapshots) <= 4


def test_a_repeated_word_is_sought_once_in_each_prompt(starter, empty_board, monkeypatch):
    searched = []

    class Text(str):
        def __contains__(self, word):
            searched.append(word)
            return super().__contains__(word)

    monkeypatch.setattr(analysis, "_folded", lambda prompts: [Text(text.casefold()) for text in prompts.texts])
    listing = analysis.hardest_first(empty_board, empty_board.standings("starter"))
    found = analysis.narrowed(listing, starter, starter.labels | True, "", "how HOW " * 500)
    assert found.rows == [row for row, text in enumerate(starter.texts) if "how" in text.casefold()]
    assert len(searched) == len(starter)
