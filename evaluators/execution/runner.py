"""Runs one detector over sets of prompts, from its spec to their predictions and provenance."""

import logging
import shutil
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pydantic import JsonValue

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import FEATURES, SCORE, Detector, Scored, Windows, library_versions
from evaluators.detectors.identity import Identity
from evaluators.detectors.kinds.python_function import FunctionDetector, ScoreFunction
from evaluators.detectors.pipeline import Pipeline, build_detector
from evaluators.detectors.provenance import Provenance
from evaluators.detectors.spec import DetectorSpec, spec_classes
from evaluators.errors import BoardError
from evaluators.execution.holding_out import hold_out
from evaluators.execution.latency import Latency, WhenToTime, measure_latency
from evaluators.execution.record import Run, command_for, run_of
from evaluators.execution.resuming import ResumeFile, find_finished, resume_key
from evaluators.execution.scoring_loop import Progress, score_missing
from evaluators.execution.training import Folds, choose_training, describe_training, folds_for, stratified_share
from evaluators.execution.weights import PACKAGED_WEIGHTS, KeptWeights, weights_name
from evaluators.metrics import measure
from evaluators.metrics.decision import DEFAULT_THRESHOLD
from evaluators.support.allocator import owning_the_process
from evaluators.support.arrays import Floats

log = logging.getLogger(__name__)
_Parts = Sequence[tuple[PromptSet | None, PromptSet]]
"""Training prompts, each with the test prompts that their fit scores. Cross-validation has a pair for each fold."""


@dataclass(frozen=True)
class RunOptions:
    """How to run a detector, as opposed to which detector it is."""

    training: PromptSet | None = None
    """The prompts that a kind that learns is fitted on, in place of the default ones."""
    learning_curve: Sequence[float] = ()
    """Shares of the training prompts to fit a regression on as well."""
    fresh: bool = False
    """Scores every prompt again, even those that an earlier run finished, and takes no weights from the package."""
    latency: WhenToTime = False
    scheduler: str | None = None
    """The address of a Dask scheduler, to spread the prompts over its workers."""
    progress: Progress | None = None
    """It counts the prompts of all the sets together."""
    keep_weights: KeptWeights | None = None


def run_detector(spec: DetectorSpec, prompts: PromptSet, **options: Any) -> Run:
    """Scores every prompt of one set, or raises `BoardError`. The options are the fields of `RunOptions`."""
    (run,) = run_detector_on_each(spec, [prompts], RunOptions(**options))
    return run


def run_detector_on_each(
    spec: DetectorSpec, prompt_sets: Sequence[PromptSet], options: RunOptions
) -> Generator[Run, None, None]:
    """Yields each set's run as soon as it is finished. All the sets are checked before the model loads, once."""
    _check_request(spec, prompt_sets, options)
    trainings = choose_training(spec, prompt_sets, options.training)
    splits = list(map(folds_for, prompt_sets, trainings))
    read_for_features = [each for each in set(trainings) if each is not None and spec.learner == "regression"]
    total = sum(map(len, [*prompt_sets, *read_for_features]))
    with closing(_Runner(spec.pinned(), options, total)) as runner:
        for number, (prompts, training, folds) in enumerate(zip(prompt_sets, trainings, splits, strict=True), 1):
            run = runner.run(prompts, training, folds)
            # Waiting for the last set lets a stopped run resume without paying for the earlier sets again.
            if number == len(prompt_sets) and not spec.is_stable:
                runner.forget()
            yield run


def time_detector(spec: DetectorSpec, prompts: PromptSet, training: PromptSet | None = None) -> Latency | None:
    """Times single requests from these prompts, and scores no more of them. Returns None if no detector runs."""
    if spec.bundled_predictions(prompts) is not None:
        return None
    (training,) = choose_training(spec, [prompts], training)
    with closing(_Runner(spec.pinned(), RunOptions(), 0)) as runner:
        return measure_latency(runner.pipeline(training), prompts)


def write_weights(spec: DetectorSpec, training: PromptSet | None, folder: Path, progress: Progress | None) -> None:
    """Fits a pinned spec as a run does, on the features that a run left in the cache if they are still there."""
    with closing(_Runner(spec, RunOptions(progress=progress), len(training or ()))) as runner:
        runner.write_weights(training, folder)


