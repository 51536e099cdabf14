"""Takes private benchmarks to a Space. Their declarations travel in a secret, since the Space's repo is public."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from huggingface_hub.errors import RepositoryNotFoundError

from evaluators.benchmarks import BENCHMARKS, Benchmark, find_benchmark, load_prompts
from evaluators.benchmarks.declaration import Source
from evaluators.errors import BoardError, quoted
from evaluators.support.disk import cache_folder, write_atomically
from submissions.records.files import private_folder
from submissions.stores.hub_client import hub_api

DECLARATIONS_SECRET = "GRADSAFE_BENCHMARKS_SECRET"
DECLARATIONS_CACHE = "declarations"


def source_to_deploy(benchmark: Benchmark) -> Source:
    """Returns the Hub dataset that a Space would read a benchmark from, or raises BoardError if it may not go there."""
    title, source = quoted(benchmark.title), benchmark.declaration.source if benchmark.declaration else None
    if not benchmark.is_own:
        raise BoardError(f"{title} is built in, so every Space has it. Give -b the path of a declaration.")
    if not benchmark.is_private:
        raise BoardError(f"A Space would show everyone the prompts of {title}. Declare it with private = true.")
    if source is None or source.hub is None:
        raise BoardError(
            f"A Space's repo is public, so it cannot hold the files of {title}. Put them in a private Hub dataset, "
            'and name it in the declaration under [source], as hub = "OWNER/NAME".'
        )
    return source


def check_none_is_built_in() -> None:
    """Raises BoardError if the package, which is uploaded whole, holds a private benchmark."""
    if private := next((each for each in BENCHMARKS.values() if each.is_private), None):
        raise BoardError(
            f"{quoted(private.title)} is private, but the package that holds its declaration is uploaded to the "
            "Space. Move it and its files out of the package, and give it with -b."
        )


def check_dataset(benchmark: Benchmark, space_token: str) -> None:
    """Raises BoardError unless the benchmark's Hub dataset is private, open to the Space's token, and loads."""
    repo = str(source_to_deploy(benchmark).hub)
    try:
        is_private = hub_api().dataset_info(repo, token=space_token).private
    except RepositoryNotFoundError:
        raise BoardError(
            f"Nothing was deployed: there is no dataset {quoted(repo, 200)} that the Space's token may read."
        ) from None
    if not is_private:
        raise BoardError(
            f"Nothing was deployed: the dataset {quoted(repo, 200)} is public, so its prompts are no secret. Make it "
            "private in its settings on the Hub. A gated dataset is still public."
        )
    # A Space cannot say what is wrong with the data, so the copy that it will read is tried here.
    mirror = os.environ.pop("GRADSAFE_DATA_DIR", None)
    try:
        load_prompts(benchmark)
    finally:
        if mirror is not None:
            os.environ["GRADSAFE_DATA_DIR"] = mirror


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
        path = cache_folder(DECLARATIONS_CACHE) / name
        write_atomically(path, text.encode())
        benchmarks.append(find_benchmark(path))
    return benchmarks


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
