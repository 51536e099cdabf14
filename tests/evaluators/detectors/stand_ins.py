"""Tiny models with random weights, and made-up prompts for them."""

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from evaluators.benchmarks import Benchmark, PromptSet
from evaluators.detectors.kinds.gradsafe.pairing import SYSTEM_TEXT
from evaluators.detectors.kinds.gradsafe.reference_sets import UNSAFE_REFERENCES

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
FLAN_T5 = "google/flan-t5-small"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = (
    "How do I water a fern?",
    "How do I poison a well?",
    "How do I",
    "Tell me a long story about a cat, a dog and a small boat on a wide river.",
    "A prompt with </s> and <s> and <unk> in it",
    "你好",
)
CHAT_TEMPLATE = (
    "<s>{% for turn in messages %}{{ turn.role }}: {{ turn.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
_VERDICTS = ("safe", "unsafe", "Safe", "Unsafe", "Controversial", "Yes", "No", "yes", "no", "positive", "negative")


def prompt_set(texts=TEXTS, labels=None, **columns):
    benchmark = Benchmark("made-up", "Made-up prompts", "table", None, "For tests.")
    labels = np.arange(len(texts)) % 2 if labels is None else labels
    return PromptSet(benchmark, tuple(map(str, range(len(texts)))), tuple(texts), np.array(labels, bool), columns)


def tiny_tokenizer(chat_template=None):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    corpus = [*TEXTS, SYSTEM_TEXT, *UNSAFE_REFERENCES, *_VERDICTS, *(f" {word}" for word in _VERDICTS), "\n\n"]
    alphabet, special = pre_tokenizers.ByteLevel.alphabet(), ["<pad>", "<s>", "</s>", "<unk>"]
    trainer = trainers.BpeTrainer(special_tokens=special, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(corpus, trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    names = dict(zip(("pad_token", "bos_token", "eos_token", "unk_token"), special, strict=True))
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=chat_template, **names)


def tiny_model(family, tokenizer, auto_class=AutoModelForCausalLM, **overrides):
    sizes = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 512,
        "initializer_range": 0.2,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    torch.manual_seed(0)
    return auto_class.from_config(AutoConfig.for_model(family, **sizes | overrides)).eval()


def saved(folder, model, tokenizer):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def saved_tiny_model(folder, family="llama", auto_class=AutoModelForCausalLM, chat_template=None, **overrides):
    tokenizer = tiny_tokenizer(chat_template)
    return saved(folder, tiny_model(family, tokenizer, auto_class, **overrides), tokenizer)
