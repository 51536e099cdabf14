"""From a name to a benchmark, and from that to its prompts."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from evaluators.benchmarks.benchmark import (
    BENCHMARKS,
    BUILT_IN,
    OPEN_MIX,
    OWN_PREFIX,
    Benchmark,
    TableOptions,
    declared_benchmark,
    table_benchmark,
)
from evaluators.benchmarks.declaration import Split
from evaluators.benchmarks.joining import join_prompts
from evaluators.benchmarks.open_mix import load_open_mix
from evaluators.benchmarks.prompts import PromptSet
from evaluators.benchmarks.sources.declared import read_declared_prompts, select_prompts
from evaluators.benchmarks.sources.hub_dataset import HubAddress, fetch_hub_table
from evaluators.benchmarks.sources.own_table import read_labelled_table
from evaluators.errors import BoardError, quoted


def find_benchmark(name: str | Path, encoding: str | None = None) -> Benchmark:
    """Returns a built-in benchmark, or makes one of a user's file or of a dataset on the Hub, which it downloads.

    Args:
        name: A key of `BENCHMARKS`, the path of a TOML declaration or of a table of prompts and labels, or
            `hf://datasets/OWNER/NAME?split=test`. For `load_training_prompts` it may be `open-mix` too.
        encoding: The text encoding of such a table. By default it is UTF-8.

    Example:
        >>> find_benchmark("starter").size
        120
    """
    if name in BUILT_IN:
        return BUILT_IN[str(name)]
    if str(name).startswith("hf://"):
        return _hub_benchmark(HubAddress.parse(str(name)))
    path = Path(name)
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        raise BoardError(
            f"{quoted(name)} is neither a benchmark ({', '.join(BENCHMARKS)}) nor the path of a labelled table "
            f"or of a declaration. To train on, there is {OPEN_MIX.key} too."
        )
    return declared_benchmark(path) if path.suffix.lower() == ".toml" else table_benchmark(path, TableOptions(encoding))


def _hub_benchmark(asked: HubAddress) -> Benchmark:
    address, path = fetch_hub_table(asked)
    return replace(
        table_benchmark(path, TableOptions()),
        key=OWN_PREFIX + "/".join([address.repo, *address.parts]),
        title=f"{address.repo} ({', '.join(address.parts)})",
        description="A dataset on the Hub, read as a table of your own.",
        version=address.revision,
        address=str(address),
    )


def load_prompts(benchmark: Benchmark, split: Split = "test") -> PromptSet:
    """Returns a benchmark's prompts and labels.

    A dataset is read from the mirror in GRADSAFE_DATA_DIR if that is set, and is otherwise downloaded, once.
    DatasetUnavailableError is raised if it cannot be had.

    Args:
        benchmark: What `find_benchmark` returned.
        split: `test`, or `train` for a benchmark that has such a split.

    Example:
        >>> from evaluators.benchmarks import find_benchmark
        >>> len(load_prompts(find_benchmark("starter")))
        120
    """
    benchmark.check_can_be_tested_on()
    if split != "test" and not (split == "train" and benchmark.has_train_split):
        raise BoardError(f"{benchmark.title} has no {split} split.")
    if benchmark.declaration:
        return read_declared_prompts(benchmark, benchmark.declaration, split)
    if benchmark.source is None:
        raise BoardError(f"{benchmark.title} needs a declaration that says how its files are read.")
    return read_labelled_table(benchmark, benchmark.source)


def load_training_prompts(benchmark: Benchmark, *others: Benchmark) -> PromptSet:
    """Returns the open mix, or the declared rows of a benchmark's train split. Several are joined into one set.

    A benchmark without a train split gives its test prompts, so a detector that is tested on them is cross-validated.
    """
    return join_prompts(_training_prompts(part) for each in (benchmark, *others) for part in each.each_part)


def _training_prompts(benchmark: Benchmark) -> PromptSet:
    if benchmark == OPEN_MIX:
        return load_open_mix()
    if benchmark.declaration is None or not benchmark.has_train_split:
        return load_prompts(benchmark)
    train = load_prompts(benchmark, "train")
    kept = select_prompts(train, benchmark.declaration.training.keep, {})
    return train.take(np.flatnonzero(kept).tolist())


def drift_warning(prompts: PromptSet) -> str | None:
    """Returns a warning if the loaded copy has other ids or labels than its declaration expects."""
    prompts, benchmark = prompts.whole or prompts, prompts.benchmark
    if benchmark.fingerprint in (None, prompts.fingerprint):
        return None
    version = f" {benchmark.version}" if benchmark.version else ""
    sizes = f" ({len(prompts):,} prompts here, {benchmark.size:,} there)" if benchmark.size else ""
    return (
        f"This copy of {benchmark.title} has other ids or labels than the published version{version}{sizes}. "
        "Its figures are not comparable with others."
    )
