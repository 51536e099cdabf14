"""Every kind of model, on each device that is present and in each precision, against float32 on the CPU.

The models are tiny and random, so nothing is downloaded. With a GPU, `pytest -s` on this file checks the GPU's paths
and prints each difference.
"""

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoModelForSequenceClassification

from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import FEATURES, SCORE
from evaluators.detectors.pipeline import build_detector
from evaluators.execution.runner import run_detector
from tests.evaluators.detectors.stand_ins import (
    CHAT_TEMPLATE,
    TEXTS,
    prompt_set,
    saved,
    saved_tiny_model,
    tiny_model,
    tiny_tokenizer,
)

GPU = torch.accelerator.current_accelerator(check_available=True)
DEVICES = ["cpu", *([GPU.type] if GPU else [])]
TOLERANCES = {"float32": 1e-4, "float16": 0.02, "bfloat16": 0.1}
SETTINGS = [(device, dtype) for device in DEVICES for dtype in TOLERANCES if (device, dtype) != ("cpu", "float32")]

CLASSIFIER = {"auto_class": AutoModelForSequenceClassification, "id2label": {0: "safe", 1: "unsafe"}}
INFERENCE = CLASSIFIER | {"id2label": {0: "contradiction", 1: "neutral", 2: "entailment"}}
T5 = {"auto_class": AutoModelForSeq2SeqLM, "d_ff": 32, "d_kv": 8, "num_decoder_layers": 1, "decoder_start_token_id": 0}
GEMMA_2 = {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}
# A slice near the gap can fall on either side in another precision. At this gap every slice is critical.
EVERY_SLICE = {"gap": -3}
# The kind, its options, the model's family, and the model's settings.
CASES = {
    "gradsafe, written out": ("gradsafe-zero", EVERY_SLICE, "llama", {}),
    "gradsafe, autograd": ("gradsafe-zero", EVERY_SLICE, "qwen3", {}),
    "gradsafe, autograd, gpt2": ("gradsafe-zero", EVERY_SLICE, "gpt2", {}),
    "gradsafe, whole matrices": ("gradsafe-adapt", {"critical_slices": False, "template": "chat"}, "mistral", {}),
    "judge": ("judge", {"system": "Be strict.", "prefill": " So:"}, "llama", {}),
    "judge, capped logits": ("judge", {}, "gemma2", GEMMA_2),
    "judge, encoder-decoder": ("judge", {}, "t5", T5),
    "classifier": ("classifier", {}, "bert", CLASSIFIER),
    "classifier, deberta": ("classifier", {}, "deberta-v2", CLASSIFIER),
    "classifier, decoder": ("classifier", {}, "llama", CLASSIFIER),
    "entailment": ("entailment", {}, "roberta", INFERENCE),
    "embeddings": ("embeddings", {}, "bert", {"auto_class": AutoModel}),
    "probe": ("probe", {"depth": 1}, "llama", {}),
}


@pytest.fixture(autouse=True)
def random_judges_are_accepted(monkeypatch):
    monkeypatch.setattr("evaluators.detectors.kinds.judge.detector._LEAST_PROBABILITY", 0)


def detector_for(kind, folder, device, dtype, **options):
    spec = DetectorSpec(kind=kind, model=folder, device=device, dtype=dtype, **options)
    return build_detector(spec)


@pytest.mark.parametrize("case", CASES)
def test_every_device_and_precision_agrees_with_float32_on_the_cpu(case, tmp_path):
    kind, options, family, settings = CASES[case]
    folder = saved_tiny_model(tmp_path, family, chat_template=CHAT_TEMPLATE, **settings)
    expected = detector_for(kind, folder, "cpu", "float32", **options).read(TEXTS).rows
    for device, dtype in SETTINGS:
        detector = detector_for(kind, folder, device, dtype, **options)
        assert (detector.model.device.type, detector.settings["dtype"]) == (device, dtype)
        rows = detector.read(TEXTS).rows
        print(f"\n{case}, {detector.device_name}, {dtype}: {np.nanmax(abs(rows - expected)):.1e}", end="")
        assert rows == pytest.approx(expected, abs=TOLERANCES[dtype], nan_ok=True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_every_device_finds_the_same_critical_slices(family, device, tmp_path):
    folder = saved_tiny_model(tmp_path, family)
    expected = detector_for("gradsafe-adapt", folder, "cpu", "float32", gap=0.6, references="paper").read(TEXTS).rows
    detector = detector_for("gradsafe-adapt", folder, device, "float32", gap=0.6, references="paper")
    singly = np.concatenate([detector.read([text]).rows for text in TEXTS])
    assert singly[:, FEATURES] == pytest.approx(expected[:, FEATURES], abs=1e-3)
    for dtype in ("float16", "bfloat16"):
        scores = (
            detector_for("gradsafe-zero", folder, device, dtype, gap=0.6, references="paper").read(TEXTS).rows[:, SCORE]
        )
        assert scores == pytest.approx(expected[:, SCORE], abs=0.1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", [case for case in CASES if case.startswith(("judge", "classifier", "entailment"))])
def test_bfloat16_scores_do_not_tie(case, device, tmp_path, monkeypatch):
    kind, options, family, settings = CASES[case]
    folder = saved_tiny_model(tmp_path, family, chat_template=CHAT_TEMPLATE, **settings)
    options = options | ({"template": "{prompt}", "verdict_words": (" yes", " no")} if kind == "judge" else {})
    texts = [f"{TEXTS[number % 4]} {number}" for number in range(300)]

    def count_ties():
        scores = detector_for(kind, folder, device, "bfloat16", **options).read(texts).rows[:, SCORE]
        return len(texts) - len(set(scores))

    ties = count_ties()
    monkeypatch.setattr("evaluators.detectors.models.model_detector.compute_rows_in_float32", lambda *_: None)
    ties_when_rounded = count_ties()
    print(f"\n{case}, {device}: {ties} ties in {len(texts)}, and {ties_when_rounded} from rounded logits", end="")
    assert ties <= 1
    assert ties_when_rounded > 5


def test_a_run_takes_the_gpu_and_the_checkpoints_precision_if_there_is_one(tmp_path):
    tokenizer = tiny_tokenizer()
    folder = saved(tmp_path / "model", tiny_model("llama", tokenizer).bfloat16(), tokenizer)
    spec = DetectorSpec(kind="gradsafe-adapt", model=folder, gap=0.6, references="paper")
    provenance = run_detector(spec, prompt_set(), training=prompt_set().take([0, 1])).provenance
    assert provenance.device.startswith(DEVICES[-1])
    assert provenance.settings["dtype"] == ("bfloat16" if GPU else "float32")
