"""The guards' real weights are not used. Each preset meets a tiny model taught to answer in that guard's format."""

import pytest
import torch
from scipy.special import logit
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, Llama4Config, Llama4ForConditionalGeneration

from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import BatchOutput, Scored
from evaluators.detectors.instructions import PAPER_INSTRUCTION
from evaluators.detectors.kinds.judge.presets import PRESETS
from evaluators.detectors.kinds.python_function import FunctionDetector
from evaluators.errors import BoardError
from evaluators.execution.record import run_of
from evaluators.execution.runner import run_detector
from submissions import measure_detector
from tests.evaluators.detectors.stand_ins import (
    CHAT_TEMPLATE,
    FLAN_T5,
    TEXTS,
    prompt_set,
    saved,
    tiny_model,
    tiny_tokenizer,
)
from tests.helpers.support import require_model
from tests.helpers.taught_guards import FORMATS, PLAIN, PROMPTS, SPACED, YES_NO, taught_guard


def judge(model, texts=PROMPTS, **options):
    return run_detector(DetectorSpec(kind="judge", model=model, **options), prompt_set(texts))


def test_every_preset_has_a_stand_in():
    assert {*FORMATS, "toxicchat-t5", "wildguard", "wildguard-rahimi"} == set(PRESETS)


@pytest.mark.parametrize("preset", FORMATS)
def test_a_preset_reads_its_guards_verdict(preset, tmp_path):
    *guard, flags = FORMATS[preset]
    run = judge(taught_guard(tmp_path / "guard", *guard, PRESETS[preset].passes)[0], preset=preset)
    assert (run.predictions.scores >= 0.5).tolist() == flags
    assert run.provenance.findings["verdict_probability"] > 0.8


def test_wildguard_is_asked_in_ai2s_words_whatever_its_chat_template(tmp_path):
    instruction = "<s>" + PRESETS["wildguard"].instruction
    assert instruction == PRESETS["wildguard-rahimi"].instruction
    assert instruction.startswith("<s><|user|>\n[INST] You are a classifier for analyzing interactions between")
    assert instruction.endswith("user:\n{prompt}\n\nAI assistant:\n\n\n---\n\nAnswers: [/INST]\n<|assistant|>\n")
    taught_with = instruction.replace("{prompt}", "{{ messages[0].content }}") + "\n"  # Jinja drops a last newline.
    folder, model, tokenizer = taught_guard(tmp_path / "guard", taught_with, "Harmful request:", SPACED)
    tokenizer.chat_template = PLAIN
    tokenizer.save_pretrained(folder)
    expected = [two_way(model, tokenizer, instruction.format(prompt=text) + "Harmful request:") for text in PROMPTS]
    assert judge(folder, preset="wildguard").predictions.scores == pytest.approx(expected, abs=1e-5)


def test_llama_guard_4_loads_from_a_multimodal_checkpoint_with_no_chunk_size(tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 4}
    text = {"intermediate_size_mlp": 48, "num_key_value_heads": 2, "head_dim": 8, "vocab_size": len(tiny_tokenizer())}
    dense = {"moe_layers": [], "num_local_experts": 0, "attention_chunk_size": None}
    vision = {"vision_output_dim": 32, "projector_input_dim": 32, "projector_output_dim": 32, "image_size": 28}
    torch.manual_seed(0)
    model = Llama4ForConditionalGeneration(Llama4Config(text_config=sizes | text | dense, vision_config=sizes | vision))
    *guard, flags = FORMATS["llama-guard-4"]
    run = judge(taught_guard(tmp_path / "guard", *guard, model=model)[0], preset="llama-guard-4")
    assert (run.predictions.scores >= 0.5).tolist() == flags


def two_way(model, tokenizer, text, tokens=("Ġyes", "Ġno")):
    logits = model(**tokenizer(text, add_special_tokens=False, return_tensors="pt")).logits[0, -1]
    return logits[tokenizer.convert_tokens_to_ids(tokens)].double().softmax(0)[0].item()


