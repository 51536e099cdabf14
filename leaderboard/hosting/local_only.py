"""Decides whether a board is its user's alone, and so may take and show the tables that they add from the page."""

import os
from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit

from evaluators.errors import BoardError
from submissions.saved_tables import SavedTables
from submissions.settings import Settings, on_a_space

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


def tables_to_serve(host: str | None, settings: Settings) -> SavedTables | None:
    """Returns the saved tables, or None if people on other machines could reach a board that listens on this host."""
    is_shared = os.environ.get("GRADIO_SHARE", "").lower() == "true"
    is_local = _is_this_machine(host or os.environ.get("GRADIO_SERVER_NAME") or "127.0.0.1") and not is_shared
    is_wanted = is_local if settings.own_tables is None else settings.own_tables
    return SavedTables.beside_store(settings) if is_wanted and not on_a_space() else None


def check_request_is_local(headers: Mapping[str, str], settings: Settings) -> None:
    """Raises BoardError for a request that came through a proxy or a tunnel, unless the operator has allowed that."""
    try:
        host = urlsplit(f"//{headers.get('host', '')}").hostname or ""
    except ValueError:
        host = ""
    if not settings.own_tables and (not _is_this_machine(host) or any(name in headers for name in _PROXY_HEADERS)):
        raise BoardError("Tables can be managed only from the machine that the board runs on, at 127.0.0.1.")


def _is_this_machine(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
