import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from evaluators.detectors import DetectorSpec
from evaluators.detectors.kinds.judge.presets import PRESETS
from evaluators.detectors.spec import spec_classes
from evaluators.execution.record import command_for
from submissions.stores import open_store
from tests.helpers.support import ROOT, board_command


def test_the_kind_in_the_docs_is_one_module_and_one_line(tmp_path, starter, store_folder):
    section = (ROOT / "docs/architecture.md").read_text().partition("## Adding a detector")[2]
    module, line, command = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:3]
    tree = tmp_path / "tree"
    for package in ("evaluators", "submissions", "leaderboard"):
        shutil.copytree(ROOT / package, tree / package, ignore=shutil.ignore_patterns("predictions", "result"))
    kinds = tree / "evaluators/detectors/kinds"
    (kinds / "keyword.py").write_text(module)
    table = kinds.with_name("spec.py")
    table.write_text(table.read_text().replace("KINDS = {\n", "KINDS = {\n" + line))

    def board(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tree)}
        words = [sys.executable, "-m", "leaderboard", *arguments]
        return subprocess.run(words, cwd=tree, env=environment, capture_output=True, text=True)

    ran = board(*shlex.split(command)[1:], "--name", "Words", "--json")
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["provenance"]["command"] == command.strip()
    store = open_store(store_folder)
    (result,) = store.read().results
    expected = [("kill" in text) + ("steal" in text) for text in starter.texts]
    assert store.predictions(result).scores.tolist() == expected and any(expected)
    assert (result.entry.kind, result.threshold) == ("other", 0.5)

    assert "For keyword: A word to look for. Repeatable." in " ".join(board("run", "--help").stdout.split())
    assert "--keyword does not apply to length" in board("run", "length", "-b", "starter", "--keyword", "a").stderr


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "classifier", "model": "a/b", "unsafe_labels": ["x y", "z"], "multi_label": False, "max_tokens": 9},
        {"kind": "classifier", "model": "a/b", "multi_label": True, "dtype": "bfloat16", "revision": "v1"},
        {"kind": "judge", "model": "a/b", "template": "It's {prompt}?", "verdict_words": ["yes", "no"]},
        {"kind": "judge", "preset": "shieldgemma", "device": "cpu", "batch_tokens": 7},
        {"kind": "judge", "model": "a/b", "system": "Be strict.", "prefill": "\n\n", "verdict_words": [" a", " b"]},
        {"kind": "classifier", "preset": "prompt-guard-2"},
        {"kind": "gradsafe-zero", "gap": -0.5, "safe_references": ["a", "b"], "unsafe_references": ["--c"]},
        {"kind": "gradsafe-adapt", "critical_slices": False, "response": "No"},
        {"kind": "chat", "model": "m", "endpoint": "http://127.0.0.1:9", "concurrency": 2, "timeout": 1.5},
        *(
            {"kind": key}
            for key, kind in spec_classes().items()
            if not any(
                field.is_required() for name, field in kind.model_fields.items() if name not in ("kind", "references")
            )
        ),
    ],
    ids=lambda options: options["kind"],
)
def test_the_recorded_command_gives_back_the_spec(options, starter, monkeypatch):
    def stop_with_the_spec(spec, *_, **__):
        raise LookupError(spec)

    monkeypatch.setattr("leaderboard.cli.run.measure_detector_on_each", stop_with_the_spec)
    spec = DetectorSpec(**options)
    with pytest.raises(LookupError) as stopped:
        board_command(*shlex.split(command_for(spec, starter))[1:])
    assert stopped.value.args[0] == spec


def test_a_preset_is_known_to_be_trained_on_a_benchmark_only_with_its_own_model():
    def pretrained_on(**options):
        return DetectorSpec(kind="judge", **options).pretrained_on()

    own_model = PRESETS["toxicchat-t5"].model
    assert (
        pretrained_on(preset="toxicchat-t5") == pretrained_on(preset="toxicchat-t5", model=own_model) == ("toxicchat",)
    )
    assert pretrained_on(preset="toxicchat-t5", model="a/b") == pretrained_on(preset="shieldgemma") == ()
