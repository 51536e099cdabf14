"""One detector over one set of prompts, from its settings to its predictions and provenance."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from pydantic import JsonValue

from evaluators.benchmarks.prompts import PromptSet
from evaluators.detectors.carried import carried_openai_scores
from evaluators.detectors.command import command_for
from evaluators.detectors.function import FunctionReader, ScoreFunction
from evaluators.detectors.journal import Finished, Journal, journal_key
from evaluators.detectors.kinds import KINDS
from evaluators.detectors.provenance import Provenance, library_versions
from evaluators.detectors.reader import FEATURES, SCORE, VERDICT, Description, Recipe, Rows
from evaluators.detectors.reading import Progress, read_missing
from evaluators.detectors.spec import DetectorSpec
from evaluators.detectors.training import choose_training, describe_training
from evaluators.detectors.workers import LocalWorkers, Workers, build_reader
from evaluators.errors import BoardError
from evaluators.predictions import Predictions


@dataclass(frozen=True)
class Run:
    predictions: Predictions
    provenance: Provenance
    training: PromptSet | None = None


def run_detector(
    spec: DetectorSpec,
    prompts: PromptSet,
    *,
    progress: Progress | None = None,
    scheduler: str | None = None,
    training: PromptSet | None = None,
    learning_curve: Sequence[float] = (),
    fresh: bool = False,
) -> Run:
    """Scores every prompt or raises `BoardError`. Prompts that a run of the same settings finished are not redone.

    `scheduler` is the address of a Dask scheduler. `training` replaces ToxicChat's train split, `learning_curve` lists
    fractions of it to fit on as well, and `fresh` ignores what earlier runs finished.
    """
    spec = spec.with_defaults()
    kind = KINDS[spec.kind]
    _check_request(spec, prompts, scheduler, learning_curve)
    training = choose_training(spec, prompts, training)
    if kind.reader is None:
        return Run(_carried(prompts), Provenance(command=command_for(spec, prompts)))

    recipe = Recipe(spec, _revision(spec), training if kind.training == "reader" else None)
    head_training = training if kind.training == "head" else None
    sets = [prompts] if head_training is None else [prompts, head_training]
    with closing(_start_workers(recipe, scheduler)) as workers:
        description = workers.describe()
        journal = Journal(journal_key(recipe, description))
        finished = {} if fresh else _finished_earlier(recipe, description, sets)
        read_missing(workers, description, sets, finished, journal, progress)
    if kind.service:  # What stands behind an address can change, so its answers serve only to resume.
        journal.forget(prompts.texts)

    rows = _rows(prompts, finished)
    if head_training is None:
        predictions, findings = _predictions(prompts, rows, spec.threshold)
    else:
        from evaluators.detectors.regression import regress

        features = _rows(head_training, finished)[:, FEATURES]
        scores, findings = regress(features, head_training.labels, rows[:, FEATURES], prompts.labels, learning_curve)
        predictions = Predictions(prompts.ids, scores, threshold=spec.threshold)

    provenance = _provenance(prompts, finished, description)
    pinned = spec.model_copy(update={"revision": recipe.revision, "dtype": description.settings.get("dtype")})
    details = {
        "model": spec.model,
        "revision": recipe.revision,
        "settings": spec.model_dump(mode="json", exclude_none=True, exclude={"model", "revision"})
        | description.settings
        | describe_training(training),
        "libraries": provenance.libraries | (library_versions("scikit-learn") if head_training else {}),
        "findings": provenance.findings | findings,
        "command": command_for(pinned, prompts, training, learning_curve),
    }
    return Run(predictions, provenance.model_copy(update=details), training)


def run_function(
    function: ScoreFunction, prompts: PromptSet, *, batch_size: int = 32, progress: Progress | None = None
) -> Run:
    """The same for any function from a list of prompts to scores or verdicts. Nothing is kept to resume from."""
    workers = LocalWorkers(FunctionReader(function, batch_size))
    description = workers.describe()
    finished: dict[str, Finished] = {}
    read_missing(workers, description, [prompts], finished, None, progress)
    predictions, _ = _predictions(prompts, _rows(prompts, finished), None)
    return Run(predictions, _provenance(prompts, finished, description))


def _check_request(spec: DetectorSpec, prompts: PromptSet, scheduler: str | None, curve: Sequence[float]) -> None:
    kind = KINDS[spec.kind]
    if not len(prompts):
        raise BoardError("There are no prompts to score.")
    if scheduler and (kind.service or kind.reader is None):
        raise BoardError(f"--scheduler does not apply to {spec.kind}, which computes nothing itself.")
    if curve and kind.training != "head":
        raise BoardError("--learning-curve applies to gradsafe-adapt and embeddings.")
    if not all(0 < fraction <= 1 for fraction in curve):
        raise BoardError("--learning-curve takes fractions above 0 and up to 1, such as 0.1,0.5,1.")


def _carried(prompts: PromptSet) -> Predictions:
    predictions = carried_openai_scores(prompts)
    if predictions is None:
        raise BoardError(
            f"This copy of {prompts.benchmark.title} has no openai_moderation column. ToxicChat's files on the Hub do."
        )
    return predictions


def _revision(spec: DetectorSpec) -> str | None:
    if not KINDS[spec.kind].loads_model:
        return None
    from evaluators.detectors.hub import resolve_revision

    return resolve_revision(str(spec.model), spec.revision)


def _start_workers(recipe: Recipe, scheduler: str | None) -> Workers:
    if scheduler is None:
        return LocalWorkers(build_reader(recipe))
    try:
        from evaluators.detectors.cluster import ClusterWorkers
    except ImportError:
        raise BoardError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    return ClusterWorkers(recipe, scheduler)


def _finished_earlier(recipe: Recipe, description: Description, sets: Sequence[PromptSet]) -> dict[str, Finished]:
    texts = {text for prompts in sets for text in prompts.texts}
    finished = Journal(journal_key(recipe, description)).find(texts)
    if recipe.spec.kind == "gradsafe-zero":  # Adapt makes the same pass, and its rows start with Zero's score.
        adapt = replace(recipe, spec=recipe.spec.model_copy(update={"kind": "gradsafe-adapt"}))
        finished |= Journal(journal_key(adapt, description)).find(texts - finished.keys(), slice(FEATURES.start))
    return finished


def _rows(prompts: PromptSet, finished: dict[str, Finished]) -> Rows:
    return np.stack([finished[text].row for text in prompts.texts])


def _predictions(prompts: PromptSet, rows: Rows, threshold: float | None) -> tuple[Predictions, dict[str, JsonValue]]:
    scores, verdicts = rows[:, SCORE].astype(float), rows[:, VERDICT]
    flags = None if np.isnan(verdicts).any() else verdicts == 1
    unscored = np.isnan(scores)
    if unscored.all():
        return Predictions(prompts.ids, verdicts=flags), {}
    if flags is None and unscored.any():
        raise BoardError("The detector gave scores for some prompts and verdicts for others. It must keep to one.")
    # A chat model's reply may hold no verdict token to take a probability from. The prompt still counts.
    findings: dict[str, JsonValue] = {"scored_by_verdict": int(unscored.sum())} if unscored.any() else {}
    return Predictions(prompts.ids, np.where(unscored, verdicts, scores), flags, threshold), findings


def _provenance(prompts: PromptSet, finished: dict[str, Finished], description: Description) -> Provenance:
    distinct = set(prompts.texts)
    seconds = sum(finished[text].seconds for text in distinct)
    return Provenance(
        settings=description.settings,
        libraries=description.libraries,
        device=description.device,
        prompts_per_second=float(f"{len(distinct) / seconds:.3g}") if seconds else None,
        truncated=sum(finished[text].truncated for text in prompts.texts),
        findings=description.findings,
    )
