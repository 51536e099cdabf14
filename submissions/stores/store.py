"""What every store does, given a way to list, read and commit files."""

import hashlib
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from evaluators.errors import BoardError, quoted
from evaluators.predictions import Predictions
from submissions.records.ledger import Ledger
from submissions.records.prediction_files import decode_predictions, encode_predictions
from submissions.records.private_scores import NO_PREDICTIONS, keep_private_scores
from submissions.records.schema import Record, Result
from submissions.stores import layout
from submissions.stores.layout import Files
from submissions.stores.results_table import ResultsTable
from submissions.stores.write import Write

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
        self._table = ResultsTable()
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
        there are skipped, so it is safe to try again after an error. Without records, it creates the store if need be,
        and brings its index and results table up to date.
        """
        attachments = {
            layout.predictions_path(record): _file_to_store(record, (predictions or {})[record.id])
            for record in records
            if isinstance(record, Result)
        }
        self._commit(Write(records, attachments, check=check, keep_times=keep_times))

    def append_copies(self, source: "Store", records: Sequence[Record]) -> None:
        """Stores records that were read from another store, and their predictions, byte for byte as they are there.

        The results table is left to the next `append`, so that a long copy does not write it over and over.
        """
        contents = {path: source._files[path] for path in map(layout.path_of, records)}
        results = [record for record in records if isinstance(record, Result)]
        attachments = {
            layout.predictions_path(result): source._predictions_file(result, patiently=True) for result in results
        }
        self._commit(Write(records, attachments, contents, keep_times=True, updates_table=False))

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

    def _adopt(self, files: Files) -> None:
        """Makes the ledger that of these record files. Only those that have changed are decoded."""
        if files is self._files:
            return
        changed = {
            path: layout.decode_record(path, content)
            for path, content in files.items()
            if self._files.get(path) != content
        }
        records = [item for item in changed.values() if not isinstance(item, str)]
        if len(files) != len(self._files) + len(records) or len(records) != len(changed):
            self._decoded = {path: changed.get(path) or self._decoded[path] for path in files}
            found = self._decoded.values()
            self._ledger = Ledger(
                records=(item for item in found if not isinstance(item, str)),
                problems=sorted(item for item in found if isinstance(item, str)),
            )
        elif records:  # Sound records were added, and nothing else has changed.
            self._decoded |= changed
            self._ledger = self._ledger.with_records(records)
        self._files = files

    @abstractmethod
    def _read_records(self) -> None:
        """Adopts the record files as they are now, or raises StoreError."""

    @abstractmethod
    def _read_file(self, path: str, patiently: bool) -> bytes:
        """Returns one file, or raises FileNotFoundError. Only a patient caller waits for a failure to pass."""

    @abstractmethod
    def _commit(self, write: Write) -> None:
        """Adds the write's records to the very records that they were checked against, and adopts the outcome."""


def _file_to_store(result: Result, predictions: Predictions) -> bytes:
    """Returns a result's predictions file. A private result's is empty, and its predictions stay on this machine."""
    if not result.is_private:
        return encode_predictions(predictions)
    try:
        keep_private_scores(result, predictions)
    except OSError as error:
        raise StoreError(f"GRADSAFE_PRIVATE_DIR cannot be written ({error.strerror}). Nothing was stored.") from None
    return encode_predictions(NO_PREDICTIONS)
