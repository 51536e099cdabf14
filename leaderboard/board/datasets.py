"""The benchmarks that a board offers, and their data, which is loaded once and only when something needs it."""

import copy
import hashlib
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from evaluators.benchmarks import BENCHMARKS, Benchmark, DatasetUnavailableError, PromptSet, load_prompts, under_attack
from evaluators.benchmarks.benchmark import DEFAULT_BENCHMARK, OWN_PREFIX
from evaluators.benchmarks.declaration import BundledScores
from evaluators.benchmarks.privacy import PrivateBenchmarkError
from evaluators.benchmarks.slices import slice_mask, slice_titles, take_slice
from evaluators.benchmarks.sources.downloads import may_need_download
from evaluators.benchmarks.suite import SuitePrompts, find_suite, join_members
from evaluators.detectors import DetectorSpec
from evaluators.errors import BoardError, quoted
from evaluators.predictions import Predictions
from evaluators.support.arrays import Flags
from leaderboard.board.waiting import Background, StillLoadingError, go_without, wait_within_limits
from leaderboard.ranking.snapshot import DataVersion
from submissions.records.schema import EntryDetails, Result
from submissions.running import measure_detector
from submissions.stores.saved_tables import SavedTables

Value = TypeVar("Value")
_LONGEST_WAIT_SECONDS = 3600.0


