"""Stored predictions: kept in memory up to a limit in bytes, and fetched from the Hub by threads that all share.

A request never talks to the Hub itself. So it can stop waiting, and many visitors cause no more fetches than one.
"""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

from cachetools import TTLCache

from evaluators.errors import BoardError
from evaluators.predictions import Predictions
from evaluators.support.caching import MEGABYTE, SizedCache
from leaderboard.board.waiting import OUTAGES, StillFetchingError, wait_within_limits
from submissions.records.schema import Result
from submissions.stores import Store, StoreError

Item = TypeVar("Item")
Value = TypeVar("Value")

_CACHE_BYTES = 256 * MEGABYTE
_BYTES_BESIDES_ARRAYS = 700
_FETCHES_AT_ONCE = 8
_ITEMS_AT_ONCE = 32  # One call that needs thousands of files then leaves room for the fetches of others.
_DAMAGE_REMEMBERED_SECONDS = 60
_UNAVAILABLE = "Submitted entries' scores for single prompts are unavailable"
_IS_SIDE_BY_SIDE = ContextVar("is_side_by_side", default=False)


class _FetchStarted(Exception):
    """Breaks off one item of `side_by_side`, so that the next item can start its fetch too."""

    def __init__(self, fetch: Future[Predictions]) -> None:
        self.fetch = fetch


class PredictionCache:
    """Hands out the predictions in a board's stores."""

    def __init__(self) -> None:
        self._kept = SizedCache(_CACHE_BYTES, _bytes_of)
        self._fetchers = ThreadPoolExecutor(_FETCHES_AT_ONCE)
        self._under_way: dict[str, Future[Predictions]] = {}
        self._damaged: TTLCache[str, str] = TTLCache(100_000, _DAMAGE_REMEMBERED_SECONDS)
        self._lock = threading.Lock()

    def predictions(self, store: Store, result: Result) -> Predictions:
        """Returns a result's predictions. It raises StoreError in an outage, and BoardError if they are damaged."""
        if not store.outlives_a_space:  # It is on this machine's disk.
            return self._read(store, result)
        with self._lock:
            if kept := self._kept.get(result.id):
                return kept
            if damage := self._damaged.get(result.id):
                raise BoardError(damage)
            if result.id not in self._under_way:
                self._under_way[result.id] = self._fetchers.submit(self._fetch, store, result)
            fetch = self._under_way[result.id]
        if _IS_SIDE_BY_SIDE.get():
            raise _FetchStarted(fetch)
        return _wait_for(fetch)

    def _read(self, store: Store, result: Result) -> Predictions:
        return self._kept.get_or_make(result.id, partial(store.predictions, result))

    def _fetch(self, store: Store, result: Result) -> Predictions:
        try:
            return self._read(store, result)
        except OUTAGES:
            raise
        except BoardError as error:
            with self._lock:
                self._damaged[result.id] = str(error)
            raise
        finally:
            with self._lock:
                del self._under_way[result.id]


def side_by_side(work: Callable[[Item], Value], items: Iterable[Item]) -> list[Value | None]:
    """Returns `work` of each item, with the predictions that they need fetched at the same time.

    An item gives None if its result cannot be used, which `work` says with a BoardError. An outage is raised instead,
    so the list is never partial by chance. `work` starts again after each fetch, so it must have no side effects.
    """
    items = list(items)
    values: list[Value | None] = [None] * len(items)
    for start in range(0, len(items), _ITEMS_AT_ONCE):
        places = list(range(len(items))[start : start + _ITEMS_AT_ONCE])
        while places:
            fetches = {}
            token = _IS_SIDE_BY_SIDE.set(True)
            try:
                for place in places:
                    try:
                        values[place] = _unless_unusable(work, items[place])
                    except _FetchStarted as started:
                        fetches[place] = started.fetch
            finally:
                _IS_SIDE_BY_SIDE.reset(token)
            for fetch in fetches.values():
                _unless_unusable(_wait_for, fetch)
            places = list(fetches)
    return values


def _unless_unusable(work: Callable[[Item], Value], item: Item) -> Value | None:
    try:
        return work(item)
    except OUTAGES:
        raise
    except BoardError:
        return None


def _wait_for(fetch: Future[Predictions]) -> Predictions:
    try:
        return wait_within_limits(fetch.result)
    except TimeoutError:
        raise StillFetchingError(f"{_UNAVAILABLE}, because the Hub has not answered yet. Try again soon.") from None
    except StoreError as error:
        raise type(error)(f"{_UNAVAILABLE} just now. {error}") from None


def _bytes_of(predictions: Predictions) -> int:
    """The ids are not counted, since all results on the same prompts share one copy."""
    arrays = (predictions.scores, predictions.verdicts)
    return _BYTES_BESIDES_ARRAYS + sum(array.nbytes for array in arrays if array is not None)