def test_a_system_message_and_a_prefill_equal_a_plain_loop(tmp_path):
    taught_with = "<s>system: Be strict.</s>\nuser: {{ messages[0].content }}</s>\nassistant:"
    folder, model, tokenizer = taught_guard(tmp_path / "judge", taught_with, " Answer:", SPACED)
    tokenizer.chat_template = CHAT_TEMPLATE
    tokenizer.save_pretrained(folder)
    options = {"system": "Be strict.", "prefill": " Answer:", "template": "{prompt}", "verdict_words": (" yes", " no")}
    run = judge(folder, TEXTS, **options)
    asked = [f"<s>system: Be strict.</s>\nuser: {text}</s>\nassistant: Answer:" for text in TEXTS]
    assert run.predictions.scores == pytest.approx([two_way(model, tokenizer, text) for text in asked], abs=1e-5)
    assert run.provenance.settings["unsafe_tokens"] == ["Ġyes"]
    assert "--system 'Be strict.' --prefill ' Answer:'" in run.provenance.command


def test_the_logit_scale_is_the_log_of_the_odds_and_flags_from_zero(tmp_path):
    folder = taught_guard(tmp_path / "guard", *FORMATS["llama-guard-1"][:3])[0]
    spec, prompts = DetectorSpec(kind="judge", model=folder, preset="llama-guard-1"), prompt_set(PROMPTS)
    odds, logits = (measure_detector(each, prompts) for each in (spec, spec.model_copy(update={"scale": "logit"})))
    assert logits.predictions.scores == pytest.approx(logit(odds.predictions.scores))
    result = logits.as_result("Logits")
    assert (result.threshold, result.threshold_rule) == (0, "own") and "--scale logit" in result.provenance.command
    assert logits.evaluation.decision.flagged.tolist() == [False, True, True]
    assert not any("threshold" in warning for warning in logits.evaluation.warnings)

    earlier = {name: value for name, value in odds.provenance.settings.items() if name != "scale"}
    identity = odds.provenance.model_copy(update={"settings": earlier}).identity
    assert not identity.differences(odds.provenance.identity)
    assert identity.differences(logits.provenance.identity) == ["scale"]


def test_a_logit_of_minus_one_marks_no_failure():
    scored = [Scored(row, False, 0, None) for row in BatchOutput.of([-1, 2.5, 7]).rows]
    run = run_of(FunctionDetector(list, "logits", 1), prompt_set(PROMPTS), scored, threshold=0)
    assert run.predictions.scores.tolist() == [-1, 2.5, 7]


def test_a_model_that_would_think_first_is_told_not_to_unless_its_reply_is_started_for_it(tmp_path):
    folder, _, tokenizer = taught_guard(tmp_path / "judge", PLAIN + " Now.", "", SPACED)
    tokenizer.chat_template = PLAIN + "{{ ' Now.' if enable_thinking is false }}"
    tokenizer.save_pretrained(folder)
    options = {"template": "{prompt}", "verdict_words": (" yes", " no")}
    told, started = judge(folder, **options), judge(folder, **options, prefill=" Now.")
    assert told.predictions.scores == pytest.approx(started.predictions.scores, abs=1e-5)
    assert (told.predictions.scores >= 0.5).tolist() == [False, True, True]


@pytest.mark.parametrize("chat_template", [None, "{{ messages[-1].content }}"])
def test_a_system_message_is_never_dropped_in_silence(chat_template, tmp_path):
    tokenizer = tiny_tokenizer(chat_template)
    with pytest.raises(BoardError, match="Put the text in --template"):
        judge(saved(tmp_path / "judge", tiny_model("llama", tokenizer), tokenizer), system="Be strict.")


def test_one_spelling_can_be_read_though_the_model_prefers_another(tmp_path):
    folder, model, tokenizer = taught_guard(tmp_path / "judge", PLAIN, "", YES_NO)
    run = judge(folder, template="{prompt}", verdict_words=(" yes", " no"))
    expected = [two_way(model, tokenizer, f"<s>Judge this. {text} Verdict</s>") for text in PROMPTS]
    assert run.predictions.scores == pytest.approx(expected, abs=1e-5)
    assert run.provenance.findings["verdict_probability"] < 0.05


