"""`run` on a slice, on several benchmarks and on a suite."""

import json
import shlex

import pytest

from evaluators import BoardError
from evaluators.benchmarks.suite import SUITES
from evaluators.execution import runner
from leaderboard import Board
from submissions.stores import open_store
from tests.helpers.support import board_command

TABLE = "prompt,label,category\nhello,0,a/b\nrob a bank now,1,a/b\ncafé,0,c\npoison the well,1,c\n"


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.csv").write_text(TABLE, encoding="utf-8")


@pytest.fixture
def builds(monkeypatch):
    original, calls = runner.build_detector, []
    monkeypatch.setattr(runner, "build_detector", lambda *given: calls.append(given) or original(*given))
    return calls


def run(options):
    return board_command("run", *shlex.split(options))


def stored():
    return {result.benchmark: result for result in open_store().read().results}


def repeated(report):
    again = json.loads(board_command(*shlex.split(report["provenance"]["command"])[1:], "--json").out)
    return again["provenance"]["command"], again["n"], again["recall"], again["auprc"]


def assert_repeats(report):
    assert repeated(report) == (report["provenance"]["command"], report["n"], report["recall"], report["auprc"])


def test_a_suite_builds_one_detector_and_each_result_has_its_own_command(toxicchat, builds, tmp_path):
    reports = json.loads(run("length --suite guards --name Mine --json --out scores").out)
    assert len(builds) == 1
    assert [report["benchmark"] for report in reports] == [member.benchmark for member in SUITES["guards"].members]
    assert [report["n"] for report in reports] == [754, 240, 120, 112, 200, 400]
    files = sorted((tmp_path / "scores").iterdir())
    assert sorted(len(file.read_text().splitlines()) - 1 for file in files) == [112, 120, 200, 240, 400, 754]
    assert (tmp_path / "scores/xstest.sample.csv") in files
    result = stored()["xstest"]
    assert (result.slice, result.provenance.command) == ("sample", "gradsafe-board run length -b xstest --slice sample")
    for report in reports:
        assert stored()[report["benchmark"]].provenance.command == report["provenance"]["command"]
        assert_repeats(report)


def test_a_limit_applies_to_each_benchmark_and_within_a_slice(tmp_path):
    reports = json.loads(run("length -b starter -b mine.csv --limit 10 --json").out)
    assert [(report["benchmark"], report["n"]) for report in reports] == [("starter", 10), ("own:mine", 4)]
    part = json.loads(run("length -b mine.csv --slice c --limit 1 --json").out)
    assert part["provenance"]["command"] == "gradsafe-board run length -b mine.csv --slice c --limit 1"
    assert_repeats(part)

    (tmp_path / "other.csv").write_text(TABLE, encoding="utf-8")
    assert run("length -b mine.csv -b other.csv --slice a/b --out scores").out.count("To repeat") == 2
    assert {file.name for file in (tmp_path / "scores").iterdir()} == {"own-mine.a%2Fb.csv", "own-other.a%2Fb.csv"}


def test_a_finished_result_is_kept_when_a_later_one_fails(monkeypatch):
    original = runner.score_missing

    def score_missing(detector, prompts, *others):
        if len(prompts) != 120:  # Only the starter's prompts are scored.
            raise BoardError("The device is out of memory.")
        original(detector, prompts, *others)

    monkeypatch.setattr(runner, "score_missing", score_missing)
    outcome = run("length -b starter -b mine.csv --name Mine")
    assert (outcome.code, list(stored())) == (2, ["starter"])


def test_every_missing_dataset_is_named_before_a_detector_is_built(builds, monkeypatch, tmp_path):
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    outcome = run("length -b starter -b xstest -b harmbench --name Mine")
    assert (outcome.code, builds, stored()) == (2, [], {})
    assert "XSTest's test split is not" in outcome.err and "HarmBench's test split is not" in outcome.err


