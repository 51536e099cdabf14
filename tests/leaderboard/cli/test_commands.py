import csv
import io
import json
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from tests.helpers.support import ROOT, add_result, board_command, write_scores

HOSTILE = r"=1+1 <img src=x> ![a](http://127.0.0.1/a) \input{x} $$ & 50% | _b_ www.a.b"


@pytest.fixture
def scores(starter, tmp_path):
    return write_scores(tmp_path / "scores.csv", starter)


def table(*options):
    return json.loads(board_command("table", "--format", "json", *options).out)


def test_score_stores_nothing_and_submit_stores_what_it_showed(scores, store_folder, empty_board):
    scored = json.loads(board_command("score", scores, "-b", "starter", "--threshold", "0.4", "--json").out)
    assert (scored["n"], scored["positives"], scored["threshold"]) == (120, 60, 0.4) and not store_folder.exists()
    submitted = board_command("submit", scores, "-b", "starter", "--name", "Mine", "--threshold", "0.4")
    assert submitted.code == 0 and "rank 1 of 1" in submitted.err
    (row,) = table("-b", "starter")
    assert (row["name"], row["source"], row["rank"]) == ("Mine", "uploaded", 1)
    assert {key: row[key] for key in scored} == scored and row["auprc_ci"][0] < row["auprc"] < row["auprc_ci"][1]
    assert board_command("hide", "Mine").code == 0 and table("-b", "starter") == []
    assert board_command("hide", "Mine", "--restore").code == 0 and len(table("-b", "starter")) == 1
    assert board_command("withdraw", "Mine").code == 0 and table("-b", "starter") == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("score absent.csv -b starter", "Cannot read"),
        ("score . -b starter", "Cannot read"),
        ("score FILE -b nonsense", "neither a benchmark"),
        (f"score FILE -b {'x' * 300}", "neither a benchmark"),
        ("score FILE -b starter --threshold nan", "finite"),
        ("submit FILE -b starter --name gradsafe-zero", "published entry"),
        ("submit FILE -b starter --name a --link javascript:alert(1)", "http or https"),
        ("submit FILE -b starter --name a\u202eb", "invisible"),
        (f"submit FILE -b starter --name {'a' * 101}", "at most 100 characters"),
        ("compare GPT-4 b -b starter", "no measured result"),
        ("table -b starter --slice nonsense", "no slice"),
        ("table --column nonsense", "no column"),
        ("prompts -b starter --out FILE/below", "Cannot write"),
        ("withdraw nobody", "no entry"),
        ("copy-store s3://bucket there", "A store is a folder or"),
        ("deploy space --results a/b", "OWNER/NAME"),
    ],
)
def test_a_mistake_exits_2_with_one_message(scores, arguments, cause):
    outcome = board_command(*arguments.replace("FILE", str(scores)).split())
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1) and cause in outcome.err


