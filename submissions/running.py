"""From a detector to a result record, for the `run` command, the queue's worker and Python callers alike."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from evaluators.benchmarks import PromptSet
from evaluators.detectors import DetectorSpec, Provenance
from evaluators.detectors.kind import EntryKind
from evaluators.detectors.kinds.python_function import ScoreFunction
from evaluators.execution.latency import Latency
from evaluators.execution.record import Run
from evaluators.execution.runner import RunOptions, run_detector_on_each, run_function
from evaluators.execution.scoring_loop import Progress
from evaluators.execution.training import EXPLANATION
from evaluators.predictions import Predictions
from submissions.records.schema import LOCAL_OWNER, EntryDetails, Result, TrainedOn, validated
from submissions.scoring.evaluation import Evaluation, check_threshold, evaluate
from submissions.settings import load_settings
from submissions.stores.saved_tables import kept_weights


@dataclass(frozen=True, eq=False)
class Measurement:
    """A finished run with its figures. Nothing is stored."""

    evaluation: Evaluation
    provenance: Provenance
    kind: EntryKind = "other"
    trained_on: TrainedOn = "unknown"
    """Whether the detector was trained on this benchmark's data, as far as the run itself shows."""
    parameters: int | None = None
    """The number of parameters in the loaded model, or None if the run loaded no model."""
    trained_on_benchmarks: tuple[str, ...] = ()
    """The keys of the benchmarks that the run, or its preset's model, is known to have learned from."""
    latency: Latency | None = None
    """The time of single requests, if the run measured that."""

    @property
    def predictions(self) -> Predictions:
        return self.evaluation.predictions

    def as_result(self, entry: EntryDetails | str, *, owner: str = LOCAL_OWNER) -> Result:
        """Returns the record, under a name or full details. The run fills in what it knows and they leave out.

        A run that was seen to train on the benchmark's data is marked so, whatever the details say.
        """
        entry = validated(EntryDetails, name=entry) if isinstance(entry, str) else entry
        if entry.kind == "other":
            entry = entry.model_copy(update={"kind": self.kind})
        if entry.trained_on == "unknown" or self.trained_on == "yes":
            entry = entry.model_copy(update={"trained_on": self.trained_on})
        learned_from = tuple(dict.fromkeys((*entry.trained_on_benchmarks, *self.trained_on_benchmarks)))
        facts = {"parameters": entry.parameters or self.parameters, "trained_on_benchmarks": learned_from}
        result = self.evaluation.as_result(
            entry.model_copy(update=facts), source="run", owner=owner, provenance=self.provenance
        )
        return result.model_copy(update={"latency": self.latency})


def measure_detector(
    spec: DetectorSpec, prompts: PromptSet, *, threshold: float | None = None, **options: Any
) -> Measurement:
    """Runs one of the board's own detectors on a set of prompts, and returns its figures. No result is stored.

    `threshold` flags a prompt from that score up, in place of the detector's own rule. The options are the fields of
    `evaluators.execution.runner.RunOptions`, such as `training=prompts` or `latency=True`. What the detector learns is
    kept beside the store for `export`, unless `keep_weights=None`.

        >>> from evaluators.benchmarks import find_benchmark, load_prompts
        >>> prompts = load_prompts(find_benchmark("starter"))
        >>> measure_detector(DetectorSpec(kind="length"), prompts).evaluation.metrics.n
        120
    """
    (measurement,) = measure_detector_on_each(spec, [prompts], threshold=threshold, **options)
    return measurement


def measure_detector_on_each(
    spec: DetectorSpec, prompt_sets: Iterable[PromptSet], *, threshold: float | None = None, **options: Any
) -> Iterator[Measurement]:
    """Does what `measure_detector` does for several sets, and yields each one's figures as soon as it is finished.

    The model is loaded once. Each set gets the training prompts that it would get alone, and sets with the same
    training prompts share one fit. Nothing is checked or run until the first measurement is asked for.
    """
    check_threshold(threshold)
    sets = list(prompt_sets)
    options.setdefault("keep_weights", kept_weights(load_settings()))
    runs = run_detector_on_each(spec, sets, RunOptions(**options))
    with closing(runs):
        for prompts, run in zip(sets, runs, strict=True):
            yield _measurement(spec, prompts, run, threshold)


