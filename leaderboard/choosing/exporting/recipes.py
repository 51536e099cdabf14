"""From a run's record back to the detector that it ran, with the very model and prompts that it had."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from evaluators.benchmarks import (
    BENCHMARKS,
    Benchmark,
    PromptSet,
    find_benchmark,
    load_training_prompts,
)
from evaluators.benchmarks.benchmark import TableOptions
from evaluators.benchmarks.prompts import words_digest
from evaluators.detectors import DetectorSpec, Provenance
from evaluators.detectors.base import DetectorRecipe
from evaluators.detectors.kinds import KINDS
from evaluators.detectors.kinds.gradsafe.reference_sets import has_own_table, reference_prompts
from evaluators.errors import BoardError, quoted
from submissions.settings import load_settings
from submissions.stores.saved_tables import SavedTables, find_benchmark_or_table

# A detector settles these itself if they are not given, and a guard must not settle them otherwise.
_PINNED = ("dtype", "max_tokens", "endpoint")
_OF_ONE_MACHINE = ("device", "batch_tokens")


@dataclass(frozen=True)
class Locations:
    """Says where the run's own files are now. A record names a table without its folders."""

    train: str | None = None
    references: str | None = None
    model: str | None = None
    table_options: TableOptions = TableOptions()


def recipe_of(run: Provenance, benchmark: Benchmark, locations: Locations) -> DetectorRecipe:
    """Returns what the run's detector was built from. Raises BoardError if a part of it has gone or changed."""
    from evaluators.detectors.models.hub import FOLDER_DIGEST

    has_folder = str(run.revision).startswith(FOLDER_DIGEST)
    recipe = DetectorRecipe(_spec_of(run, None if has_folder else run.revision), run.revision)
    kind, has_table = KINDS[recipe.spec.kind], has_own_table(recipe.spec)
    applies = {"train": kind.training is not None, "references": has_table, "model": has_folder}
    if unused := [flag for flag, is_used in applies.items() if getattr(locations, flag) and not is_used]:
        raise BoardError(f"--{unused[0]} says where the run's own file is now, and this run read no such file.")
    if kind.training is not None:
        recipe = replace(recipe, training=_training_prompts(run, benchmark, locations))
    if has_table:
        recipe = replace(recipe, spec=_with_references(recipe.spec, run, benchmark, locations.references))
    if has_folder:
        recipe = replace(recipe, spec=recipe.spec.model_copy(update={"model": _model_folder(run, locations.model)}))
    return recipe


def _spec_of(run: Provenance, commit: str | None) -> DetectorSpec:
    """The settings also hold what the detector chose for itself, so the command says which of them were options."""
    key, words = str(run.settings["kind"]), _words_of(run)
    options = {
        option.name: run.settings[option.name]
        for option in KINDS[key].options
        if option.name in run.settings
        and option.name not in _OF_ONE_MACHINE
        and (option.name in _PINNED or option.flag in words or option.off_flag in words)
    }
    return DetectorSpec(kind=key, model=run.model, revision=commit, **options).with_defaults()


def _words_of(run: Provenance) -> list[str]:
    try:
        return shlex.split(run.command or "")
    except ValueError:
        raise BoardError("The run's recorded command is damaged. Run the detector again.") from None


def _training_prompts(run: Provenance, benchmark: Benchmark, locations: Locations) -> PromptSet:
    title, words = run.settings.get("training_data"), _words_of(run)
    if locations.train:
        candidates = [find_benchmark_or_table(locations.train).read_with(locations.table_options)]
    else:
        files = _places_of(words[words.index("--train") + 1], benchmark) if "--train" in words[:-1] else []
        own = [find_benchmark(file).read_with(locations.table_options) for file in files]
        saved = SavedTables.beside_store(load_settings()).values()
        known = [benchmark, *own, *saved, *BENCHMARKS.values()]
        candidates = [each for each in dict.fromkeys(known) if each.title == title]
    if not candidates:
        raise BoardError(
            f"The detector learned from {quoted(title)}, which is needed to fit it again and is not here. "
            "Give its path with --train."
        )
    for candidate in candidates:
        training = load_training_prompts(candidate)
        # An earlier release did not key the digests of private prompts.
        if run.settings.get("training_digest") in (training.digest, words_digest(training.ids, training.texts)):
            return training
    raise BoardError(
        f"The prompts or ids in {quoted(candidates[-1].title)} are not those that the detector learned from "
        f"({len(training):,} prompts now, {run.settings.get('training_prompts')} then). "
        "Give the table as it was with --train, or run the detector again."
    )


def _with_references(spec: DetectorSpec, run: Provenance, benchmark: Benchmark, given: str | None) -> DetectorSpec:
    for path in [Path(given)] if given else _places_of(spec.references, benchmark):
        located = spec.model_copy(update={"references": str(path)})
        prompts = reference_prompts(located)
        if run.settings.get("references_digest") in (prompts.digest, replace(prompts, table=None).digest):
            return located
    raise BoardError(
        f"The table of reference prompts, {quoted(spec.references)}, is not here or has changed since the run. "
        "Give it as it was with --references, or run the detector again."
    )


def _model_folder(run: Provenance, given: str | None) -> str:
    from evaluators.detectors.models.hub import resolve_revision

    folder = given or str(run.model)
    if not Path(folder).is_dir():
        raise BoardError(f"The model's folder, {quoted(folder, 200)}, is not here. Give its path with --model.")
    if resolve_revision(folder, None) != run.revision:
        raise BoardError(
            f"The files in {quoted(folder, 200)} are not those of the model that was run. "
            "Give that model's folder with --model, or run the detector again."
        )
    return folder


def _places_of(file_name: str, benchmark: Benchmark) -> list[Path]:
    """Returns the files of that name in the working folder and beside the user's own benchmark."""
    folders = [Path(), *([benchmark.source.parent] if benchmark.is_own and isinstance(benchmark.source, Path) else [])]
    return [path for folder in folders if (path := folder / Path(file_name).name).is_file()]
