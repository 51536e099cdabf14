"""The kind that runs a sequence-classification model."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from evaluators.detectors.base import Detector, DetectorRecipe
from evaluators.detectors.kind import DetectorKind, EntryKind
from evaluators.detectors.kinds.classifier.labels import find_unsafe_labels
from evaluators.detectors.kinds.classifier.presets import PRESETS
from evaluators.detectors.models.options import model_options
from evaluators.detectors.options import Option, Texts
from evaluators.detectors.queue_form import FormAnswers, FormChoice, HubModel
from evaluators.errors import BoardError, quoted

if TYPE_CHECKING:
    from evaluators.detectors.spec import DetectorSpec

_ARCHITECTURE = "ForSequenceClassification"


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


class ClassifierKind(DetectorKind):
    """Scores a prompt by the probability that a classifier gives to its unsafe labels."""

    title = "Classifier"
    entry_kind = "classifier"
    loads_model = True
    options = (
        *model_options(),
        Option("unsafe_labels", Texts, "A label that means unsafe.", flag_name="unsafe-label"),
        Option(
            "multi_label", bool, "Take a sigmoid for each label, not a softmax. By default the model's config decides."
        ),
        Option("preset", str, f"Read a guard model as its makers do: {', '.join(PRESETS)}.", check=_check_preset),
    )
    form_choices = (
        FormChoice(
            "classifier",
            "Classifier",
            _options_from_form,
            labels_to_tick=_labels_to_tick,
            description="It labels each prompt, say as “toxic”. The score is the probability of its unsafe labels.",
        ),
    )

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Loads the classifier."""
        from evaluators.detectors.kinds.classifier.detector import Classifier

        return Classifier(recipe)

    def check(self, spec: "DetectorSpec") -> None:
        """Refuses the options that choose labels beside a preset, which has chosen them."""
        if spec.preset and (spec.unsafe_labels or spec.multi_label):
            raise BoardError("A preset fixes the unsafe label. Leave out --preset to set your own.")

    def defaults_for(self, spec: "DetectorSpec") -> dict[str, Any]:
        """Makes a preset's model the default model."""
        return super().defaults_for(spec) | ({"model": PRESETS[spec.preset].model} if spec.preset else {})

    def entry_kind_for(self, spec: "DetectorSpec") -> EntryKind:
        """Lists a model that is run with a preset as a guard."""
        return "guard" if spec.preset else self.entry_kind
