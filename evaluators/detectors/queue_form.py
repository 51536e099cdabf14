"""How a kind of detector offers itself on the form that queues a Hub model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evaluators.errors import BoardError, quoted


@dataclass(frozen=True)
class HubModel:
    id: str
    commit: str
    gated: bool
    gigabytes: float
    config: dict[str, Any]
    has_chat_template: bool

    @property
    def labels(self) -> dict[str, str]:
        """A classifier's `id2label`. transformers leaves its two default labels out of a config."""
        labels = self.config.get("id2label")
        if not isinstance(labels, dict) or not all(index.isdecimal() for index in labels):
            return {"0": "LABEL_0", "1": "LABEL_1"}
        return {index: str(label) for index, label in labels.items()}

    def is_built_for(self, *tasks: str) -> bool:
        """Says whether one of the model's architectures ends in one of these names, or its config lists none."""
        architectures = self.config.get("architectures")
        return not isinstance(architectures, list) or any(str(name).endswith(tasks) for name in architectures)

    @property
    def has_independent_labels(self) -> bool:
        """Whether a classifier gives each label a probability of its own, so that they need not add up to 1."""
        return len(self.labels) == 1 or self.config.get("problem_type") == "multi_label_classification"

    def require_text_generation(self) -> None:
        if not self.is_built_for("ForCausalLM", "LMHeadModel", "ForConditionalGeneration"):
            raise BoardError(f"{quoted(self.id, 200)} is not a language model that writes text. Choose another kind.")

    def require_causal(self, needed_by: str) -> None:
        self.require_text_generation()
        if self.config.get("is_encoder_decoder"):
            name = quoted(self.id, 200)
            raise BoardError(f"{needed_by} needs a causal language model, and {name} is an encoder-decoder.")


@dataclass(frozen=True)
class FormAnswers:
    model: HubModel
    preset: str = ""
    unsafe_labels: Sequence[str] = ()


@dataclass(frozen=True)
class FormPreset:
    title: str
    model: str
    """The model that it was made for."""


@dataclass(frozen=True)
class FormChoice:
    """One answer to the form's question "Run it as"."""

    key: str
    """What the API calls this choice."""
    title: str
    options: Callable[[FormAnswers], dict[str, Any]]
    """Returns the spec's options besides the model and its revision, or raises `BoardError` if the model is unfit."""
    entry_name: str = "{model}"
    """The entry's name if the visitor gives none."""
    presets: Mapping[str, FormPreset] = field(default_factory=dict)
    """The presets that the form lets the visitor choose from, by key."""
    labels_to_tick: Callable[[HubModel], dict[str, bool]] | None = None
    """Returns the labels that the form lists for a model, and whether each starts ticked as unsafe."""
    description: str = ""
    """A sentence for the form, on which models suit this choice."""
