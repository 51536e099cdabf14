"""What a finished run comes to: its predictions, its provenance, and the command that repeats it."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from evaluators.benchmarks import Benchmark, PromptSet
from evaluators.detectors.base import SCORE, VERDICT, Detector, Scored
from evaluators.detectors.identity import FOLDER_DIGEST
from evaluators.detectors.provenance import Provenance
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError, Remedy, counted, first_few
from evaluators.execution.latency import Latency
from evaluators.predictions import Predictions


@dataclass(frozen=True)
class Run:
    predictions: Predictions
    provenance: Provenance
    training: PromptSet | None = None
    parameters: int | None = None
    latency: Latency | None = None


def run_of(
    detector: Detector, prompts: PromptSet, scored: Sequence[Scored], threshold: float | None, splitting: float = 0
) -> Run:
    description = detector.describe()
    seconds_of = {text: each.seconds for text, each in zip(prompts.texts, scored, strict=True)}
    seconds = sum(seconds_of.values()) + splitting
    predictions, findings = _predictions(prompts, scored, threshold)
    provenance = Provenance(
        settings=description.settings,
        libraries=description.libraries,
        device=description.device,
        prompts_per_second=float(f"{len(seconds_of) / seconds:.3g}") if seconds else None,
        truncated=sum(each.truncated for each in scored),
        findings=description.findings | findings | dict(Counter(each.note for each in scored if each.note)),
    )
    return Run(predictions, provenance, parameters=description.parameters)


def _predictions(
    prompts: PromptSet, scored: Sequence[Scored], threshold: float | None
) -> tuple[Predictions, dict[str, JsonValue]]:
    scores, verdicts = (np.array([each.row[column] for each in scored], float) for column in (SCORE, VERDICT))
    flags = None if np.isnan(verdicts).any() else verdicts == 1
    unscored = np.isnan(scores)
    if unscored.all():
        return Predictions(prompts.ids, verdicts=flags), {}
    if flags is None and unscored.any():
        raise BoardError("The detector gave scores for some prompts and verdicts for others. It must keep to one.")
    failed = scores == -1
    others = scores[~failed]
    # A detector may answer in -1 and 1 alone, and one that flags from 0 up has real scores below 0.
    if threshold != 0 and failed.any() and ((others >= 0) & (others <= 100)).all() and (others != 1).any():
        raise BoardError(
            f"For {counted(int(failed.sum()), 'prompt')} the detector gave -1 among scores from 0 up, which marks a "
            f"failure: {first_few(compress(prompts.ids, failed))}. There is no result.",
            Remedy("Run it again with {fresh}, or add 1 to every score if -1 is a real one."),
        )
    # A chat model's reply may hold no verdict token to take a probability from. The prompt still counts.
    findings: dict[str, JsonValue] = {"scored_by_verdict": int(unscored.sum())} if unscored.any() else {}
    return Predictions(prompts.ids, np.where(unscored, verdicts, scores), flags, threshold), findings


def command_for(
    spec: DetectorSpec, prompts: PromptSet, training: PromptSet | None = None, learning_curve: Sequence[float] = ()
) -> str:
    words = ["gradsafe-board", "run", spec.kind, "-b", argument_for(prompts.benchmark)]
    if prompts.slice:
        words += ["--slice", prompts.slice]
    if prompts.attack:
        words += ["--attack", prompts.attack]
    learned_from = training.benchmark.each_part if training else ()
    words += next(filter(None, (each.table.command_words() for each in (prompts.benchmark, *learned_from))), [])
    values = spec.model_dump(exclude_none=True)
    if str(values.get("revision")).startswith(FOLDER_DIGEST):
        del values["revision"]
    words += [word for name, flag in spec.flags().items() if name in values for word in flag.words_for(values[name])]
    # The default is named too, since a command that names none is taken for an earlier release's.
    words += [word for part in learned_from for word in ("--train", argument_for(part))]
    if learning_curve:
        words += ["--learning-curve", ",".join(map(str, learning_curve))]
    return shlex.join(words)


def argument_for(benchmark: Benchmark) -> str:
    """Returns a key, a Hub address, or a file's name without its folders, since the record may be published."""
    if benchmark.is_own and isinstance(benchmark.source, Path):
        return benchmark.address or benchmark.source.name
    return benchmark.key
