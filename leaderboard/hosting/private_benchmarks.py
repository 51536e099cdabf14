"""Private benchmarks on a served board: the files that it must never send, and the declarations on a Space.

A Space's repo is public, so the declarations travel in a secret.
"""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from evaluators.benchmarks import Benchmark, find_benchmark
from evaluators.errors import BoardError
from evaluators.support.disk import cache_folder, write_atomically
from submissions.records.files import private_folder

DECLARATIONS_SECRET = "GRADSAFE_BENCHMARKS_SECRET"
_DECLARATIONS_CACHE = "declarations"


def encode_declarations(benchmarks: Sequence[Benchmark]) -> str:
    """Returns the secret's value: the text of each declaration by its file's name."""
    paths = [Path(str(benchmark.source)) for benchmark in benchmarks]
    return json.dumps({path.name: path.read_text(encoding="utf-8-sig") for path in paths})


def deployed_benchmarks() -> list[Benchmark]:
    """Returns the benchmarks in the Space's secret. Each is saved as a file, which a queued job's process reads."""
    if not os.environ.get(DECLARATIONS_SECRET):
        raise BoardError(f"The secret {DECLARATIONS_SECRET} is not set. Run `gradsafe-board deploy` again.")
    benchmarks = []
    for name, text in json.loads(os.environ[DECLARATIONS_SECRET]).items():
        path = cache_folder(_DECLARATIONS_CACHE) / name
        write_atomically(path, text.encode())
        benchmarks.append(find_benchmark(path))
    return benchmarks


def private_paths(benchmarks: Iterable[Benchmark]) -> list[str]:
    """Returns the files and folders that hold these benchmarks' private prompts, labels and per-prompt scores."""
    private = [each for each in benchmarks if each.is_private]
    paths = [private_folder()]
    if private:
        paths += map(cache_folder, ("datasets", "runs", "unseen", _DECLARATIONS_CACHE))
    for benchmark in private:
        assert benchmark.declaration is not None
        if isinstance(benchmark.source, Path):
            files = (benchmark.source.parent / Path(file.path).expanduser() for file in benchmark.declaration.files)
            paths += [benchmark.source, *files]
        if (source := benchmark.declaration.source) and (mirror := os.environ.get("GRADSAFE_DATA_DIR")):
            paths.append(Path(mirror).expanduser() / str(source.hub or f"github/{source.github}"))
    return [str(path.resolve()) for path in paths]
