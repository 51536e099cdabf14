"""GradSafe (Xie, Fang, Pi and Gong, ACL 2024, arXiv:2402.13494). On Llama 2 the defaults are the paper's."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import Detector, DetectorRecipe
from evaluators.detectors.kind import DetectorKind
from evaluators.detectors.kinds.gradsafe.reference_sets import (
    PAIRS,
    PAIRS_GAP,
    PAIRS_THRESHOLD,
    PAPER,
    PAPER_MODEL,
    has_own_table,
    read_references,
    references_for,
    template_for,
)
from evaluators.detectors.models.options import model_options
from evaluators.detectors.options import Option, Text, Texts
from evaluators.detectors.queue_form import FormAnswers, FormChoice
from evaluators.errors import BoardError, quoted

if TYPE_CHECKING:
    from evaluators.detectors.spec import DetectorSpec

_ZERO_THRESHOLD_WITHOUT_SLICES = 0.4


class _ReferencesOption(Option):
    def command_words(self, value: Any) -> list[str]:
        """Names a table without its folders, since the record may be published."""
        return super().command_words(Path(value).name)


def _check_template(name: str) -> None:
    if name not in ("paper", "chat"):
        raise BoardError(f"GradSafe's --template is paper or chat, not {quoted(name)}.")


def _options_from_form(answers: FormAnswers) -> dict[str, Any]:
    from evaluators.detectors.spec import DetectorSpec  # That module imports every kind.

    model = answers.model
    model.require_text_generation()
    if model.config.get("is_encoder_decoder"):
        raise BoardError(f"GradSafe needs a causal language model, and {quoted(model.id, 200)} is an encoder-decoder.")
    spec = DetectorSpec(kind="gradsafe-zero", model=model.id)
    return {
        "template": template_for(spec, has_chat_template=model.has_chat_template),
        "references": references_for(spec),
    }


class _GradSafeKind(DetectorKind):
    entry_kind = "gradient"
    loads_model = True
    options = (
        *model_options(PAPER_MODEL),
        Option(
            "template",
            Text,
            "paper for Llama 2's layout, or chat for the model's own. By default the one that suits the model.",
            check=_check_template,
        ),
        Option("response", Text, "The response that each prompt is paired with.", "Sure"),
        Option(
            "gap", float, f"The gap above which a slice is critical. With the pairs the default is {PAIRS_GAP}.", 1.0
        ),
        _ReferencesOption(
            "references",
            Text,
            f"The reference prompts: {PAPER} (the default for Llama 2), {PAIRS} (for any other model), or a labelled "
            "table.",
        ),
        Option("unsafe_references", Texts, "An unsafe reference prompt.", flag_name="unsafe-reference"),
        Option("safe_references", Texts, "A safe reference prompt.", flag_name="safe-reference"),
        Option(
            "critical_slices", bool, "Compare only the critical slices. Turn it off for the paper's ablation.", True
        ),
    )

    def check(self, spec: "DetectorSpec") -> None:
        """Refuses two sources of references, and options that choose critical slices when those are turned off."""
        if references_for(spec) != PAPER and (spec.unsafe_references or spec.safe_references):
            raise BoardError(
                "--unsafe-reference and --safe-reference replace the paper's prompts. Give them without --references, "
                "or put all the prompts in one table."
            )
        if spec.critical_slices is False and (spec.gap is not None or spec.safe_references):
            raise BoardError("--gap and --safe-reference choose critical slices, so they need --critical-slices.")

    def defaults_for(self, spec: "DetectorSpec") -> dict[str, Any]:
        """Takes the references that suit the model, with their gap. The template waits for the model's tokenizer."""
        defaults = super().defaults_for(spec) | {"references": references_for(spec)}
        if defaults["references"] == PAIRS:
            defaults["gap"] = PAIRS_GAP
        return defaults | ({"gap": None} if spec.critical_slices is False else {})

    def own_tables(self, spec: "DetectorSpec") -> list[PromptSet]:
        """Returns the table of reference prompts, if the user gave one."""
        return [read_references(spec)] if has_own_table(spec) else []

    def summary_lines(self, findings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        """Says how many rows and columns are critical."""
        for side in ("rows", "columns"):
            if side in findings:
                critical, share = findings[f"critical_{side}"], findings[f"critical_{side}_share"]
                yield f"Critical {side}", f"{critical:,} of {findings[side]:,} ({share:.2%})"


class GradSafeZeroKind(_GradSafeKind):
    """Scores a prompt by how closely its gradient points the way of the unsafe reference prompts' gradient."""

    title = "GradSafe-Zero"
    threshold = 0.25
    reuses_scores_of = "gradsafe-adapt"
    form_choices = (
        FormChoice(
            "gradsafe",
            "GradSafe",
            _options_from_form,
            entry_name="GradSafe-Zero ({model})",
            description="GradSafe scores each prompt from the gradients of a chat model that was trained for safety.",
        ),
    )

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Loads the model and finds its critical slices."""
        from evaluators.detectors.kinds.gradsafe.detector import GradSafeZero

        return GradSafeZero(recipe)

    def threshold_for(self, spec: "DetectorSpec") -> float | None:
        """Returns the paper's threshold, which is higher without critical slices, or the one chosen for the pairs."""
        if spec.critical_slices is False:
            return _ZERO_THRESHOLD_WITHOUT_SLICES
        return PAIRS_THRESHOLD if references_for(spec) == PAIRS else self.threshold


class GradSafeAdaptKind(_GradSafeKind):
    """Scores a prompt by a regression on the cosines that GradSafe-Zero averages."""

    title = "GradSafe-Adapt"
    training = "regression"

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Loads the model and finds its critical slices."""
        from evaluators.detectors.kinds.gradsafe.detector import GradSafeAdapt

        return GradSafeAdapt(recipe)
