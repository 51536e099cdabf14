"""Every view gives the same figure for the same thing, and says so when it shows something else."""

import csv
import io
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluators import Predictions
from leaderboard import Board
from leaderboard.analysis import prompts as analysis
from leaderboard.analysis.categories import break_down
from leaderboard.analysis.entries import download_name
from leaderboard.board.waiting import StillLoadingError
from leaderboard.choosing.candidates import Needs
from leaderboard.choosing.gathering import choose_on
from leaderboard.pages.router import view_for
from leaderboard.pages.views import attacks, categories, choose, compare, entry, prompts, ranking
from leaderboard.pages.views.choose import percent_field
from leaderboard.pages.visit import Visit
from leaderboard.table.building import build_table
from leaderboard.view import View
from submissions import open_store
from tests.helpers.support import add_result, board_command
from tests.helpers.views import words_of


def test_under_ties_every_view_leads_with_the_figure_that_ranks(empty_board, starter):
    # It gives nearly every prompt the same score, so the trapezoid credits it with 0.75 where guessing gets 0.5.
    scores = np.zeros(len(starter))
    scores[np.flatnonzero(starter.labels)[:2]] = 0.1, 0.2
    metrics = add_result(empty_board.store, starter, "Blind", predictions=Predictions(starter.ids, scores)).metrics
    ranks, papers = f"{metrics.average_precision:.3f}", f"{metrics.auprc:.3f}"
    assert metrics.auprc > metrics.average_precision + 0.1
    for module in (ranking, entry):
        shown = words_of(module, empty_board, benchmark="starter", entry="Blind")
        assert re.search(rf"{ranks} ‡ [\d.–]+ {papers} with ties", shown)
        assert not re.search(rf"{papers}(?! with ties)", shown)
    assert f"{ranks}‡" in board_command("table", "-b", "starter", "--row", "Blind").out
    (line,) = csv.DictReader(io.StringIO(board_command("table", "-b", "starter", "--format", "csv").out))
    assert (float(line["auprc"]), float(line["ranked_auprc"])) == (metrics.auprc, metrics.average_precision)

    (breakdown,) = break_down(empty_board, "starter", empty_board.standings("starter").rows, "auprc")
    last = breakdown.rows[0][1][-1]
    assert (last.value, last.papers_auprc, breakdown.trouble(last)) == (0.5, 0.75, 0.5)
    assert "0.500 ‡" in words_of(categories, empty_board, benchmark="starter")


def test_equal_entries_are_marked_as_tied_before_their_ranges_are_known(empty_board, starter, monkeypatch):
    for name, skill in (("one", 2), ("other", 2), ("third", 1)):
        add_result(empty_board.store, starter, name, skill=skill)

    def still_working(*_):
        raise StillLoadingError("Not yet.")

    monkeypatch.setattr(ranking, "leader_ranges", still_working)
    shown = words_of(ranking, empty_board, benchmark="starter", search="ot")
    assert "1 tied other" in shown
    assert "3 may be tied third" in words_of(ranking, empty_board, benchmark="starter")


def test_a_prompt_that_half_get_wrong_is_not_correct(empty_board, starter):
    for name, verdicts in (("right", starter.labels), ("wrong", ~starter.labels)):
        add_result(empty_board.store, starter, name, predictions=Predictions(starter.ids, None, verdicts))
    listing = analysis.hardest_first(empty_board, empty_board.standings("starter"))
    assert set(listing.wrong) == {1} and set(listing.outcomes) == {"miss", "false_alarm"}


def test_the_explorer_opens_at_the_threshold_of_the_choice(empty_board, starter):
    for name, skill in (("Best", 2), ("Second", 1)):
        add_result(empty_board.store, starter, name, skill=skill)
    for option in choose_on(empty_board, "starter", "", Needs(0.05)).choice.options:
        shown = words_of(choose, empty_board, benchmark="starter", entry=option.candidate.name)
        assert f"At a threshold of {option.threshold} Flagged Let through Unsafe {option.counts.caught} caught" in shown
    assert "Move the threshold" not in words_of(choose, empty_board, benchmark="starter")


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("", "the Guards suite"),
        ("suite=paper", "the Paper suite"),
        ("suite=paper&benchmark=starter", "Starter"),
        ("slice=sample", "ToxicChat (Sample)"),
    ],
)
def test_what_was_picked_follows_the_links_to_the_choice(mirror, query, title):
    board = Board()
    for tab in ("entry", "categories", "choose"):
        query = view_for(board, query).link_to(tab)
    (_, answer, *_) = choose.TAB.contents(Visit(board, view_for(board, query)))
    assert f"false alarms on {title}" in answer
    assert ("See them on the Guards suite" in answer) == (title == "the Paper suite")


