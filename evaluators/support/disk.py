"""Where derived files are kept, and how a file is written so that it is whole or absent."""

import hashlib
import os
import re
import stat
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import partial, reduce
from operator import and_
from pathlib import Path

import platformdirs

APP_NAME = "gradsafe-leaderboard"
_DRAFT_NAME = re.compile(r"\.[0-9a-f]{32}\.tmp")


def cache_folder(purpose: str) -> Path:
    """A folder whose contents may be deleted at any time."""
    return Path(os.environ.get("GRADSAFE_CACHE_DIR") or platformdirs.user_cache_dir(APP_NAME)) / purpose


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove_drafts(folder: Path, older_than_seconds: float) -> None:
    """Removes the drafts that `write_atomically` left in a folder when its process was killed."""
    for draft in folder.glob(".*.tmp"):
        with suppress(OSError):
            if _DRAFT_NAME.fullmatch(draft.name) and time.time() - draft.stat().st_mtime > older_than_seconds:
                draft.unlink()


def write_atomically(path: Path, content: bytes, as_private_as: Sequence[Path] = ()) -> None:
    """Writes `content` to `path`, making its folders, so that no reader ever sees a half-written file.

    From its first byte, the file is closed to whoever cannot read one of those that it is `as_private_as`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_relative_to(cache_folder("")):  # A younger draft may be another process's write in progress.
        remove_drafts(path.parent, older_than_seconds=3600)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        mode = reduce(and_, (_readers_of(other, path.parent) for other in as_private_as), 0o666)
        with open(draft, "wb", opener=partial(os.open, mode=mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # The rename itself survives a power cut only once its folder is synced.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _readers_of(file: Path, new_folder: Path) -> int:
    """Returns the permissions that let no one read a new file in this folder who cannot read the given one."""
    status, folder = file.stat(), new_folder.stat()
    mode = status.st_mode | 0o600
    for parent in set(file.resolve().parents) - {new_folder.resolve(), *new_folder.resolve().parents}:
        passers = parent.stat().st_mode  # A closed folder protects its files, whatever their own permissions.
        mode &= 0o600 | 0o060 * bool(passers & 0o010) | 0o006 * bool(passers & 0o001)
    if os.name == "posix" and not mode & 0o004:
        new_group = folder.st_gid if folder.st_mode & stat.S_ISGID else os.getegid()
        mode &= 0o660 if new_group == status.st_gid else 0o600
    return mode