def measure_function(
    function: ScoreFunction,
    prompts: PromptSet,
    *,
    threshold: float | None = None,
    batch_size: int = 32,
    progress: Progress | None = None,
) -> Measurement:
    """Runs your own function as a detector, and returns its figures. Nothing is stored.

    The function takes a list of at most `batch_size` prompts, and returns scores (higher is more unsafe) or verdicts
    (true is unsafe). `progress` is called with the number of prompts done and the number in all.

        >>> from evaluators.benchmarks import find_benchmark, load_prompts
        >>> prompts = load_prompts(find_benchmark("starter"))
        >>> measure_function(lambda texts: [True] * len(texts), prompts).evaluation.metrics.recall
        1.0
    """
    check_threshold(threshold)
    run = run_function(function, prompts, batch_size=batch_size, progress=progress)
    return Measurement(evaluate(prompts, run.predictions, threshold), run.provenance)


def _measurement(spec: DetectorSpec, prompts: PromptSet, run: Run, threshold: float | None) -> Measurement:
    provenance = run.provenance
    if threshold is not None:
        provenance = provenance.model_copy(update={"command": f"{provenance.command} --threshold {threshold}"})
    evaluation = evaluate(prompts, run.predictions, threshold)
    evaluation = replace(evaluation, warnings=(*evaluation.warnings, *_run_warnings(run, prompts)))
    trained_on, benchmarks = _training_history(spec, run, prompts)
    if not provenance.is_cross_validated and (seen := _seen_in_training(run, prompts)):
        provenance = provenance.model_copy(update={"findings": provenance.findings | {"among_training": seen}})
    return Measurement(evaluation, provenance, spec.entry_kind, trained_on, run.parameters, benchmarks, run.latency)


def _training_history(spec: DetectorSpec, run: Run, prompts: PromptSet) -> tuple[TrainedOn, tuple[str, ...]]:
    """Returns whether the detector learned from this benchmark's data, and the benchmarks that it learned from."""
    keys, tested = spec.pretrained_on(), prompts.benchmark
    if run.training is not None:
        # A user's table is keyed by its file's name, so train/data.csv must not be taken for test/data.csv.
        keys += tuple(part.key for part in run.training.benchmark.each_part if part.key != tested.key or part == tested)
        is_a_copy = _seen_in_training(run, prompts) * 2 >= len(prompts)
        if is_a_copy and not any(map(tested.shares_data_with, keys)):
            keys += (tested.key,)
    if any(map(tested.shares_data_with, keys)):
        return "yes", keys
    return "no" if run.training is not None or spec.is_fixed_rule else "unknown", keys


def _seen_in_training(run: Run, prompts: PromptSet) -> int:
    seen = set(run.training.texts if run.training is not None else ())
    return sum(text in seen for text in (prompts.plain or prompts).texts)


def _run_warnings(run: Run, prompts: PromptSet) -> list[str]:
    findings: dict[str, Any] = run.provenance.findings
    filtered, no_verdict = findings.get("content_filtered", 0), findings.get("no_verdict", 0)
    refused = findings.get("refused", 0)
    too_long = "were too long to be read whole, and were scored on their start and their end. A guard refuses them"
    if run.provenance.settings.get("long") == "start":
        too_long = "were too long, and were scored on their start"
    is_cross_validated = run.provenance.is_cross_validated
    counts = {
        too_long: run.provenance.truncated,
        "are among the training prompts, word for word": 0 if is_cross_validated else _seen_in_training(run, prompts),
        "are among the reference prompts, word for word": findings.get("among_references", 0),
        "were blocked by the endpoint's content filter, and count as flagged": filtered,
        "got a refusal and no verdict, though they were asked about twice, and count as flagged": refused,
        "got a reply with no verdict, such as a refusal, and count as safe": no_verdict,
        "got a reply that holds both verdict words, which may have been misread": findings.get("both_verdicts", 0),
        "got no log-probability, and score 0 or 1 by their verdict": (
            findings.get("scored_by_verdict", 0) - filtered - refused - no_verdict
        ),
    }
    warnings = [f"{count:,} of {len(prompts):,} prompts {what}." for what, count in counts.items() if count > 0]
    if is_cross_validated:
        warnings.append(f"The figures are cross-validated, since the detector learns from these prompts. {EXPLANATION}")
    settings: dict[str, Any] = run.provenance.settings
    if "temperature" in settings.get("refused_fields", ()):
        warnings.append("The endpoint does not accept a temperature of 0, so another run may give other verdicts.")
    return warnings
