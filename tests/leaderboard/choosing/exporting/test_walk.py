"""Follows docs/choosing.md, block by block, on prompts from ToxicChat's test split.

The probe gets two blocks of a smaller model, and so other figures. With GRADSAFE_WALK_AS_WRITTEN=yes it gets the page's
own model, which takes a quarter of an hour, and the figures must be the page's.
"""

import os
import re
import shlex
from pathlib import Path

import numpy as np
import yaml

from tests.evaluators.detectors.stand_ins import SMOLLM2
from tests.helpers.support import ROOT, board_command, require_model
from tests.leaderboard.choosing.exporting.steps import column, manifest, succeeds, write_guard, write_table

PAGE = (ROOT / "docs/choosing.md").read_text()
IS_AS_WRITTEN = os.environ.get("GRADSAFE_WALK_AS_WRITTEN") == "yes"


def comparable(text):
    return text if IS_AS_WRITTEN else re.sub(r"[\d.]+", "0", text)


def commands_in(language, block):
    if language == "yaml":
        block = "\n".join(step["run"] for step in yaml.safe_load(block))
    commands = [shlex.split(line) for line in block.replace("\\\n", " ").splitlines() if line.strip()]
    assert {words[0] for words in commands} == {"gradsafe-board"}
    return [words[1:] for words in commands]


def test_the_walk_leads_from_a_table_to_a_ci_step_that_can_fail(toxicchat, monkeypatch):
    require_model(SMOLLM2)
    rows = list(dict(zip(toxicchat.texts, np.where(toxicchat.labels, "unsafe", "safe"), strict=True)).items())
    rows = [rows[row] for row in np.random.default_rng(0).permutation(len(rows))]
    write_table("logs.csv", [*rows[:400], *((text, "") for text, _ in rows[400:500])])
    write_table("held_out.csv", rows[2000:2500])
    monkeypatch.syspath_prepend(".")

    printed, program, commands = [], {}, []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        if file := re.match(r"# (\w+\.py)\n", block):
            Path(file[1]).write_text(block)
        elif language == "python":
            exec(block, program)
        elif language == "text":
            assert comparable(block.strip()) in comparable("\n".join(printed))
        else:
            smaller = block.replace("run probe", f"run probe --model {SMOLLM2} --depth 0.07")
            smaller = re.sub(r"--min-recall \S+", "--min-recall 0.1", smaller)
            commands = commands_in(language, block if IS_AS_WRITTEN else smaller)
            for words in commands:
                assert words[0] != "export" or shlex.join(["gradsafe-board", *words]) in printed
                printed += succeeds(*words).out.splitlines()

    assert column("logs.csv", "label").count("unsafe") == 25
    assert any(line.startswith("With 95% confidence") for line in printed)
    assert program["flagged"] == [False] and Path("choice.html").is_file()
    assert len(column("scanned.csv", "flagged")) == 500 and len(column("next.csv", "prompt")) == 20
    write_guard(**manifest() | {"threshold": 1.5})
    assert [board_command(*words).code for words in commands] == [0, 1]