def package_weights(spec: DetectorSpec, training: PromptSet, progress: Progress | None) -> None:
    """Fits a regression and puts its weights in the package, unless they are there."""
    with closing(_Runner(spec.pinned(), RunOptions(progress=progress), len(training))) as runner:
        runner.package_weights(training)


def run_function(
    function: ScoreFunction, prompts: PromptSet, *, batch_size: int = 32, progress: Progress | None = None
) -> Run:
    """Scores every prompt with a function that returns scores or verdicts. Nothing is kept to resume from."""
    named = function if hasattr(function, "__qualname__") else type(function)
    name = f"{named.__module__}:{named.__qualname__}"
    detector, finished = FunctionDetector(function, name, batch_size), dict[str, Scored]()
    score_missing(detector, _whole(prompts), finished, None, progress)
    return run_of(detector, prompts, [finished[text] for text in prompts.texts], None)


class _Runner:
    """Builds a detector and fits a pipeline when a set first needs them, and keeps them for the later sets."""

    def __init__(self, spec: DetectorSpec, options: RunOptions, total: int) -> None:
        self._spec, self._options = spec, options
        self._done, self._total = 0, total
        self._open = ExitStack()
        self._fits: dict[PromptSet | None, tuple[Pipeline, Path | None]] = {}
        """By training prompts, each pipeline and the folder of its weights."""
        self._features: dict[str, Scored] = {}
        """For a regression, the rows of the set that is under way and of its training prompts."""
        self._texts_read: set[str] = set()
        self._kept: set[str] = set()
        self._share_of = cache(stratified_share)  # So that the sets share each fit of a learning curve too.

    def run(self, prompts: PromptSet, training: PromptSet | None, folds: Folds | None) -> Run:
        spec = self._spec
        if (bundled := spec.bundled_predictions(prompts)) is not None:
            return Run(bundled, Provenance(command=command_for(spec, prompts)))
        # A function or an endpoint with a cache of its own would answer from that once it has scored the prompts.
        latency = None if spec.learner else self._time(prompts, None)

        # A regression's features are read together with those of the training prompts, so it is not fitted yet.
        reader = Pipeline(spec, self._detector) if spec.learner == "regression" else self.pipeline(training)
        clock, distinct = time.perf_counter(), list(dict.fromkeys(prompts.texts))
        windows = dict(zip(distinct, reader.split(distinct), strict=True))
        splitting = time.perf_counter() - clock if reader.splits_prompts else 0
        if spec.learner == "regression":
            to_fit_on = [] if training is None or self._is_fitted(training) else _whole(training)
            self._features = self._score(self._detector, None, [*_with_ids(prompts, windows), *to_fit_on])

        parts = folds.parts(prompts) if folds else [(training, prompts)]
        run = run_of(self.pipeline(training), prompts, self._read(prompts, parts, windows), spec.threshold, splitting)
        findings = _window_findings(prompts, windows) | self._learning_curve(prompts, parts, windows)
        run = self._with_held_out(run, prompts, training, folds, windows) if training and folds else run
        self._features = {}
        provenance = self._with_settings(run.provenance, prompts, training, folds)
        details = {"findings": provenance.findings | findings, "weights": self._keep_weights(training)}
        latency = self._time(prompts, training) if spec.learner else latency
        return replace(run, provenance=provenance.model_copy(update=details), training=training, latency=latency)

    def pipeline(self, training: PromptSet | None) -> Pipeline:
        spec = self._spec
        if not self._is_fitted(training):
            folder = None if training is None else self._new_folder()
            if training is not None and folder:
                spec.fit(training, self._features_of(training) if spec.learner == "regression" else None, folder)
            detector = self._start(folder) if spec.learner == "detector" else self._detector
            self._fits[training] = Pipeline(spec, detector, folder), folder
        return self._fits[training][0]

    def write_weights(self, training: PromptSet | None, folder: Path) -> None:
        self.pipeline(training).detector.save(folder)
        if fitted := self._fits[training][1]:
            for path in fitted.iterdir():
                shutil.copyfile(path, folder / path.name)

    def package_weights(self, training: PromptSet) -> None:
        if not self._is_fitted(training):
            with PACKAGED_WEIGHTS.writing(self._key_of_fit(training), training) as folder:
                self.write_weights(training, folder)

    def forget(self) -> None:
        if resume_file := self._resume_file(self._detector, None):
            resume_file.forget(self._texts_read)

    def close(self) -> None:
        self._open.close()

    @cached_property
    def _detector(self) -> Detector:
        """The detector of a kind that needs no training prompts to be built."""
        return self._start(None)

    @owning_the_process()
    def _start(self, weights: Path | None) -> Detector:
        if self._options.scheduler is None:
            return self._open.enter_context(closing(build_detector(self._spec, weights)))
        try:
            from evaluators.execution.cluster import ClusterDetector
        except ImportError:
            raise BoardError("A scheduler needs Dask: pip install 'dask[distributed]'") from None
        detector = self._open.enter_context(closing(ClusterDetector(self._options.scheduler)))
        detector.start(self._spec, weights)
        return detector

    def _is_fitted(self, training: PromptSet | None) -> bool:
        """A regression whose weights are in the package takes those, and reads no training prompt."""
        if training is not None and training not in self._fits and self._spec.learner == "regression":
            folder = self._new_folder()
            if not self._options.fresh and PACKAGED_WEIGHTS.copy(self._key_of_fit(training), folder):
                self._fits[training] = Pipeline(self._spec, self._detector, folder), folder
                self._total -= len(training)
        return training in self._fits

    def _key_of_fit(self, training: PromptSet) -> str:
        settings = self._spec.settings() | self._detector.describe().settings | describe_training(training, None)
        return Identity.of_run(settings).key_of_fit

    def _new_folder(self) -> Path:
        return Path(self._open.enter_context(TemporaryDirectory()))

    def _features_of(self, training: PromptSet) -> Any:
        if not self._features.keys() >= set(training.texts):
            self._features |= self._score(self._detector, None, _whole(training))
        return np.stack([self._features[text].row[FEATURES] for text in training.texts])

    def _read(self, prompts: PromptSet, parts: _Parts, windows: Mapping[str, Windows]) -> list[Scored]:
        """Returns each prompt as scored by the pipeline that was fitted for its part."""
        by_id: dict[str, Scored] = {}
        for training, part in parts:
            pipeline, scored = self.pipeline(training), self._features
            if self._spec.learner != "regression":
                scored = self._score(pipeline.detector, training, _with_ids(part, windows))
            by_id.update(zip(part.ids, pipeline.combine([windows[text] for text in part.texts], scored), strict=True))
        return [by_id[prompt_id] for prompt_id in prompts.ids]

    def _with_held_out(
        self, run: Run, prompts: PromptSet, training: PromptSet, folds: Folds, windows: Mapping[str, Windows]
    ) -> Run:
        def score(fitted_on: PromptSet) -> Floats:
            return np.array([each.row[SCORE] for each in self._read(prompts, [(fitted_on, prompts)], windows)], float)

        if (held_out := hold_out(prompts, training, folds)) is None:
            return run
        predictions = replace(run.predictions, held_out_scores=held_out.scores(prompts, score))
        provenance = run.provenance.model_copy(update={"held_out_weights": self._keep_weights(held_out.training)})
        return replace(run, predictions=predictions, provenance=provenance)

    def _score(
        self, detector: Detector, learned_from: PromptSet | None, prompts: Sequence[tuple[str, Windows]]
    ) -> dict[str, Scored]:
        def report(done: int, _total_of_these_prompts: int) -> None:
            if self._options.progress:
                self._options.progress(min(self._done + done, self._total), self._total)

        texts = {text for _, windows in prompts for text in windows.texts}
        self._texts_read |= texts
        finished = {} if self._options.fresh else find_finished(self._spec, detector.describe(), learned_from, texts)
        score_missing(detector, prompts, finished, self._resume_file(detector, learned_from), report)
        self._done += len(prompts)
        return finished

    def _resume_file(self, detector: Detector, learned_from: PromptSet | None) -> ResumeFile | None:
        return ResumeFile(resume_key(self._spec, detector.describe(), learned_from)) if self._spec.can_resume else None

    def _time(self, prompts: PromptSet, training: PromptSet | None) -> Latency | None:
        only_if_cheap = self._options.latency == "if cheap"
        if not self._options.latency or self._options.scheduler or (only_if_cheap and prompts.attack):
            return None
        return measure_latency(self.pipeline(training), prompts, only_if_cheap=only_if_cheap)

    def _learning_curve(self, prompts: PromptSet, parts: _Parts, windows: Mapping[str, Windows]) -> dict[str, Any]:
        curve = []
        for fraction in sorted(set(self._options.learning_curve)):
            smaller = [(self._share_of(training, fraction), part) for training, part in parts if training]
            scores = np.array([each.row[SCORE] for each in self._read(prompts, smaller, windows)])
            figures = measure(prompts.labels, scores >= DEFAULT_THRESHOLD, scores)
            # This is the first fold's number of training prompts. The others' are about the same.
            point = {"fraction": fraction, "training_prompts": len(smaller[0][0])}
            curve.append(point | {name: getattr(figures, name) for name in ("auprc", "average_precision", "f1")})
        return {"learning_curve": curve} if curve else {}

    def _with_settings(
        self, run: Provenance, prompts: PromptSet, training: PromptSet | None, folds: Folds | None
    ) -> Provenance:
        spec, options = self._spec, self._spec.settings()
        # These two defaults depend on the machine and on the model's files, so the command names them.
        repeatable = spec.model_copy(
            update={name: run.settings[name] for name in {"dtype", "template"} & {*run.settings}}
        )
        details = {
            "model": options.pop("model", None),
            "revision": options.pop("revision", None),
            "settings": options | run.settings | describe_training(training, folds),
            "libraries": run.libraries | (library_versions("scikit-learn") if spec.learner == "regression" else {}),
            "command": command_for(repeatable, prompts, training, self._options.learning_curve),
        }
        return run.model_copy(update=details)

    def _keep_weights(self, training: PromptSet | None) -> str | None:
        """Returns the name that the weights go by. Without them there is still a result, and `export` fits anew."""
        if not (self._options.keep_weights and self._spec.weight_files):
            return None
        name = weights_name(resume_key(self._spec, self.pipeline(training).detector.describe(), training), training)
        if name not in self._kept:
            try:
                with self._options.keep_weights.keeping(name, training) as folder:
                    self.write_weights(training, folder)
            except OSError as error:
                log.warning("The fitted weights cannot be kept in %s: %s", self._options.keep_weights.folder, error)
            self._kept.add(name)
        return name


