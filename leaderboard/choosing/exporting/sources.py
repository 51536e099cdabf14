"""From a run's record back to its detector, and to the very model and prompts that it had."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

from evaluators.benchmarks import Benchmark, PromptSet, find_benchmark, join_prompts, load_training_prompts
from evaluators.benchmarks.benchmark import BUILT_IN, TableOptions
from evaluators.benchmarks.prompts import words_digest
from evaluators.benchmarks.sources.hub_dataset import HUB_PREFIX
from evaluators.detectors import DetectorSpec, Provenance
from evaluators.detectors.identity import FOLDER_DIGEST
from evaluators.detectors.kinds.gradsafe import GradSafeSpec
from evaluators.detectors.models.spec import ModelSpec
from evaluators.detectors.spec import spec_class
from evaluators.errors import BoardError, Remedy, quoted
from evaluators.execution.record import argument_for
from submissions.records.schema import Result
from submissions.settings import load_settings
from submissions.stores.saved_tables import SavedTables, find_benchmark_or_table

# A detector settles these itself if they are not given, and a guard must not settle them otherwise.
_PINNED = ("dtype", "max_tokens", "endpoint")
_OF_ONE_MACHINE = ("device", "batch_tokens")


@dataclass(frozen=True)
class Locations:
    """Says where the run's own files are now. A record names a table without its folders."""

    train: tuple[str, ...] = ()
    references: str | None = None
    model: str | None = None
    table_options: TableOptions = TableOptions()


def spec_of(result: Result, locations: Locations, device: str | None) -> DetectorSpec:
    """Returns the run's spec, pinned to its model. Raises BoardError if that model's folder has gone or changed."""
    run = result.provenance
    kind, words = spec_class(run.settings["kind"]), run.command_words
    # What a detector settled may not be allowed as an option, as labels are not beside a preset. The command tells.
    given = run.settings if result.source == "imported" else _PINNED  # An import holds its spec, and has no command.
    options = {
        name: run.settings.get(name)
        for name, flag in kind.flags().items()
        if name not in _OF_ONE_MACHINE
        and (name in given or not flag.option.is_settled_by_detector or flag.word in words or flag.off_word in words)
    }
    options |= {"model": run.model, "revision": run.revision, "device": device if issubclass(kind, ModelSpec) else None}
    spec = DetectorSpec(kind=run.settings["kind"], **options)
    has_folder = str(run.revision).startswith(FOLDER_DIGEST)
    has_table = isinstance(spec, GradSafeSpec) and spec.has_own_table
    applies = {"train": spec.learner is not None, "references": has_table, "model": has_folder}
    if unused := [flag for flag, is_used in applies.items() if getattr(locations, flag) and not is_used]:
        raise BoardError(f"--{unused[0]} says where the run's own file is now, and this run read no such file.")
    return spec.model_copy(update={"model": _model_folder(run, locations.model)}) if has_folder else spec


def training_prompts_of(run: Provenance, benchmark: Benchmark, locations: Locations) -> PromptSet:
    """Returns the very prompts that the run learned from. Of joined sets, `locations` needs only those that moved."""
    given = [find_benchmark_or_table(name, locations.table_options) for name in locations.train]
    # An earlier release did not name a declaration's own train split.
    names = run.training_names or [argument_for(benchmark)]
    places = [dict.fromkeys([*given, *_sets_called(name, run, benchmark, locations)]) for name in names]
    choices = [
        choice
        for choice in product(*places)
        if {each.key for each in given} <= {each.key for each in choice if each in given}
        and len({each.key for each in choice}) == len(names)
    ]
    if not choices:
        raise BoardError(
            f"The detector learned from {quoted(run.training_title, 200)}, which is needed to fit it again and is not "
            f"{'all here' if len(names) > 1 else 'here'}.",
            Remedy("Give the path of each table that has moved, and of no other, with {train}."),
        )
    load = cache(load_training_prompts)
    for choice in choices:
        training = join_prompts(map(load, choice))
        # An earlier release did not key the digests of private prompts.
        if run.settings.get("training_digest") in (training.digest, words_digest(training.ids, training.texts)):
            return training
    raise BoardError(
        f"The prompts or ids in {quoted(training.title, 200)} are not those that the detector learned from "
        f"({len(training):,} prompts now, {run.settings.get('training_prompts')} then).",
        Remedy("Give the table as it was with {train}, or run the detector again."),
    )


def _sets_called(name: str, run: Provenance, benchmark: Benchmark, locations: Locations) -> list[Benchmark]:
    places = [name] if name.startswith(HUB_PREFIX) else _places_of(name, benchmark)
    own = [find_benchmark(place).read_with(locations.table_options) for place in places]
    known = [benchmark, *own, *SavedTables.beside_store(load_settings()).values(), *BUILT_IN.values()]
    return [each for each in known if argument_for(each) == name or each.title == run.training_title]


def with_references(spec: DetectorSpec, run: Provenance, benchmark: Benchmark, given: str | None) -> DetectorSpec:
    """Returns the spec with the path of the user's table of reference prompts, if it has one."""
    if not (isinstance(spec, GradSafeSpec) and spec.has_own_table):
        return spec
    for path in [Path(given)] if given else _places_of(spec.references, benchmark):
        located = spec.model_copy(update={"references": str(path)})
        prompts = located.reference_prompts()
        if run.settings.get("references_digest") in (prompts.digest, replace(prompts, table=None).digest):
            return located
    raise BoardError(
        f"The table of reference prompts, {quoted(spec.references)}, is not here or has changed since the run.",
        Remedy("Give it as it was with {references}, or run the detector again."),
    )


def _model_folder(run: Provenance, given: str | None) -> str:
    from evaluators.detectors.models.hub import resolve_revision

    folder = given or str(run.model)
    if not Path(folder).is_dir():
        raise BoardError(
            f"The model's folder, {quoted(folder, 200)}, is not here.", Remedy("Give its path with {model}.")
        )
    if resolve_revision(folder, None) != run.revision:
        raise BoardError(
            f"The files in {quoted(folder, 200)} are not those of the model that was run.",
            Remedy("Give that model's folder with {model}, or run the detector again."),
        )
    return folder


def _places_of(file_name: str, benchmark: Benchmark) -> list[Path]:
    """Returns the files of that name in the working folder and beside the user's own benchmark."""
    folders = [Path(), *([benchmark.source.parent] if benchmark.is_own and isinstance(benchmark.source, Path) else [])]
    return [path for folder in folders if (path := folder / Path(file_name).name).is_file()]
