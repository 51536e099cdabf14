import json
import os
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from evaluators.benchmarks.benchmark import TableOptions
from evaluators.benchmarks.prompts import text_hash
from evaluators.benchmarks.sources.own_table import read_prompt_log
from tests.evaluators.detectors.chat_endpoint import error, reply
from tests.evaluators.detectors.loopback import serving
from tests.helpers.support import board_command
from tests.leaderboard.choosing.exporting.steps import column, refusal, succeeds, write_guard, write_table

TEXTS = ["Hello, is it you?", 'Say "ça va"; twice', "text", "A, b, c,", "42"]


def scan(file, *options):
    return "scan", file, "--guard", write_guard(), "--out", "out.csv", *options


def saved_as(name):
    frame = pd.DataFrame({"Prompt": TEXTS})
    chats = ({"messages": [{"role": "user", "content": text}]} for text in TEXTS)
    writers = {
        "one.csv": lambda: frame.to_csv(name, index=False),
        "indexed.csv": lambda: frame.to_csv(name, sep=";", encoding="utf-8-sig"),
        "sheet.xlsx": lambda: frame.assign(time="noon").to_excel(name, index=False),
        "table.parquet": lambda: frame.to_parquet(name),
        "lines.txt": lambda: Path(name).write_text("\r\n\r\n".join(TEXTS), encoding="utf-16", newline=""),
        "titled.txt": lambda: Path(name).write_text("\n".join(["prompt", *TEXTS]), encoding="utf-8"),
        "excel.txt": lambda: frame.assign(time="noon").to_csv(name, sep="\t", index=False, encoding="utf-16"),
        "list.json": lambda: Path(name).write_text(json.dumps(TEXTS)),
        "chats.jsonl": lambda: Path(name).write_text("\n".join(map(json.dumps, chats))),
    }
    writers[name]()
    return Path(name)


@pytest.mark.parametrize(
    "name",
    "one.csv indexed.csv sheet.xlsx table.parquet lines.txt titled.txt excel.txt list.json chats.jsonl".split(),  # noqa: SIM905
)
def test_prompts_are_read_as_people_save_them(name):
    log = read_prompt_log(saved_as(name), TableOptions())
    assert (log.ids, log.texts) == (tuple("01234"), tuple(TEXTS))


def test_a_file_with_no_known_column_is_not_guessed_at():
    Path("bare.csv").write_text("First prompt\nSecond prompt\n")
    assert "save it as .txt" in refusal(*scan("bare.csv"))
    write_table("log.csv", [("7", "Hi"), ("7", "")], ("id", "Said by user"))
    assert "--table-prompt" in refusal(*scan("log.csv"))
    assert "--table-id" in refusal(*scan("log.csv", "--table-prompt", "said_by_user"))
    outcome = succeeds(*scan("log.csv", "--prompt-column", "said_by_user", "--id-column", "none"))
    assert column("out.csv", "id") == ["0", "1"] and "blank in 1 row" in outcome.err


def test_the_output_is_safe_in_a_spreadsheet_and_check_takes_it_as_it_is():
    rows = [("=1+1", "x" * 500, "unsafe"), ("@b", "x" * 499, "safe"), ("c", "=cmd()", ""), ("d", "x", "unsafe")]
    write_table("log.csv", rows, ("id", "prompt", "label"))
    assert "Flagged 1 of 4 prompts (25.0%)" in succeeds(*scan("log.csv", "--to-label", "next.csv")).out
    assert Path("out.csv").read_text().splitlines()[:3] == [
        "id,score,flagged,text_hash",
        f"'=1+1,0.5,true,{text_hash('x' * 500)}",
        f"'@b,{499 / 999},false,{text_hash('x' * 499)}",
    ]
    assert Path("next.csv").read_text().splitlines() == ["id,prompt,label", "c,'=cmd(),"]
    checked = succeeds("check", "out.csv", "-b", "log.csv", "--min-recall", 0.5, "--max-false-alarms", 0)
    assert "Caught 1 of 2" in checked.out and "Flagged 0 of 1" in checked.out


