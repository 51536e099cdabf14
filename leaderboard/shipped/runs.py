"""The detectors that the project runs itself, as `runs.toml` declares them, and how their results are made."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import Field, JsonValue

from evaluators.benchmarks import PromptSet, find_benchmark, load_training_prompts
from evaluators.benchmarks.attacks import ATTACKS, under_attack
from evaluators.benchmarks.benchmark import OPEN_MIX
from evaluators.benchmarks.suite import find_suite
from evaluators.detectors import DetectorSpec
from evaluators.detectors.identity import Identity
from evaluators.execution.runner import package_weights, time_detector
from evaluators.execution.scoring_loop import Progress
from evaluators.predictions import Predictions
from evaluators.support.declared import Section, read_toml
from leaderboard.shipped import PromptsOf
from submissions.records.schema import SHIPPED_OWNER, EntryDetails, Result
from submissions.running import Measurement, measure_detector_on_each
from submissions.scoring.evaluation import evaluate

Stored = tuple[Result, Predictions]


class ShippedRun(Section):
    """A detector that the project runs itself, and what it runs it on."""

    name: str
    detector: dict[str, JsonValue]
    train: str = OPEN_MIX.key
    """The key of what it learns from, if its kind learns."""
    packages_weights: bool = False
    """Whether what it learns ships too, so that running and exporting it take no training."""
    is_live: bool = False
    """Whether the Try tab offers it. It must be small, and need no dataset."""
    description: str
    note: str = ""
    """What a table says beneath itself when it shows this entry."""
    licence: str = ""
    suites: tuple[str, ...]
    benchmarks: tuple[str, ...]
    """Each is a benchmark's key or, for only one slice of it, KEY/SLICE."""
    attacked: tuple[str, ...] = ()
    """The benchmarks that it is run on under every attack, as well as in plain."""
    learning_curve: dict[str, tuple[float, ...]] = Field(default_factory=dict)

    @property
    def spec(self) -> DetectorSpec:
        return DetectorSpec(**self.detector)

    def load_training(self) -> PromptSet | None:
        return load_training_prompts(find_benchmark(self.train)) if self.spec.learner else None

    @property
    def places(self) -> list[tuple[str, str]]:
        """Each benchmark and slice to run on. A slice is left out where the whole benchmark is run."""
        members = [(member.benchmark, member.slice) for key in self.suites for member in find_suite(key).members]
        wanted = dict.fromkeys([*members, *(place.partition("/")[::2] for place in (*self.benchmarks, *self.attacked))])
        return [(key, slice_key) for key, slice_key in wanted if not slice_key or (key, "") not in wanted]


class _RunsFile(Section):
    timed_on: str
    """The prompts that every run is timed on, as KEY/SLICE."""
    runs: tuple[ShippedRun, ...]


_DECLARED = read_toml(Path(__file__).with_suffix(".toml"), _RunsFile)
RUNS = _DECLARED.runs


def run_shipped(
    entry: ShippedRun, prompts_of: PromptsOf, reusable: Sequence[Stored], progress: Progress
) -> list[Stored]:
    """Returns the entry's results. Where `reusable` has this detector's scores, only the figures are redone."""
    sets = [prompts_of(benchmark, slice_key) for benchmark, slice_key in entry.places]
    sets += [under_attack(prompts_of(benchmark, ""), attack) for benchmark in entry.attacked for attack in ATTACKS]
    training = entry.load_training()
    wanted = Identity.of_request(entry.spec.settings(), training)
    reusable = [each for each in reusable if not wanted.differences(each[0].provenance.identity)]
    measurements = {prompts: found for prompts in sets if (found := _from_stored_scores(prompts, reusable))}
    measurements |= _run(entry, [prompts for prompts in sets if prompts not in measurements], training, progress)
    details = EntryDetails(
        name=entry.name,
        link=f"https://huggingface.co/{model}" if (model := entry.spec.settings().get("model")) else "",
        description=entry.description,
        licence=entry.licence,
        parameters=next(filter(None, (each.parameters for each in measurements.values())), None),
        trained_on_benchmarks=tuple(
            dict.fromkeys(key for each in measurements.values() for key in each.trained_on_benchmarks)
        ),
    )
    in_order = [measurements[prompts] for prompts in sets]
    return [(each.as_result(details, owner=SHIPPED_OWNER), each.predictions) for each in in_order]


def with_new_latency(entry: ShippedRun, prompts_of: PromptsOf, results: Sequence[Stored]) -> list[Stored]:
    """Times the entry on the real prompts that every entry is timed on, and scores nothing.

    The latency goes on its result for those prompts' benchmark, or on its first result if it has none there.
    """
    benchmark, slice_key = _DECLARED.timed_on.split("/")
    latency = time_detector(entry.spec, prompts_of(benchmark, slice_key), entry.load_training())
    plain = [result for result, _ in results if not result.attack]
    holder = next((result for result in plain if result.benchmark == benchmark), plain[0])
    return [(each.model_copy(update={"latency": latency if each is holder else None}), rows) for each, rows in results]


def _run(
    entry: ShippedRun, sets: Sequence[PromptSet], training: PromptSet | None, progress: Progress
) -> Iterator[tuple[PromptSet, Measurement]]:
    if sets and training and entry.packages_weights:
        package_weights(entry.spec, training, progress)
    curves = {prompts: entry.learning_curve.get(prompts.benchmark.key, ()) for prompts in sets}
    for curve in dict.fromkeys(curves.values()):
        together = [prompts for prompts in sets if curves[prompts] == curve]
        runs = measure_detector_on_each(
            entry.spec, together, training=training, progress=progress, learning_curve=curve, keep_weights=None
        )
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
