"""A cache whose limit is on the size of what it holds, so that large benchmarks cannot fill the memory."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache, cached

Value = TypeVar("Value")
MEGABYTE = 2**20


class SizedCache(Generic[Value]):
    """Remembers values until their sizes add up to `limit`, and then forgets those that were used longest ago.

    Threads may share it. A value that is larger than the limit is kept alone, since it would be the slowest to remake.
    """

    def __init__(self, limit: int, size_of: Callable[[Value], int] = lambda _: 1) -> None:
        self._values: LRUCache[Hashable, Value] = LRUCache(limit, lambda value: min(max(size_of(value), 1), limit))
        self._changed = threading.Condition()
        self._get_or_make = cached(self._values, lambda key, _: key, condition=self._changed)(lambda _, make: make())

    def get(self, key: Hashable) -> Value | None:
        with self._changed:
            return self._values.get(key)

    def keep(self, key: Hashable, value: Value) -> None:
        with self._changed:
            self._values[key] = value

    def get_or_make(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Returns the value, which is made once however many ask at the same time. An error is never remembered."""
        return self._get_or_make(key, make)

    def clear(self) -> None:
        with self._changed:
            self._values.clear()
