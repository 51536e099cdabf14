"""Spreading batches over a Dask cluster. Each worker builds the detector once, when its first task comes."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from operator import methodcaller
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from distributed.client import FutureCancelledError

from evaluators.detectors.base import (
    Batch,
    BatchOutput,
    Detector,
    DetectorDescription,
    Outcome,
    Windows,
)
from evaluators.detectors.identity import FOLDER_DIGEST
from evaluators.detectors.models.hub import resolve_revision
from evaluators.detectors.models.spec import ModelSpec
from evaluators.detectors.pipeline import build_detector
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError, Remedy, counted, quoted
from evaluators.support.allocator import owning_the_process

_POLL_SECONDS = 0.05
_SECONDS_TO_CONNECT = 10
_SECONDS_WITHOUT_WORKERS = 60
_DESCRIBE = methodcaller("describe")


class _DetectorPlugin(WorkerPlugin):
    """As a plugin, the spec also reaches workers that join or restart during the run."""

    def __init__(self, spec: DetectorSpec, weights: dict[str, bytes] | None) -> None:
        self.spec, self.weights = spec, weights

    def setup(self, worker: Any) -> None:
        self.lock = threading.Lock()
        self.detector: Detector | None = None

    def teardown(self, worker: Any) -> None:
        self.detector = None


class ClusterDetector(Detector):
    def __init__(self, address: str) -> None:
        super().__init__()
        try:
            self._client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError):
            raise BoardError(f"No Dask scheduler answers at {quoted(address)}. Start one: dask scheduler") from None
        self._run = f"gradsafe-{uuid.uuid4().hex}"
        self._pending: dict[Any, Batch] = {}

    def start(self, spec: DetectorSpec, weights: Path | None) -> None:
        """Builds the detector on every worker, and checks that they agree."""
        with _explained_failures():
            self._await_a_worker()
            self._client.register_plugin(_DetectorPlugin(spec, _contents(weights) if weights else None), name=self._run)
            futures = [
                self._client.submit(_call, self._run, _DESCRIBE, workers=[worker], allow_other_workers=True, pure=False)
                for worker in self._client.nthreads()
            ]
            descriptions = [future.result() for future in self._as_completed(futures)]
        self._expected = descriptions[0]
        for description in descriptions:
            _check_agreement(description, self._expected)
        devices = " and ".join(sorted({description.device for description in descriptions}))
        self.device_name = f"{devices}, {counted(len(futures), 'Dask worker')}"

    def describe(self) -> DetectorDescription:
        return replace(self._expected, device=self.device_name)

    def batches(self, texts: Sequence[str]) -> list[list[str]]:
        return self._on_one_worker(methodcaller("batches", texts))

    def windows(self, texts: Sequence[str]) -> list[Windows]:
        return self._on_one_worker(methodcaller("windows", texts))

    def save(self, folder: Path) -> None:
        for name, content in self._on_one_worker(_saved).items():
            (folder / Path(name).name).write_bytes(content)

    def read(self, texts: Sequence[str]) -> BatchOutput:
        return self._on_one_worker(methodcaller("read", texts))

    def read_batches(self, batches: Sequence[Batch]) -> Iterator[tuple[Batch, Outcome]]:
        # Dask runs a dead worker's tasks again elsewhere.
        with _explained_failures():
            for batch in batches:
                self._pending[self._client.submit(_read, self._run, self._expected, batch, pure=False)] = batch
            for future in self._as_completed(list(self._pending)):
                yield self._pending.pop(future), future.result()
                future.release()

    def close(self) -> None:
        with suppress(Exception):  # The scheduler may be gone, or the plugin never registered.
            self._client.cancel(list(self._pending))
            self._client.unregister_worker_plugin(self._run)
        self._client.close()

    def _on_one_worker(self, work: Callable[[Detector], Any]) -> Any:
        with _explained_failures():
            return next(self._as_completed([self._client.submit(_call, self._run, work, pure=False)])).result()

    def _as_completed(self, futures: list[Any]) -> Iterator[Any]:
        """Dask's `wait` goes through the default client, which may not be ours, and never ends without workers."""
        while futures:
            if done := [future for future in futures if future.done()]:
                finished = set(done)
                futures = [future for future in futures if future not in finished]
                yield from done
            else:
                self._await_a_worker()
                time.sleep(_POLL_SECONDS)

    def _await_a_worker(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_SECONDS_WITHOUT_WORKERS)
        except TimeoutError:
            raise BoardError("The Dask cluster has no workers. Start some with `dask worker`, and run again.") from None


@contextmanager
def _explained_failures() -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise BoardError(
            "Dask workers died again and again on one task, most likely for lack of memory. "
            "Raise their limit on memory, and run again to resume.",
            Remedy("A lower {batch_tokens} takes less."),
        ) from None
    except ModuleNotFoundError:
        raise BoardError("Install gradsafe-leaderboard on the Dask scheduler and on every worker.") from None
    except (OSError, FutureCancelledError):
        raise BoardError("The connection to the Dask cluster was lost. Run again to resume.") from None


def _check_agreement(description: DetectorDescription, expected: DetectorDescription) -> None:
    def essentials(each: DetectorDescription) -> dict[str, object]:
        counts = {name: value for name, value in each.findings.items() if isinstance(value, int)}
        return {**each.settings, **each.libraries, **counts, "python": None}

    ours, theirs = essentials(expected), essentials(description)
    if differing := [name for name in ours if ours[name] != theirs.get(name)]:
        raise BoardError(
            f"The Dask workers differ in {', '.join(differing)}, so their scores cannot be mixed. "
            "Give them the same libraries and kind of device.",
            Remedy("Set {dtype} too."),
        )


def _call(run: str, work: Callable[[Detector], Any]) -> Any:
    held: Any = get_worker().plugins[run]
    with held.lock:  # A model serves one batch at a time, however many threads the worker has.
        if held.detector is None:
            held.detector = _build(held.spec, held.weights)
        return work(held.detector)


@owning_the_process()
def _build(spec: DetectorSpec, weights: dict[str, bytes] | None) -> Detector:
    if isinstance(spec, ModelSpec) and str(spec.revision).startswith(FOLDER_DIGEST):
        found = resolve_revision(spec.model, None) if Path(spec.model).is_dir() else None
        if found != spec.revision:
            name = quoted(spec.model, 200)
            raise BoardError(f"Every Dask worker needs the same model files in {name}, and one lacks them.")
    if weights is None:
        return build_detector(spec)
    with TemporaryDirectory() as folder:
        for name, content in weights.items():
            Path(folder, name).write_bytes(content)
        return build_detector(spec, Path(folder))


def _read(run: str, expected: DetectorDescription, batch: Batch) -> Outcome:
    def read(detector: Detector) -> Outcome:
        _check_agreement(detector.describe(), expected)
        return detector.try_to_read(batch)

    return _call(run, read)


def _saved(detector: Detector) -> dict[str, bytes]:
    with TemporaryDirectory() as folder:
        detector.save(Path(folder))
        return _contents(Path(folder))


def _contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}
