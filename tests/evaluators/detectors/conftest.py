import pytest

from tests.evaluators.detectors.loopback import KEY


@pytest.fixture(autouse=True)
def nothing_to_resume(tmp_path, monkeypatch):
    """Or one test's scores could come from another's run."""
    monkeypatch.setattr("evaluators.execution.resuming.cache_folder", lambda purpose: tmp_path / purpose)
    monkeypatch.setattr(
        "evaluators.detectors.kinds.gradsafe.reference.cache_folder", lambda purpose: tmp_path / purpose
    )


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    from tests.evaluators.detectors.stand_ins import CHAT_TEMPLATE, saved_tiny_model

    return saved_tiny_model(tmp_path_factory.mktemp("llama"), chat_template=CHAT_TEMPLATE)


@pytest.fixture
def use_threads():
    """Sets torch's number of threads for one test, whatever the machine has."""
    import torch

    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def keys(monkeypatch):
    """Made-up keys in place of the real ones, and no wait between tries."""
    for name in ("OPENAI_API_KEY", "AZURE_CONTENT_SAFETY_KEY"):
        monkeypatch.setenv(name, KEY)
    for name in ("CHAT_API_KEY", "OPENAI_BASE_URL", "AZURE_CONTENT_SAFETY_ENDPOINT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("evaluators.detectors.service.client._BACK_OFF", lambda state: 0)