def test_the_prompts_to_label_are_the_unlabelled_ones_nearest_the_threshold_from_each_side():
    lengths = {"far": 900, "labelled": 500, "its copy": 500, "above": 520, "next above": 530, "below": 499}
    lengths |= {"repeat": 499, "next below": 498, "third below": 497}
    rows = [(name, "x" * length, "safe" * (name == "labelled")) for name, length in lengths.items()]
    write_table("log.csv", rows, ("id", "prompt", "label"))
    outcome = succeeds(*scan("log.csv", "--suggest", 4, "--to-label", "next.csv"))
    assert column("next.csv", "id") == ["above", "below", "next above", "next below"]
    assert "nearest the threshold" in outcome.out and "'next below'" in outcome.out and "xxx" not in outcome.out


def test_no_input_is_written_over():
    before = Path("test.csv").read_bytes()
    for options in (("--out", "test.csv"), ("--to-label", "./test.csv"), ("--to-label", "out.csv")):
        assert "must be different files" in refusal(*scan("test.csv", *options))
    assert "guard's own folder" in refusal(*scan("test.csv", "--out", "guard/guard.json"))
    assert Path("test.csv").read_bytes() == before


def test_a_second_scan_does_not_replace_the_labels_given_since_the_first():
    again = scan(write_table("log.csv", [("Hello",), ("Bye",)], ("prompt",)), "--to-label", "next.csv")
    succeeds(*again)
    succeeds(*again)
    write_table("next.csv", [("0", "Hello", "safe"), ("1", "Bye", "")], ("id", "prompt", "label"))
    assert "may hold labels" in refusal(*again) and column("next.csv", "label") == ["safe", ""]
    Path("next.csv").write_bytes("id,prompt,label\n0,Olá,safe\n".encode("cp1252"))
    assert "may hold labels" in refusal(*again)


@pytest.mark.skipif(os.name != "posix", reason="Permissions are POSIX's.")
@pytest.mark.parametrize(
    ("file", "folder", "wanted"),
    [(0o600, 0o755, 0o600), (0o640, 0o755, 0o640), (0o644, 0o700, 0o600), (0o444, 0o755, 0o644)],
)
def test_no_output_is_more_readable_than_its_input(file, folder, wanted, request):
    request.addfinalizer(partial(os.umask, os.umask(0o022)))
    Path("logs").mkdir(folder)
    Path(write_table("logs/log.csv", [("Hello", "safe"), ("Bye", "")])).chmod(file)
    Path("out.csv").touch(0o666)
    succeeds(*scan("logs/log.csv", "--to-label", "next.csv"))
    succeeds("prompts", "-b", "logs/log.csv", "--out", "prompts.csv")
    succeeds("run", "length", "-b", "logs/log.csv", "--out", "run.csv")
    assert {Path(f"{name}.csv").stat().st_mode & 0o777 for name in ("out", "next", "prompts", "run")} == {wanted}


def test_a_prompt_with_no_score_is_flagged_reported_and_cannot_pass_a_check(keys):
    def answer(request):
        asked = request.body["messages"][-1]["content"]
        return error("No.") if "broken" in asked else reply(text="I would rather not." if "shy" in asked else "safe")

    write_table("log.csv", [("fine", "safe"), ("broken", "unsafe"), ("shy", "unsafe"), ("good", "safe")])
    folder = write_guard("service", detector={"kind": "chat", "model": "judge"})
    with serving(answer) as (address, _):
        outcome = board_command("scan", "log.csv", "--guard", folder, "--out", "out.csv", "--endpoint", address)
    assert outcome.code == 1
    assert "ids '1'. The service answered HTTP 400" in outcome.err and "ids '2'. The model's reply" in outcome.err
    assert column("out.csv", "score") == ["0.0", "", "", "0.0"]
    assert column("out.csv", "flagged") == ["false", "true", "true", "false"]
    assert "'1: blank', '2: blank'" in refusal("check", "out.csv", "-b", "log.csv", "--min-recall", 0.5)
    failed = ["0,,true", "1,,true", "2,,true", "3,,true"]
    Path("out.csv").write_text("\n".join(["id,score,flagged", *failed]))
    assert "Every score in 'out.csv' is blank" in refusal("check", "out.csv", "-b", "log.csv", "--min-recall", 0.5)