class DatasetCache:
    """Hands out prompts and slices. A call waits until its data has loaded or has failed to, unless it is impatient.

    Unless `shows_private` is true, it hands out nothing of a private benchmark but its version. The `saved` tables
    may come and go while it runs.
    """

    def __init__(
        self, own: Sequence[Benchmark] = (), *, shows_private: bool = False, saved: SavedTables | None = None
    ) -> None:
        self.given, self.shows_private, self.saved = tuple(own), shows_private, saved
        given = dict(BENCHMARKS)
        for benchmark in own:
            benchmark.check_can_be_tested_on()
            if given.setdefault(benchmark.key, benchmark) != benchmark:
                raise BoardError(f"Two benchmark files are both called {quoted(benchmark.key)}. Rename one.")
        # A chain lists its last mapping first, so the saved tables lead every list, and a given file wins a clash.
        self.benchmarks: Mapping[str, Benchmark] = given if saved is None else ChainMap(given, saved)  # type: ignore[arg-type]
        self.bundled_names = {
            key: benchmark.declaration.bundled_scores.name
            for key, benchmark in given.items()
            if benchmark.declaration and benchmark.declaration.bundled_scores
        }
        """For each benchmark whose own files hold a detector's scores, the name of that entry."""
        self._file_states: dict[str, tuple[int, ...]] = {}
        self.default = own[0].key if own else DEFAULT_BENCHMARK.key
        self.patience = _LONGEST_WAIT_SECONDS
        self._tasks: dict[tuple[str, ...], Background[Any]] = {}

    def with_patience(self, seconds: float) -> "DatasetCache":
        """Returns a view of the same data that raises StillLoadingError once a load has taken that long."""
        view = copy.copy(self)
        view.patience = min(seconds, _LONGEST_WAIT_SECONDS)
        return view

    def share_loads_with(self, other: "DatasetCache") -> None:
        """Uses the other's loaded data for the benchmarks that both have. It hands out none of the rest."""
        self._tasks = other._tasks

    def benchmark(self, key: str) -> Benchmark:
        """What a visitor names is never read as a path."""
        if key not in self.benchmarks:
            raise BoardError(f"There is no benchmark {quoted(key)}. This board has: {', '.join(self.benchmarks)}.")
        return self.benchmarks[key]

    def key_for(self, name: str) -> str:
        """Returns the key that a visitor means, who may leave out the `own:` of an own benchmark."""
        return OWN_PREFIX + name if name not in self.benchmarks and OWN_PREFIX + name in self.benchmarks else name

    def withholds(self, key: str) -> bool:
        """Returns whether this is the key of a private benchmark whose data is not handed out."""
        return not self.shows_private and key in self.benchmarks and self.benchmarks[key].is_private

    def titles(self) -> dict[str, str]:
        return {key: benchmark.title for key, benchmark in self.benchmarks.items()}

    def check_shown(self, key: str) -> None:
        if self.withholds(key):
            raise PrivateBenchmarkError(self.benchmarks[key])

    def version(self, key: str) -> DataVersion:
        """Returns the fingerprint and the digest of this board's copy of a benchmark, even of a withheld one."""
        try:
            whole = self._whole(key)
        except BoardError as error:
            if isinstance(error, StillLoadingError) or not self.withholds(key):
                raise
            raise DatasetUnavailableError(
                f"The data of {self.benchmarks[key].title} cannot be loaded. The reason could quote a private row, so "
                "only the operator's own commands give it."
            ) from None
        return DataVersion(whole.fingerprint, whole.digest)

    def prompts(self, key: str, slice_key: str = "", attack: str = "") -> PromptSet:
        """Returns a benchmark's prompts, or those of one slice, either plain or rewritten by an attack."""
        self.check_shown(key)
        if attack:
            return under_attack(self.prompts(key, slice_key), attack)
        whole = self._whole(key)
        if not slice_key:
            return whole
        if slice_key not in slice_titles(whole):
            slice_mask(whole, slice_key)  # It raises at once, so that made-up keys are not remembered.
        return self._load(("slice", key, slice_key), partial(take_slice, whole, slice_key))

    def suite_prompts(self, key: str, attack: str = "") -> SuitePrompts:
        members = find_suite(key).members
        for member in members:
            self.start_loading(member.benchmark)
        return join_members(key, tuple(self.prompts(each.benchmark, each.slice, attack) for each in members))

    def slices(self, key: str, within: str = "") -> dict[str, Flags]:
        """Returns the mask of every slice, over the benchmark's prompts or over those of the slice `within`.

        One that needs a train split is left out for as long as that cannot be had.
        """
        prompts, masks = self.prompts(key, within), {}
        for name in slice_titles(prompts):
            work = partial(slice_mask, prompts, name)
            try:
                is_declared = name in prompts.benchmark.slice_rules
                masks[name] = self._load(("mask", key, within, name), work) if is_declared else work()
            except StillLoadingError:
                raise
            except DatasetUnavailableError as error:
                go_without(f"any figure on “{prompts.benchmark.slice_title(name)}” that was not stored", error)
        return {name: mask for name, mask in masks.items() if mask.any()}

    def bundled_scores(self, key: str) -> tuple[Result, Predictions] | None:
        """Returns the result made of the scores that a dataset's own files hold. Few datasets declare any."""
        declaration = self.benchmark(key).declaration
        if declaration is None or declaration.bundled_scores is None:
            return None
        return self._load(("bundled", key), partial(_bundled_result, self.prompts(key), declaration.bundled_scores))

    def start_loading(self, key: str) -> None:
        """Starts loading a benchmark's prompts without waiting, so that several can load side by side."""
        with suppress(BoardError):
            self.with_patience(0).prompts(key)

    def loaded(self, key: str) -> PromptSet | None:
        """Returns a benchmark's prompts if they have been loaded. It starts nothing."""
        task = self._tasks.get(("prompts", key))
        return task.peek() if task and key in self.benchmarks and not self.withholds(key) else None

    def forget(self, key: str) -> None:
        for task_key in [each for each in list(self._tasks) if each[1] == key]:
            self._tasks.pop(task_key, None)

    def _forget_if_changed(self, benchmark: Benchmark) -> None:
        """Drops all that was loaded from a user's plain table, if its file has been saved again since."""
        if benchmark.declaration or not isinstance(benchmark.source, Path):
            return
        with suppress(OSError):
            file = benchmark.source.stat()
            state = (file.st_ino, file.st_mtime_ns, file.st_size)
            if self._file_states.setdefault(benchmark.key, state) != state:
                self.forget(benchmark.key)
                self._file_states[benchmark.key] = state

    def _whole(self, key: str) -> PromptSet:
        self._forget_if_changed(self.benchmark(key))
        return self._load(("prompts", key), partial(load_prompts, self.benchmark(key)))

    def _load(self, task_key: tuple[str, ...], work: Callable[[], Value]) -> Value:
        task, benchmark = self._tasks.setdefault(task_key, Background(work)), self.benchmarks[task_key[1]]
        try:
            if task.start().done() or not may_need_download(benchmark):
                return task.result(self.patience)
            return wait_within_limits(task.result, self.patience)
        except TimeoutError:
            raise StillLoadingError(
                f"{benchmark.title} is still loading. If it cannot be downloaded, set "
                "GRADSAFE_DATA_DIR to a folder that holds a copy of the dataset."
            ) from None


def _bundled_result(prompts: PromptSet, declared: BundledScores) -> tuple[Result, Predictions] | None:
    """Returns the result and its predictions, or None if this copy of the dataset lacks the column of scores."""
    if declared.column not in prompts.columns:
        return None
    measurement = measure_detector(DetectorSpec(kind=declared.kind), prompts)
    entry = EntryDetails(
        name=declared.name, kind=measurement.kind, link=declared.link, description=declared.description
    )
    # Its slices are left to be measured when they are shown, since one of them may need the train split.
    result = measurement.evaluation.as_result(entry, source="run", provenance=measurement.provenance, with_slices=False)
    same_id_every_time = hashlib.sha256(prompts.benchmark.key.encode()).hexdigest()[:32]
    return result.model_copy(update={"id": same_id_every_time}), measurement.predictions
