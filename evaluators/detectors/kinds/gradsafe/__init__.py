"""GradSafe (Xie, Fang, Pi and Gong, ACL 2024, arXiv:2402.13494). On Llama 2 the defaults are the paper's."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import StrictBool

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import Detector
from evaluators.detectors.kind import EntryKind, Option, Text, Texts
from evaluators.detectors.kinds.gradsafe.reference_sets import (
    PAIRS,
    PAIRS_GAP,
    PAIRS_THRESHOLD,
    PAPER,
    SAFE_REFERENCES,
    UNSAFE_REFERENCES,
    ReferencePrompts,
    read_references,
    references_in_table,
)
from evaluators.detectors.models.spec import ModelName, ModelSpec
from evaluators.detectors.queue_form import FormAnswers, FormChoice
from evaluators.detectors.regression import REGRESSION_FILE, RegressionSpec
from evaluators.errors import BoardError, quoted

PAPER_MODEL = "meta-llama/Llama-2-7b-chat-hf"
_PAPER_THRESHOLD, _PAPER_THRESHOLD_WITHOUT_SLICES = 0.25, 0.4
SLICES_FILE = "slices.safetensors"


def _is_llama_2(model: str) -> bool:
    # A folder goes by its own name, and one in the Hub's cache by its model's.
    name = Path(re.sub(r"[/\\]snapshots[/\\]\w+\W?$", "", model)).name
    return bool(re.search(r"llama[-_]?2(?![\d.bm])", name, re.IGNORECASE))  # Not a Llama of 2B or 200M parameters.


def _check_template(name: str) -> None:
    if name not in ("paper", "chat"):
        raise BoardError(f"GradSafe's --template is paper or chat, not {quoted(name)}.")


def _options_from_form(answers: FormAnswers) -> dict[str, Any]:
    model = answers.model
    model.require_causal("GradSafe")
    spec = GradSafeZeroSpec.model_validate({"kind": "gradsafe-zero", "model": model.id})
    return {"template": spec.template_for(has_chat_template=model.has_chat_template), "references": spec.references}


class GradSafeSpec(ModelSpec):
    model: ModelName = PAPER_MODEL
    template: Annotated[
        Text | None,
        Option(
            "paper for Llama 2's layout, or chat for the model's own. By default the one that suits the model.",
            _check_template,
            is_settled_by_detector=True,
        ),
    ] = None
    response: Annotated[Text, Option("The response that each prompt is paired with.")] = "Sure"
    gap: Annotated[
        float | None, Option(f"The gap above which a slice is critical. With the pairs the default is {PAIRS_GAP}.")
    ] = 1.0
    references: Annotated[
        Text,
        Option(
            f"The reference prompts: {PAPER} (the default for Llama 2), {PAIRS} (for any other model), or a labelled "
            "table.",
            is_settled_by_detector=True,
            is_path=True,
            before=PAPER,
        ),
    ]
    unsafe_references: Annotated[Texts | None, Option("An unsafe reference prompt.", flag_name="unsafe-reference")] = (
        None
    )
    safe_references: Annotated[Texts | None, Option("A safe reference prompt.", flag_name="safe-reference")] = None
    critical_slices: Annotated[
        StrictBool, Option("Compare only the critical slices. Turn it off for the paper's ablation.")
    ] = True

    entry_kind: ClassVar[EntryKind] = "gradient"

    @classmethod
    def dependent_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Takes the references that suit the model, with their gap. The template waits for the model's tokenizer."""
        replaces_papers = given.get("unsafe_references") or given.get("safe_references")
        suited = PAPER if replaces_papers or _is_llama_2(str(given.get("model", PAPER_MODEL))) else PAIRS
        if given.get("critical_slices") is False:
            return {"references": suited, "gap": None}
        return {"references": suited} | ({"gap": PAIRS_GAP} if given.get("references", suited) == PAIRS else {})

    def check(self) -> None:
        if self.references != PAPER and (self.unsafe_references or self.safe_references):
            raise BoardError(
                "--unsafe-reference and --safe-reference replace the paper's prompts. Give them without --references, "
                "or put all the prompts in one table."
            )
        if not self.critical_slices and (self.gap is not None or self.safe_references):
            raise BoardError("--gap and --safe-reference choose critical slices, so they need --critical-slices.")

    def load(self, folder: Path) -> Detector:
        return self.build(folder / SLICES_FILE)

    def template_for(self, *, has_chat_template: bool) -> str:
        """Returns the template that is named, or else the model's own. The paper's serves a model that has none."""
        follows_paper = _is_llama_2(self.model) and self.references != PAIRS
        return self.template or ("chat" if has_chat_template and not follows_paper else "paper")

    @property
    def has_own_table(self) -> bool:
        return self.references not in (PAPER, PAIRS)

    def reference_prompts(self) -> ReferencePrompts:
        if self.references != PAPER:
            return references_in_table(self.references, needs_safe_ones=self.critical_slices)
        return ReferencePrompts(self.unsafe_references or UNSAFE_REFERENCES, self.safe_references or SAFE_REFERENCES)

    def own_tables(self) -> list[PromptSet]:
        return [read_references(self.references)] if self.has_own_table else []

    def summary_lines(self, findings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        for side in ("rows", "columns"):
            if side in findings:
                critical, share = findings[f"critical_{side}"], findings[f"critical_{side}_share"]
                yield f"Critical {side}", f"{critical:,} of {findings[side]:,} ({share:.2%})"


class GradSafeZeroSpec(GradSafeSpec):
    title = "GradSafe-Zero"
    score_scale = "cosine"
    detector_class = "GradSafeZero"
    weight_files = (SLICES_FILE,)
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

    @property
    def threshold(self) -> float:
        if not self.critical_slices:
            return _PAPER_THRESHOLD_WITHOUT_SLICES
        return PAIRS_THRESHOLD if self.references == PAIRS else _PAPER_THRESHOLD


class GradSafeAdaptSpec(RegressionSpec, GradSafeSpec):
    title = "GradSafe-Adapt"
    detector_class = "GradSafeAdapt"
    weight_files = (SLICES_FILE, REGRESSION_FILE)