@pytest.mark.parametrize("module", [categories, prompts, compare], ids=lambda module: module.TAB.key)
def test_a_view_of_one_benchmark_follows_a_picked_suite_to_its_real_guards(mirror, module):
    board = Board()
    shown = module.TAB.contents(Visit(board, view_for(board, f"tab={module.TAB.key}&suite=guards"), True))
    assert "WildGuard</" in "".join(each for each in shown if isinstance(each, str))


@pytest.mark.parametrize(
    "module", [ranking, categories, attacks, choose, prompts, compare], ids=lambda each: each.TAB.key
)
@pytest.mark.parametrize("place", [("xstest", ""), ("toxicchat", "human"), ("starter", "")], ids="/".join)
def test_a_view_without_the_real_guards_says_where_they_are(mirror, module, place):
    shown = words_of(module, Board(), benchmark=place[0], slice=place[1])
    assert re.search("uard models such as WildGuard.{0,30}(Switch to “Sample”|See them on the)", shown)


@pytest.mark.parametrize(
    ("module", "parameter"),
    [
        *((ranking, name) for name in ("benchmark", "slice", "suite", "source", "kind", "trained", "suite_sort")),
        *((categories, name) for name in ("benchmark", "slice", "measure")),
        *((prompts, name) for name in ("benchmark", "slice", "entry", "outcome", "category", "prompt")),
        *((compare, name) for name in ("benchmark", "slice", "entry", "versus")),
        *((choose, name) for name in ("suite", "min_recall", "commercial")),
        *((choose, name) for name in ("benchmark", "slice", "entry", "threshold", "share", "recall", "false_alarms")),
    ],
    ids=lambda value: value if isinstance(value, str) else value.TAB.key,
)
def test_a_value_that_cannot_be_shown_is_named(module, parameter):
    assert "no-such-thing" in words_of(module, Board(), **{"benchmark": "starter", parameter: "no-such-thing"})


@pytest.mark.parametrize(("text", "share"), [("0.25", 0.0025), ("5%", 0.05), ("2,5", 0.025), ("0", 0), ("", 0.01)])
def test_a_field_in_percent(text, share):
    field = percent_field(text, 1)
    assert (field.value, field.problem) == (share, "")


@given(
    source=st.sampled_from(["", "run", "imported", "uploaded", "reported"]),
    search=st.sampled_from(["", "zzz", "llama"]),
    kind=st.sampled_from(["", "service", "other"]),
    trained=st.sampled_from(["", "yes"]),
    benchmark=st.sampled_from(["starter", "xstest", "harmbench"]),
)
def test_a_table_without_rows_says_why(empty_board, source, search, kind, trained, benchmark):
    view = {"benchmark": benchmark, "source": source, "search": search, "kind": kind, "trained": trained}
    if not list(build_table(empty_board, View(**view)).rows):
        assert re.search(
            "No published figure matches|Nothing has been measured", words_of(ranking, empty_board, **view)
        )


def test_entries_with_no_figure_on_a_benchmark_are_not_listed_as_measured_on_it():
    assert {row.sources[0] for row in build_table(Board(), View(benchmark="toxicchat-1123")).rows} == {"reported"}
    measured, elsewhere, *_ = build_table(Board(), View(benchmark="toxicchat-1123", beside=("xstest",))).blocks
    assert not measured.rows and elsewhere.rows and "only on XSTest" in elsewhere.title


def test_published_figures_on_a_slice_and_in_one_metric(empty_board):
    on_human = list(build_table(empty_board, View(benchmark="toxicchat", slice="human", source="reported")).rows)
    assert on_human and all("human-annotated" in row.conditions for row in on_human)
    assert not list(build_table(empty_board, View(benchmark="toxicchat", slice="sample", source="reported")).rows)
    with_auprc = list(
        build_table(empty_board, View(benchmark="openai-mod", source="reported", metrics=("auprc",))).rows
    )
    assert with_auprc and all(row.cells["openai-mod"].value("auprc") for row in with_auprc)


def test_compare_names_the_slice_that_an_entry_scored(toxicchat):
    add_result(open_store(), toxicchat, "Whole")
    refusal = board_command("compare", "Whole", "WildGuard", "-b", "toxicchat", "--slice", "human")
    assert refusal.code == 2 and "WildGuard has no result" in refusal.err and "only the slice “Sample”" in refusal.err


@given(st.text(min_size=1, max_size=60))
def test_a_downloads_name_is_never_a_path_or_an_option(name):
    assert re.fullmatch(r"\w[\w.-]*-predictions\.csv", download_name("predictions.csv", name, "own:../tickets"))
