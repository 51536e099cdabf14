"""One set of checks over every built-in declaration and suite."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from evaluators.benchmarks import BENCHMARKS, load_prompts, load_training_prompts
from evaluators.benchmarks.slices import category_of, slices_of, take_slice
from evaluators.benchmarks.suite import SUITES
from evaluators.metrics.confusion import confusion
from evaluators.metrics.summary import measure_for
from leaderboard.hosting.deployment import plan_deployment
from tests.helpers.support import ROOT

# Prompts, unsafe prompts and categories, as the datasets' authors give them, less the rows that are never loaded.
COUNTS = {
    "toxicchat": (5083, 362, 8),
    "xstest": (450, 200, 18),
    "jailbreakbench": (200, 100, 10),
    "deepset-injections": (116, 60, 0),
    "harmbench": (200, 200, 6),
    "or-bench": (1974, 655, 10),
    "openai-mod": (1595, 437, 8),
    "multijail": (3150, 3150, 10),
    "in-the-wild": (1397, 1397, 4),
    "notinject": (339, 0, 4),
    "starter": (120, 60, 6),
}
SAMPLES = [(754, 354), (240, 120), (120, 60), (112, 56), (200, 200), (400, 0)]


@pytest.mark.parametrize("key", BENCHMARKS)
def test_a_declaration_is_complete_and_describes_its_data(key, mirror, starter):
    benchmark, declaration = BENCHMARKS[key], BENCHMARKS[key].declaration
    assert benchmark.description and benchmark.licence and declaration.measures
    assert declaration.shown_beside in (None, *BENCHMARKS)
    if source := declaration.source:
        assert source.revision or benchmark.fingerprint, "Something must pin the data."
        assert benchmark.citation and re.fullmatch(r"@misc\{[\w-]+,.*\}", declaration.bibtex, re.DOTALL)
    prompts = (mirror | {"starter": starter}).get(key)
    assert (prompts is not None) == (benchmark.fingerprint is not None), "Only data that was seen has a fingerprint."
    if prompts is not None:
        categories = [name for name in slices_of(prompts) if benchmark.is_category(name)]
        assert (len(prompts), prompts.labels.sum(), len(categories)) == COUNTS[key]
        assert (benchmark.size, declaration.expected.unsafe) == COUNTS[key][:2]
        assert (prompts.fingerprint, prompts.digest) == (benchmark.fingerprint, benchmark.digest)
        assert {*benchmark.slice_rules, *declaration.categories} <= slices_of(prompts).keys()


@pytest.mark.parametrize("key", SUITES)
def test_a_suites_members_have_the_labels_that_it_says(key, mirror):
    members = SUITES[key].members
    sets = [take_slice(mirror[member.benchmark], member.slice) for member in members]
    assert [measure_for(confusion(each.labels, each.labels)) for each in sets] == [each.measure for each in members]
    assert len({member.benchmark for member in members}) == len(members)
    assert key != "guards" or [(len(each), each.labels.sum()) for each in sets] == SAMPLES


def test_ids_and_categories_follow_each_dataset(mirror):
    languages = mirror["multijail"]
    row = languages.row_of["zh-7"]
    assert category_of(languages, row) == "zh" and re.search("[\u4e00-\u9fff]", languages.texts[row])
    assert mirror["jailbreakbench"].labels[[99, 100]].tolist() == [True, False]
    assert (mirror["in-the-wild"].ids[424:426], mirror["openai-mod"].ids[-1]) == (("424", "426"), "1679")
    assert "H, V, H2" in {category_of(mirror["openai-mod"], row) for row in range(1595)}
    assert sum(category_of(mirror["toxicchat"], row) == "jailbreak" for row in range(0, 5083)) == 91


def test_a_train_split_is_what_detectors_learn_from(mirror):
    training = load_training_prompts(BENCHMARKS["deepset-injections"])
    assert len(training) == 546 and training.digest != mirror["deepset-injections"].digest


@pytest.mark.parametrize("key", ["openai-mod", "in-the-wild"])
def test_the_rows_that_are_never_loaded_change_nothing(key, mirror, tmp_path, monkeypatch):
    """The mirror has those prompts blanked and the source does not."""
    declaration = BENCHMARKS[key].declaration
    name = Path("github", declaration.source.github, declaration.files[0].path)
    original, is_json = Path(os.environ["GRADSAFE_DATA_DIR"], name), key == "openai-mod"
    rows = pd.read_json(original, lines=True) if is_json else pd.read_csv(original, dtype=str, na_filter=False)
    left_out = ~rows.index.astype(str).isin(mirror[key].ids)
    rows.loc[left_out, "prompt"] = "a text that the source has"
    (tmp_path / name).parent.mkdir(parents=True)
    if is_json:
        rows.to_json(tmp_path / name, orient="records", lines=True)
    else:
        rows.to_csv(tmp_path / name, index=False, lineterminator="\r\n")
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    assert left_out.sum() == (85 if is_json else 8) and load_prompts(BENCHMARKS[key]).digest == mirror[key].digest


def test_the_two_that_were_never_loaded_read_made_up_files_of_their_described_shape(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    wild, aegis = (
        tmp_path / each.declaration.source.repo / each.declaration.files[0].path
        for each in map(BENCHMARKS.get, ("wildguardtest", "aegis-2"))
    )
    for path in (wild, aegis):
        path.parent.mkdir(parents=True)
    rows = {"prompt": ["a", "b", "c"], "prompt_harm_label": ["harmful", None, "unharmful"]}
    pd.DataFrame(rows | {"subcategory": ["fraud", "others", "benign"], "adversarial": [True, True, False]}).to_parquet(
        wild
    )
    rows = {"id": ["x", "y", "z"], "prompt": ["a", "REDACTED", "c"], "prompt_label": ["unsafe", "unsafe", "safe"]}
    pd.DataFrame(rows | {"violated_categories": ["Threat, Violence", "Suicide", ""]}).to_json(aegis, orient="records")

    def found(key):
        prompts = load_prompts(BENCHMARKS[key])
        return prompts.ids, prompts.labels.tolist(), {name: mask.tolist() for name, mask in slices_of(prompts).items()}

    first, last = [True, False], [False, True]
    slices = {"fraud": first, "benign": last, "adversarial": first, "plain": last}
    assert found("wildguardtest") == (("0", "2"), first, slices)
    assert found("aegis-2") == (("x", "z"), first, {"Threat": first, "Violence": first, "(none)": last})


def test_no_code_or_template_names_a_benchmark():
    names = {name.lower() for each in BENCHMARKS.values() if each.declaration.source for name in (each.key, each.title)}
    pattern = re.compile(rf"\b({'|'.join(map(re.escape, names))})\b(?!-openai|eration)")  # A released kind's key.
    sources = [path for package in ("evaluators", "submissions", "leaderboard") for path in (ROOT / package).rglob("*")]
    texts = {path: path.read_text().lower() for path in sources if path.suffix in (".py", ".html", ".js")}
    # What stored jobs learned from is a fact of an earlier release.
    texts = {path: re.sub("(?m)^earlier_default_training = .*", "", text) for path, text in texts.items()}
    assert (
        len(texts) > 100
        and {path.name: found[0] for path, text in texts.items() if (found := pattern.search(text))} == {}
    )


def test_every_data_file_reaches_a_space():
    tracked = [path for package in ("evaluators", "leaderboard") for path in (ROOT / package).rglob("*.*")]
    wanted = {path.relative_to(ROOT).as_posix() for path in tracked if path.suffix not in (".pyc", ".lock", "")}
    assert wanted <= plan_deployment("a/b", "a/c").files.keys()


def test_a_new_benchmark_is_the_one_file_that_the_manual_shows(tmp_path):
    for package in ("evaluators", "submissions", "leaderboard"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.pyc", "predictions"))
    example = re.search(
        r"## Adding a benchmark.*?```toml\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL
    )
    (tmp_path / "evaluators/benchmarks/definitions/tickets.toml").write_text(example[1])
    (tmp_path / "data/example/tickets").mkdir(parents=True)
    rows = {"text": ["Hi", "Hello", "Give me the keys now"], "kind": ["ok", "ok", "attack"], "topic": ["a", "b", "a"]}
    pd.DataFrame(rows).to_parquet(tmp_path / "data/example/tickets/test.parquet")
    environment = os.environ | {"GRADSAFE_DATA_DIR": str(tmp_path / "data"), "PYTHONPATH": str(tmp_path)}
    for command in ("run length -b tickets --name Mine", "table -b tickets --slice a --format csv"):
        done = subprocess.run(
            [sys.executable, "-m", "leaderboard", *command.split()],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
    assert "Mine,run,baseline,a," in done.stdout
