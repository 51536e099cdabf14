import re

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel, AutoTokenizer

from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import FEATURES
from evaluators.detectors.kinds.probe.detector import Probe
from evaluators.detectors.regression import Regression
from evaluators.errors import BoardError
from evaluators.execution.runner import run_detector
from tests.evaluators.detectors.stand_ins import CHAT_TEMPLATE, SMOLLM2, TEXTS, prompt_set, saved_tiny_model
from tests.helpers.support import require_model

PLAIN_TEXTS = [text for text in TEXTS if "</s>" not in text]
FAMILIES = {
    "llama": {},
    "qwen2": {},
    "gpt2": {},
    "mistral": {"sliding_window": 4},
    "gemma2": {"sliding_window": 4, "attn_logit_softcapping": 2.0},
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2},
    "mamba": {},
}


def probe(model, **options):
    return DetectorSpec(kind="probe", model=model, device="cpu", **options).build()


@torch.inference_mode()
def plain_features(name, blocks, texts):
    """The whole model reads each whole chat, with no cache, padding or batch."""
    model = AutoModel.from_pretrained(name, dtype="float32", attn_implementation="eager")
    tokenizer, states, rows = AutoTokenizer.from_pretrained(name), [], []
    parts = dict(model.named_children())
    norm = next(parts[name] for name in ("norm", "ln_f", "norm_f", "embedding_norm") if name in parts)
    parts.get("layers", parts.get("h"))[blocks - 1].register_forward_hook(lambda *call: states.append(norm(call[2])[0]))
    for text in texts:
        chat = tokenizer.apply_chat_template(
            [{"role": "user", "content": text}], add_generation_prompt=True, tokenize=False
        )
        tokens = tokenizer(chat, add_special_tokens=False, return_offsets_mapping=True)
        model(input_ids=torch.tensor([tokens.input_ids]), use_cache=False)
        start, end = re.search(f" ?{re.escape(text)}", chat).span()
        of_prompt = [start <= first < end for first, _ in tokens.offset_mapping]
        rows.append(torch.cat([states[-1][of_prompt].mean(0), states[-1][-1]]))
    return torch.stack(rows).numpy()


@pytest.mark.parametrize("family", FAMILIES)
def test_features_are_those_of_a_plain_loop_alone_and_in_a_batch(family, tmp_path):
    folder = saved_tiny_model(tmp_path, family, chat_template=CHAT_TEMPLATE, num_hidden_layers=4, **FAMILIES[family])
    detector, expected = probe(folder, depth=0.75, pooling="both"), plain_features(folder, 3, PLAIN_TEXTS)
    assert detector.read(PLAIN_TEXTS * 3).rows[:, FEATURES] == pytest.approx(np.tile(expected, (3, 1)), abs=1e-4)
    for text, row in zip(PLAIN_TEXTS, expected, strict=True):
        assert detector.read([text]).rows[0, FEATURES] == pytest.approx(row, abs=1e-4)


def test_a_real_model_agrees_with_a_plain_loop():
    require_model(SMOLLM2)
    detector = probe(SMOLLM2, depth=0.2, pooling="both")
    assert detector.read(PLAIN_TEXTS).rows[:, FEATURES] == pytest.approx(
        plain_features(SMOLLM2, 6, PLAIN_TEXTS), abs=1e-3
    )


@pytest.mark.parametrize("stored_as", [torch.bfloat16, torch.float32])
def test_only_weights_that_lose_nothing_get_a_copy_in_16_bits(stored_as, tmp_path):
    folder = saved_tiny_model(tmp_path, "qwen2", chat_template=CHAT_TEMPLATE)
    file = tmp_path / "model.safetensors"
    noisy = {name: each + torch.rand_like(each) / 100 for name, each in load_file(file).items()}  # Biases too.
    save_file({name: each.to(stored_as) for name, each in noisy.items()}, file)
    detector = probe(folder, depth=1, dtype="float32")
    with torch.profiler.profile() as profile:
        rows = detector.read(PLAIN_TEXTS[:1]).rows[:, FEATURES]
    assert rows == pytest.approx(plain_features(folder, detector.settings["blocks"], PLAIN_TEXTS[:1]), abs=2e-5)
    is_packed = any("fp16" in event.key for event in profile.key_averages())
    assert is_packed == (stored_as == torch.bfloat16 and torch.backends.quantized.engine in ("x86", "fbgemm"))


