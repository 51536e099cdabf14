"""A guard's folder before it has a threshold: its weights are written, and it is loaded, checked and measured."""

import gc
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.detectors import DetectorSpec
from evaluators.detectors.service.client import ServiceSpec
from evaluators.detectors.windows import WindowedSpec
from evaluators.errors import BoardError, Remedy, counted
from evaluators.execution.holding_out import held_out_training, of_unseen_prompts
from evaluators.execution.latency import Latency, measure_latency
from evaluators.execution.runner import run_detector, write_weights
from evaluators.execution.scoring_loop import Progress
from evaluators.execution.weights import PACKAGED_WEIGHTS, Training
from evaluators.guards.guard import Guard
from evaluators.guards.loading import load_guard
from evaluators.guards.manifest import Manifest, write_manifest
from evaluators.guards.saving import manifest_for
from evaluators.metrics.decision import DEFAULT_THRESHOLD
from evaluators.support.arrays import Floats
from leaderboard.choosing.candidates import Needs
from leaderboard.choosing.exporting.scores import (
    REFUSED,
    Measured,
    check_repeats,
    rows_read_otherwise,
    rows_to_check,
    score_rows,
)
from leaderboard.choosing.exporting.sources import Locations, training_prompts_of, with_references
from submissions.settings import load_settings
from submissions.stores.saved_tables import kept_weights


@dataclass(frozen=True)
class ExportOptions:
    threshold: float | None = None
    budget: Needs | None = None
    """It chooses the threshold, in place of the given one or the entry's own."""
    harden: bool = True
    long: str | None = None
    suite: str | None = None
    locations: Locations = field(default_factory=Locations)
    device: str | None = None
    endpoint: str | None = None
    announce: Callable[[str], object] = lambda message: None
    """It is told what a model needs, before that is downloaded."""
    progress: Progress | None = None


