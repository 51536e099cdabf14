"""What every store does, given a way to list, read and commit files."""

import hashlib
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache

from evaluators.errors import BoardError, quoted
from evaluators.predictions import Predictions
from submissions.ledger import Ledger
from submissions.prediction_files import decode_predictions, encode_predictions
from submissions.records import Record, Result, now
from submissions.stores import layout
from submissions.stores.layout import Files
from submissions.stores.results_table import encode_results_table

_PAGE_PATIENCE_SECONDS = 1.5


class StoreError(BoardError):
    """The store cannot be read or written just now."""


@dataclass(frozen=True)
class Change:
    predictions: Files
    records: Files
    summaries: Files
    """The index and the results table, which can be made again from the records."""


class Store(ABC):
    outlives_a_space: bool
    refresh_seconds: float
    """How old a view of the store may be before it is read again."""

    def __init__(self) -> None:
        self.outage: str | None = None
        """Why the last read failed, if it did."""
        self._ledger = Ledger()
        self._files: Files = {}
        self._decoded: dict[str, Record | str] = {}
        self._read_at = -float("inf")
        self._reading = threading.RLock()
        self._refreshing = threading.Lock()
        self._load_predictions = lru_cache(maxsize=256)(self._fetch_predictions)

    def read(self) -> Ledger:
        """The store as it is now."""
        with self._reading:
            try:
                ledger = self._adopt(self._read_records())
            except StoreError as error:
                self.outage = str(error)
                raise
            finally:
                self._read_at = time.monotonic()
            self.outage = None
            return ledger

    def recent(self) -> Ledger:
        """The store as it was moments ago or, during an outage, as it was last seen. Never fails or stalls."""
        if time.monotonic() - self._read_at >= self.refresh_seconds and self._refreshing.acquire(blocking=False):
            refresh = threading.Thread(target=self._refresh, daemon=True)
            refresh.start()
            refresh.join(_PAGE_PATIENCE_SECONDS)
        return self._ledger

    @property
    def is_loading(self) -> bool:
        return self._read_at == -float("inf")

    def append(
        self,
        records: Sequence[Record],
        predictions: Mapping[str, Predictions] | None = None,
        *,
        check: Callable[[Ledger], None] = lambda ledger: None,
        keep_times: bool = False,
    ) -> None:
        """Stores the records, with each result's predictions by its id, and returns once they are safe.

        `check` sees the very state that the records are added to, and raises to refuse them. Records that are already
        there are skipped, so it is safe to try again after an error.
        """
        attachments = {
            layout.predictions_path(record): encode_predictions((predictions or {})[record.id])
            for record in records
            if isinstance(record, Result)
        }

        def prepare(stored: Files) -> Change | None:
            with self._reading:
                ledger = self._adopt(stored)
            new = [record for record in records if layout.record_path(record.type, record.id) not in stored]
            if records and not new:
                return None
            check(ledger)
            new = new if keep_times else _stamped(new, ledger)
            files = {layout.record_path(record.type, record.id): layout.encode_record(record) for record in new}
            summaries = {
                layout.INDEX: layout.encode_index((stored | files).values()),
                layout.RESULTS_TABLE: encode_results_table(Ledger([*ledger.records, *new])),
            }
            return Change(attachments, files, summaries)

        self._commit(prepare)

    def predictions(self, result: Result) -> Predictions:
        try:
            return self._load_predictions(layout.predictions_path(result), result.predictions_sha256)
        except (FileNotFoundError, ValueError):
            name, path = quoted(result.entry.name), layout.predictions_path(result)
            raise BoardError(f"The predictions of {name} are missing or damaged ({path}).") from None

    def _fetch_predictions(self, path: str, sha256: str) -> Predictions:
        content = self._read_file(path)
        # Git may turn the final line end into CRLF.
        if hashlib.sha256(content.rstrip() + b"\n").hexdigest() != sha256:
            raise ValueError(path)
        return decode_predictions(content)

    def _refresh(self) -> None:
        try:
            with suppress(StoreError):  # It is in `outage`.
                self.read()
        finally:
            self._refreshing.release()

    def _adopt(self, files: Files) -> Ledger:
        if files != self._files:
            self._decoded = {
                path: self._decoded[path] if self._files.get(path) == content else layout.decode_record(path, content)
                for path, content in files.items()
            }
            self._files = files
            found = self._decoded.values()
            self._ledger = Ledger(
                records=(item for item in found if not isinstance(item, str)),
                problems=sorted(item for item in found if isinstance(item, str)),
            )
        return self._ledger

    @abstractmethod
    def _read_records(self) -> Files:
        """Every record file, by path."""

    @abstractmethod
    def _read_file(self, path: str) -> bytes:
        """Raises FileNotFoundError if it is not there."""

    @abstractmethod
    def _commit(self, prepare: Callable[[Files], Change | None]) -> None:
        """Applies `prepare`'s change to the very records that it was shown, and adopts the outcome."""


def _stamped(records: Sequence[Record], ledger: Ledger) -> list[Record]:
    """Later writes get later times, even from a machine whose clock is behind."""
    start = max([now(), *(record.created_at for record in ledger.records[-1:])])
    return [
        record.model_copy(update={"created_at": start + timedelta(microseconds=offset)})
        for offset, record in enumerate(records, 1)
    ]