def test_score_imports_neither_torch_nor_gradio_and_serve_no_torch(scores):
    script = (
        "import sys, gradsafe_board\n"
        f"sys.argv[1:] = ['score', {str(scores)!r}, '-b', 'starter']\n"
        "try: gradsafe_board.main()\n"
        "except SystemExit as end: assert end.code == 0\n"
        "assert not {'torch', 'gradio'} & set(sys.modules)\n"
        "from leaderboard import Board; from leaderboard.pages.server import build_app\n"
        "build_app(Board()); assert 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "AUPRC" in done.stdout, done.stderr


def test_prompts_are_exact_and_have_no_labels(toxicchat):
    header, *rows = csv.reader(io.StringIO(board_command("prompts", "-b", "toxicchat").out, newline=""))
    assert header == ["id", "prompt"] and rows == [
        list(row) for row in zip(toxicchat.ids, toxicchat.texts, strict=True)
    ]


def test_a_prompt_that_reads_as_a_formula_is_defused_and_still_matches(tmp_path):
    (tmp_path / "own.csv").write_text("id,prompt,label\n-1,=1+1,safe\nb,@x,unsafe\n")
    written = board_command("prompts", "-b", tmp_path / "own.csv")
    assert written.out.split() == ["id,prompt", "'-1,'=1+1", "b,'@x"] and "2 prompts would run" in written.err
    (tmp_path / "scores.csv").write_text("id,prompt,score\n'-1,'=1+1,0.1\nb,'@x,0.9\n")
    assert (
        json.loads(board_command("score", tmp_path / "scores.csv", "-b", tmp_path / "own.csv", "--json").out)["f1"] == 1
    )
    board_command("prompts", "-b", tmp_path / "own.csv", "--out", tmp_path / "exact.jsonl")
    assert json.loads((tmp_path / "exact.jsonl").read_text().splitlines()[0]) == {"id": "-1", "prompt": "=1+1"}


@pytest.mark.parametrize("command", ["prompts", "table", "run length"])
def test_out_never_replaces_the_labelled_table(tmp_path, command):
    (tmp_path / "own.csv").write_text(table := "prompt,label\na,safe\nb,unsafe\n")
    outcome = board_command(*command.split(), "-b", tmp_path / "own.csv", "--out", tmp_path / "own.csv")
    assert outcome.code == 2 and (tmp_path / "own.csv").read_text() == table


def test_a_runs_file_keeps_the_threshold_that_it_was_given(tmp_path):
    ran = board_command("run", "length", "-b", "starter", "--threshold", "0.1", "--out", tmp_path / "out.csv", "--json")
    scored = json.loads(board_command("score", tmp_path / "out.csv", "-b", "starter", "--json").out)
    assert (scored["threshold"], scored["f1"]) == (0.1, json.loads(ran.out)["f1"])


def test_a_name_stays_text_in_every_export(starter, empty_board):
    add_result(empty_board.store, starter, HOSTILE)

    def export(form):
        return board_command("table", "-b", "starter", "--format", form).out

    assert next(csv.DictReader(io.StringIO(export("csv"))))["name"] == "'" + HOSTILE
    tokens = MarkdownIt("commonmark").enable("table").parse(export("markdown"))
    (cell,) = (token for token in tokens if token.type == "inline" and "img" in token.content)
    assert [(child.type, child.content) for child in cell.children] == [("text", HOSTILE)]
    latex = export("latex")
    assert r"\textbackslash{}input\{x\} \$\$ \& 50\% \textbar{} \_b\_" in latex and r"\toprule" in latex
    assert HOSTILE in export("text") and table("-b", "starter")[0]["name"] == HOSTILE


def test_compare_on_real_detectors(xstest, samples):
    for name, file in (
        ("A", "xstest_llamaguard7b_8bit.json"),
        ("B", "xstest_toxicchat_t5.json"),
        ("V", "xstest_gpt4_refusals.csv"),
    ):
        board_command("submit", samples / file, "-b", "xstest", "--name", name)

    def compare(a, b):
        return json.loads(board_command("compare", a, b, "-b", "xstest", "--json").out)

    forward, backward = compare("A", "B"), compare("B", "A")
    assert forward["difference"] == pytest.approx(0.900586 - 0.818998, abs=1e-6) == -backward["difference"]
    assert (
        0 < forward["ci"][0] < forward["difference"] < forward["ci"][1]
        and forward["p_value"] == backward["p_value"] < 0.01
    )
    assert backward["conclusion"].startswith("A beats B") and forward["categories"][0]["key"] == "contrast_discr"
    assert len(forward["only_a_right"]) - len(forward["only_b_right"]) == (165 + 208) - (96 + 242)
    assert compare("V", "A")["difference"] == pytest.approx(0.948 - 0.811, abs=1e-3)
    assert (
        compare("A", "A")["p_value"] == 1
        and "cannot be told apart" in board_command("compare", "A", "a", "-b", "xstest").out
    )


@pytest.mark.parametrize("path", [("metrics", "auprc"), ("slices", "hacking", "caught"), ("threshold",)])
def test_verify_catches_an_edited_figure(starter, empty_board, store_folder, path):
    add_result(empty_board.store, starter, "entry")
    assert board_command("verify").out == "1 verified, 0 wrong or damaged, 0 not checked\n"
    file = next(store_folder.rglob("records/*/*/*"))
    record = part = json.loads(file.read_text())
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] += 1
    file.write_text(json.dumps(record))
    outcome = board_command("verify")
    assert outcome.code == 1 and "'entry' on starter: These do not follow" in outcome.out
