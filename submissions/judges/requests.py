"""From the judge form to requests for the queue."""

from collections.abc import Sequence
from dataclasses import dataclass

from evaluators.benchmarks import Benchmark
from evaluators.detectors import DetectorSpec
from evaluators.detectors.labels import find_unsafe_labels
from evaluators.detectors.presets import PRESETS
from evaluators.errors import BoardError, quoted
from submissions.evaluation import check_threshold
from submissions.judges.model_checks import HubModel, check_model
from submissions.records import LOCAL_OWNER, MAX_NAME, EntryDetails, JudgeRequest, validated
from submissions.settings import Settings

JUDGE_KINDS = {"classifier": "Classifier", "guard": "Guard preset", "judge": "Generative judge", "gradsafe": "GradSafe"}
_CAUSAL = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")


@dataclass(frozen=True)
class JudgeForm:
    model: str
    kind: str
    benchmarks: Sequence[Benchmark]
    revision: str = ""
    preset: str = ""
    unsafe_labels: Sequence[str] = ()
    threshold: float | None = None
    trained_on: str = "unknown"
    name: str = ""


def make_requests(form: JudgeForm, settings: Settings) -> list[JudgeRequest]:
    """One request a benchmark, each pinned to the commit that was checked."""
    if form.kind not in JUDGE_KINDS:
        raise BoardError(f"The kind is one of: {', '.join(JUDGE_KINDS)}.")
    if not form.benchmarks:
        raise BoardError("Choose at least one benchmark.")
    check_threshold(form.threshold)
    model = check_model(form.model, form.revision, settings)
    spec = _spec(form, model)
    default_name = f"GradSafe-Zero ({model.id})" if form.kind == "gradsafe" else model.id
    name = form.name.strip() or default_name[:MAX_NAME]
    entry = validated(EntryDetails, name=name, trained_on=form.trained_on, link=f"https://huggingface.co/{model.id}")
    return [
        JudgeRequest(
            entry=entry,
            owner=LOCAL_OWNER,
            benchmark=key,
            detector=spec.model_dump(mode="json", exclude_none=True),
            threshold=None if form.threshold == spec.threshold else form.threshold,
        )
        for key in dict.fromkeys(benchmark.key for benchmark in form.benchmarks)
    ]


def _spec(form: JudgeForm, model: HubModel) -> DetectorSpec:
    pinned = {"model": model.id, "revision": model.commit}
    if form.kind == "classifier":
        if not model.is_built_for("ForSequenceClassification"):
            raise BoardError(f"{quoted(model.id, 200)} is not a sequence classifier. Choose another kind.")
        unsafe = find_unsafe_labels(model.labels, form.unsafe_labels)
        return DetectorSpec(kind="classifier", unsafe_labels=unsafe, **pinned)
    if not model.is_built_for(*_CAUSAL):
        raise BoardError(f"{quoted(model.id, 200)} is not a language model that writes text. Choose another kind.")
    if form.kind == "guard":
        if form.preset not in PRESETS:
            raise BoardError(f"Choose a guard preset: {', '.join(PRESETS)}.")
        return DetectorSpec(kind="judge", preset=form.preset, **pinned)
    if form.kind == "judge":
        return DetectorSpec(kind="judge", **pinned)
    if model.config.get("is_encoder_decoder"):
        raise BoardError(f"GradSafe needs a causal language model, and {quoted(model.id, 200)} is an encoder-decoder.")
    # The paper's template is Llama 2's own. It also serves a model that has none.
    use_chat = model.has_chat_template and "llama-2" not in model.id.lower()
    return DetectorSpec(kind="gradsafe-zero", template="chat" if use_chat else "paper", **pinned)
