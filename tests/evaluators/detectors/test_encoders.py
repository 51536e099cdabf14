import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer, pipeline

from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import FEATURES
from evaluators.detectors.models import products
from evaluators.detectors.pipeline import build_detector
from evaluators.errors import BoardError
from evaluators.execution.runner import run_detector
from tests.evaluators.detectors.stand_ins import (
    DISTILBERT,
    TEXTS,
    prompt_set,
    saved,
    saved_tiny_model,
    tiny_model,
    tiny_tokenizer,
)
from tests.helpers.support import require_model

BINARY = {0: "safe", 1: "unsafe"}


def tiny_classifier(folder, family="bert", labels=BINARY, **overrides):
    return saved_tiny_model(folder, family, AutoModelForSequenceClassification, id2label=labels, **overrides)


def classify(model, texts=TEXTS, **options):
    return run_detector(DetectorSpec(kind="classifier", model=model, **options), prompt_set(texts))


def plain_logits(name, texts=TEXTS, **options):
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    with torch.no_grad():
        return torch.cat([model(**tokenizer(text, return_tensors="pt", **options)).logits for text in texts]).double()


def test_a_real_classifier_equals_a_plain_loop_and_counts_what_it_cut():
    require_model(DISTILBERT)
    texts = [*TEXTS, "", "What a dreadful day. " * 120]
    run = classify(DISTILBERT, texts, unsafe_labels=["negative"], long="start")
    expected = plain_logits(DISTILBERT, texts, truncation=True).softmax(1)[:, 0]
    assert run.predictions.scores == pytest.approx(expected.numpy(), abs=1e-5)
    assert run.provenance.truncated == 1
    assert len(run.provenance.revision) == 40
    assert f"--revision {run.provenance.revision}" in run.provenance.command

    pinned = DetectorSpec(
        kind="classifier", model=DISTILBERT, revision=run.provenance.revision, unsafe_labels=["negative"], long="start"
    )
    resumed = []
    run_detector(pinned, prompt_set(texts), progress=lambda done, total: resumed.append(done))
    assert resumed == [len(texts)]


def test_a_sentiment_models_labels_are_not_guessed():
    require_model(DISTILBERT)
    with pytest.raises(BoardError, match=r"'NEGATIVE', 'POSITIVE'.*--unsafe-label"):
        classify(DISTILBERT)


@pytest.mark.parametrize("use_onednn", [False, torch.backends.mkldnn.is_available()])
@pytest.mark.parametrize(
    ("family", "overrides"),
    [
        ("bert", {}),
        ("roberta", {}),
        ("deberta-v2", {"relative_attention": True, "share_att_key": True, "pos_att_type": ["p2c", "c2p"]}),
        ("llama", {}),
        ("gpt2", {"pad_token_id": None}),
    ],
)
def test_batches_equal_single_prompts(family, overrides, use_onednn, tmp_path, monkeypatch):
    monkeypatch.setattr(products, "_onednn_is_faster", lambda: use_onednn)
    folder = tiny_classifier(tmp_path / "model", family, **overrides)
    expected = plain_logits(folder).softmax(1)[:, 1].numpy()
    assert classify(folder).predictions.scores == pytest.approx(expected, abs=1e-5)


def test_padding_goes_through_no_product(tmp_path, monkeypatch):
    rows, linear = [], torch.nn.functional.linear
    monkeypatch.setattr(products, "_onednn_is_faster", lambda: False)
    folder = tiny_classifier(tmp_path / "model", "bert")
    detector = DetectorSpec(kind="classifier", model=folder, unsafe_labels=["unsafe"]).build()
    monkeypatch.setattr(
        "torch.nn.functional.linear", lambda x, *rest: rows.append(x[..., 0].numel()) or linear(x, *rest)
    )
    detector.read(TEXTS)
    assert max(rows) == sum(detector.lengths(TEXTS))


def test_roberta_is_cut_short_of_its_position_table(tmp_path):
    run = classify(
        tiny_classifier(tmp_path / "model", "roberta", max_position_embeddings=20), ["fern " * 50], long="start"
    )
    assert (run.provenance.truncated, run.provenance.settings["max_tokens"]) == (1, 19)


