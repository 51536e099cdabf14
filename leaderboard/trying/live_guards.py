"""The guards that a visitor can try: which they are, and how each is loaded on first use and after a failure."""

import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from evaluators.detectors.service.client import ServiceSpec
from evaluators.errors import BoardError, quoted
from evaluators.execution.weights import PACKAGED_WEIGHTS
from evaluators.guards.guard import Assessment, Guard
from evaluators.guards.loading import load_guard, load_with, spec_in
from evaluators.guards.manifest import Manifest, read_manifest
from evaluators.guards.process import GuardProcess
from evaluators.tables.table import MAX_FIELD_CHARACTERS
from leaderboard.shipped.runs import RUNS, ShippedRun
from submissions.records.ledger import Ledger

_SECONDS_TO_LOAD, _SECONDS_TO_READ, _SECONDS_BEFORE_A_RETRY = 1800, 120, 60


class LiveGuard:
    def __init__(self, manifest: Manifest, is_hardened: bool, load: Callable[[], Guard], folder: str = "") -> None:
        """`folder` is that of a guard of the owner's. A shipped one has none."""
        self.name, self.threshold, self.is_hardened = manifest.name, manifest.threshold, is_hardened
        self.folder, self._load = folder, load
        self.is_ready, self.failure = False, ""
        self._process: GuardProcess | None = None
        self._due_at = -math.inf

    @property
    def is_awaited(self) -> bool:
        """Only its first load is waited for, so that a guard that keeps failing does not hold up the others."""
        return not (self.is_ready or self.failure)

    def claim_loading(self) -> bool:
        """Returns whether the caller should call `load`. No other caller is then told to."""
        is_due = time.monotonic() >= self._due_at
        if is_due:
            self._due_at = math.inf
        return is_due

    def load(self) -> None:
        try:
            self._process = GuardProcess(with_token=bool(self.folder))
            self._process.load(self._load, _SECONDS_TO_LOAD)
            self.is_ready = True
        except (BoardError, OSError) as error:
            self._fail(f"It could not be loaded. {error}", _SECONDS_BEFORE_A_RETRY)

    def read(self, text: str, harden: bool) -> tuple[Assessment, float | None]:
        """Returns its assessment, and the milliseconds that it took."""
        if self.is_ready and self._process:
            try:
                return self._process.read(text, harden, _SECONDS_TO_READ)
            except BoardError as error:
                self._fail(f"{error} It is loaded again for a later prompt.", 0)
        return Assessment(None, self.failure), None

    def close(self) -> None:
        if self._process:
            self._process.close()

    def _fail(self, failure: str, seconds_before_a_retry: float) -> None:
        self.failure, self.is_ready = failure, False
        self._due_at = time.monotonic() + seconds_before_a_retry


def own_guard(folder: Path) -> LiveGuard:
    """Reads only the manifest, so that a large guard does not slow the board's start."""
    manifest = read_manifest(folder)
    spec = spec_in(folder, manifest)
    if isinstance(spec, ServiceSpec):
        raise BoardError(f"The guard in {quoted(folder, 200)} is a service, and the Try tab sends a prompt to none.")
    return LiveGuard(manifest, spec.harden, partial(load_guard, folder.resolve()), str(folder))


def shipped_guards(shipped: Ledger) -> list[LiveGuard]:
    """Returns them smallest first, each with the threshold and the weights of its shipped results."""
    entries = [(run, results[0]) for run in RUNS if run.is_live and (results := shipped.entry(run.name).results)]
    entries.sort(key=lambda pair: pair[1].entry.parameters or 0)
    return [_shipped(run, result.threshold, result.provenance.identity.key_of_fit) for run, result in entries]


def _shipped(run: ShippedRun, threshold: float | None, key_of_fit: str) -> LiveGuard:
    manifest = Manifest(
        name=run.name, threshold=threshold, detector=run.spec.settings(), max_characters=MAX_FIELD_CHARACTERS
    )
    weights = PACKAGED_WEIGHTS.folder / key_of_fit
    return LiveGuard(manifest, run.spec.harden, partial(load_with, manifest, run.spec, weights))
