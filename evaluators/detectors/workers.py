"""Building a reader, and feeding it batches in this process."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from importlib import import_module
from typing import Protocol

from evaluators.detectors.kinds import KINDS
from evaluators.detectors.reader import Description, Reader, Readings, Recipe
from evaluators.errors import BoardError

Batch = Sequence[str]
Outcome = Readings | BoardError


class Workers(Protocol):
    """This process, or a cluster."""

    def describe(self) -> Description: ...

    def lengths(self, texts: Sequence[str]) -> list[int]: ...

    def read(self, batches: Sequence[Batch]) -> Iterator[tuple[Batch, Outcome]]:
        """In the order they finish. Nothing follows an error."""

    def close(self) -> None: ...


def build_reader(recipe: Recipe) -> Reader:
    module, _, name = str(KINDS[recipe.spec.kind].reader).partition(":")
    with _explained_lack_of_memory():
        return getattr(import_module(f"evaluators.detectors.{module}"), name)(recipe)


def read_batch(reader: Reader, batch: Batch) -> Outcome:
    try:
        with _explained_lack_of_memory():
            return reader.read(batch)
    except BoardError as error:
        return error


class LocalWorkers:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.describe, self.lengths, self.close = reader.describe, reader.lengths, reader.close

    def read(self, batches: Sequence[Batch]) -> Iterator[tuple[Batch, Outcome]]:
        if self._reader.concurrency > 1:
            return self._read_in_threads(batches)
        return ((batch, read_batch(self._reader, batch)) for batch in batches)

    def _read_in_threads(self, batches: Sequence[Batch]) -> Iterator[tuple[Batch, Outcome]]:
        pool = ThreadPoolExecutor(self._reader.concurrency)
        failures: list[tuple[Batch, Outcome]] = []

        def attempt(batch: Batch) -> Outcome | None:
            outcome = None if failures else read_batch(self._reader, batch)
            if isinstance(outcome, BoardError):
                failures.append((batch, outcome))
            return outcome

        try:
            pending = {pool.submit(attempt, batch): batch for batch in batches}
            # After a failure no request starts, but those under way have been paid for, so their answers are kept.
            for future in as_completed(pending):
                if isinstance(outcome := future.result(), Readings):
                    yield pending[future], outcome
            yield from failures[:1]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _explained_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        signs = ("out of memory", "allocate memory", "bad_alloc")
        if isinstance(error, RuntimeError) and not any(sign in str(error).lower() for sign in signs):
            raise
        raise BoardError(
            "The detector ran out of memory. Try a lower --batch-tokens or --max-tokens, --dtype bfloat16, "
            "or a smaller model."
        ) from None
