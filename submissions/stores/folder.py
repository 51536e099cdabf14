"""A store in a local folder, safe for several processes. Reading it again costs only what has changed."""

import math
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from filelock import FileLock, Timeout

from evaluators.support.disk import remove_drafts, write_atomically
from submissions.stores import index, layout, results_table
from submissions.stores.layout import Files
from submissions.stores.store import Store, StoreError, Write

_LOCK_SECONDS = 120
_CLEARING_SECONDS = 60
FILES_CHECKED_PER_READ = 500
_SETTLED_SECONDS = 3  # Some file systems keep times to two seconds, so a later change may get the same time.
Parsed = TypeVar("Parsed")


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
                (self.folder / results_table.FORMER_FILE).unlink(missing_ok=True)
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
        if existing is None or results_table.declares(existing, results_table.FORMER_FILE):
            write_atomically(card, results_table.encode_card(existing))


class ChangedFiles(Generic[Parsed]):
    """Parses the files of one folder whose paths match a pattern, and parses each again only if it has changed."""

    def __init__(self, pattern: re.Pattern[str], parse: Callable[[bytes], Parsed]) -> None:
        self._pattern, self._parse = pattern, parse
        self._seen: dict[str, tuple[object, Parsed]] = {}

    def read(self, root: Path, folder: str) -> dict[str, Parsed]:
        """Returns each file by its path from the root. One that cannot be read counts as empty, and so as damaged."""
        files = ((f"{folder}/{child.name}", child) for child in _children(f"{root}/{folder}"))
        self._seen = {path: self._read_file(path, child) for path, child in files if self._pattern.fullmatch(path)}
        return {path: parsed for path, (_, parsed) in self._seen.items()}

    def _read_file(self, path: str, file: os.DirEntry[str]) -> tuple[object, Parsed]:
        try:
            status, known = file.stat(), self._seen.get(path)
            stamp = status.st_mtime_ns, status.st_size, status.st_ino
            return known if known and known[0] == stamp else (stamp, self._parse(Path(file).read_bytes()))
        except OSError:
            return None, self._parse(b"")


class _Shard:
    """One of the folders that hold records."""

    def __init__(self) -> None:
        self.reader = ChangedFiles(layout.RECORD_PATH, bytes)
        self.files: Files = {}
        self.settled_time: float | None = None
        """The folder's time when it was read, unless that was too recent to rely on."""


class RecordFolders:
    """Reads a store's record files.

    Adding or removing a file changes its folder's time, so the other folders need not be looked into. An edit in place
    does not. To find those, each read also checks the files that have gone longest unchecked.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._shards: dict[str, _Shard] = {}
        """In the order in which they were last read."""
        self._files: Files | None = None

    def read(self) -> Files:
        """Returns every record file by its path. It is the same object until something changes."""
        settled_before = time.time() - _SETTLED_SECONDS
        times = {
            f"{layout.RECORDS}/{kind.name}/{shard.name}": shard.stat().st_mtime
            for kind in _children(self._root / layout.RECORDS)
            if kind.is_dir()
            for shard in _children(kind)
            if shard.is_dir()
        }
        if times.keys() != self._shards.keys():
            kept = {name: shard for name, shard in self._shards.items() if name in times}
            self._shards, self._files = kept | {name: _Shard() for name in sorted(times.keys() - kept.keys())}, None
        checked = 0
        for name, shard in list(self._shards.items()):
            if checked < FILES_CHECKED_PER_READ or shard.settled_time != times[name]:
                files = shard.reader.read(self._root, name)
                if files != shard.files:
                    shard.files, self._files = files, None
                shard.settled_time = times[name] if times[name] < settled_before else None
                self._shards[name] = self._shards.pop(name)
                checked += len(files)
        if self._files is None:
            self._files = {path: content for shard in self._shards.values() for path, content in shard.files.items()}
        return self._files


def _children(folder: str | os.PathLike[str]) -> list[os.DirEntry[str]]:
    with suppress(FileNotFoundError), os.scandir(folder) as children:
        return list(children)
    return []
