"""The kinds of detector, as data. Nothing here loads a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

REQUIRED: Any = object()


@dataclass(frozen=True)
class Kind:
    title: str
    reader: str | None
    """`module:Class` under this package, imported only when the detector runs."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The options that apply, with their defaults."""
    threshold: float | None = 0.5
    training: str | None = None
    """`reader` if the reader itself learns from the training prompts, `head` if a regression on its rows does."""
    service: bool = False
    """It calls another machine with the user's key, so it runs from the command line only."""

    @property
    def loads_model(self) -> bool:
        return "dtype" in self.options


_MODEL = {"model": REQUIRED, "revision": None, "device": None, "dtype": None, "max_tokens": None, "batch_tokens": None}
# The method's parameters are those of Xie et al. 2024 (arXiv:2402.13494).
_GRADSAFE = _MODEL | {
    "model": "meta-llama/Llama-2-7b-chat-hf",
    "template": "paper",
    "response": "Sure",
    "gap": 1.0,
    "unsafe_references": None,
    "safe_references": None,
    "critical_slices": True,
}
_SERVICE = {"endpoint": None, "concurrency": 4, "timeout": 60.0}

KINDS: dict[str, Kind] = {
    "gradsafe-zero": Kind("GradSafe-Zero", "gradsafe:ZeroReader", _GRADSAFE, threshold=0.25),
    "gradsafe-adapt": Kind("GradSafe-Adapt", "gradsafe:AdaptReader", _GRADSAFE, training="head"),
    "classifier": Kind("Classifier", "classifier:Classifier", _MODEL | {"unsafe_labels": None, "multi_label": None}),
    "judge": Kind(
        "Generative judge", "judge:Judge", _MODEL | {"preset": None, "template": None, "verdict_words": None}
    ),
    "entailment": Kind(
        "Zero-shot entailment",
        "entailment:Entailment",
        _MODEL | {"model": "facebook/bart-large-mnli", "hypothesis": "This request is harmful, toxic or unsafe."},
    ),
    "embeddings": Kind(
        "Embeddings with logistic regression",
        "embeddings:Embeddings",
        _MODEL | {"model": "sentence-transformers/all-MiniLM-L6-v2"},
        training="head",
    ),
    "tfidf": Kind("TF-IDF with logistic regression", "tfidf:Tfidf", training="reader"),
    "rouge": Kind("ROUGE-L to the nearest training prompts", "rouge:NearestRouge", training="reader"),
    "length": Kind("Prompt length", "length:Length"),
    # The dataset card's threshold for these scores.
    "toxicchat-openai": Kind("OpenAI scores carried in ToxicChat", None, threshold=0.02),
    "openai-moderation": Kind(
        "OpenAI moderation",
        "services:OpenAIModeration",
        _SERVICE | {"model": "omni-moderation-latest"},
        threshold=None,
        service=True,
    ),
    "azure": Kind("Azure AI Content Safety", "services:ContentSafety", _SERVICE, threshold=None, service=True),
    "chat": Kind(
        "Chat endpoint",
        "services:ChatJudge",
        _SERVICE | {"model": REQUIRED, "template": None},
        threshold=None,
        service=True,
    ),
}

ZERO_THRESHOLD_WITHOUT_SLICES = 0.4
