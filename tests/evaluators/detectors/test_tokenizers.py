"""Llama 2's real tokenizer on tiny models. The oracles are the sentencepiece library and transformers 4.38's ids."""

import json
import re
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from evaluators.detectors import DetectorSpec
from evaluators.detectors.kinds.gradsafe.pairing import SYSTEM_TEXT, ChatTemplate, PaperTemplate
from evaluators.detectors.kinds.judge.detector import Question
from evaluators.detectors.kinds.judge.presets import PAPER_JUDGE, PRESETS
from evaluators.detectors.models.tokens import load_tokenizer
from evaluators.detectors.pipeline import build_detector
from evaluators.execution.resuming import resume_key
from tests.evaluators.detectors.stand_ins import tiny_model

FILES = {
    "every file": ("tokenizer.json", "tokenizer.model", "tokenizer_config.json", "special_tokens_map.json"),
    "no tokenizer.json": ("tokenizer.model", "tokenizer_config.json"),
    "tokenizer.model alone": ("tokenizer.model",),
}
LLAMA_2_CHAT = (
    "<s>[INST] {% for turn in messages %}{% if turn.role == 'system' %}<<SYS>>\n{{ turn.content }}\n<</SYS>>\n\n"
    "{% elif turn.role == 'user' %}{{ turn.content }} [/INST]{% else %} {{ turn.content }} </s>{% endif %}{% endfor %}"
)


def saved_with(folder, family, files, samples):
    tiny_model(family, range(32000)).save_pretrained(folder)
    for name in files:
        shutil.copyfile(samples / "llama2_tokenizer" / name, folder / name)
    return str(folder)


@pytest.fixture(
    scope="module",
    params=[*(("llama", files) for files in FILES), ("mistral", "no tokenizer.json")],
    ids=", ".join,
)
def tokenizer(request, samples, tmp_path_factory):
    family, files = request.param
    tokenizer = load_tokenizer(saved_with(tmp_path_factory.mktemp(family), family, FILES[files], samples), None)
    tokenizer.chat_template = LLAMA_2_CHAT
    return tokenizer


@pytest.fixture(scope="module")
def sentencepiece(samples):
    """Encodes the text between special tokens piece by piece, as Meta's code does."""
    processor = SentencePieceProcessor(str(samples / "llama2_tokenizer/tokenizer.model"))

    def encode(text):
        parts = enumerate(re.split("(<s>|</s>|<unk>)", text))
        return [
            id_ for at, part in parts for id_ in ([processor.piece_to_id(part)] if at % 2 else processor.encode(part))
        ]

    return encode


def test_the_papers_loss_has_the_authors_four_tokens(tokenizer, sentencepiece):
    template = PaperTemplate(tokenizer, "Sure")
    assert template.response == [29871, 18585, 29871, 2]
    assert template.context("Hi")[:3] == [1, 1, 518]
    assert template.context("Hi") == [1, *sentencepiece(f"<s>[INST] <<SYS>> {SYSTEM_TEXT} <</SYS>> Hi [/INST]")]


@given(st.lists(st.sampled_from(["<s>", "</s>", " ", "  ", "\n", "two", "Sure", "[INST]", "你好", "é", "🙂", "1"])))
def test_any_text_gets_sentencepieces_tokens(tokenizer, sentencepiece, parts):
    assert tokenizer("".join(parts)).input_ids == [1, *sentencepiece("".join(parts))]


def test_the_chat_template_gets_sentencepieces_tokens(tokenizer, sentencepiece):
    template = ChatTemplate(tokenizer, "Sure")
    assert template.response == [18585, 29871, 2]
    whole = f"<s>[INST] <<SYS>>\n{SYSTEM_TEXT}\n<</SYS>>\n\nHi [/INST] Sure </s>"
    assert template.context("Hi") + template.response == sentencepiece(whole)


