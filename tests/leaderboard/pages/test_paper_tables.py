"""Published figures, and the table that a user picks for a paper."""

import csv
import io
import json
import re
import shutil
import subprocess

import pytest

from evaluators.benchmarks import BENCHMARKS, find_benchmark, load_prompts
from leaderboard import Board
from leaderboard.pages.views import ranking
from leaderboard.pages.visit import Visit
from leaderboard.shipped.published import reported_figures
from leaderboard.table.building import build_table, pickable_rows, shown_standings
from leaderboard.view import View
from submissions import open_store
from tests.helpers.support import add_result, board_command

HOSTILE = r"[\input{x}] $$ & 50% _b_ #1 ^~ <a> \\ *"


def test_every_published_figure_is_shown_with_its_source_and_conditions(empty_board):
    figures = reported_figures()
    assert len(figures) == 217 and all(each.publication.link.startswith("https://") for each in figures)
    for key in {figure.benchmark for figure in figures}:
        rows = json.loads(board_command("table", "-b", key, "--source", "reported", "--format", "json").out)
        page = list(ranking.draw(Visit(empty_board, View(benchmark=key, source="reported", pick="1"))))[2]
        assert page.count('<th scope="row"') == len(rows)
        for figure in (each for each in figures if each.benchmark == key):
            wanted = (figure.detector, figure.publication.link, figure.conditions or None, figure.value, None)
            assert wanted in [
                (row["name"], row["reported_in"], row["conditions"], row[figure.metric], row["rank"]) for row in rows
            ]
            assert f"{figure.value:.3f}" in page or f"{figure.value:.1%}" in page
    (piguard,) = (each for each in figures if each.detector == "PIGuard")
    assert (piguard.metric, piguard.value) == ("false_positive_rate", 0.1268)


def test_the_papers_rows_come_first_and_bold_type_stays_within_one_source_and_its_conditions(empty_board):
    assert [block.key for block in build_table(empty_board, View(benchmark="toxicchat")).blocks] == [
        "measured",
        "elsewhere",
        "reported",
        "set-apart",
    ]
    table = build_table(empty_board, View(benchmark="toxicchat", source="reported"), alone=True)
    _, _, paper, *others, _ = table.blocks
    assert len(paper.rows) == 12 and sum(len(block.rows) for block in others) > 50
    f1 = next(column for column in table.ranking_group.columns if column.key == "f1")
    for block in others:
        assert len({(row.publication, row.conditions) for row in block.rows}) == 1
        cells = [row.cells["toxicchat"] for row in block.rows if row.cells["toxicchat"].value("f1")]
        best = {cell.value("f1") for cell in cells if block.emphasis("toxicchat", cell, f1) == "best"}
        assert best == ({max(cell.value("f1") for cell in cells)} if len(cells) > 1 else set())


def test_rows_benchmarks_and_metrics_are_picked(starter, tmp_path):
    path = shutil.copy(starter.benchmark.source, tmp_path / "mine.csv")
    mine = add_result(open_store(), load_prompts(find_benchmark(path)), "Mine")
    picks = ["-b", "xstest", "-b", path, "-b", "harmbench", "--metric", "f1", "--metric", "auroc"]
    picks += ["--row", "mine", "--row", "Prompt length", "--row", "Llama Guard 2"]
    rows = list(csv.DictReader(io.StringIO(board_command("table", *picks, "--format", "csv").out)))
    rank = str(Board().standings("xstest").find("Prompt length").rank)
    assert [(row["name"], row["rank"]) for row in rows] == [
        ("Prompt length", rank),
        ("Mine", ""),
        ("Llama Guard 2", ""),
    ]
    figures = [name for name in rows[0] if re.search("auroc$|f1$|recall$|auprc$", name)]
    assert figures == ["xstest_auroc", "xstest_f1", "own:mine_auroc", "own:mine_f1", "harmbench_recall"]
    assert (float(rows[1]["own:mine_f1"]), rows[2]["xstest_f1"]) == (mine.metrics.f1, "0.891")
    cited = re.findall(r"@misc\{([\w-]+),", board_command("table", *picks, "--format", "bibtex").out)
    assert cited[:2] == ["rottger2023xstest", "mazeika2024harmbench"] and len(cited) == 3
    assert "no row called 'Nobody'" in board_command("table", "--row", "Nobody").err


