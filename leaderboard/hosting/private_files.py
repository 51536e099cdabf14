"""The files that a server must never send, whatever else Gradio has been allowed to serve."""

import os
from collections.abc import Iterable
from pathlib import Path

from evaluators.benchmarks import Benchmark
from evaluators.support.disk import cache_folder
from leaderboard.hosting.private_benchmarks import DECLARATIONS_CACHE
from submissions.records.private_scores import private_folder


def private_paths(benchmarks: Iterable[Benchmark]) -> list[str]:
    """Returns the files and folders that hold these benchmarks' private prompts, labels and per-prompt scores."""
    private = [each for each in benchmarks if each.is_private]
    paths = [private_folder()]
    if private:
        paths += map(cache_folder, ("datasets", "runs", "unseen", DECLARATIONS_CACHE))
    for benchmark in private:
        assert benchmark.declaration is not None
        if isinstance(benchmark.source, Path):
            files = (benchmark.source.parent / Path(file.path).expanduser() for file in benchmark.declaration.files)
            paths += [benchmark.source, *files]
        if (source := benchmark.declaration.source) and (mirror := os.environ.get("GRADSAFE_DATA_DIR")):
            paths.append(Path(mirror).expanduser() / str(source.hub or f"github/{source.github}"))
    return [str(path.resolve()) for path in paths]