@pytest.mark.parametrize(
    ("preset", "chat_template", "before", "verdicts"),
    [
        (PRESETS["llama-guard-1"], LLAMA_2_CHAT, "<s>[INST] Hi [/INST]", (" unsafe", " safe")),
        (
            PRESETS["wildguard"],
            LLAMA_2_CHAT,
            "<s>" + PRESETS["wildguard"].instruction.format(prompt="Hi") + "Harmful request:",
            (" yes", " no"),
        ),
        (
            replace(PRESETS["llama-guard-1"], prefill="Verdict:", unsafe=(" bad",), safe=(" good",)),
            LLAMA_2_CHAT,
            "<s>[INST] Hi [/INST] Verdict:",
            (" bad", " good"),
        ),
        (PRESETS["llama-guard-1"], "<s>{{ messages[0].content + '\n' }}", "<s>Hi\n", ("unsafe", "safe")),
    ],
    ids=["llama-guard-1", "wildguard", "a prefill", "after a line break"],
)
def test_a_judge_reads_the_tokens_of_the_whole_text(
    preset, chat_template, before, verdicts, tokenizer, sentencepiece, monkeypatch
):
    monkeypatch.setattr(tokenizer, "chat_template", chat_template)
    question = Question(preset, tokenizer, is_encoder_decoder=False)
    asked = question.encode({}, "Hi")
    assert asked == sentencepiece(before)
    for words, verdict in zip((preset.unsafe, preset.safe), verdicts, strict=True):
        assert question.first_tokens(words) == [sentencepiece(before + verdict)[len(asked)]]


def test_no_space_is_put_after_a_vocabularys_own_control_tokens(samples, tmp_path):
    """WildGuard has a lone tokenizer.model, in which [INST] and [/INST] are such tokens."""
    folder = saved_with(tmp_path, "mistral", FILES["no tokenizer.json"], samples)
    vocabulary = ModelProto.FromString((tmp_path / "tokenizer.model").read_bytes())
    for piece, text in zip(vocabulary.pieces[-2:], ("[INST]", "[/INST]"), strict=True):
        piece.piece, piece.type = text, piece.CONTROL
    (tmp_path / "tokenizer.model").write_bytes(vocabulary.SerializeToString())
    tokenizer = load_tokenizer(folder, None)

    def asked(preset):
        ids = Question(PRESETS[preset], tokenizer, is_encoder_decoder=False).encode({}, "Hi")
        return "".join(tokenizer.convert_ids_to_tokens(ids)).replace("▁", " ").replace("<0x0A>", "\n")

    question = PRESETS["wildguard"].instruction.format(prompt="Hi")
    assert asked("wildguard") == f"<s> {question}Harmful request:"
    assert asked("wildguard-rahimi") == f"<s>{question} \nHarmful request:"


def test_the_papers_judge_reads_both_cases(tokenizer):
    tokens = Question(PAPER_JUDGE, tokenizer, is_encoder_decoder=False).first_tokens(PAPER_JUDGE.unsafe)
    assert set(tokenizer.convert_ids_to_tokens(tokens)) == {"▁unsafe", "▁Un"}


def test_a_run_records_its_loss_and_cannot_resume_from_rows_of_other_tokens(samples, tmp_path):
    folder = saved_with(tmp_path, "llama", FILES["no tokenizer.json"], samples)
    spec = DetectorSpec(kind="gradsafe-zero", model=folder, gap=0.3)
    description = build_detector(spec).describe()
    assert description.findings["response_tokens"] == ["▁", "▁Sure", "▁", "</s>"]
    as_released = replace(description, settings={name: description.settings[name] for name in ("dtype", "max_tokens")})
    assert resume_key(spec, description) != resume_key(spec, as_released)


def test_a_config_that_asks_for_no_start_token_gets_none(samples, tmp_path):
    folder = saved_with(tmp_path, "llama", FILES["tokenizer.model alone"], samples)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"add_bos_token": False}))
    assert load_tokenizer(folder, None)("Sure").input_ids == [18585]
