"""What `Board.library` offers to programs written against the first release. The board itself uses `Board.datasets`."""

from collections.abc import Sequence
from contextlib import suppress

from evaluators.benchmarks import Benchmark, PromptSet
from evaluators.benchmarks.slices import slice_mask
from evaluators.errors import BoardError
from evaluators.predictions import Predictions
from evaluators.support.arrays import Flags
from leaderboard.board.datasets import DatasetCache
from submissions.records.schema import Result


class Library:
    """Passes each of the first release's calls on to a `DatasetCache`."""

    def __init__(self, datasets: DatasetCache) -> None:
        self._datasets = datasets
        self.benchmarks, self.default = datasets.benchmarks, datasets.default

    def benchmark(self, key: str) -> Benchmark:
        """Returns the benchmark with this key."""
        return self._datasets.benchmark(key)

    def prompts(self, key: str, wait: float = 3.0) -> PromptSet:
        """Returns a benchmark's prompts, or raises BoardError if they have not loaded after that many seconds."""
        return self._datasets.with_patience(wait).prompts(key)

    def loaded(self, key: str) -> PromptSet | None:
        """Returns a benchmark's prompts if they have been loaded."""
        return self._datasets.loaded(key)

    def slices(self, key: str) -> dict[str, Flags]:
        """Returns the mask of each of a benchmark's slices."""
        return self._datasets.slices(key)

    def mask(self, key: str, slice_key: str) -> Flags:
        """Returns which prompts are in a slice."""
        return slice_mask(self._datasets.prompts(key), slice_key)

    def slice_sizes(self, key: str, *, wait: bool = False) -> tuple[tuple[str, tuple[int, int]], ...]:
        """Returns each slice's number of prompts and of unsafe prompts, if the benchmark has been loaded."""
        if (prompts := self.loaded(key)) is None:
            return ()
        masks = self.slices(key).items()
        return tuple((name, (int(mask.sum()), int(prompts.labels[mask].sum()))) for name, mask in masks)

    def carried(self) -> list[tuple[Result, Predictions]]:
        """Returns the results made of the scores that the loaded datasets hold."""
        return [found for key in self.benchmarks if self.loaded(key) and (found := self._datasets.bundled_scores(key))]

    def preload(self, keys: Sequence[str], wait: float, *, with_carried: bool = False) -> None:
        """Starts loading these benchmarks, and waits at most that many seconds for them."""
        for seconds in (0, wait):
            for key in keys:
                with suppress(BoardError):
                    self.prompts(key, seconds)

    def preload_slices(self) -> None:
        """Starts loading every benchmark. Their slices are worked out when they are asked for."""
        self.preload(list(self.benchmarks), 0)
