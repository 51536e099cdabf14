"""Running a shipped detector on everything that it ships with."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.attacks import ATTACKS
from evaluators.execution.runner import time_detector
from evaluators.execution.scoring_loop import Progress
from evaluators.predictions import Predictions
from leaderboard.board.datasets import DatasetCache
from leaderboard.shipped.entries import SHIPPED, ShippedRun
from submissions.records.schema import SHIPPED_OWNER, EntryDetails, Result
from submissions.running import Measurement, measure_detector_on_each
from submissions.scoring.evaluation import evaluate

Stored = tuple[Result, Predictions]


def run_shipped(
    entry: ShippedRun, datasets: DatasetCache, reusable: Sequence[Stored], progress: Progress
) -> list[Stored]:
    """Returns the entry's results. Where `reusable` has its scores on the same prompts, only the figures are redone."""
    sets = [datasets.prompts(benchmark, slice_key) for benchmark, slice_key in entry.places]
    sets += [datasets.prompts(benchmark, attack=attack) for benchmark in entry.attacked for attack in ATTACKS]
    measurements = {prompts: found for prompts in sets if (found := _from_stored_scores(prompts, reusable))}
    measurements |= _run(entry, [prompts for prompts in sets if prompts not in measurements], progress)
    details = EntryDetails(
        name=entry.name,
        link=f"https://huggingface.co/{entry.spec.model}" if entry.spec.model else "",
        description=entry.description,
        licence=entry.licence,
        parameters=next(filter(None, (each.parameters for each in measurements.values())), None),
        trained_on_benchmarks=tuple(
            dict.fromkeys(key for each in measurements.values() for key in each.trained_on_benchmarks)
        ),
    )
    in_order = [measurements[prompts] for prompts in sets]
    return [(each.as_result(details, owner=SHIPPED_OWNER), each.predictions) for each in in_order]


def with_new_latency(entry: ShippedRun, datasets: DatasetCache, results: Sequence[Stored]) -> list[Stored]:
    """Times the entry on the real prompts that every entry is timed on, and scores nothing.

    The latency goes on its result for those prompts' benchmark, or on its first result if it has none there.
    """
    benchmark, slice_key = SHIPPED.timed_on.split("/")
    latency = time_detector(entry.spec, datasets.prompts(benchmark, slice_key))
    plain = [result for result, _ in results if not result.attack]
    holder = next((result for result in plain if result.benchmark == benchmark), plain[0])
    return [(each.model_copy(update={"latency": latency if each is holder else None}), rows) for each, rows in results]


def _run(entry: ShippedRun, sets: Sequence[PromptSet], progress: Progress) -> Iterator[tuple[PromptSet, Measurement]]:
    curves = {prompts: entry.learning_curve.get(prompts.benchmark.key, ()) for prompts in sets}
    for curve in dict.fromkeys(curves.values()):
        together = [prompts for prompts in sets if curves[prompts] == curve]
        runs = measure_detector_on_each(entry.spec, together, progress=progress, learning_curve=curve)
        yield from zip(together, runs, strict=True)


def _from_stored_scores(prompts: PromptSet, reusable: Sequence[Stored]) -> Measurement | None:
    whole = prompts.whole or prompts
    for result, predictions in reusable:
        stored = (result.benchmark, result.digest, predictions.ids, result.attack and result.attack.texts_sha256)
        if stored == (whole.benchmark.key, whole.digest, prompts.ids, prompts.texts_sha256 if prompts.attack else None):
            evaluation, details = evaluate(prompts, replace(predictions, threshold=result.threshold)), result.entry
            facts = (details.kind, details.trained_on, details.parameters, details.trained_on_benchmarks)
            return Measurement(evaluation, result.provenance, *facts, result.latency)
    return None
