"""Building a detector, and feeding it batches in this process."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Protocol

from evaluators.detectors.base import BatchOutput, Detector, DetectorDescription, DetectorRecipe, Windows
from evaluators.detectors.kinds import KINDS
from evaluators.errors import BoardError

Batch = Sequence[str]
Outcome = BatchOutput | BoardError


class Workers(Protocol):
    """Where batches are scored: in this process, or on a cluster."""

    def describe(self) -> DetectorDescription:
        """Returns what the detector reports about itself."""

    def lengths(self, texts: Sequence[str]) -> list[int]:
        """Returns how much of a batch's budget each prompt takes."""

    def windows(self, texts: Sequence[str]) -> list[Windows]:
        """Returns the windows in which the detector can read each prompt."""

    def read(self, batches: Sequence[Batch]) -> Iterator[tuple[Batch, Outcome]]:
        """Yields each batch with its outcome, in the order in which they finish. The caller stops at an error."""

    def close(self) -> None:
        """Releases the detector."""


def build_detector(recipe: DetectorRecipe) -> Detector:
    """Builds the detector of the recipe's kind, and explains a lack of memory."""
    with _explained_lack_of_memory():
        return KINDS[recipe.spec.kind].build(recipe)


def score_batch(detector: Detector, batch: Batch) -> Outcome:
    """Scores a batch. An error is returned and not raised, so that it can travel from a thread or another machine."""
    try:
        with _explained_lack_of_memory():
            return detector.read(batch)
    except BoardError as error:
        return error


class LocalWorkers:
    """Scores batches in this process, in several threads if the detector asks for that."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.describe, self.lengths, self.close = detector.describe, detector.lengths, detector.close

    def windows(self, texts: Sequence[str]) -> list[Windows]:
        """Returns the windows in which the detector can read each prompt."""
        return [self.detector.windows(text) for text in texts]

    def read(self, batches: Sequence[Batch]) -> Iterator[tuple[Batch, Outcome]]:
        """Yields each batch with its outcome, in the order in which they finish."""
        if self.detector.concurrency > 1:
            return self._read_in_threads(batches)
        return ((batch, score_batch(self.detector, batch)) for batch in batches)

    def _read_in_threads(self, batches: Sequence[Batch]) -> Iterator[tuple[Batch, Outcome]]:
        pool = ThreadPoolExecutor(self.detector.concurrency)
        failures: list[tuple[Batch, Outcome]] = []

        def attempt(batch: Batch) -> Outcome | None:
            outcome = None if failures else score_batch(self.detector, batch)
            if isinstance(outcome, BoardError):
                failures.append((batch, outcome))
            return outcome

        try:
            pending = {pool.submit(attempt, batch): batch for batch in batches}
            # After a failure no request starts, but those under way have been paid for, so their answers are kept.
            for future in as_completed(pending):
                if isinstance(outcome := future.result(), BatchOutput):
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
