"""Whether a host's name means this machine and no other."""

import re
from collections.abc import Sequence
from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def names_this_machine(host_headers: Sequence[str]) -> bool:
    """Any site can point its own name at 127.0.0.1. Its pages' requests then differ only in their Host header."""
    host = re.fullmatch(r"(.+?)(:\d+)?", ",".join(host_headers))
    return host is not None and is_loopback(host[1])
