"""Where records live: a folder or a Hub dataset repo, in one layout."""

import re
from pathlib import Path

from evaluators.benchmarks.sources.hub_dataset import HUB_PREFIX
from evaluators.errors import BoardError, quoted
from submissions.settings import load_settings
from submissions.stores.folder import FolderStore
from submissions.stores.store import Store, StoreError, StoreUnavailableError

__all__ = ["Store", "StoreError", "StoreUnavailableError", "open_store"]


_REPO_ID = re.compile(r"[A-Za-z0-9][\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)


def is_repo_id(text: str) -> bool:
    """Returns whether the text is a Hub repo's OWNER/NAME, and so cannot be a path or a web address."""
    return bool(_REPO_ID.fullmatch(text)) and not re.search(r"\.\.|--|[.-]$|[.-]/|\.git$", text)


def open_store(address: str | Path | None = None) -> Store:
    """Returns the store in a folder or at `hf://datasets/OWNER/NAME`. By default it is the one in GRADSAFE_STORE.

    Nothing is read yet, and the first write creates the folder or the repo.
    """
    address = str(address or load_settings().store)
    if "://" not in address:
        return FolderStore(Path(address).expanduser())
    repo = address.removeprefix(HUB_PREFIX).rstrip("/")
    if not is_repo_id(repo):
        raise BoardError(f"A store is a folder or {HUB_PREFIX}OWNER/NAME, not {quoted(address)}.")
    from submissions.stores.hub import HubStore

    return HubStore(repo, creates_public=load_settings().public_results)