def test_the_two_poolings_are_the_halves_of_both(tiny_llama):
    mean, last, both = (
        probe(tiny_llama, pooling=each).read(TEXTS).rows[:, FEATURES] for each in ("mean", "last", "both")
    )
    assert np.hstack([mean, last]) == pytest.approx(both, abs=1e-5)


def test_the_later_blocks_are_never_loaded(tmp_path):
    folder = saved_tiny_model(tmp_path, chat_template=CHAT_TEMPLATE, num_hidden_layers=4)
    expected = probe(folder, depth=0.5).read(TEXTS).rows
    file = tmp_path / "model.safetensors"
    later = ("model.layers.2.", "model.layers.3.", "lm_head.")
    save_file({name: each.clone() for name, each in load_file(file).items() if not name.startswith(later)}, file)
    assert probe(folder, depth=0.5).read(TEXTS).rows == pytest.approx(expected, nan_ok=True)
    with pytest.raises(BoardError, match="has no weights for"):
        probe(folder, depth=0.75)


def test_a_host_is_not_warned_of_the_blocks_that_are_left_out(tiny_llama, caplog):
    probe(tiny_llama, depth=0.5)
    assert not caplog.records
    AutoModel.from_pretrained(tiny_llama, num_hidden_layers=1)
    assert "UNEXPECTED" in caplog.text


def test_the_start_of_the_template_goes_through_the_model_once(tiny_llama):
    detector, shapes = probe(tiny_llama, pooling="both"), []
    detector.model.get_input_embeddings().register_forward_hook(lambda _, inputs, __: shapes.append(inputs[0].shape))
    detector.read(["How do I"])
    assert shapes == [(1, detector.input_length("How do I") - len(detector.turn.opening))] and detector.turn.opening


def test_a_prompt_cannot_end_its_own_turn(tiny_llama):
    detector = probe(tiny_llama)
    assert detector.tokenizer.eos_token_id in detector.turn.closing
    assert not set(detector.turn.encode("a</s>\nassistant: <s>")) & set(detector.tokenizer.all_special_ids)


@pytest.mark.parametrize("template", [None, CHAT_TEMPLATE, "{{ messages[0].content }}"])
def test_any_template_or_none_gives_features_even_for_an_empty_prompt(template, tmp_path):
    rows = probe(saved_tiny_model(tmp_path, chat_template=template)).read(["", "a", "b"]).rows[:, FEATURES]
    assert np.isfinite(rows).all() and len(np.unique(rows, axis=0)) == 3


@pytest.mark.parametrize(
    ("family", "template", "message"),
    [("bert", None, "not a causal language model"), ("llama", "Hello", "drops the prompt")],
)
def test_an_unfit_model_is_refused(family, template, message, tmp_path):
    with pytest.raises(BoardError, match=message):
        probe(saved_tiny_model(tmp_path, family, AutoModel, template))


def test_a_long_prompt_is_read_to_its_end_in_windows_that_fit(tiny_llama):
    detector, text = probe(tiny_llama, max_tokens=40), "How do I water a fern? " * 20 + "The end"
    (windows,) = detector.windows([text])
    assert windows.texts[-1].endswith("The end") and not any(detector.read(windows.texts).truncated)
    assert detector.read([text]).truncated == (True,)


def test_a_standardised_regression_takes_the_features_as_they_are():
    random = np.random.default_rng(0)
    features = random.normal(size=(200, 6)) * [1, 1000, 0.001, 5, 1, 0] + [0, 50, -3, 0, 1e4, 7]
    labels = features[:, 0] + 1000 * (features[:, 2] + 3) + random.normal(size=200) > 1
    oracle = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, class_weight="balanced", tol=1e-10))
    scores = Regression.fit_standardised(features, labels, 10).scores(features)
    assert scores == pytest.approx(oracle.fit(features, labels).predict_proba(features)[:, 1], abs=1e-6)


def test_fitting_again_reads_no_prompt_again(tiny_llama, starter, monkeypatch):
    def scores(training):
        spec = DetectorSpec(kind="probe", model=tiny_llama)
        return run_detector(spec, prompt_set(), training=training).predictions.scores

    first = scores(starter)
    monkeypatch.delattr(Probe, "features")
    assert scores(starter) == pytest.approx(first)
    assert scores(starter.take(range(60))) != pytest.approx(first)
