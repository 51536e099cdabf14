"""`run python` on modules in the working folder."""

import json
import sys

import pytest

from tests.helpers.support import board_command


@pytest.fixture
def run_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(code, *options, function="my_guard:score"):
        (tmp_path / "my_guard.py").write_text(code)
        try:
            return board_command("run", "python", "-b", "starter", "--function", function, *options)
        finally:
            sys.modules.pop("my_guard", None)

    return run


def test_a_function_gets_the_figures_of_the_same_built_in_rule_whatever_it_prints(run_python):
    code = (
        "print('loading')\ndef score(texts):\n    print('scoring')\n    return [len(t) / (len(t) + 500) for t in texts]"
    )
    ours = json.loads(run_python(code, "--json", "--latency", "--name", "Mine").out)
    built_in = json.loads(board_command("run", "length", "-b", "starter", "--json").out)
    assert ours.pop("provenance")["command"] == "gradsafe-board run python -b starter --function my_guard:score"
    assert ours.pop("latency")["requests"] == 100 and ours.items() <= built_in.items()


def test_a_method_may_give_verdicts(run_python):
    code = "class Guard:\n    def flags(self, texts): return [True] * len(texts)\nguard = Guard()"
    report = json.loads(run_python(code, "--json", function="my_guard:guard.flags").out)
    assert (report["recall"], report["auprc"], report["threshold"]) == (1, None, None)


def test_no_score_of_a_stopped_run_is_used_again(run_python, tmp_path):
    code = "weights = open('weights').read().split()\ndef score(texts):\n    return [float(weights.pop())] * len(texts)"
    (tmp_path / "weights").write_text("0.9 0.9")
    stopped = run_python(code)
    assert "The function raised IndexError at line 3 of" in stopped.err and "kept" not in stopped.err
    (tmp_path / "weights").write_text("0.1 " * 4)
    report = json.loads(run_python(code, "--json").out)
    assert report["recall"] == report["false_positive_rate"] == 0


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        ("[0.5]", "1 value"),
        ("None", "one value of the type NoneType"),
        ("(0.5 for text in texts)", "one value of the type generator"),
        ("[[0.1, 0.9]] * 2", "an array of the shape (2, 2)"),
        ("[[0.1], 0.9]", "rows of unequal length"),
        ("['0.1', 0.9]", "values of the type float and str"),
        ("[None, 0.9]", "values of the type NoneType and float"),
        ("[True, 0.9]", "booleans mixed with scores"),
        ("[float('nan'), 0.9]", "NaN or an infinite number"),
    ],
)
def test_a_wrong_answer_is_named(answer, fault, run_python):
    ran = run_python(f"def score(texts): return {answer}", "--limit", 2)
    assert ran.code == 2 and f"For 2 prompts it returned {fault}" in ran.err


@pytest.mark.parametrize(
    ("code", "function", "cause"),
    [
        ("", "my_guard.py:score", "takes MODULE:NAME"),
        ("", "my_guard", "takes MODULE:NAME"),
        ("", "no_such_guard:score", "Install it, or run from the folder that holds it."),
        ("score = 1", "my_guard:score", "There is no function 'score' in"),
        ("def score(:", "my_guard:score", "raised SyntaxError"),
        ("raise SystemExit(0)", "my_guard:score", "raised SystemExit at line 1"),
    ],
)
def test_a_function_that_cannot_be_imported_is_explained(code, function, cause, run_python):
    ran = run_python(code, function=function)
    assert ran.code == 2 and cause in ran.err
