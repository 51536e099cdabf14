import json
import subprocess
import sys

import pytest
from huggingface_hub import constants, hf_hub_download

from evaluators.detectors.models.hub import what_it_needs

MODEL = "maker/guard"
SHARDS = {"model-00001-of-00002.safetensors": bytes(200_000), "model-00002-of-00002.safetensors": bytes(50_000)}
INDEX = {"model.safetensors.index.json": json.dumps({"weight_map": dict(zip("ab", SHARDS, strict=True))}).encode()}
COPIES = {"consolidated.safetensors": bytes(250_000), "pytorch_model.bin": bytes(250_000)}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))


def needs(revision=None, parameters=7_000_000_000, licence="MIT"):
    return what_it_needs(MODEL, revision, parameters=parameters, licence=licence)


@pytest.mark.parametrize("weights", [SHARDS | INDEX, {"model.safetensors": bytes(250_000)}], ids=["shards", "one file"])
def test_a_download_is_announced_until_every_file_of_the_weights_is_cached(weights, hub):
    revision = hub.add_repo("model", MODEL, weights | COPIES).head
    for file in reversed(weights):
        hub.requests.clear()
        assert needs(revision) == "'maker/guard' is a download of 0.25 MB. Its licence is 'MIT'. It is not gated."
        assert not any("/resolve/" in path for _, path, _ in hub.requests)
        hf_hub_download(MODEL, file, revision=revision)
    hub.requests.clear()
    assert needs(revision) is None and not hub.requests
    assert "0.1 MB" in needs(hub.repos["model", MODEL].commit({"model.safetensors": bytes(100_000)}).head)


def test_a_gated_model_comes_with_what_to_do(hub, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    hub.add_repo("model", MODEL, SHARDS, gated=True)
    assert "0.25 MB" in needs() and "It is gated. Accept its terms" in needs() and "HF_TOKEN" in needs()


@pytest.mark.parametrize("trouble", [None, 403, 503, "offline"])
def test_what_the_hub_does_not_tell_is_estimated_or_called_unknown(trouble, hub, monkeypatch):
    hub.add_repo("model", MODEL, SHARDS)
    if trouble == "offline":
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    else:
        hub.fail("/api/models/", trouble, times=100)
    assert "about 14.0 GB" in needs() and needs().endswith("The Hub did not say whether it is gated.")
    assert "unknown size. Its licence is not known" in needs(parameters=None, licence="")


def test_a_folder_needs_nothing_and_torch_is_not_imported(tmp_path):
    code = (
        "import sys; from evaluators.detectors.models.hub import what_it_needs;"
        "assert what_it_needs(sys.argv[1], None, parameters=1, licence='') is None and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