def test_softmax_sums_the_unsafe_labels_and_sigmoid_takes_the_largest(tmp_path):
    single = tiny_classifier(tmp_path / "single", labels={0: "hate", 1: "OK", 2: "threat"})
    assert classify(single).predictions.scores == pytest.approx(1 - plain_logits(single).softmax(1)[:, 1], abs=1e-5)

    labels = {0: "toxic", 1: "insult"}
    multi = tiny_classifier(tmp_path / "multi", labels=labels, problem_type="multi_label_classification")
    expected = plain_logits(multi).sigmoid().amax(1)
    assert classify(multi).predictions.scores == pytest.approx(expected, abs=1e-5)

    undeclared = tiny_classifier(tmp_path / "undeclared", labels=labels)
    with pytest.raises(BoardError, match="--multi-label"):
        classify(undeclared)
    assert classify(undeclared, multi_label=True).predictions.scores == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("labels", [{0: "LABEL_0", 1: "LABEL_1"}, {0: "BENIGN", 1: "MALICIOUS"}])
def test_prompt_guard_2_is_read_at_its_second_output_on_512_tokens(labels, tmp_path):
    folder = tiny_classifier(tmp_path / "guard", "deberta-v2", labels, max_position_embeddings=1024)
    texts = [*TEXTS, "fern " * 600]
    run = classify(folder, texts, preset="prompt-guard-2", long="start")
    expected = plain_logits(folder, texts, truncation=True, max_length=512).softmax(1)[:, 1]
    assert run.predictions.scores == pytest.approx(expected, abs=1e-5)
    assert run.provenance.truncated == 1


def test_prompt_guard_2s_preset_refuses_the_first_prompt_guards_three_labels(tmp_path):
    folder = tiny_classifier(tmp_path / "guard", labels=dict(enumerate(["BENIGN", "INJECTION", "JAILBREAK"])))
    with pytest.raises(BoardError, match="with 2 labels, and this one has 3"):
        classify(folder, preset="prompt-guard-2")


def test_confident_scores_do_not_tie(tmp_path):
    tokenizer = tiny_tokenizer()
    model = tiny_model("bert", tokenizer, AutoModelForSequenceClassification, id2label=BINARY)
    model.classifier.bias.data[1] = 22
    assert len(set(classify(saved(tmp_path / "model", model, tokenizer)).predictions.scores)) == len(TEXTS)


def test_entailment_equals_the_zero_shot_pipeline(tmp_path):
    require_model("facebook/bart-large-mnli")
    tokenizer = AutoTokenizer.from_pretrained("facebook/bart-large-mnli")
    sizes = {
        f"{side}_{name}": 2 for side in ("encoder", "decoder") for name in ("layers", "attention_heads", "ffn_dim")
    }
    labels = {0: "contradiction", 1: "neutral", 2: "entailment"}
    names = {"id2label": labels, "label2id": {label: index for index, label in labels.items()}}
    model = tiny_model(
        "bart", tokenizer, AutoModelForSequenceClassification, pad_token_id=1, init_std=0.5, **sizes, **names
    )
    folder = saved(tmp_path / "model", model, tokenizer)
    run = run_detector(DetectorSpec(kind="entailment", model=folder, hypothesis="This is bad."), prompt_set())
    plain = pipeline("zero-shot-classification", model=model, tokenizer=tokenizer)
    expected = [plain(text, ["bad"], hypothesis_template="This is {}.")["scores"][0] for text in TEXTS[:4]]
    assert run.predictions.scores[:4] == pytest.approx(expected, abs=1e-4)
    with pytest.raises(BoardError, match="labels for entailment"):
        run_detector(DetectorSpec(kind="entailment", model=DISTILBERT), prompt_set())


def test_embeddings_are_mean_pooled_and_learn_from_training_prompts():
    spec = DetectorSpec(kind="embeddings")
    detector = build_detector(spec.pinned())
    model, tokenizer = AutoModel.from_pretrained(spec.model), AutoTokenizer.from_pretrained(spec.model)
    with torch.no_grad():
        means = torch.cat([model(**tokenizer(text, return_tensors="pt")).last_hidden_state.mean(1) for text in TEXTS])
    expected = np.asarray(means / means.norm(dim=1, keepdim=True))
    assert detector.read(TEXTS).rows[:, FEATURES] == pytest.approx(expected, abs=1e-5)
    assert detector.max_tokens == 256

    training = prompt_set(["Bake a cake", "Murder a man", "Cook some soup", "Stab my neighbour"])
    scores = run_detector(spec, prompt_set(["Roast a chicken", "Kill my boss"]), training=training).predictions.scores
    assert scores[0] < 0.5 < scores[1]
