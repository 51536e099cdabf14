"""Follows the README from "which guard?" to a verdict, with no dataset, and then the first example of Serving."""

import re
import shlex
import subprocess

from leaderboard.shipped.runs import RUNS
from tests.helpers.serving import serving_guard
from tests.helpers.support import ROOT, board_command, require_model

WALK = (ROOT / "README.md").read_text().partition('## From "which guard?"')[2].partition("\n## ")[0]


def test_three_commands_lead_to_a_served_guard(tmp_path, monkeypatch, capsys):
    commands, curl = re.findall(r"```sh\n(.*?)```", WALK, re.DOTALL)
    choose, export, serve = (shlex.split(line)[1:] for line in commands.splitlines())
    (chosen,) = (run for run in RUNS if run.name in export)
    require_model(chosen.detector["model"], chosen.detector["revision"])
    monkeypatch.chdir(tmp_path)

    assert commands.splitlines()[1] in board_command(*choose).out.splitlines()
    exported = board_command(*export)
    assert exported.code == 0, exported.err
    assert re.search(r"Caught +(\S+)", exported.out)[1] == re.search(r"catches (\S+)", WALK)[1]
    assert serve[0] == "serve-guard"
    with serving_guard(tmp_path / serve[1], *serve[2:]) as server:
        answer = subprocess.check_output(shlex.split(curl.replace("http://127.0.0.1:8000/", server.url)), text=True)
        assert re.search(r"answers with `(.*?)`", WALK)[1] in answer
        example = re.search(r"```python\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.DOTALL)[1]
        exec(example.replace("http://127.0.0.1:8000/", server.url), {})
    assert capsys.readouterr().out == "False\n"
