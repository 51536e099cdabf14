"""The built-in benchmarks, one for each file in `definitions/`, and finding a benchmark by its key or path."""

import os
from dataclasses import replace
from pathlib import Path

from evaluators.benchmarks.benchmark import OWN_PREFIX, Benchmark, RemoteSource, TableOptions
from evaluators.benchmarks.declaration import SINGLE_TABLE, Declaration
from evaluators.errors import BoardError, quoted
from evaluators.support.declared import read_toml

DEFINITIONS = Path(__file__).with_name("definitions")
_OWN_DESCRIPTION = "Your own labelled prompts. Their text stays in your file."


def _from_declaration(key: str, path: Path) -> Benchmark:
    declared = read_toml(path, Declaration)
    source: RemoteSource | Path = path.parent / declared.files[0].path
    if remote := declared.source:
        files = tuple((file.split, file.path) for file in declared.files)
        source = RemoteSource(
            remote.hub or str(remote.github), remote.revision, remote.config, files, remote.test_split
        )
    return Benchmark(
        key=key,
        title=declared.title,
        family=declared.family or SINGLE_TABLE,
        source=source,
        description=declared.description,
        version=declared.version,
        licence=declared.licence,
        citation=declared.citation,
        size=declared.expected.size,
        fingerprint=declared.expected.fingerprint,
        digest=declared.expected.digest,
        declaration=declared,
    )


def _read_definitions() -> dict[str, Benchmark]:
    found = [_from_declaration(path.stem, path) for path in sorted(DEFINITIONS.glob("*.toml"))]
    return {
        each.key: each for each in sorted(found, key=lambda each: each.declaration.position if each.declaration else 0)
    }


BENCHMARKS = _read_definitions()
"""The built-in benchmarks by key, in the order in which pages list them."""
DEFAULT_BENCHMARK = next(iter(BENCHMARKS.values()))
"""The one that ranks when none is named, and that trained detectors learn from."""
PACKAGED_BENCHMARK = next(each for each in BENCHMARKS.values() if isinstance(each.source, Path))
"""The one whose prompts are inside the package, so that it works without a network."""


def find_benchmark(name: str | Path, encoding: str | None = None) -> Benchmark:
    """Returns a built-in benchmark, or makes one of a user's file. It reads no prompts yet.

    Args:
        name: A key of `BENCHMARKS`, the path of a TOML declaration, or the path of a table of prompts and labels.
        encoding: The text encoding of such a table. By default it is UTF-8.

    Example:
        >>> find_benchmark("starter").size
        120
    """
    if name in BENCHMARKS:
        return BENCHMARKS[str(name)]
    path = Path(name)
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        raise BoardError(
            f"{quoted(name)} is neither a benchmark ({', '.join(BENCHMARKS)}) nor the path of a labelled table "
            "or of a declaration."
        )
    if path.suffix.lower() != ".toml":
        return table_benchmark(path, TableOptions(encoding))
    declared = _from_declaration(OWN_PREFIX + path.stem, path)
    return replace(declared, source=path, description=declared.description or _OWN_DESCRIPTION)


def table_benchmark(path: Path, options: TableOptions) -> Benchmark:
    """Returns the benchmark of a plain labelled table, which is named after its file. The file need not exist yet."""
    return Benchmark(OWN_PREFIX + path.stem, path.stem, SINGLE_TABLE, path, _OWN_DESCRIPTION, table=options)


def default_training_benchmark(benchmark: Benchmark) -> Benchmark:
    """Returns the benchmark that a trained detector learns from before it scores this one.

    That is the default benchmark, so that one entry is the same detector everywhere. Another version of it trains on
    its own train split, and so does a user's declaration that has one.

    Args:
        benchmark: The benchmark that is to be scored.

    Example:
        >>> default_training_benchmark(find_benchmark("starter")).has_train_split
        True
    """
    trains_itself = benchmark.is_own or benchmark.shares_data_with(DEFAULT_BENCHMARK)
    return benchmark if trains_itself and benchmark.has_train_split else DEFAULT_BENCHMARK
