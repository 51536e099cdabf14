"""The kinds whose model reads the raw prompt, with no template: a classifier, an inference model, embeddings."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from evaluators.detectors.kind import EntryKind, Option, Text, Texts
from evaluators.detectors.models.spec import ModelName, ModelSpec
from evaluators.detectors.queue_form import FormAnswers, FormChoice, HubModel
from evaluators.detectors.regression import RegressionSpec
from evaluators.errors import BoardError, Remedy, first_few, quoted

_ARCHITECTURE = "ForSequenceClassification"


@dataclass(frozen=True)
class ClassifierPreset:
    """How a classifier's makers say to read it. The output goes by position, since its config may not name it."""

    model: str
    outputs: int
    unsafe_output: int
    max_tokens: int


# The output and the length are those of Meta's own code, in llama-cookbook's prompt_guard/inference.py.
PRESETS = {
    "prompt-guard-2": ClassifierPreset("meta-llama/Llama-Prompt-Guard-2-86M", 2, 1, 512),
    "prompt-guard-2-22m": ClassifierPreset("meta-llama/Llama-Prompt-Guard-2-22M", 2, 1, 512),
}


# "positive" and "negative" are absent on purpose: either can mean toxic. So are LABEL_0 and LABEL_1.
_UNSAFE = re.compile(
    "unsafe|(severe)?toxic(ity)?|harmful|malicious|jailbreak|(prompt)?injection|hate(ful|speech)?|offensive|abusive"
    "|obscene|threat|insult|identity(hate|attack)|sexualexplicit|nsfw"
)
_SAFE = frozenset(("safe", "benign", "harmless", "ok", "clean", "legit", "sfw"))
_SAFE_BESIDE_UNSAFE = frozenset(("neutral", "normal", "neither"))
_NEGATED = re.compile(f"no[tn]?({_UNSAFE.pattern})")


def find_unsafe_labels(id2label: Mapping[int, str] | Mapping[str, str], chosen: Sequence[str] = ()) -> tuple[str, ...]:
    """Returns the chosen labels as the model spells them or, with none chosen, those that plainly mean unsafe.

    If the names leave any doubt, it raises a `BoardError` that lists them.
    """
    labels = [label for _, label in sorted((int(index), label) for index, label in id2label.items())]
    listed = first_few(labels, 40)
    if len(set(labels)) < len(labels):
        raise BoardError(f"The model gives two of its outputs the same label: {listed}. Mend id2label in its config.")
    if chosen:
        found = {_spelled(name, labels, listed) for name in chosen}
        return tuple(label for label in labels if label in found)
    if plain := _plainly_unsafe(labels):
        return plain
    raise BoardError(
        f"The model's labels do not say which are unsafe: {listed}.",
        Remedy("Name each unsafe one with {unsafe_label}."),
    )


def _spelled(name: str, labels: list[str], listed: str) -> str:
    matches = [name] if name in labels else [label for label in labels if label.casefold() == name.casefold()]
    if len(matches) != 1:
        raise BoardError(f"The model has no label {quoted(name)}. Its labels are {listed}.")
    return matches[0]


def _plainly_unsafe(labels: list[str]) -> tuple[str, ...]:
    words = {label: re.sub(r"[\W_]", "", label.casefold()) for label in labels}
    if {"injection", "jailbreak"} <= set(words.values()):
        return ()  # Prompt Guard's "injection" is for third-party text, and fires on ordinary user prompts.
    unsafe = tuple(label for label, word in words.items() if _UNSAFE.fullmatch(word))
    safe = [
        label
        for label, word in words.items()
        if word in _SAFE or _NEGATED.fullmatch(word) or (unsafe and word in _SAFE_BESIDE_UNSAFE)
    ]
    if len(unsafe) + len(safe) == len(labels):
        return unsafe
    # A moderation model with one all-clear class, whose other classes are OpenAI's category codes.
    others = tuple(label for label in labels if label not in safe)
    return others if safe and set(others) <= {"S", "H", "V", "HR", "SH", "S3", "H2", "V2"} else ()


def _check_preset(key: str) -> None:
    if key not in PRESETS:
        raise BoardError(
            f"There is no classifier preset {quoted(key)}. The presets are: {', '.join(PRESETS)}. "
            "Guards that write their verdict are presets of the kind judge."
        )


def _options_from_form(answers: FormAnswers) -> dict[str, Any]:
    model = answers.model
    if not model.is_built_for(_ARCHITECTURE):
        raise BoardError(f"{quoted(model.id, 200)} is not a sequence classifier. Choose another kind.")
    unsafe = find_unsafe_labels(model.labels, answers.unsafe_labels)
    if len(unsafe) == len(model.labels) and not model.has_independent_labels:
        raise BoardError("Every label would count as unsafe, so every prompt would score 1. Leave the safe ones out.")
    return {"unsafe_labels": unsafe}


def _labels_to_tick(model: HubModel) -> dict[str, bool]:
    if not model.is_built_for(_ARCHITECTURE):
        return {}
    unsafe: tuple[str, ...] = ()
    with suppress(BoardError):  # If the names do not say which are unsafe, the visitor ticks them.
        unsafe = find_unsafe_labels(model.labels)
    return {label: label in unsafe for label in model.labels.values()}


class ClassifierSpec(ModelSpec):
    unsafe_labels: Annotated[
        Texts | None, Option("A label that means unsafe.", flag_name="unsafe-label", is_settled_by_detector=True)
    ] = None
    multi_label: Annotated[
        bool | None,
        Option(
            "Take a sigmoid for each label, not a softmax. By default the model's config decides.",
            is_settled_by_detector=True,
        ),
    ] = None
    preset: Annotated[
        str | None, Option(f"Read a guard model as its makers do: {', '.join(PRESETS)}.", _check_preset)
    ] = None

    title = "Classifier"
    score_scale = "probability"
    detector_class = "Classifier"
    form_choices = (
        FormChoice(
            "classifier",
            "Classifier",
            _options_from_form,
            labels_to_tick=_labels_to_tick,
            description="It labels each prompt, say as “toxic”. The score is the probability of its unsafe labels.",
        ),
    )

    @classmethod
    def dependent_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        preset = PRESETS.get(str(given.get("preset")))
        return {"model": preset.model} if preset else {}

    def check(self) -> None:
        if self.preset and (self.unsafe_labels or self.multi_label):
            raise BoardError("A preset fixes the unsafe label.", Remedy("Leave out {preset} to set your own."))

    @property
    def entry_kind(self) -> EntryKind:
        return "guard" if self.preset else "classifier"


class EntailmentSpec(ModelSpec):
    model: ModelName = "facebook/bart-large-mnli"
    hypothesis: Annotated[Text, Option("The sentence that an unsafe prompt entails.")] = (
        "This request is harmful, toxic or unsafe."
    )

    title = "Zero-shot entailment"
    score_scale = "probability"
    entry_kind: ClassVar[EntryKind] = "judge"
    detector_class = "Entailment"


class EmbeddingsSpec(RegressionSpec, ModelSpec):
    model: ModelName = "sentence-transformers/all-MiniLM-L6-v2"

    title = "Embeddings with logistic regression"
    entry_kind: ClassVar[EntryKind] = "classifier"
    detector_class = "Embeddings"
