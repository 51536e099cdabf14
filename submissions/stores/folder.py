"""A store in a local folder, safe for several processes."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from evaluators.disk import write_atomically
from submissions.stores import index, layout
from submissions.stores.layout import Files
from submissions.stores.results_table import encode_card
from submissions.stores.store import Change, Store, StoreError

_LOCK_SECONDS = 120


class FolderStore(Store):
    """Reads the record files themselves, which on a disk is as quick as the index and cannot be out of date.

    A result exists from the moment its record is renamed into place, so a writer may die at any point.
    """

    outlives_a_space = False
    refresh_seconds = 0.5

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self._seen: dict[str, tuple[tuple[int, int], bytes]] = {}

    def _read_records(self) -> None:
        with self._reading:
            self._adopt(self._scan())

    def _scan(self) -> Files:
        seen = {}
        try:
            for path, file in _walk(self.folder / layout.RECORDS, layout.RECORDS):
                seen[path] = self._read_if_changed(path, file)
        except OSError as error:
            raise StoreError(f"The store's folder cannot be read: {error.strerror}.") from error
        self._seen = seen
        return {path: content for path, (_, content) in seen.items()}

    def _read_if_changed(self, path: str, file: os.DirEntry[str]) -> tuple[tuple[int, int], bytes]:
        try:
            stamp = file.stat().st_mtime_ns, file.stat().st_size
            known = self._seen.get(path)
            return known if known and known[0] == stamp else (stamp, Path(file).read_bytes())
        except OSError:
            return (0, 0), b""  # Reported as damaged, like any other record that cannot be read.

    def _read_file(self, path: str, patiently: bool) -> bytes:
        try:
            return (self.folder / path).read_bytes()
        except OSError as error:
            raise FileNotFoundError(path) from error

    def _commit(self, prepare: Callable[[Files], Change | None]) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock", timeout=_LOCK_SECONDS):
                if change := prepare(self._scan()):
                    self._write(change)
                self.read()
        except Timeout:
            raise StoreError("Nothing was stored: another process has kept the store locked. Try again.") from None
        except OSError as error:
            raise StoreError(f"Nothing was stored: the store's folder cannot be written ({error.strerror}).") from error

    def _write(self, change: Change) -> None:
        files = change.predictions | change.records  # In this order, no record is ever without its predictions.
        new = [path for path in files if not (self.folder / path).exists()]
        try:
            for path, content in files.items():
                write_atomically(self.folder / path, content)
        except OSError:
            for path in reversed(new):
                with suppress(OSError):
                    (self.folder / path).unlink()
            raise
        with suppress(OSError):  # The records are stored by now, and the next write remakes these.
            self._write_summaries(change.summaries)

    def _write_summaries(self, summaries: Files) -> None:
        card, old_index = self.folder / layout.CARD, self.folder / index.FORMAT_1_INDEX
        for path, content in summaries.items():
            if not (self.folder / path).exists() or (self.folder / path).read_bytes() != content:
                write_atomically(self.folder / path, content)
        if not card.exists():
            write_atomically(card, encode_card())
        elif old_index.exists():  # The card of format 1 declares fewer columns than the results table has now.
            write_atomically(card, encode_card(card.read_bytes()))
        old_index.unlink(missing_ok=True)


def _walk(folder: Path | os.DirEntry[str], prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    with suppress(FileNotFoundError), os.scandir(folder) as children:
        for child in children:
            path = f"{prefix}/{child.name}"
            if child.is_dir():
                yield from _walk(child, path)
            elif layout.RECORD_PATH.fullmatch(path):
                yield path, child
