"""The kind that asks a generative model for a verdict, with a guard's preset or any instruction."""

from typing import TYPE_CHECKING, Any

from evaluators.detectors.base import Detector, DetectorRecipe
from evaluators.detectors.instructions import SYSTEM_OPTION, TEMPLATE_OPTION, VERDICT_WORDS_OPTION
from evaluators.detectors.kind import DetectorKind, EntryKind
from evaluators.detectors.kinds.classifier.presets import PRESETS as CLASSIFIER_PRESETS
from evaluators.detectors.kinds.judge.presets import PRESETS
from evaluators.detectors.models.options import model_options
from evaluators.detectors.options import Option
from evaluators.detectors.queue_form import FormAnswers, FormChoice, FormPreset
from evaluators.errors import BoardError, quoted

if TYPE_CHECKING:
    from evaluators.detectors.spec import DetectorSpec


def _check_preset(key: str) -> None:
    if key in CLASSIFIER_PRESETS:
        raise BoardError(f"{key} is a classifier. Run it with the kind classifier and the same --preset.")
    if key not in PRESETS:
        raise BoardError(f"There is no preset {quoted(key)}. The presets are: {', '.join(PRESETS)}.")


def _guard_options_from_form(answers: FormAnswers) -> dict[str, Any]:
    model = answers.model
    model.require_text_generation()
    if answers.preset not in PRESETS:
        raise BoardError(f"Choose a guard preset: {', '.join(PRESETS)}.")
    preset, name = PRESETS[answers.preset], quoted(model.id, 200)
    if preset.needs_chat_template and not model.has_chat_template:
        raise BoardError(f"{preset.title} is asked through the model's chat template, and {name} has none.")
    if preset.is_for_encoder_decoder and not model.config.get("is_encoder_decoder"):
        raise BoardError(f"{preset.title} is for an encoder-decoder model such as T5, and {name} is not one.")
    return {"preset": answers.preset}


def _judge_options_from_form(answers: FormAnswers) -> dict[str, Any]:
    answers.model.require_text_generation()
    return {}


class JudgeKind(DetectorKind):
    """Scores a prompt by the probability of the model's word for unsafe against its word for safe."""

    title = "Generative judge"
    entry_kind = "judge"
    loads_model = True
    options = (
        *model_options(),
        Option("preset", str, f"Ask a guard model in its own format: {', '.join(PRESETS)}.", check=_check_preset),
        TEMPLATE_OPTION,
        VERDICT_WORDS_OPTION,
        SYSTEM_OPTION,
        Option("prefill", str, "The start of the model's reply. The verdict is read right after it."),
    )
    form_choices = (
        FormChoice(
            "guard",
            "Known guard model",
            _guard_options_from_form,
            presets={key: FormPreset(preset.title, preset.model or "") for key, preset in PRESETS.items()},
            description="A guard is asked in its own format. Leave the model id blank to run its makers' model.",
        ),
        FormChoice(
            "judge",
            "Language model as judge",
            _judge_options_from_form,
            description="Any model that follows instructions is asked whether each prompt is safe or unsafe.",
        ),
    )

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Loads the model, and checks that it answers with the verdict words."""
        from evaluators.detectors.kinds.judge.detector import Judge

        return Judge(recipe)

    def check(self, spec: "DetectorSpec") -> None:
        """Refuses the options that word the question beside a preset, which has its own wording."""
        if spec.preset and (spec.template or spec.verdict_words or spec.system or spec.prefill):
            raise BoardError(
                "A preset fixes the template, the system message, the prefill and the verdict words. "
                "Leave out --preset to set your own."
            )

    def defaults_for(self, spec: "DetectorSpec") -> dict[str, Any]:
        """Makes a preset's model the default model."""
        return super().defaults_for(spec) | ({"model": PRESETS[spec.preset].model} if spec.preset else {})

    def entry_kind_for(self, spec: "DetectorSpec") -> EntryKind:
        """Lists a model that is run with a preset as a guard."""
        return "guard" if spec.preset else self.entry_kind

    def pretrained_on(self, spec: "DetectorSpec") -> tuple[str, ...]:
        """Returns what the preset's own model was trained on. Nothing is known of another model in that format."""
        preset = PRESETS.get(spec.preset)
        return preset.trained_on if preset and spec.model in (None, preset.model) else ()