def _check_request(spec: DetectorSpec, prompt_sets: Sequence[PromptSet], options: RunOptions) -> None:
    if not prompt_sets or not all(map(len, prompt_sets)):
        raise BoardError("There are no prompts to score.")
    if options.latency is True and options.scheduler:
        raise BoardError("--latency times requests on this machine, so it does not go with --scheduler.")
    if options.scheduler and not spec.can_use_scheduler:
        raise BoardError(f"--scheduler does not apply to {spec.kind}, which loads no model to spread over workers.")
    if options.learning_curve and spec.learner != "regression":
        fitted = [kind for kind, each in spec_classes().items() if each.learner == "regression"]
        raise BoardError(f"--learning-curve applies to {' and '.join(fitted)}.")
    if not all(0 < fraction <= 1 for fraction in options.learning_curve):
        raise BoardError("--learning-curve takes fractions above 0 and up to 1, such as 0.1,0.5,1.")


def _whole(prompts: PromptSet) -> list[tuple[str, Windows]]:
    return [(prompt_id, Windows((text,))) for prompt_id, text in zip(prompts.ids, prompts.texts, strict=True)]


def _with_ids(prompts: PromptSet, windows: Mapping[str, Windows]) -> list[tuple[str, Windows]]:
    return [(prompt_id, windows[text]) for prompt_id, text in zip(prompts.ids, prompts.texts, strict=True)]


def _window_findings(prompts: PromptSet, windows: Mapping[str, Windows]) -> dict[str, JsonValue]:
    counts = [len(windows[text].texts) for text in prompts.texts if windows[text].texts != (text,)]
    return {"split_prompts": len(counts), "windows": sum(counts)} if counts else {}
