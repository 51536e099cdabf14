"""Reading a folder store again and again, at the cost of what has changed."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from submissions.stores import layout
from submissions.stores.layout import Files

FILES_CHECKED_PER_READ = 500
_SETTLED_SECONDS = 3  # Some file systems keep times to two seconds, so a later change may get the same time.

Parsed = TypeVar("Parsed")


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
