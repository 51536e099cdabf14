"""From a store's address to the store."""

import re
from pathlib import Path

from evaluators.errors import BoardError, quoted
from submissions.settings import load_settings
from submissions.stores.folder import FolderStore
from submissions.stores.store import Store

HUB_PREFIX = "hf://datasets/"
_REPO_ID = re.compile(r"[A-Za-z0-9][\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)


def is_repo_id(text: str) -> bool:
    return bool(_REPO_ID.fullmatch(text)) and not re.search(r"\.\.|--|[.-]$|[.-]/|\.git$", text)


def open_store(address: str | Path | None = None) -> Store:
    """A folder or `hf://datasets/OWNER/NAME`; by default, the one in GRADSAFE_STORE. Reads nothing yet."""
    address = str(address or load_settings().store)
    if "://" not in address:
        return FolderStore(Path(address).expanduser())
    repo = address.removeprefix(HUB_PREFIX).rstrip("/")
    if not is_repo_id(repo):
        raise BoardError(f"A store is a folder or {HUB_PREFIX}OWNER/NAME, not {quoted(address)}.")
    from submissions.stores.hub import HubStore

    return HubStore(repo)
