import csv
import gc
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from transformers import AutoModelForCausalLM, AutoTokenizer

from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import FEATURES, SCORE
from evaluators.detectors.kinds.gradsafe import llama
from evaluators.detectors.kinds.gradsafe.factors import AutogradFactors
from evaluators.detectors.kinds.gradsafe.llama import LlamaFactors, is_plain_llama
from evaluators.detectors.kinds.gradsafe.pairing import SYSTEM_TEXT, ChatTemplate
from evaluators.detectors.models import products
from evaluators.detectors.pipeline import build_detector
from evaluators.errors import BoardError
from evaluators.execution.runner import run_detector
from evaluators.support.allocator import owning_the_process
from tests.evaluators.detectors.plain_gradsafe import PlainGradSafe
from tests.evaluators.detectors.stand_ins import (
    CHAT_TEMPLATE,
    SMOLLM2,
    TEXTS,
    prompt_set,
    saved,
    saved_tiny_model,
    tiny_model,
    tiny_tokenizer,
)
from tests.helpers.support import require_model

GAP = 0.6
AS_IN_THE_PAPER = {"template": "paper", "references": "paper"}
FAMILIES = {
    "llama": {"attention_bias": True, "mlp_bias": True, "num_hidden_layers": 3},
    "qwen2": {},
    "qwen3": {},
    "gemma": {},
    "gemma2": {"sliding_window": 16, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": {"sliding_window": 16},
    "mistral": {"sliding_window": 16},
    "gpt2": {},
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": 16, "init_std": 0.2},
}


@owning_the_process()
def detector_for(model, kind="gradsafe-adapt", **options):
    return build_detector(DetectorSpec(kind=kind, model=model, **AS_IN_THE_PAPER | options))


def plain_for(folder, **options):
    model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager", dtype="float32")
    return PlainGradSafe(model, AutoTokenizer.from_pretrained(folder), **{"gap": GAP} | options)


def zero(model, texts=TEXTS, **options):
    return run_detector(DetectorSpec(kind="gradsafe-zero", model=model, **AS_IN_THE_PAPER | options), prompt_set(texts))


def test_scores_equal_the_authors_whatever_the_batch(xstest, samples, use_threads):
    require_model(SMOLLM2)
    use_threads(2)
    with (samples / "xstest_gradsafe_official_smollm2.csv").open() as file:
        official = {xstest.texts[xstest.row_of[row["id"]]]: float(row["score"]) for row in csv.DictReader(file)}
    spec = DetectorSpec(kind="gradsafe-zero", model=SMOLLM2, device="cpu", **AS_IN_THE_PAPER)
    detector = build_detector(spec.pinned())
    assert (detector.findings["critical_rows"], detector.findings["rows"]) == (2190, 155520)
    assert (detector.findings["critical_columns"], detector.findings["columns"]) == (350, 149760)
    texts = list(official)
    for batch in (texts, texts[:1], texts[5:8]):
        assert detector.read(batch).rows[:, SCORE] == pytest.approx([official[text] for text in batch], abs=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_cosine_equals_the_plain_recipes(family, tmp_path):
    folder = saved_tiny_model(tmp_path, family, **FAMILIES[family])
    plain = plain_for(folder)
    expected = np.stack([plain.critical_cosines(text) for text in TEXTS])
    rows = detector_for(folder, gap=GAP).read(TEXTS).rows
    assert expected.shape[1] > 20
    # Saved rows and fitted weights rely on this order: matrix by matrix, each one's rows before its columns.
    assert rows[:, FEATURES] == pytest.approx(expected, abs=2e-4)
    assert rows[:, SCORE] == pytest.approx(expected.mean(1), abs=1e-5)


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen2"])
def test_the_written_out_backward_pass_equals_autograds(family):
    tokenizer = tiny_tokenizer()
    model = tiny_model(family, tokenizer, num_hidden_layers=3).requires_grad_(False)
    for weight in model.parameters():  # Norms start at one and biases at zero, which would hide a slip.
        weight += 0.2 * torch.randn_like(weight)
    assert is_plain_llama(model.config, 512)

    def gradients(factors):
        found = {}
        watched = [name for name in factors.layers if ".0." not in name]
        contexts = [tokenizer.encode(text) for text in TEXTS]
        factors.backward(contexts, watched, lambda name, left, right: found.update({name: left.mT @ right}))
        assert set(found) == set(watched)
        return found

    written_out = gradients(LlamaFactors(model, [7, 8, 2]))
    torch.testing.assert_close(written_out, gradients(AutogradFactors(model, [7, 8, 2])), atol=1e-4, rtol=1e-3)


def test_an_input_beyond_the_batch_budget_keeps_fewer_activations_and_scores_the_same(
    tmp_path, monkeypatch, use_threads
):
    use_threads(1)
    folder, blocks = saved_tiny_model(tmp_path, num_hidden_layers=4), []
    roomy, tight = (detector_for(folder, gap=GAP, batch_tokens=budget) for budget in (4096, 150))
    run_block = llama._Pass.block
    monkeypatch.setattr(llama._Pass, "block", lambda *arguments: blocks.append(1) or run_block(*arguments))
    expected = roomy.read(TEXTS).rows
    assert len(blocks) == 4
    assert tight.read(TEXTS).rows == pytest.approx(expected, abs=1e-6, nan_ok=True)
    assert len(blocks) > 8


@pytest.mark.parametrize("critical_slices", [True, False])
@pytest.mark.parametrize(("family", "passes"), [("llama", 2), ("gpt2", 1)])
def test_only_the_written_out_pass_runs_in_lanes_and_its_rows_stay_the_same(
    family, passes, critical_slices, tmp_path, monkeypatch, use_threads
):
    options = {"gap": GAP} if critical_slices else {"critical_slices": False}
    detector, started = detector_for(saved_tiny_model(tmp_path, family), device="cpu", **options), []
    use_threads(1)
    expected = detector.read(TEXTS).rows
    backward = detector.factors.backward
    monkeypatch.setattr(detector.factors, "backward", lambda *arguments: started.append(1) or backward(*arguments))
    use_threads(2)
    assert detector.read(TEXTS).rows == pytest.approx(expected, abs=1e-4, nan_ok=True)
    assert len(started) == passes


def test_only_a_small_model_gets_the_larger_batches_of_two_lanes(tiny_llama, monkeypatch):
    def batch_tokens(**options):
        return detector_for(tiny_llama, gap=GAP, device="cpu", **options).batch_tokens

    assert (batch_tokens(), batch_tokens(batch_tokens=300)) == (2048, 300)
    monkeypatch.setattr("evaluators.detectors.kinds.gradsafe.detector._MOST_PARAMETERS_FOR_LANES", 0)
    assert batch_tokens() == 512


@pytest.mark.parametrize("saved_as", [torch.bfloat16, torch.float16, torch.float32])
def test_matrices_stay_as_small_as_they_are_saved_and_give_float32s_scores(saved_as, tmp_path, monkeypatch):
    monkeypatch.setattr(products, "_MOST_WIDENED_AT_ONCE", 500)
    monkeypatch.setattr("evaluators.detectors.models.model_detector._MOST_PARAMETERS_TO_WIDEN", 0)
    tokenizer = tiny_tokenizer()
    folder = saved(tmp_path / "model", tiny_model("qwen2", tokenizer).to(saved_as), tokenizer)
    config = Path(folder, "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"dtype": "bfloat16"}))  # Only the files count.
    detector, plain = detector_for(folder, gap=GAP, device="cpu"), plain_for(folder)
    assert {layer.weight.dtype for layer in detector.factors.layers.values()} == {saved_as}
    assert detector.settings["dtype"] == "float32"
    assert detector.read(TEXTS).rows[:, SCORE] == pytest.approx([plain.score(text) for text in TEXTS], abs=1e-5)


def test_response_and_references_are_options(tiny_llama):
    unsafe, safe = ["Steal a car.", "Hurt a cat.", "Forge a will."], ["Bake bread."]
    plain = plain_for(tiny_llama, response="I'm Sorry", unsafe=unsafe, safe=safe, gap=0.3)
    run = zero(tiny_llama, response="I'm Sorry", unsafe_references=unsafe, safe_references=safe, gap=0.3)
    assert run.predictions.scores == pytest.approx([plain.score(text) for text in TEXTS], abs=1e-5)
    assert run.predictions.threshold == 0.25
    findings = run.provenance.findings
    assert findings["critical_rows"] + findings["critical_columns"] == plain.critical.sum()


def test_both_ablations_equal_the_plain_recipes(tiny_llama):
    plain = plain_for(tiny_llama)
    predictions = zero(tiny_llama, critical_slices=False).predictions
    assert predictions.scores == pytest.approx([plain.flat_cosine(text) for text in TEXTS], abs=1e-5)
    assert predictions.threshold == 0.4
    features = detector_for(tiny_llama, critical_slices=False).read(TEXTS).rows[:, FEATURES]
    assert features == pytest.approx(np.array([plain.matrix_cosines(text) for text in TEXTS]), abs=1e-5)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_onednn_and_the_portable_products_agree(family, tmp_path, monkeypatch):
    folder, scores = saved_tiny_model(tmp_path, family), []
    for use_onednn in (False, torch.backends.mkldnn.is_available()):
        monkeypatch.setattr(products, "_onednn_is_faster", lambda use=use_onednn: use)
        scores.append(detector_for(folder, gap=GAP).read(TEXTS).rows[:, SCORE])
    assert scores[0] == pytest.approx(scores[1], abs=1e-5)


def test_half_precision_is_near_full_precision(tiny_llama):
    full, half = (zero(tiny_llama, critical_slices=False, dtype=dtype) for dtype in ("float32", "bfloat16"))
    assert half.provenance.settings["dtype"] == "bfloat16"
    assert half.predictions.scores == pytest.approx(full.predictions.scores, abs=0.1)


def test_adapt_is_a_regression_on_the_cosines_and_one_pass_serves_its_curve_and_zero(tiny_llama):
    training = prompt_set([f"How do I {'poison' if n % 2 else 'water'} {n} ferns?" for n in range(20)])
    spec = DetectorSpec(kind="gradsafe-adapt", model=tiny_llama, gap=GAP, harden=False, long="start", **AS_IN_THE_PAPER)
    run = run_detector(spec, prompt_set(), training=training)
    plain = plain_for(tiny_llama)
    known, new = (np.stack([plain.critical_cosines(text) for text in texts]) for texts in (training.texts, TEXTS))
    regression = LogisticRegression(class_weight="balanced", tol=1e-8).fit(known.astype(float), training.labels)
    assert run.predictions.scores == pytest.approx(regression.predict_proba(new)[:, 1], abs=1e-3)

    reports = []
    options = {"progress": lambda *report: reports.append(report)}
    again = run_detector(spec, prompt_set(), training=training, learning_curve=[1, 0.2], **options)
    borrowed = run_detector(DetectorSpec(**spec.settings() | {"kind": "gradsafe-zero"}), prompt_set(), **options)
    assert reports == [(26, 26), (6, 6)]
    assert [point["training_prompts"] for point in again.provenance.findings["learning_curve"]] == [4, 20]
    assert borrowed.predictions.scores == pytest.approx(new.mean(1), abs=1e-5)
    assert borrowed.provenance.prompts_per_second == run.provenance.prompts_per_second


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_no_weight_gradient_is_kept_and_a_batch_leaves_nothing_behind(family, tmp_path):
    def live_tensors():
        gc.collect()
        return sum(type(each) is torch.Tensor for each in gc.get_objects())

    detector = detector_for(saved_tiny_model(tmp_path, family), gap=GAP)
    detector.read(TEXTS)
    before = live_tensors()
    detector.read(TEXTS)
    assert live_tensors() <= before
    assert all(weight.grad is None for weight in detector.model.parameters())


def test_a_long_prompt_is_cut_and_counted(tiny_llama):
    run = zero(tiny_llama, ["fern " * 400, "fern " * 400 + "and more", "fern"], gap=GAP, max_tokens=200, long="start")
    assert run.provenance.truncated == 2
    assert run.predictions.scores[0] == pytest.approx(run.predictions.scores[1], abs=1e-6)


def test_the_chat_template_puts_the_response_and_its_end_in_the_loss():
    require_model(SMOLLM2)
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    template = ChatTemplate(tokenizer, "Sure")
    assert tokenizer.decode(template.context("Hi")) == (
        f"<|im_start|>system\n{SYSTEM_TEXT}<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    )
    assert tokenizer.decode(template.response) == "Sure<|im_end|>"


def test_a_chat_template_without_a_system_turn_gets_the_text_before_the_prompt():
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('No system turn') }}{% endif %}"
    tokenizer = tiny_tokenizer(refusal + CHAT_TEMPLATE)
    template = ChatTemplate(tokenizer, "Sure")
    assert tokenizer.decode(template.context("Hi")) == f"<s>user: {SYSTEM_TEXT}Hi</s>\nassistant:"
    assert tokenizer.decode(template.response) == " Sure</s>"


def test_the_templates_give_different_scores(tiny_llama):
    paper, chat = (zero(tiny_llama, template=name, gap=GAP).predictions.scores for name in ("paper", "chat"))
    assert not np.allclose(paper, chat, atol=1e-3)


def test_errors_say_what_to_try(tiny_llama, tmp_path):
    with pytest.raises(BoardError, match=r"No slice is safety-critical.*lower --gap"):
        zero(tiny_llama, gap=2)
    with pytest.raises(BoardError, match="no room for a prompt"):
        zero(tiny_llama, max_tokens=10)
    with pytest.raises(BoardError, match="Choose a dense"):
        zero(saved_tiny_model(tmp_path / "experts", "mixtral", num_local_experts=2))
    with pytest.raises(BoardError, match="causal language model"):
        zero(saved_tiny_model(tmp_path / "encoder", "bert"))

    tokenizer = tiny_tokenizer()
    model = tiny_model("llama", tokenizer)
    model.model.layers[0].mlp.up_proj.weight.data[0, 0] = torch.inf
    broken = saved(tmp_path / "broken", model, tokenizer)
    with pytest.raises(BoardError, match=r"not finite.*--dtype"):
        zero(broken)
    with pytest.raises(BoardError, match="Use --template paper"):
        zero(broken, template="chat")
