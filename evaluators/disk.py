"""Where derived files are kept, and how a file is written so that it is whole or absent."""

import os
import re
import time
import uuid
from contextlib import suppress
from pathlib import Path

import platformdirs

APP_NAME = "gradsafe-leaderboard"
_DRAFT_NAME = re.compile(r"\.[0-9a-f]{32}\.tmp")


def cache_folder(purpose: str) -> Path:
    """A folder whose contents may be deleted at any time."""
    return Path(os.environ.get("GRADSAFE_CACHE_DIR") or platformdirs.user_cache_dir(APP_NAME)) / purpose


def remove_drafts(folder: Path, older_than_seconds: float) -> None:
    """Removes the drafts that `write_atomically` left in a folder when its process was killed."""
    for draft in folder.glob(".*.tmp"):
        with suppress(OSError):
            if _DRAFT_NAME.fullmatch(draft.name) and time.time() - draft.stat().st_mtime > older_than_seconds:
                draft.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    """Writes `content` to `path`, making its folders, so that no reader ever sees a half-written file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_relative_to(cache_folder("")):  # A younger draft may be another process's write in progress.
        remove_drafts(path.parent, older_than_seconds=3600)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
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
