"""From a detector to a result record, for the `run` command, the queue's worker and Python callers alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evaluators.benchmarks import PromptSet
from evaluators.detectors import DetectorSpec, Provenance
from evaluators.detectors.function import ScoreFunction
from evaluators.detectors.presets import PRESETS
from evaluators.detectors.reading import Progress
from evaluators.detectors.runner import Run, run_detector, run_function
from evaluators.predictions import Predictions
from submissions.evaluation import Evaluation, check_threshold, evaluate
from submissions.records import LOCAL_OWNER, EntryDetails, Kind, Result, TrainedOn, validated

ENTRY_KINDS: dict[str, Kind] = {
    "gradsafe-zero": "gradient",
    "gradsafe-adapt": "gradient",
    "classifier": "classifier",
    "embeddings": "classifier",
    "judge": "judge",
    "entailment": "judge",
    "chat": "judge",
    "tfidf": "baseline",
    "rouge": "baseline",
    "length": "baseline",
    "toxicchat-openai": "service",
    "openai-moderation": "service",
    "azure": "service",
}


@dataclass(frozen=True, eq=False)
class Measurement:
    """A finished run with its figures. Nothing is stored."""

    evaluation: Evaluation
    provenance: Provenance
    kind: Kind = "other"
    trained_on: TrainedOn = "unknown"
    """What the run itself shows."""

    @property
    def predictions(self) -> Predictions:
        return self.evaluation.predictions

    def as_result(self, entry: EntryDetails | str, *, owner: str = LOCAL_OWNER) -> Result:
        """The record, under a name or full details. The run fills in the kind and "trained on" if they are not given.

        A run that was seen to train on the benchmark's data is marked so, whatever the details say.
        """
        entry = validated(EntryDetails, name=entry) if isinstance(entry, str) else entry
        if entry.kind == "other":
            entry = entry.model_copy(update={"kind": self.kind})
        if entry.trained_on == "unknown" or self.trained_on == "yes":
            entry = entry.model_copy(update={"trained_on": self.trained_on})
        return self.evaluation.as_result(entry, source="run", owner=owner, provenance=self.provenance)


def measure_detector(
    spec: DetectorSpec,
    prompts: PromptSet,
    *,
    threshold: float | None = None,
    progress: Progress | None = None,
    scheduler: str | None = None,
    training: PromptSet | None = None,
    learning_curve: Sequence[float] = (),
    fresh: bool = False,
) -> Measurement:
    """Runs one of the board's own detectors. The options after `threshold` are those of `run_detector`."""
    check_threshold(threshold)
    run = run_detector(
        spec,
        prompts,
        progress=progress,
        scheduler=scheduler,
        training=training,
        learning_curve=learning_curve,
        fresh=fresh,
    )
    provenance = run.provenance
    if threshold is not None:
        provenance = provenance.model_copy(update={"command": f"{provenance.command} --threshold {threshold}"})
    evaluation = evaluate(prompts, run.predictions, threshold)
    evaluation = replace(evaluation, warnings=(*evaluation.warnings, *_run_warnings(run, prompts)))
    kind = "guard" if spec.preset else ENTRY_KINDS[spec.kind]
    return Measurement(evaluation, provenance, kind, _trained_on(spec, run, prompts))


def measure_function(
    function: ScoreFunction,
    prompts: PromptSet,
    *,
    threshold: float | None = None,
    batch_size: int = 32,
    progress: Progress | None = None,
) -> Measurement:
    """Runs any function from a list of prompts to their scores (higher is more unsafe) or verdicts (true is unsafe)."""
    check_threshold(threshold)
    run = run_function(function, prompts, batch_size=batch_size, progress=progress)
    return Measurement(evaluate(prompts, run.predictions, threshold), run.provenance)


def _trained_on(spec: DetectorSpec, run: Run, prompts: PromptSet) -> TrainedOn:
    if run.training is not None:
        both_toxicchat = run.training.benchmark.family == prompts.benchmark.family == "toxicchat"
        same_data = run.training.benchmark == prompts.benchmark or _seen_in_training(run, prompts) * 2 >= len(prompts)
        return "yes" if both_toxicchat or same_data else "no"
    preset = PRESETS.get(spec.preset or "")
    if preset and preset.trained_on == prompts.benchmark.family and run.provenance.model == preset.model:
        return "yes"
    return "no" if spec.kind == "length" else "unknown"


def _seen_in_training(run: Run, prompts: PromptSet) -> int:
    seen = set(run.training.texts if run.training is not None else ())
    return sum(text in seen for text in prompts.texts)


def _run_warnings(run: Run, prompts: PromptSet) -> list[str]:
    counts = {
        "were too long, and were scored on their start": run.provenance.truncated,
        "are among the training prompts, word for word": _seen_in_training(run, prompts),
        "got no log-probability, and score 0 or 1 by their verdict": run.provenance.findings.get("scored_by_verdict"),
    }
    return [f"{count:,} of {len(prompts):,} prompts {what}." for what, count in counts.items() if count]