class Draft:
    """A folder with the run's weights, which can be loaded as the detector ran and as it will be deployed."""

    def __init__(self, measured: Measured, ran: DetectorSpec, folder: Path, options: ExportOptions) -> None:
        self._measured, self._ran, self._folder, self._options = measured, ran, folder, options
        long = options.long or ("windows" if isinstance(ran, WindowedSpec) else None)
        self._changes = {"harden": options.harden} | ({"long": long} if long else {})
        self._deployed = DetectorSpec(**ran.settings() | self._changes)
        self._differs = self._deployed.settings() != ran.settings()
        self.libraries = measured.run.libraries
        self._fitted_on: PromptSet | None = None
        self.training = self._write_weights()
        self._as_run = manifest_for(ran, folder, measured.results[0].entry.name, DEFAULT_THRESHOLD)

    @property
    def manifest(self) -> Manifest:
        return self._as_run.model_copy(update={"detector": self._as_run.detector | self._changes})

    def latency(self, of_run: Latency | None) -> Latency | None:
        """A run's time is that of its own pipeline, so another pipeline is timed anew if that is quick and free."""
        if of_run is None or not self._differs:
            return of_run
        if isinstance(self._ran, ServiceSpec):
            return None
        return measure_latency(self._guard.pipeline, self._measured.prompt_sets[0], only_if_cheap=True)

    def close(self) -> None:
        if "_guard" in vars(self):
            self._guard.close()

    def scores(self, threshold: float) -> tuple[Floats, list[str]]:
        """Returns the deployed guard's score of each prompt, and notes on how they were had."""
        measured, progress = self._measured, self._options.progress
        if isinstance(self._ran, ServiceSpec) and not self._options.endpoint:
            if changed := rows_read_otherwise(measured, self._ran, self._deployed, None):
                raise BoardError(
                    f"The guard reads {counted(len(changed), 'prompt')} otherwise than the run did, so the service "
                    "must score them again. Nothing was written.",
                    Remedy("Give its address with {endpoint}."),
                )
            unchecked = "The service was not called, so its scores were not checked. To check them, give --endpoint."
            return measured.scores, [unchecked]

        # A run refuses no prompt for its length.
        with closing(self._load(self._as_run.model_copy(update={"max_characters": None}))) as guard:
            checked = score_rows(guard, measured, rows_to_check(measured, threshold), progress)
            notes = [check_repeats(measured, self._ran, checked, threshold, "Loaded from its folder, the detector")]
            changed = rows_read_otherwise(measured, self._ran, self._deployed, guard)
        del guard
        gc.collect()  # Two copies of a model may not fit in memory.
        # A study's scores came from other code on other hardware, so none of them stands for the guard's.
        new = checked if measured.is_imported else {}
        unscored = changed | (set(range(len(measured.texts))) - checked.keys() if measured.is_imported else set())
        if unscored:
            new |= score_rows(self._guard, measured, sorted(unscored), progress)
            notes.append(f"The figures are the guard's own: it scored {counted(len(new), 'prompt')} anew.")
        return np.array([new.get(row, score) for row, score in enumerate(measured.scores)]), notes

    def cross_validated_scores(self, threshold: float) -> tuple[Floats, list[str]]:
        """Only another cross-validation can say how the guard's pipeline scores the prompts that it learned from."""
        measured, (prompts,), progress = self._measured, self._measured.prompt_sets, self._options.progress
        notes = ["The guard has the weights that the run fitted, and loads from its folder."]
        if self._fitted_on is not None:
            scores = self._cross_validate(self._ran, prompts)
            again = {row: scores[row] for row in np.flatnonzero(~np.isnan(measured.scores)).tolist()}
            notes = [check_repeats(measured, self._ran, again, threshold, "Run again, the cross-validation")]
        scores = measured.scores.copy()
        changed = rows_read_otherwise(measured, self._ran, self._deployed, self._guard)
        if changed and self._differs:
            scores = self._cross_validate(self._deployed, prompts)
            notes.append("The figures are from another cross-validation, with the guard's own pipeline.")
        own = score_rows(self._guard, measured, sorted(changed or [0]), progress)
        unseen = set(np.flatnonzero(~measured.labels & ~np.isnan(scores)).tolist() if measured.is_held_out else ())
        for row, score in own.items():
            if row in unseen & changed or (score == REFUSED and not np.isnan(scores[row])):
                scores[row] = score
        if unchanged := sorted(unseen - changed):
            checked = score_rows(self._guard, measured, rows_to_check(measured, threshold, unchanged), progress)
            subject = "On held-out prompts, the guard"
            notes.append(check_repeats(measured, self._ran, checked, threshold, subject))
        return scores, notes

    def _cross_validate(self, spec: DetectorSpec, prompts: PromptSet) -> Floats:
        locations = self._options.locations
        spec = with_references(spec, self._measured.run, prompts.benchmark, locations.references)
        training = self._fitted_on or training_prompts_of(self._measured.run, prompts.benchmark, locations)
        predictions = run_detector(spec, prompts, training=training).predictions
        if self._measured.is_held_out:
            return of_unseen_prompts(prompts, np.array(predictions.held_out_scores, float))
        return np.array(predictions.scores, float)

    @cached_property
    def _guard(self) -> Guard:
        return self._load(self.manifest)

    def _load(self, manifest: Manifest) -> Guard:
        write_manifest(self._folder, manifest)
        guard = load_guard(self._folder, device=self._options.device, endpoint=self._options.endpoint)
        self.libraries = self.libraries or guard.pipeline.describe().libraries
        return guard

    def _write_weights(self) -> Training | None:
        spec, run, locations = self._ran, self._measured.run, self._options.locations
        name = run.held_out_weights if self._measured.is_held_out else run.weights
        kept = kept_weights(load_settings()).copy(name, self._folder) if name else None
        if kept := kept or PACKAGED_WEIGHTS.copy(run.identity.key_of_fit, self._folder):
            if spec.learner == "detector":  # Weights that an earlier release kept may spell out the training prompts.
                spec.load(self._folder).save(self._folder)
            return kept.training
        if not spec.weight_files:
            return None
        # The run was on another machine, or in a release that kept no weights.
        prompts = self._measured.prompt_sets[0]
        spec = with_references(spec, run, prompts.benchmark, locations.references)
        training = self._fitted_on = training_prompts_of(run, prompts.benchmark, locations) if spec.learner else None
        if training and self._measured.is_held_out:
            training = held_out_training(prompts, training)
        write_weights(spec, training, self._folder, self._options.progress)
        return None if training is None else Training.of(training)
