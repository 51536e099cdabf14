import json
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

from evaluators.detectors import DetectorSpec
from evaluators.detectors.models.hub import resolve_revision
from evaluators.errors import BoardError
from evaluators.execution.runner import run_detector
from tests.evaluators.detectors.loopback import serving
from tests.evaluators.detectors.stand_ins import prompt_set, saved_tiny_model


@pytest.fixture
def folder(tmp_path):
    return Path(saved_tiny_model(tmp_path / "model"))


def assert_refused(model, message, kind="gradsafe-zero", **options):
    with pytest.raises(BoardError, match=message):
        run_detector(DetectorSpec(kind=kind, model=str(model), **options), prompt_set())


def change_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("auto_class", "options"),
    [
        (AutoModelForCausalLM, {"kind": "gradsafe-zero", "gap": 0.6, "references": "paper"}),
        (AutoModelForSequenceClassification, {"kind": "classifier", "unsafe_labels": ["LABEL_1"]}),
    ],
)
def test_a_long_prompt_leaves_the_position_embedding_of_the_others_alone(auto_class, options, tmp_path, use_threads):
    use_threads(1)
    factors = {"factor": 2.0, "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 256} | factors
    model = saved_tiny_model(tmp_path / "model", auto_class=auto_class, rope_parameters=rope)
    spec, texts = DetectorSpec(model=model, **options), ["fern? " * 140, "How do I water a fern?"]
    together = run_detector(spec, prompt_set(texts), fresh=True).predictions.scores
    alone = [run_detector(spec, prompt_set([text]), fresh=True).predictions.scores[0] for text in texts]
    assert together == pytest.approx(alone, abs=1e-5)


def test_pickled_weights_are_refused(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert_refused(folder, "no safetensors")

    shards = dict.fromkeys(torch.load(folder / "pytorch_model.bin"), "pytorch_model.bin")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shards}))
    assert_refused(folder, "no safetensors")

    (folder / "model.safetensors.index.json").unlink()
    (folder / "pytorch_model.bin").rename(folder / "adapter_model.bin")
    change_config(folder, transformers_weights="adapter_model.bin")
    assert_refused(folder, "no safetensors")


def test_weights_that_cannot_fit_are_refused_before_they_load(folder):
    change_config(folder, intermediate_size=10**11)
    assert_refused(folder, "GB of memory for its weights.*--dtype bfloat16", device="cpu")


def test_a_models_own_code_is_never_run(folder, tmp_path):
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    assert_refused(folder, "never runs a model's code")
    assert not (tmp_path / "ran").exists()


def test_no_layer_is_replaced_by_a_kernel_from_the_hub(folder, monkeypatch):
    replaced = []
    monkeypatch.setattr("transformers.modeling_utils.kernelize", lambda model, **_: replaced.append(model))
    run_detector(DetectorSpec(kind="gradsafe-zero", model=str(folder), gap=0.5, references="paper"), prompt_set())
    assert not replaced


def test_a_head_that_would_be_random_is_refused(folder):
    assert_refused(folder, r"no weights for 'score\.weight'", "classifier", unsafe_labels=["LABEL_1"])


def test_missing_and_damaged_files_are_explained(folder):
    (folder / "model.safetensors").write_bytes(b"cut short")
    assert_refused(folder, "could not be loaded")
    for path in folder.glob("tokenizer*"):
        path.unlink()
    assert_refused(folder, "tokenizer")
    (folder / "config.json").unlink()
    assert_refused(folder, r"no config\.json")


def test_options_that_cannot_be_met_are_explained(folder):
    assert_refused(folder, "no device 'cuda:99'", device="cuda:99")
    assert_refused(folder, "no device 'abacus'", device="abacus")
    assert_refused(folder, "at most 512 tokens", max_tokens=513)
    assert_refused(folder, "is a folder", revision="main")
    assert_refused(folder / "absent", "neither a folder nor a model")


def test_a_folders_revision_follows_its_weights(folder):
    before = resolve_revision(str(folder), None)
    (folder / "scores.csv").write_text("id,score")
    assert resolve_revision(str(folder), None) == before
    saved_tiny_model(folder, initializer_range=0.1)
    assert resolve_revision(str(folder), None) != before


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (403, "GatedRepo", "is gated.*HF_TOKEN"),
        (404, "RepoNotFound", "spelling"),
        (404, "RevisionNotFound", "revision"),
    ],
)
def test_the_hubs_refusals_are_explained(status, code, message, monkeypatch, tmp_path):
    with serving(lambda request: (status, {}, {"X-Error-Code": code})) as (address, requests):
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        assert_refused("someone/guard", message)
    assert requests


def test_lack_of_memory_is_explained(tiny_llama, monkeypatch):
    monkeypatch.setattr(
        "evaluators.detectors.kinds.gradsafe.detector.GradSafeZero.read",
        lambda *_: torch.empty(1 << 60, dtype=torch.int8),
    )
    assert_refused(tiny_llama, "ran out of memory.*--batch-tokens", gap=0.5)
