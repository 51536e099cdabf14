"""Where a result's predictions come from. Those on the Hub are fetched by threads that all requests share.

A request never talks to the Hub itself. So it can stop waiting, and many visitors cause no more fetches than one.
"""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from cachetools import TTLCache

from evaluators.errors import BoardError
from evaluators.predictions import Predictions
from evaluators.support.caching import MEGABYTE, SizedCache
from leaderboard.board.datasets import DatasetCache
from leaderboard.board.waiting import OUTAGES, StillFetchingError, wait_within_limits
from submissions.records.files import ScoresNotHereError, read_private_scores
from submissions.records.schema import Result, name_key
from submissions.scoring.rescoring import RescoredResult
from submissions.stores import Store, StoreError

Item = TypeVar("Item")

BYTES_BESIDES_ARRAYS = 700
_CACHE_BYTES = 256 * MEGABYTE
_FETCHES_AT_ONCE = 8
_BATCH_SIZE = 32
_DAMAGE_REMEMBERED_SECONDS = 60
_UNAVAILABLE = "Submitted entries' scores for single prompts are unavailable"


class PredictionCache:
    """Keeps what was read from stores, up to a limit in bytes. Boards that show parts of one store share it."""

    def __init__(self) -> None:
        self.kept = SizedCache(_CACHE_BYTES, _bytes_of)
        self._fetchers = ThreadPoolExecutor(_FETCHES_AT_ONCE)
        self._under_way: dict[str, Future[Predictions]] = {}
        self._damaged: TTLCache[str, str] = TTLCache(100_000, _DAMAGE_REMEMBERED_SECONDS)
        self._lock = threading.Lock()

    def ask(self, store: Store, result: Result) -> Callable[[], Predictions]:
        """Starts a fetch if one is needed, and returns the function that waits for the predictions."""
        if not store.outlives_a_space:  # It is on this machine's disk.
            return partial(self._read, store, result)
        with self._lock:
            if kept := self.kept.get(result.id):
                return lambda: kept
            if damage := self._damaged.get(result.id):
                raise BoardError(damage)
            if result.id not in self._under_way:
                self._under_way[result.id] = self._fetchers.submit(self._fetch, store, result)
            return partial(_wait_for, self._under_way[result.id])

    def _read(self, store: Store, result: Result) -> Predictions:
        return self.kept.get_or_make(result.id, partial(store.predictions, result))

    def _fetch(self, store: Store, result: Result) -> Predictions:
        try:
            return self._read(store, result)
        except OUTAGES:
            raise
        except BoardError as error:
            with self._lock:
                self._damaged[result.id] = error.cause
            raise
        finally:
            with self._lock:
                del self._under_way[result.id]


class PredictionSource:
    """Hands out one board's predictions. An outage is a StoreError, and a missing or damaged file a BoardError."""

    def __init__(self, datasets: DatasetCache, store: Store, shipped: Store, shipped_ids: Collection[str]) -> None:
        self.cache = PredictionCache()
        self._datasets, self._store, self._shipped, self._shipped_ids = datasets, store, shipped, shipped_ids

    def read(self, result: Result) -> Predictions:
        self._datasets.check_shown(result.benchmark)
        if isinstance(result, RescoredResult):
            return result.predictions
        if result.is_private:
            if not self._datasets.shows_private:  # This board was opened without the declaration.
                raise ScoresNotHereError("A private benchmark's per-prompt scores never leave the server.")
            return read_private_scores(result)
        bundled = self._datasets.bundled_scores(result.benchmark) if self._has_bundled_name(result) else None
        if bundled and bundled[0].id == result.id:
            return bundled[1]
        return self.cache.ask(self._shipped if result.id in self._shipped_ids else self._store, result)()

    def needs_the_store(self, result: Result) -> bool:
        """Returns whether reading a result's predictions now would ask the operator's store for them."""
        is_elsewhere = isinstance(result, RescoredResult) or result.is_private or result.id in self._shipped_ids
        return not (is_elsewhere or self.cache.kept.get(result.id) or self._has_bundled_name(result))

    def fetch(self, results: Iterable[Result]) -> None:
        """Fetches these results' predictions at the same time. It raises an outage, and leaves damage to `read`."""
        if self._store.outlives_a_space:
            asks = [partial(self.cache.ask, self._store, each) for each in results if self.needs_the_store(each)]
            for wait in filter(None, [unless_damaged(ask) for ask in asks]):
                unless_damaged(wait)

    def _has_bundled_name(self, result: Result) -> bool:
        name = self._datasets.bundled_names.get(result.benchmark)
        return name is not None and name_key(name) == name_key(result.entry.name)


def in_batches(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """A request that needs thousands of files asks for a few at a time, which leaves room for the fetches of others."""
    return (items[start : start + _BATCH_SIZE] for start in range(0, len(items), _BATCH_SIZE))


def unless_damaged(work: Callable[[], Item]) -> Item | None:
    """Returns None if `work` finds a result unusable. An outage is raised, so nothing is left out by chance."""
    try:
        return work()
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
        raise type(error)(f"{_UNAVAILABLE} just now. {error.cause}", error.remedy) from None


def _bytes_of(predictions: Predictions) -> int:
    """The ids are not counted, since all results on the same prompts share one copy."""
    arrays = (predictions.scores, predictions.verdicts, predictions.held_out_scores)
    return BYTES_BESIDES_ARRAYS + sum(array.nbytes for array in arrays if array is not None)
