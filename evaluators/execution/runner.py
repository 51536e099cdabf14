"""Runs one detector over sets of prompts, from its settings to their predictions and provenance."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from pydantic import JsonValue

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import FEATURES, SCORE, VERDICT, DetectorDescription, DetectorRecipe, Rows
from evaluators.detectors.function import FunctionDetector, ScoreFunction
from evaluators.detectors.kinds import KINDS
from evaluators.detectors.provenance import Provenance, library_versions
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError, counted, first_few
from evaluators.execution.command import command_for
from evaluators.execution.folds import Folds, folds_for
from evaluators.execution.latency import Latency, WhenToTime, measure_latency
from evaluators.execution.long_prompts import LongPrompts
from evaluators.execution.resuming import FinishedPrompt, ResumeFile, find_finished, resume_key
from evaluators.execution.scoring_loop import Progress, score_missing
from evaluators.execution.training import choose_training, describe_training
from evaluators.execution.workers import LocalWorkers, Workers, build_detector
from evaluators.predictions import Predictions

if TYPE_CHECKING:
    from evaluators.detectors.regression import FittedRegression


@dataclass(frozen=True)
class Run:
    """What a detector gave for one set of prompts."""

    predictions: Predictions
    provenance: Provenance
    training: PromptSet | None = None
    parameters: int | None = None
    """The number of parameters in the loaded model, if there was one."""
    latency: Latency | None = None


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
    """Scores every prompt of one set, or raises `BoardError`. The options are those of `run_detector_on_each`."""
    (run,) = run_detector_on_each(
        spec,
        [prompts],
        progress=progress,
        scheduler=scheduler,
        training=training,
        learning_curve=learning_curve,
        fresh=fresh,
    )
    return run


def run_detector_on_each(
    spec: DetectorSpec,
    prompt_sets: Sequence[PromptSet],
    *,
    progress: Progress | None = None,
    scheduler: str | None = None,
    training: PromptSet | None = None,
    learning_curve: Sequence[float] = (),
    fresh: bool = False,
    latency: WhenToTime = False,
) -> Generator[Run, None, None]:
    """Yields each set's run as soon as it is finished, and loads the model once for all of them.

    Every set and its training prompts are checked before the model loads. `progress` counts the prompts of all the
    sets together. `scheduler` is the address of a Dask scheduler. `training` replaces the default training prompts,
    and `learning_curve` lists shares of them to fit on as well. Prompts that an earlier run with the same settings
    finished are not scored again, unless `fresh` is true. `latency` times single requests from each set too.
    """
    spec = spec.with_defaults()
    kind = KINDS[spec.kind]
    _check_request(spec, prompt_sets, scheduler, learning_curve)
    if latency is True and scheduler:
        raise BoardError("--latency times requests on this machine, so it does not go with --scheduler.")
    trainings = choose_training(spec, prompt_sets, training)
    splits = list(map(folds_for, prompt_sets, trainings))
    total = sum(map(len, prompt_sets))
    if kind.training == "regression":
        total += sum(len(each) for each in set(trainings) if each is not None)

    with closing(_Runner(spec, scheduler, learning_curve, fresh, progress, total)) as runner:
        for number, (prompts, its_training, folds) in enumerate(zip(prompt_sets, trainings, splits, strict=True), 1):
            # Timing comes first, or a function or an endpoint with a cache of its own would answer from that.
            timed = runner.time(prompts, its_training, latency)
            run = replace(runner.run(prompts, its_training, folds), latency=timed)
            # Waiting for the last set lets a stopped run resume without paying for the earlier sets again.
            if number == len(prompt_sets) and not kind.keeps_finished_prompts:
                runner.forget()
            yield run


def time_detector(spec: DetectorSpec, prompts: PromptSet) -> Latency | None:
    """Times single requests from these prompts, and scores nothing. Returns None if the kind runs no detector."""
    spec = spec.with_defaults()
    (training,) = choose_training(spec, [prompts], None)
    with closing(_Runner(spec, None, (), False, None, 0)) as runner:
        return runner.time(prompts, training, True)


@dataclass(frozen=True)
class _BuiltDetector:
    recipe: DetectorRecipe
    workers: Workers
    description: DetectorDescription
    resume_file: ResumeFile | None


class _Runner:
    """Builds a detector and fits a regression when a set first needs them, and keeps them for the later sets."""

    def __init__(
        self,
        spec: DetectorSpec,
        scheduler: str | None,
        curve: Sequence[float],
        fresh: bool,
        progress: Progress | None,
        total: int,
    ) -> None:
        self._spec, self._kind = spec, KINDS[spec.kind]
        self._scheduler, self._curve, self._fresh = scheduler, curve, fresh
        self._progress, self._done, self._total = progress, 0, total
        self._open_workers = ExitStack()
        # Both are keyed by the training prompts. A detector that does not itself learn has the one key None.
        self._detectors: dict[PromptSet | None, _BuiltDetector] = {}
        self._regressions: dict[PromptSet, FittedRegression] = {}
        self._texts_read: set[str] = set()

    def run(self, prompts: PromptSet, training: PromptSet | None, folds: Folds | None) -> Run:
        spec = self._spec
        if (bundled := self._kind.bundled_predictions(prompts)) is not None:
            return Run(bundled, Provenance(command=command_for(spec, prompts)))
        detector = self._detector(training if self._kind.training == "detector" else None)
        libraries = detector.description.libraries
        long_prompts = LongPrompts.among(prompts.texts, detector.workers) if spec.long == "windows" else LongPrompts()
        if training is not None and self._kind.training == "regression":
            finished, predictions, findings = self._score_by_regression(
                detector, prompts, training, folds, long_prompts
            )
            libraries = libraries | library_versions("scikit-learn")
        else:
            scored: dict[str, FinishedPrompt] = {}
            for others, part in folds.parts(prompts) if folds else [(None, prompts)]:
                scored |= self._score(self._detector(others) if folds else detector, [part], long_prompts)
            finished = long_prompts.combine(prompts.texts, scored)
            predictions, findings = _predictions(prompts, _rows(prompts.texts, finished), spec.threshold)
        notes = Counter(note for text in prompts.texts if (note := finished[text].note))

        description, revision = detector.description, detector.recipe.revision
        chosen = {name: value for name, value in description.settings.items() if name in ("dtype", "template")}
        pinned = spec.model_copy(update={"revision": revision, **chosen})
        options = spec.model_dump(mode="json", exclude_none=True, exclude={"model", "revision"})
        details = {
            "model": spec.model,
            "revision": revision,
            "settings": options | description.settings | describe_training(training, folds),
            "libraries": libraries,
            "findings": description.findings | findings | dict(notes) | long_prompts.findings(prompts.texts),
            "command": command_for(pinned, prompts, training, self._curve),
        }
        provenance = _provenance(prompts, finished, description).model_copy(update=details)
        return Run(predictions, provenance, training, description.parameters)

    def time(self, prompts: PromptSet, training: PromptSet | None, timing: WhenToTime) -> Latency | None:
        only_if_cheap = timing == "if cheap"
        if not timing or (only_if_cheap and prompts.attack) or self._kind.bundled_predictions(prompts) is not None:
            return None
        workers = self._detector(training if self._kind.training == "detector" else None).workers
        if not isinstance(workers, LocalWorkers):
            return None
        return measure_latency(workers.detector, self._spec, prompts, only_if_cheap=only_if_cheap)

    def forget(self) -> None:
        for detector in self._detectors.values():
            if detector.resume_file:
                detector.resume_file.forget(self._texts_read)

    def close(self) -> None:
        self._open_workers.close()

    def _detector(self, training: PromptSet | None) -> _BuiltDetector:
        if training not in self._detectors:
            recipe = DetectorRecipe(self._spec, _revision(self._spec), training)
            workers = self._open_workers.enter_context(closing(_start_workers(recipe, self._scheduler)))
            description = workers.describe()
            resume_file = ResumeFile(resume_key(recipe, description)) if self._kind.can_resume else None
            self._detectors[training] = _BuiltDetector(recipe, workers, description, resume_file)
        return self._detectors[training]

    def _score(
        self, detector: _BuiltDetector, sets: Sequence[PromptSet], long_prompts: LongPrompts
    ) -> dict[str, FinishedPrompt]:
        def report(done: int, _total_of_these_sets: int) -> None:
            if self._progress:
                self._progress(min(self._done + done, self._total), self._total)

        texts = {*long_prompts.all_windows(sets[0].texts), *(text for training in sets[1:] for text in training.texts)}
        self._texts_read |= texts
        finished = {} if self._fresh else find_finished(detector.recipe, detector.description, texts)
        score_missing(
            detector.workers, detector.description, sets, finished, detector.resume_file, report, long_prompts
        )
        self._done += sum(map(len, sets))
        return finished

    def _score_by_regression(
        self,
        detector: _BuiltDetector,
        prompts: PromptSet,
        training: PromptSet,
        folds: Folds | None,
        long_prompts: LongPrompts,
    ) -> tuple[dict[str, FinishedPrompt], Predictions, dict[str, JsonValue]]:
        from evaluators.detectors.regression import FittedRegression
        from evaluators.execution.fold_regressions import FoldRegressions

        trainings = folds.trainings if folds else [training]
        unfitted = [each for each in trainings if each not in self._regressions]
        finished = self._score(detector, [prompts, training] if unfitted else [prompts], long_prompts)
        for each in unfitted:
            training_features = _rows(each.texts, finished)[:, FEATURES]
            self._regressions[each] = FittedRegression(training_features, each.labels, self._curve)
        fitted = [self._regressions[each] for each in trainings]
        regression = FoldRegressions(fitted, folds.of(prompts)) if folds else fitted[0]
        features = _rows(long_prompts.all_windows(prompts.texts), finished)[:, FEATURES]
        windows = [len(long_prompts.windows_of(text)) for text in prompts.texts]
        scores, findings = (
            regression.scores(features, 1, windows),
            regression.findings(features, prompts.labels, windows),
        )
        predictions = Predictions(prompts.ids, scores, threshold=self._spec.threshold)
        return long_prompts.combine(prompts.texts, finished), predictions, findings


def run_function(
    function: ScoreFunction, prompts: PromptSet, *, batch_size: int = 32, progress: Progress | None = None
) -> Run:
    """Scores every prompt with a function that returns scores or verdicts. Nothing is kept to resume from."""
    workers = LocalWorkers(FunctionDetector(function, batch_size))
    description = workers.describe()
    finished: dict[str, FinishedPrompt] = {}
    score_missing(workers, description, [prompts], finished, None, progress)
    predictions, _ = _predictions(prompts, _rows(prompts.texts, finished), None)
    return Run(predictions, _provenance(prompts, finished, description))


def _check_request(
    spec: DetectorSpec, prompt_sets: Sequence[PromptSet], scheduler: str | None, curve: Sequence[float]
) -> None:
    kind = KINDS[spec.kind]
    if not prompt_sets or not all(map(len, prompt_sets)):
        raise BoardError("There are no prompts to score.")
    if scheduler and not kind.can_use_scheduler:
        raise BoardError(f"--scheduler does not apply to {spec.kind}, which loads no model to spread over workers.")
    if curve and kind.training != "regression":
        fitted = [key for key, each in KINDS.items() if each.training == "regression"]
        raise BoardError(f"--learning-curve applies to {' and '.join(fitted)}.")
    if not all(0 < fraction <= 1 for fraction in curve):
        raise BoardError("--learning-curve takes fractions above 0 and up to 1, such as 0.1,0.5,1.")


def _revision(spec: DetectorSpec) -> str | None:
    if not KINDS[spec.kind].loads_model:
        return None
    from evaluators.detectors.models.hub import resolve_revision

    return resolve_revision(str(spec.model), spec.revision)


def _start_workers(recipe: DetectorRecipe, scheduler: str | None) -> Workers:
    if scheduler is None:
        return LocalWorkers(build_detector(recipe))
    try:
        from evaluators.execution.cluster import ClusterWorkers
    except ImportError:
        raise BoardError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    return ClusterWorkers(recipe, scheduler)


def _rows(texts: Sequence[str], finished: dict[str, FinishedPrompt]) -> Rows:
    return np.stack([finished[text].row for text in texts])


def _predictions(prompts: PromptSet, rows: Rows, threshold: float | None) -> tuple[Predictions, dict[str, JsonValue]]:
    scores, verdicts = rows[:, SCORE].astype(float), rows[:, VERDICT]
    flags = None if np.isnan(verdicts).any() else verdicts == 1
    unscored = np.isnan(scores)
    if unscored.all():
        return Predictions(prompts.ids, verdicts=flags), {}
    if flags is None and unscored.any():
        raise BoardError("The detector gave scores for some prompts and verdicts for others. It must keep to one.")
    failed = scores == -1
    others = scores[~failed]
    # A detector may answer in -1 and 1 alone.
    if failed.any() and ((others >= 0) & (others <= 100)).all() and (others != 1).any():
        raise BoardError(
            f"For {counted(int(failed.sum()), 'prompt')} the detector gave -1 among scores from 0 up, which marks a "
            f"failure: {first_few(compress(prompts.ids, failed))}. There is no result. Run it again with --fresh, or "
            "add 1 to every score if -1 is a real one."
        )
    # A chat model's reply may hold no verdict token to take a probability from. The prompt still counts.
    findings: dict[str, JsonValue] = {"scored_by_verdict": int(unscored.sum())} if unscored.any() else {}
    return Predictions(prompts.ids, np.where(unscored, verdicts, scores), flags, threshold), findings


def _provenance(
    prompts: PromptSet, finished: dict[str, FinishedPrompt], description: DetectorDescription
) -> Provenance:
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
