"""A store in a local folder, safe for several processes."""

import math
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from evaluators.support.disk import remove_drafts, write_atomically
from submissions.stores import index, layout, results_table
from submissions.stores.folder_reading import ChangedFiles, RecordFolders
from submissions.stores.store import Store, StoreError
from submissions.stores.write import Write

_LOCK_SECONDS = 120
_CLEARING_SECONDS = 60


class FolderStore(Store):
    """Reads the record files themselves, which on a disk is as quick as the index and cannot be out of date.

    A result exists from the moment its record is renamed into place, so a writer may die at any point.
    """

    outlives_a_space = False
    refresh_seconds = 0.5

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self._records = RecordFolders(folder)
        self._index_files = ChangedFiles(index.PART_PATH, lambda content: index.read_part(content, self._files))
        self._table_files = ChangedFiles(results_table.FILE_PATH, layout.blob_id)
        self._cleared_at = -math.inf

    def _read_records(self) -> None:
        with self._reading:
            try:
                self._adopt(self._records.read())
            except OSError as error:
                raise StoreError(f"The store's folder cannot be read: {error.strerror}.") from error

    def _read_file(self, path: str, patiently: bool) -> bytes:
        try:
            return (self.folder / path).read_bytes()
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
            raise FileNotFoundError(path) from error
        except OSError as error:  # This may pass, so the file must not be remembered as damaged.
            raise StoreError(f"The store's folder cannot be read: {error.strerror}.") from error

    def _commit(self, write: Write) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock", timeout=_LOCK_SECONDS):
                self._clear_drafts()
                additions = write.additions(self.read(), self._files)
                self._write({path: content for each in additions for path, content in each.files.items()})
                self.read()
                with suppress(OSError):  # The records are stored by now, and the next write remakes these.
                    self._write_index([each.path for each in additions])
                    if write.updates_table:
                        self._write_table()
        except Timeout:
            raise StoreError("Nothing was stored: another process has kept the store locked. Try again.") from None
        except OSError as error:
            raise StoreError(f"Nothing was stored: the store's folder cannot be written ({error.strerror}).") from error

    def _clear_drafts(self) -> None:
        """Every writer holds the lock, so whatever draft its holder finds was left by a writer that was killed."""
        if time.monotonic() - self._cleared_at < _CLEARING_SECONDS:
            return
        patterns = (index.FOLDER, results_table.FOLDER, f"{layout.PREDICTIONS}/??", f"{layout.RECORDS}/*/??")
        for folder in (self.folder, *(found for pattern in patterns for found in self.folder.glob(pattern))):
            remove_drafts(folder, older_than_seconds=-math.inf)
        self._cleared_at = time.monotonic()

    def _write(self, files: layout.Files) -> None:
        new = [path for path in files if not (self.folder / path).exists()]
        try:
            for path, content in files.items():
                write_atomically(self.folder / path, content)
        except OSError:
            for path in reversed(new):
                with suppress(OSError):
                    (self.folder / path).unlink()
            raise

    def _write_index(self, new: list[str]) -> None:
        found = self._index_files.read(self.folder, index.FOLDER)
        stored = [found.get(index.part_path(number)) or index.Part() for number in range(len(found))]
        update = index.update(stored, self._files, new)
        for path, content in (update.files | {index.MANIFEST: index.encode_manifest(update.parts)}).items():
            write_atomically(self.folder / path, content)
        (self.folder / index.FORMAT_1_INDEX).unlink(missing_ok=True)

    def _write_table(self) -> None:
        changed, stale = self._table.changes(self._ledger, self._table_files.read(self.folder, results_table.FOLDER))
        for path in stale:  # These go first, so that no row is ever there twice.
            (self.folder / path).unlink()
        for path, content in changed.items():
            write_atomically(self.folder / path, content)
        card = self.folder / layout.CARD
        existing = card.read_bytes() if card.exists() else None
        if existing is None or results_table.declares(existing, results_table.SINGLE_FILE):
            write_atomically(card, results_table.encode_card(existing))
        single, content = self.folder / results_table.SINGLE_FILE, self._table.single_file(self._ledger) or b""
        if not single.exists() or single.read_bytes() != content:
            write_atomically(single, content)
