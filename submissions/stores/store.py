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
from submissions.stores import index, layout
from submissions.stores.layout import Files
from submissions.stores.results_table import encode_results_table

_FIRST_READ_SECONDS = 1.5


class StoreError(BoardError):
    """Raised when a store cannot be read or written just now.

    Args:
        message: The cause, and whether anything was stored.

    Example:
        >>> isinstance(StoreError("Nothing was stored."), BoardError)
        True
    """


class StoreUnavailableError(StoreError):
    """Raised when the Hub does not answer or asks for a pause. Nothing is wrong with what was asked for.

    Args:
        message: The cause, and whether anything was stored.

    Example:
        >>> isinstance(StoreUnavailableError("The Hub timed out."), StoreError)
        True
    """


@dataclass(frozen=True)
class Change:
    """The files of one write, by path."""

    predictions: Files
    records: Files
    summaries: Files
    """The index and the results table, which can be made again from the records."""


class Store(ABC):
    """Keeps records and their predictions. `open_store` returns the kind for a folder or for a Hub repo.

    Args:
        None. Each kind of store takes its own address.

    Example:
        >>> import tempfile
        >>> from submissions.stores import open_store
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     open_store(folder).read().results
        []
    """

    outlives_a_space: bool
    refresh_seconds: float
    """How old a view of the store may be before it is read again."""
    _refresh_wait_seconds = _FIRST_READ_SECONDS
    """How long the one caller who starts a refresh waits for it."""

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
        """Returns the store as it is now, or raises StoreError."""
        try:
            self._read_records()
        except StoreError as error:
            self.outage = str(error)
            raise
        finally:
            self._read_at = time.monotonic()
        self.outage = None
        return self._ledger

    def recent(self) -> Ledger:
        """Returns the store as it was moments ago or, in an outage, as it was last seen. It never fails or stalls."""
        if time.monotonic() - self._read_at >= self.refresh_seconds and self._refreshing.acquire(blocking=False):
            wait = _FIRST_READ_SECONDS if self.is_loading else 0 if self.outage else self._refresh_wait_seconds
            refresh = threading.Thread(target=self._refresh, daemon=True)
            refresh.start()
            refresh.join(wait)
        return self._ledger

    @property
    def is_loading(self) -> bool:
        """Whether the first read has yet to end."""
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
        self._add(records, {}, attachments, check, keep_times)

    def append_copies(self, source: "Store", records: Sequence[Record]) -> None:
        """Stores records that were read from another store, and their predictions, byte for byte as they are there."""
        contents = {_path(record): source._files[_path(record)] for record in records}
        results = [record for record in records if isinstance(record, Result)]
        attachments = {
            layout.predictions_path(result): source._predictions_file(result, patiently=True) for result in results
        }
        self._add(records, contents, attachments, lambda ledger: None, keep_times=True)

    def _add(
        self,
        records: Sequence[Record],
        contents: Files,
        attachments: Files,
        check: Callable[[Ledger], None],
        keep_times: bool,
    ) -> None:
        """Commits the records. One whose file is not in `contents` is encoded here."""

        def prepare(stored: Files) -> Change | None:
            with self._reading:
                ledger = self._adopt(stored)
            new = [record for record in records if _path(record) not in stored]
            if records and not new:
                return None
            check(ledger)
            new = new if keep_times else _stamped(new, ledger)
            files = {_path(record): contents.get(_path(record)) or layout.encode_record(record) for record in new}
            after = Ledger([*ledger.records, *new])
            # In order of time, with unreadable records last, a write changes only the end of the index.
            in_order = dict.fromkeys(map(_path, after.records), b"") | dict(sorted((stored | files).items()))
            summaries = index.build_index(in_order) | {layout.RESULTS_TABLE: encode_results_table(after)}
            return Change(attachments, files, summaries)

        self._commit(prepare)

    def predictions(self, result: Result) -> Predictions:
        """Returns a result's predictions, or raises BoardError if their file is missing or has been changed.

        In an outage, those that are not cached raise StoreUnavailableError: within four seconds, and then at once.
        """
        return self._load_predictions(result)

    def _fetch_predictions(self, result: Result) -> Predictions:
        return decode_predictions(self._predictions_file(result))

    def _predictions_file(self, result: Result, *, patiently: bool = False) -> bytes:
        path = layout.predictions_path(result)
        with suppress(FileNotFoundError):
            content = self._read_file(path, patiently)
            # Git may turn the final line end into CRLF.
            if hashlib.sha256(content.rstrip() + b"\n").hexdigest() == result.predictions_sha256:
                return content
        raise BoardError(f"The predictions of {quoted(result.entry.name)} are missing or damaged ({path}).")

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
    def _read_records(self) -> None:
        """Adopts the record files as they are now, or raises StoreError."""

    @abstractmethod
    def _read_file(self, path: str, patiently: bool) -> bytes:
        """Returns one file, or raises FileNotFoundError. Only a patient caller waits for a failure to pass."""

    @abstractmethod
    def _commit(self, prepare: Callable[[Files], Change | None]) -> None:
        """Applies `prepare`'s change to the very records that it was shown, and adopts the outcome."""


def _path(record: Record) -> str:
    return layout.record_path(record.type, record.id)


def _stamped(records: Sequence[Record], ledger: Ledger) -> list[Record]:
    """Later writes get later times, even from a machine whose clock is behind."""
    start = max([now(), *(record.created_at for record in ledger.records[-1:])])
    return [
        record.model_copy(update={"created_at": start + timedelta(microseconds=offset)})
        for offset, record in enumerate(records, 1)
    ]
