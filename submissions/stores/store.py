"""What every store does, given a way to list, read and commit files."""

import hashlib
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

from evaluators.errors import BoardError, first_few, quoted
from evaluators.predictions import Predictions
from submissions.records.files import NO_PREDICTIONS, decode_predictions, encode_predictions, keep_private_scores
from submissions.records.ledger import Ledger
from submissions.records.schema import Record, Result, now
from submissions.stores import layout
from submissions.stores.layout import Files
from submissions.stores.results_table import ResultsTable

_FIRST_READ_SECONDS = 1.5
_COPIED_AT_ONCE = 200  # Their predictions are held in memory.


@dataclass(frozen=True)
class Addition:
    """A record that is ready to be stored."""

    record: Record
    path: str
    content: bytes
    predictions: Files
    """The file of its predictions, if it has any that are still to be stored."""

    @property
    def files(self) -> Files:
        """Its files, in the order in which a record is never without its predictions."""
        return self.predictions | {self.path: self.content}


@dataclass(frozen=True)
class Write:
    """Records to store. On the Hub, many or large ones take several commits."""

    records: Sequence[Record]
    predictions: Files
    """The files of predictions that are still to be stored. A store removes each that it has sent ahead."""
    contents: Files = field(default_factory=dict)
    """The files of records that are copied. Any other record is encoded here."""
    check: Callable[[Ledger], None] = lambda ledger: None
    keep_times: bool = False
    updates_table: bool = True

    def additions(self, ledger: Ledger, stored: Files) -> list[Addition]:
        """Returns the records that are not yet stored, unless `check` refuses them.

        The check sees the store without this write's own records, so it is not misled if a part has already landed.
        """
        new = [record for record in self.records if layout.path_of(record) not in stored]
        if self.records and not new:
            return []
        if len(new) == len(self.records):
            self.check(ledger)
        else:
            own = {record.id for record in self.records}
            self.check(Ledger((record for record in ledger.records if record.id not in own), ledger.problems))
        return [self._addition(record) for record in (new if self.keep_times else _stamped(new, ledger))]

    def _addition(self, record: Record) -> Addition:
        path = layout.path_of(record)
        attached = [layout.predictions_path(record)] if isinstance(record, Result) else []
        predictions = {each: self.predictions[each] for each in attached if each in self.predictions}
        return Addition(record, path, self.contents.get(path) or layout.encode_record(record), predictions)


def _stamped(records: Sequence[Record], ledger: Ledger) -> list[Record]:
    """Later writes get later times, even from a machine whose clock is behind."""
    start = max([now(), *(record.created_at for record in ledger.records[-1:])])
    return [
        record.model_copy(update={"created_at": start + timedelta(microseconds=offset)})
        for offset, record in enumerate(records, 1)
    ]


class StoreError(BoardError):
    """A store cannot be read or written just now. The message says whether anything was stored."""


class StoreUnavailableError(StoreError):
    """The Hub does not answer or asks for a pause. Nothing is wrong with what was asked for."""


class Store(ABC):
    """Keeps records and their predictions. `open_store` returns the kind for a folder or for a Hub repo."""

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

    @property
    def write_trouble(self) -> str | None:
        """Why no write can succeed, if that is known beforehand."""
        return None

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

    def copy_into(self, target: "Store") -> int:
        """Adds the records that `target` lacks, byte for byte, and returns how many. It is safe to run again."""
        ledger = self.read()
        if ledger.problems:
            raise BoardError(f"Nothing was copied, since it would not be whole. {ledger.problems[0]}")
        if not ledger.records:
            raise BoardError("The store to copy from holds no records.")
        target.append([])  # Creates the repo or folder.
        existing = target.read()
        owners = {key: (entry.owner, existing.entry(key).owner) for key, entry in ledger.entries.items()}
        if disputed := [key for key, pair in owners.items() if None not in pair and pair[0] != pair[1]]:
            raise BoardError(f"Nothing was copied: these names have other owners in the target: {first_few(disputed)}.")
        known = {record.id for record in existing.records}
        missing = [record for record in ledger.records if record.id not in known]
        for start in range(0, len(missing), _COPIED_AT_ONCE):
            target._commit(self._copy_of(missing[start : start + _COPIED_AT_ONCE]))
        target.append([])  # Writes the results table, which a long copy must not do over and over.
        return len(missing)

    def _copy_of(self, records: Sequence[Record]) -> Write:
        contents = {path: self._files[path] for path in map(layout.path_of, records)}
        results = [record for record in records if isinstance(record, Result)]
        attachments = {layout.predictions_path(each): self._predictions_file(each, patiently=True) for each in results}
        return Write(records, attachments, contents, keep_times=True, updates_table=False)

    def predictions(self, result: Result) -> Predictions:
        """Reads a result's predictions anew, or raises BoardError if their file is missing or has been changed.

        In an outage it raises StoreUnavailableError: within four seconds, and then at once.
        """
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