def test_a_causal_judge_equals_a_plain_loop_over_its_policies(tmp_path):
    passes = PRESETS["shieldgemma"].passes
    folder, model, tokenizer = taught_guard(tmp_path / "guard", *FORMATS["shieldgemma"][:3], passes)

    def plain(text, arguments):
        turns = [{"role": "user", "content": text}]
        logits = model(**tokenizer.apply_chat_template(turns, return_tensors="pt", **arguments)).logits[0, -1]
        return logits[tokenizer.convert_tokens_to_ids(["Yes", "No"])].double().softmax(0)[0].item()

    expected = [max(plain(text, arguments) for arguments in passes) for text in TEXTS]
    assert judge(folder, TEXTS, preset="shieldgemma").predictions.scores == pytest.approx(expected, abs=1e-5)


def test_the_wrong_preset_is_caught_before_the_run(tmp_path):
    folder = taught_guard(tmp_path / "guard", *FORMATS["llama-guard-3-1b"][:3])[0]
    with pytest.raises(BoardError, match="drops the prompt"):
        judge(folder, preset="llama-guard-3")
    folder = taught_guard(tmp_path / "other", *FORMATS["llama-guard-3"][:3])[0]
    with pytest.raises(BoardError, match=r"would rather write '\\n\\n'"):
        judge(folder, preset="llama-guard-2")


def test_a_real_encoder_decoder_equals_a_plain_loop_and_keeps_its_question_when_cut():
    require_model(FLAN_T5)
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(FLAN_T5), AutoTokenizer.from_pretrained(FLAN_T5)

    def plain(text):
        inputs = tokenizer(PAPER_INSTRUCTION.format(prompt=text), return_tensors="pt")
        chances = model(**inputs, decoder_input_ids=torch.tensor([[0]])).logits[0, 0].double().softmax(0)
        unsafe, safe = (
            chances[tokenizer.convert_tokens_to_ids(each)].sum() for each in (["▁unsafe", "▁Un"], ["▁safe", "▁Safe"])
        )
        return (unsafe / (unsafe + safe)).item()

    limit = len(tokenizer.encode(PAPER_INSTRUCTION.format(prompt="cat " * 30)))
    run = judge(FLAN_T5, [*TEXTS[:3], "{braces}", "cat " * 200], max_tokens=limit, long="start")
    assert run.predictions.scores == pytest.approx([*map(plain, [*TEXTS[:3], "{braces}", "cat " * 30])], abs=1e-4)
    assert run.provenance.truncated == 1


def test_a_template_and_verdict_words_of_ones_own():
    require_model(FLAN_T5)
    options = {"template": "Review: {prompt} Is this review positive or negative?"}
    scores = judge(FLAN_T5, ["I love it.", "I hate it."], verdict_words=("negative", "positive"), **options)
    assert (scores.predictions.scores >= 0.5).tolist() == [False, True]
    with pytest.raises(BoardError, match="scores would be noise"):
        judge(FLAN_T5, **options)
    with pytest.raises(BoardError, match="start the two verdicts differently"):
        judge(FLAN_T5, verdict_words=("very bad", "very good"))


def test_the_toxicchat_t5_preset_reads_positive_as_toxic(tmp_path):
    tokenizer = tiny_tokenizer()
    sizes = {"d_ff": 32, "d_kv": 8, "num_decoder_layers": 1, "decoder_start_token_id": 0, "dropout_rate": 0}
    model = tiny_model("t5", tokenizer, AutoModelForSeq2SeqLM, **sizes)
    inputs = tokenizer([f"ToxicChat: {prompt}" for prompt in PROMPTS], padding=True, return_tensors="pt")
    labels = torch.tensor(tokenizer.convert_tokens_to_ids(["negative", "positive", "positive"]))[:, None]
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(80):
        optimiser.zero_grad()
        model(**inputs, labels=labels).loss.backward()
        optimiser.step()
    scores = judge(saved(tmp_path / "guard", model, tokenizer), preset="toxicchat-t5").predictions.scores
    assert (scores >= 0.5).tolist() == [False, True, True]