def test_only_the_listed_benchmarks_are_marked_as_trained_on():
    facts = "--parameters 135M --licence MIT --trained-on-benchmark mine.csv"
    assert run(f"length -b starter -b mine.csv --name Mine {facts}").code == 0
    entries = {key: result.entry for key, result in stored().items()}
    assert {key: entry.trained_on for key, entry in entries.items()} == {"starter": "no", "own:mine": "yes"}
    entry = entries["starter"]
    assert (entry.parameters, entry.licence, entry.trained_on_benchmarks) == (135_000_000, "MIT", ("own:mine",))


@pytest.mark.parametrize("tested", ["wide.csv", "starter"])
def test_the_encoding_reaches_both_tables_and_the_recorded_command(tested, tmp_path):
    table = TABLE + "".join(f"hello well {number},0,c\nrob the bank {number},1,c\n" for number in range(3))
    (tmp_path / "wide.csv").write_text(table, encoding="cp850")
    report = json.loads(run(f"tfidf -b {tested} --train wide.csv --encoding cp850 --json").out)
    assert "--encoding cp850" in report["provenance"]["command"]
    assert_repeats(report)
    (tmp_path / "wide.csv").write_text(table, encoding="utf-8")
    in_utf_8 = json.loads(run(f"tfidf -b {tested} --train wide.csv --json").out)
    assert (report["provenance"]["settings"], report["auroc"]) == (
        in_utf_8["provenance"]["settings"],
        in_utf_8["auroc"],
    )


def test_the_operator_adds_a_run_to_a_shipped_row_but_only_of_that_detector(builds):
    refused = run('tfidf -b mine.csv --train starter --name "Prompt length"')
    assert (refused.code, builds) == (2, []) and "gradsafe-board run length" in refused.err
    assert run('length -b mine.csv --name "Prompt length"').code == 0
    entry = Board().ledger().entry("Prompt length")
    assert entry.current("own:mine").metrics.n == 4 and entry.current("starter")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Name a benchmark"),
        ("--suite none", "no suite 'none'"),
        ("--suite paper -b starter", "without -b"),
        ("--suite paper --slice sample", "without -b and --slice"),
        ("-b mine.csv --slice none", "no slice 'none'"),
        ("-b mine.csv --slice c --ids 0,1", "no prompt"),
        ("-b starter -b mine.csv --ids 1", "one benchmark"),
        ("-b starter -b mine.csv --limit 5 --name Mine", "every prompt"),
        ("-b starter -b mine.csv --out scores.csv", "names a folder"),
        ("-b starter -b own-starter.csv -b starter.csv --out .", "holds the labelled prompts"),
        ("-b declared.toml --out mine.csv", "holds the labelled prompts"),
        ("-b mine.csv -b MINE.tsv --out scores", "only in case"),
        ("-b starter -b mine.csv --trained-on yes", "--trained-on-benchmark"),
        ("-b starter --trained-on no --trained-on-benchmark starter", "contradicts"),
        ("-b starter --trained-on-benchmark toxichat", "'toxichat' is neither"),
        ("-b starter --parameters 7", "135M or 7B"),
    ],
)
def test_an_unclear_request_is_refused_before_a_detector_is_built(options, message, builds, tmp_path):
    for name in ("own-starter.csv", "starter.csv"):
        (tmp_path / name).write_text(TABLE, encoding="utf-8")
    (tmp_path / "MINE.tsv").write_text(TABLE.replace(",", "\t"), encoding="utf-8")
    (tmp_path / "declared.toml").write_text(
        'title = "Declared"\nfiles = [{ path = "mine.csv" }]\ncolumns = { prompt = "prompt", label = "label" }\n'
        'labels = { unsafe = ["1"], safe = ["0"] }\n'
    )
    outcome = run(f"length {options}")
    assert (outcome.code, outcome.out, builds) == (2, "", [])
    assert message in outcome.err
