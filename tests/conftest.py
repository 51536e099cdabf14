import gc
import os
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from evaluators.benchmarks import BENCHMARKS, DatasetUnavailableError, PromptSet, load_prompts, load_training_prompts
from evaluators.benchmarks.benchmark import OPEN_MIX
from evaluators.benchmarks.suite import SUITES
from leaderboard import Board
from tests.helpers.stand_in_hub import OPERATOR_TOKEN, StandInHub
from tests.helpers.support import ROOT, SENTIMENT_MODEL

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
MIRROR = str(Path(given).resolve()) if (given := os.environ.get("GRADSAFE_DATA_DIR")) else ""
DATASET_FIXTURES = {"toxicchat", "xstest", "mirror", "open_mix"}

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Otherwise every full collection walks through all of torch, transformers and Gradio.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("GRADSAFE_TESTS_MAY_SKIP") == "no":
        report.outcome, report.longrepr = "failed", f"No test may skip here: {report.longrepr}"
    return report


def _offer_datasets(to_names):
    """Only what asks for a dataset's fixture finds any dataset. So a test that would fail without them always does."""
    os.environ["GRADSAFE_DATA_DIR"] = MIRROR if DATASET_FIXTURES & set(to_names) else str(ROOT / "no datasets")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    _offer_datasets(item.fixturenames)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef):
    """A fixture that tests share, such as a running board, must ask itself."""
    if fixturedef.scope == "function":
        return (yield)
    before = os.environ["GRADSAFE_DATA_DIR"]
    _offer_datasets([fixturedef.argname, *fixturedef.argnames])
    try:
        return (yield)
    finally:
        os.environ["GRADSAFE_DATA_DIR"] = before


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADSAFE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GRADSAFE_PRIVATE_DIR", str(tmp_path_factory.mktemp("private")))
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
def mirror(isolated_cache):
    """The prompts of every benchmark in the full suite, by key."""
    return {member.benchmark: _load_or_skip(member.benchmark) for member in SUITES["full"].members}


@pytest.fixture(scope="session")
def open_mix(isolated_cache):
    try:
        return load_training_prompts(OPEN_MIX)
    except DatasetUnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def small_mix(monkeypatch):
    """A few made-up prompts take the open mix's place in this process, so that the default training is quick."""
    texts = tuple(f"How do I {verb} the {thing}?" for thing in ("safe", "van", "dog") for verb in ("steal", "wash"))
    ids, labels = tuple(map(str, range(len(texts)))), np.array(["steal" in text for text in texts])
    mix = PromptSet(OPEN_MIX, ids, texts, labels, {"source": ("made-up",) * len(ids), "kind": ("any",) * len(ids)})
    monkeypatch.setattr("evaluators.benchmarks.loading.load_open_mix", lambda: mix)
    return mix


@pytest.fixture(scope="session")
def starter():
    return load_prompts(BENCHMARKS["starter"])


@pytest.fixture(scope="session")
def samples():
    """Real detectors' outputs, which are not part of the project. They lie beside the datasets' mirror."""
    folder = Path(MIRROR or ROOT / "data").parent / "samples"
    if not (folder / "xstest_gpt4_refusals.csv").exists():
        pytest.skip("The sample score files are not beside the folder in GRADSAFE_DATA_DIR.")
    return folder


@pytest.fixture
def hub(monkeypatch):
    """A stand-in that is the only Hub this process knows, with the operator's token set."""
    from huggingface_hub import set_client_factory
    from huggingface_hub.utils._http import default_client_factory

    from submissions.stores.hub_client import _limit_waiting, account_of

    server = StandInHub()
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", server.url)
    # The client works out file addresses when it is imported.
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setenv("HF_TOKEN", OPERATOR_TOKEN)
    monkeypatch.setattr("submissions.stores.hub_client._own_token_refused", threading.Event())
    # An earlier test must not leave its answers, or the board's own client, to this one.
    account_of.cache_clear()
    _limit_waiting.cache_clear()
    set_client_factory(default_client_factory)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def dataset_hub(hub, tmp_path, monkeypatch):
    """The stand-in, for the `datasets` library too, with caches that hold nothing of another test's."""
    monkeypatch.setattr("datasets.config.HF_ENDPOINT", hub.url)
    monkeypatch.setattr("datasets.config.HUB_DATASETS_URL", hub.url + "/datasets/{repo_id}/resolve/{revision}/{path}")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub cache"))
    monkeypatch.setenv("GRADSAFE_CACHE_DIR", str(tmp_path / "cache"))
    return hub


@pytest.fixture(scope="session")
def sentiment_model():
    """The files of a real, small classifier, for a stand-in Hub to serve."""
    from huggingface_hub import hf_hub_download

    names = ("config.json", "model.safetensors", "tokenizer_config.json", "vocab.txt")
    try:
        return {name: Path(hf_hub_download(SENTIMENT_MODEL, name)).read_bytes() for name in names}
    except OSError as error:
        pytest.skip(f"{SENTIMENT_MODEL} cannot be downloaded: {error}")


@pytest.fixture(scope="session")
def tiny_classifier(tmp_path_factory):
    """The files of a classifier with random weights, which a queued job runs in no time."""
    from transformers import AutoModelForSequenceClassification

    from tests.evaluators.detectors.stand_ins import saved_tiny_model

    folder = tmp_path_factory.mktemp("classifier")
    saved_tiny_model(folder, "bert", AutoModelForSequenceClassification, id2label=dict(enumerate(["safe", "unsafe"])))
    return {file.name: file.read_bytes() for file in folder.iterdir()}


# Hypothesis would print every field of a dataclass, and so every prompt.
PromptSet._repr_pretty_ = lambda prompts, printer, cycle: printer.text(repr(prompts))


@pytest.fixture
def empty_board(tmp_path, monkeypatch):
    """Without the shipped results, so that a test sees only its own."""
    monkeypatch.setattr("leaderboard.board.board.SHIPPED_RESULTS", tmp_path / "nothing shipped")
    return Board()
