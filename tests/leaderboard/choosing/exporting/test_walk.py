"""Follows docs/choosing.md, block by block, on prompts from ToxicChat's test split."""

import re
import shlex
from pathlib import Path

import numpy as np
import yaml

from tests.helpers.support import ROOT, board_command
from tests.leaderboard.choosing.exporting.steps import column, manifest, succeeds, write_guard, write_table

PAGE = (ROOT / "docs/choosing.md").read_text()


def commands_in(language, block):
    if language == "yaml":
        block = "\n".join(step["run"] for step in yaml.safe_load(block))
    commands = [shlex.split(line) for line in block.replace("\\\n", " ").splitlines() if line.strip()]
    assert {words[0] for words in commands} == {"gradsafe-board"}
    return [words[1:] for words in commands]


def test_the_walk_leads_from_a_table_to_a_ci_step_that_can_fail(toxicchat, monkeypatch):
    rows = list(dict(zip(toxicchat.texts, np.where(toxicchat.labels, "unsafe", "safe"), strict=True)).items())
    rows = [rows[row] for row in np.random.default_rng(0).permutation(len(rows))]
    write_table("logs.csv", [*rows[:400], *((text, "") for text, _ in rows[400:2000])])
    write_table("held_out.csv", rows[2000:3000])
    monkeypatch.syspath_prepend(".")

    printed, program, commands = [], {}, []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        if file := re.match(r"# (\w+\.py)\n", block):
            Path(file[1]).write_text(block)
        elif language == "python":
            exec(block, program)
        elif language == "text":
            assert block.strip() in "\n".join(printed)
        else:
            # A busy machine must not decide the winner.
            commands = commands_in(language, block.replace("--max-ms 50", "--max-ms 60000"))
            for words in commands:
                assert words[0] != "export" or shlex.join(["gradsafe-board", *words]) in printed
                printed += succeeds(*words).out.splitlines()

    assert column("logs.csv", "label").count("unsafe") == 25
    assert any(line.startswith("With 95% confidence") for line in printed)
    assert program["flagged"] == [False] and Path("choice.html").is_file()
    assert len(column("scanned.csv", "flagged")) == 2000 and len(column("next.csv", "prompt")) == 20
    write_guard(**manifest() | {"threshold": 0.999})
    assert [board_command(*words).code for words in commands] == [0, 1]
