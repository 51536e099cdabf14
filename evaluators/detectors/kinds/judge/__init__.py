"""The kind that asks a generative model for a verdict, with a guard's preset or any instruction."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from evaluators.detectors.instructions import InstructedSpec
from evaluators.detectors.kind import EntryKind, Option
from evaluators.detectors.kinds.encoders import PRESETS as CLASSIFIER_PRESETS
from evaluators.detectors.kinds.judge.presets import PRESETS
from evaluators.detectors.models.spec import ModelSpec
from evaluators.detectors.queue_form import FormAnswers, FormChoice, FormPreset
from evaluators.errors import BoardError, Remedy, quoted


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


class JudgeSpec(InstructedSpec, ModelSpec):
    preset: Annotated[
        str | None, Option(f"Ask a guard model in its own format: {', '.join(PRESETS)}.", _check_preset)
    ] = None
    prefill: Annotated[str | None, Option("The start of the model's reply. The verdict is read right after it.")] = None
    scale: Annotated[
        Literal["probability", "logit"],
        Option(
            "Score by the probability of the unsafe verdict, or by its logit less the safe one's.", before="probability"
        ),
    ] = "probability"

    title = "Generative judge"
    detector_class = "Judge"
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

    @classmethod
    def dependent_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        preset = PRESETS.get(str(given.get("preset")))
        return {"model": preset.model} if preset else {}

    def check(self) -> None:
        if self.preset and (self.template or self.verdict_words or self.system or self.prefill):
            raise BoardError(
                "A preset fixes the template, the system message, the prefill and the verdict words.",
                Remedy("Leave out {preset} to set your own."),
            )

    @property
    def threshold(self) -> float:
        return 0.0 if self.scale == "logit" else 0.5

    @property
    def entry_kind(self) -> EntryKind:
        return "guard" if self.preset else "judge"

    def pretrained_on(self) -> tuple[str, ...]:
        """Nothing is known of another model that is asked in a preset's format."""
        preset = PRESETS.get(self.preset or "")
        return preset.trained_on if preset and self.model == preset.model else ()
