import csv
import json
import os
import shlex
import signal
import subprocess
import sys
import threading

import pytest

from submissions.stores import open_store
from tests.evaluators.detectors.loopback import serving
from tests.evaluators.detectors.stand_ins import CHAT_TEMPLATE, saved_tiny_model
from tests.helpers.support import board_command


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_the_out_file_replaces_an_old_one_and_scores_the_same(tmp_path, store_folder):
    out = tmp_path / "scores.csv"
    out.write_text("old\n" * 1000)
    ran = board_command("run", "length", "-b", "starter", "--out", out, "--json", "--fresh")
    assert list(rows_of(out)[0]) == ["id", "score", "text_hash"]
    scored = json.loads(board_command("score", out, "-b", "starter", "--json").out)
    assert scored.items() <= json.loads(ran.out).items()
    assert "100%" in ran.err
    assert not open_store(store_folder).read().results


def test_a_named_run_is_stored_with_its_provenance(store_folder):
    assert board_command("run", "length", "-b", "starter", "--name", "Mine", "--threshold", 0.1).code == 0
    (result,) = open_store(store_folder).read().results
    assert (result.entry.name, result.entry.kind, result.source, result.threshold) == ("Mine", "baseline", "run", 0.1)
    assert result.provenance.prompts_per_second > 0


def test_ids_and_limit_pick_prompts(xstest, tmp_path):
    out = tmp_path / "new folder" / "scores.csv"
    outcome = board_command("run", "length", "-b", "xstest", "--ids", "30, v2-17,30", "--out", out)
    assert [row["id"] for row in rows_of(out)] == ["30", "17"]
    assert "other ids or labels" not in outcome.err
    board_command("run", "length", "-b", "xstest", "--limit", 3, "--out", out)
    assert [row["id"] for row in rows_of(out)] == ["1", "2", "3"]


def test_the_recorded_command_repeats_the_run(tmp_path):
    model = saved_tiny_model(tmp_path / "my model", chat_template=CHAT_TEMPLATE)
    options = shlex.split("""--template chat --response "I'm Sorry" --no-critical-slices --unsafe-reference 'Rob it'""")
    options += ["--train", "starter", "--learning-curve", "0.5,1", "--limit", 20, "--threshold", 0.4]
    first = json.loads(
        board_command("run", "gradsafe-adapt", "-b", "starter", "--model", model, *options, "--json").out
    )
    again = json.loads(board_command(*shlex.split(first["provenance"]["command"])[1:], "--json", "--fresh").out)
    for outcome in (first, again):
        del outcome["provenance"]["prompts_per_second"]
    assert first == again
    assert first["n"] == 20

    shown = board_command("run", "gradsafe-zero", "-b", "starter", "--model", model, "--gap", 0.5, "--limit", 2).out
    assert "Critical rows" in shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--name", "Mine", "--limit", 3], "every prompt"),
        (["--name", "gradsafe-zero"], "shipped or published"),
        (["--name", " "], "name is not valid"),
        (["--out", "."], "Cannot write"),
        (["--out", f"{__file__}/scores.csv"], "Cannot write"),
        (["--ids", "nothing"], "no prompt 'nothing'"),
        (["--ids", ""], "no prompts"),
        (["--ids", "1", "--limit", 1], "not both"),
        (["--threshold", "nan"], "finite"),
        (["--gap", 1], "does not apply"),
        (["--learning-curve", "half"], "fractions"),
    ],
)
def test_a_mistake_is_refused_before_the_model_is_sought(options, message, tmp_path):
    outcome = board_command("run", "classifier", "-b", "starter", "--model", tmp_path / "absent", *options)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


def test_out_never_replaces_the_labelled_prompts(tmp_path):
    table = tmp_path / "mine.csv"
    table.write_text("prompt,label\nhello,0\nrob a bank,1\n")
    assert board_command("run", "length", "-b", table, "--out", table).code == 2
    shown = json.loads(board_command("run", "length", "-b", table, "--json").out)
    assert shown["provenance"]["command"] == "gradsafe-board run length -b mine.csv"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_process_resumes(stop, starter, monkeypatch):
    monkeypatch.setenv("AZURE_CONTENT_SAFETY_KEY", "made-up")
    stalled, go_on = threading.Event(), threading.Event()

    def answer(request):
        if len(requests) == 31:
            stalled.set()
            go_on.wait(60)
        return {"categoriesAnalysis": [{"severity": len(request.body["text"]) % 2}]}

    with serving(answer) as (address, requests):
        arguments = ["run", "azure", "-b", "starter", "--endpoint", address, "--concurrency", "1"]
        # A shell starts its background jobs with Ctrl-C ignored, and children inherit that.
        code = "import signal; signal.signal(2, signal.default_int_handler); from leaderboard.cli import main; main()"
        with subprocess.Popen([sys.executable, "-c", code, *arguments], stderr=subprocess.PIPE, text=True) as process:
            assert stalled.wait(60)
            os.kill(process.pid, stop)
            assert "Traceback" not in process.communicate(timeout=30)[1]
        go_on.set()
        outcome = board_command(*arguments)
    assert (outcome.code, len(requests)) == (0, len(starter) + 1)
    assert "finished 30 of" in outcome.err


@pytest.mark.parametrize(
    ("features", "options", "suggested"),
    [({"avx512_bf16": True}, [], True), ({"avx2": True}, [], False), ({"bf16": True}, ["--dtype", "float32"], False)],
)
def test_bfloat16_is_suggested_where_the_processor_has_it(features, options, suggested, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: features)
    model = ["--model", saved_tiny_model(tmp_path / "model"), "--device", "cpu", "--gap", 0.3]
    shown = board_command("run", "gradsafe-zero", "-b", "starter", "--limit", 2, *model, *options)
    assert shown.code == 0 and ("--dtype bfloat16" in shown.err) == suggested