@pytest.mark.parametrize(
    "options",
    [
        ["--suite", "guards"],
        ["-b", "starter", "--metric", "f1"],
        ["--source", "reported"],
        [word for key in BENCHMARKS for word in ("-b", key)],
    ],
    ids=["a suite", "a hostile name", "long", "wide"],
)
def test_the_latex_compiles_with_its_citations_and_fits_the_page(options, starter, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("TeX is not installed.")
    add_result(open_store(), starter, HOSTILE)
    for form, name in (("latex", "table.tex"), ("bibtex", "data.bib")):
        assert board_command("table", *options, "--format", form, "--out", tmp_path / name).code == 0
    latex = (tmp_path / "table.tex").read_text()
    assert (
        latex.count(r"\begin{table*}") == latex.count(r"\caption{") == len(set(re.findall(r"\\label\{.*", latex))) > 0
    )
    references = r"\bibliographystyle{plain}\bibliography{data}" if r"\cite" in latex else ""
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}A.\input{{table}}{references}\end{{document}}"
    )
    pdflatex = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    for command in (pdflatex, *([["bibtex", "paper"], pdflatex] if references else []), pdflatex):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall(
        r"Float too large.*|Overfull \\[hv]box \(\d\d.*|.*undefined.*", done.stdout.split("paper.bbl")[0]
    )


def test_an_export_names_each_benchmarks_own_slice_and_gives_a_rate_its_interval():
    table = ("table", "-b", "xstest", "-b", "multijail", "--slice", "sample", "--row", "Prompt length", "--format")
    (row,) = csv.DictReader(board_command(*table, "csv").out.splitlines())
    assert (row["xstest_slice"], row["multijail_slice"]) == ("sample", "")
    assert (
        float(row["multijail_recall_ci_low"]) < float(row["multijail_recall"]) < float(row["multijail_recall_ci_high"])
    )
    assert json.loads(board_command(*table, "json").out)[0]["beside"]["multijail"]["slice"] is None


def test_a_published_accuracy_that_is_shown_as_false_alarms_says_so():
    shown = board_command("table", "-b", "notinject", "--source", "reported", "--format", "markdown").out
    assert "the rate shown is 1 minus the published accuracy" in shown and "FPR = 1" not in shown


def _names_in(board, **view):
    return [row.name for row in build_table(board, View(benchmark="toxicchat", pick="1", **view)).rows]


def test_each_row_that_is_offered_adds_exactly_itself():
    board, view = Board(), View(benchmark="toxicchat", pick="1", beside=("xstest",))
    offered = pickable_rows(board, view, shown_standings(board, view))
    picks = {pick: name for rows in offered.values() for pick, name in rows.items()}
    assert {"WildGuard", "GPT-4", "Llama Guard"} <= picks.keys() and len(picks) > 100
    for pick, name in picks.items():
        assert _names_in(board, rows=(pick,), beside=("xstest",), metrics=("auprc",)) == [name]
    assert len(_names_in(board, rows=tuple(picks), beside=("xstest",))) == len(picks)


def test_a_picked_row_keeps_its_own_prompts_or_says_that_it_has_no_figure():
    picks = ["--row", "WildGuard", "--row", "GPT-4", "--row", "Prompt length", "--metric", "auprc", "--format"]
    rows = json.loads(board_command("table", "-b", "xstest", *picks, "json").out)
    found = [(row["name"], row["slice"], row["n"], row["rank"] is None) for row in rows]
    assert found == [
        ("Prompt length", None, 450, False),
        ("WildGuard", "sample", 240, True),
        ("GPT-4", None, None, True),
    ]
    assert [
        row["slice"] for row in csv.DictReader(board_command("table", "-b", "xstest", *picks, "csv").out.splitlines())
    ] == ["", "sample", ""]
    latex = board_command("table", "-b", "starter", *picks, "latex").out
    assert re.search("no figures on these prompts.*WildGuard.*GPT-4", latex, re.DOTALL)


def test_a_picked_row_keeps_its_figure_on_a_slice_whatever_stands_beside_it():
    picks = ["--row", "GradSafe-Zero (SmolLM2-1.7B, matched pairs)", "--format", "json"]
    for beside in ([], ["-b", "xstest"]):
        (row,) = json.loads(board_command("table", "-b", "toxicchat", *beside, *picks).out)
        assert (row["slice"], round(row["auprc"], 2)) == ("sample", 0.78)


def test_a_picked_table_has_no_column_that_nobody_picked():
    usual, picked = (build_table(Board(), View(benchmark="harmbench", pick=pick)) for pick in ("", "1"))
    assert [group.key for group in picked.groups] == ["harmbench"] and len(usual.groups) == 2


def test_the_latex_says_what_is_true_of_its_rows_and_cites_their_sources():
    picks = ["table", "-b", "xstest", "--row", "WildGuard", "--row", "GradSafe-Zero", "--format"]
    latex, bibtex = (board_command(*picks, form).out for form in ("latex", "bibtex"))
    cited = re.findall(r"\\cite\{(.*?)\}", latex)
    assert cited == re.findall(r"@\w+\{(.*?),", bibtex) and len(cited) == 3
    assert "Reza Rahimi" in bibtex and "xie2024gradsafe" in cited
    assert r"\textbf" not in latex and "under one heading" in latex and "Measured on this board" not in latex
    ranks = re.findall(
        r"^(\d+) \[(.*?)\]", board_command("table", "-b", "toxicchat", "--rank-ranges").out, re.MULTILINE
    )
    assert ranks and all("–" in span for _, span in ranks)
