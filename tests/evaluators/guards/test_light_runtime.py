"""A guard loads and serves with only the libraries that its requirements.txt lists."""

import json
import subprocess
import sys
from collections import defaultdict
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from evaluators.detectors import DetectorSpec
from evaluators.guards.manifest import Manifest, read_manifest, write_manifest
from evaluators.guards.requirements import requirements_of
from tests.helpers.guard_folders import guard_of_every_local_kind
from tests.helpers.serving import serving_guard
from tests.helpers.support import ROOT

OF_THE_BOARD = {"gradio", "plotly", "pandas", "pyarrow", "leaderboard", "submissions"}
PROGRAM = """
import json, sys
import evaluators.guards.command, evaluators.guards.server
from evaluators import load_guard
for folder in sys.argv[1:]:
    if folder == "service":
        load_guard(folder, endpoint=open("endpoint").read()).warm_up()
    else:
        load_guard(folder).warm_up()
print(json.dumps(list(sys.modules)))
"""


@pytest.fixture(scope="module")
def guards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guards")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        guard_of_every_local_kind()
    (folder / "service").mkdir()
    write_manifest(folder / "service", Manifest(name="Service", threshold=0.5, detector={"kind": "openai-moderation"}))
    with serving_guard(folder / "length") as service:
        (folder / "endpoint").write_text(service.url + "v1")
        yield folder


def installed_with(requirements):
    """Returns what pip would install for these lines, from the distributions that are here."""
    found, waiting, seen = {}, list(map(Requirement, requirements)), set()
    while waiting:
        if (wanted := waiting.pop()) not in seen:
            seen.add(wanted)
            distribution = metadata.distribution(wanted.name)
            assert distribution.version in wanted.specifier
            found[distribution.name.lower()] = distribution
            for each in map(Requirement, distribution.requires or ()):
                if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras)):
                    waiting.append(each)
    return found


def link_into(site, distributions):
    site.mkdir()
    tops = {file.parts[0]: each.locate_file(file.parts[0]) for each in distributions for file in each.files}
    for name, path in (tops | {"evaluators": ROOT / "evaluators"}).items():
        if name not in ("..", "__pycache__"):
            (site / name).symlink_to(path)
    return site


def modules_imported(guards, kinds, site, *flags):
    command = [sys.executable, *flags, "-c", PROGRAM, *kinds]
    environment = {"PYTHONPATH": str(site), "HOME": str(guards), "OMP_NUM_THREADS": "1", "OPENAI_API_KEY": "unused"}
    done = subprocess.run(command, cwd=guards, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, (kinds, done.stderr)
    return set(json.loads(done.stdout))


def test_every_kind_works_with_nothing_but_its_requirements(guards, tmp_path):
    kinds_by_requirements = defaultdict(list)
    for folder in (path.parent for path in guards.glob("*/guard.json")):
        kinds_by_requirements[requirements_of(DetectorSpec(**read_manifest(folder).detector))].append(folder.name)
    assert len(kinds_by_requirements) > 2
    for number, (requirements, kinds) in enumerate(kinds_by_requirements.items()):
        installed = installed_with(requirements.splitlines())
        assert not OF_THE_BOARD & installed.keys()
        assert ("torch" in installed) == Path(guards, kinds[0], "model").is_dir()
        modules_imported(guards, kinds, link_into(tmp_path / str(number), installed.values()), "-S")


@pytest.mark.parametrize(
    ("kinds", "unwanted"),
    [
        (["length", "tfidf", "service"], {"torch"}),
        (["embeddings", "probe", "classifier", "judge", "gradsafe-adapt"], ()),
    ],
)
def test_the_boards_libraries_are_not_imported_where_they_are_installed(guards, kinds, unwanted):
    assert not modules_imported(guards, kinds, ROOT) & {*OF_THE_BOARD, *unwanted}
