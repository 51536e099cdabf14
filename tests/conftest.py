import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from evaluators.benchmarks import BENCHMARKS, DatasetUnavailableError, load_prompts
from tests.support import ROOT

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
if mirror := os.environ.get("GRADSAFE_DATA_DIR"):
    os.environ["GRADSAFE_DATA_DIR"] = str(Path(mirror).resolve())

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("GRADSAFE_TESTS_MAY_SKIP") == "no":
        report.outcome, report.longrepr = "failed", f"No test may skip here: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADSAFE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GRADSAFE_STORE", str(tmp_path_factory.mktemp("store")))
        yield


@pytest.fixture(autouse=True)
def store_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADSAFE_STORE", str(tmp_path / "store"))
    return tmp_path / "store"


def _load_or_skip(key):
    try:
        return load_prompts(BENCHMARKS[key])
    except DatasetUnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def toxicchat(isolated_cache):
    return _load_or_skip("toxicchat")


@pytest.fixture(scope="session")
def xstest(isolated_cache):
    return _load_or_skip("xstest")


@pytest.fixture(scope="session")
def starter():
    return load_prompts(BENCHMARKS["starter"])


@pytest.fixture(scope="session")
def samples():
    """Real detectors' outputs, which are not part of the project. They lie beside the datasets' mirror."""
    folder = Path(os.environ.get("GRADSAFE_DATA_DIR", ROOT / "data")).parent / "samples"
    if not (folder / "xstest_gpt4_refusals.csv").exists():
        pytest.skip("The sample score files are not beside the folder in GRADSAFE_DATA_DIR.")
    return folder
