"""How much the Try tab takes from each visitor, and from all of them together."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from ipaddress import IPv6Address, ip_address, ip_network

from cachetools import TTLCache

from evaluators.errors import BoardError

MOST_CHARACTERS = 5000
MOST_TO_DISGUISE = 2000  # A disguise takes up to five times as long to score.
PROMPTS_A_MINUTE = 30
MOST_WAITING = 8
_VISITORS_REMEMBERED = 10_000


class Turns:
    """Each visitor has one prompt under way at most, so that nobody can fill the queue."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._starts = TTLCache[str, list[float]](_VISITORS_REMEMBERED, 60, clock)
        self._under_way: set[str] = set()

    @contextmanager
    def taking_one(self, visitor: str) -> Iterator[None]:
        """Raises `BoardError` at once if a limit is reached. A prompt that is refused does not count."""
        with self._lock:
            now = self._clock()
            recent = [start for start in self._starts.get(visitor, ()) if start > now - 60]
            if len(recent) >= PROMPTS_A_MINUTE:
                raise BoardError(f"You may try {PROMPTS_A_MINUTE} prompts a minute. Wait a little, and try again.")
            if visitor in self._under_way:
                raise BoardError("A prompt from your address is still being scored. Try again in a moment.")
            if len(self._under_way) >= MOST_WAITING:
                raise BoardError("The guards are busy with other visitors' prompts. Try again in a moment.")
            self._starts[visitor] = [*recent, now]
            self._under_way.add(visitor)
        try:
            yield
        finally:
            self._under_way.discard(visitor)


def visitor_at(peer: str, forwarded_for: Sequence[str]) -> str:
    """Returns the address that limits go by: the last public one on the request's way, or else its first.

    Proxies have private addresses, and add to the end of X-Forwarded-For. What comes before, a visitor can make up.
    """
    way = [each.strip() for header in forwarded_for for each in header.split(",")] + [peer]
    for hop in reversed(way):
        with suppress(ValueError):
            address = ip_address(hop)
            address = (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
            if address.is_global:  # One household has a whole network of IPv6 addresses.
                return str(address if address.version == 4 else ip_network((address, 64), strict=False))
    return way[0]
