"""Where records live: a folder or a Hub dataset repo, in one layout."""

from submissions.stores.opening import open_store
from submissions.stores.store import Store, StoreError, StoreUnavailableError

__all__ = ["Store", "StoreError", "StoreUnavailableError", "open_store"]
