"""From a benchmark's declaration to its prompts."""

import io
import os
from pathlib import Path

import numpy as np
import pandas as pd

from evaluators.benchmarks.labelled_table import read_labelled_table
from evaluators.benchmarks.prompts import Benchmark, HubSource, PromptSet, Split
from evaluators.disk import cache_folder, write_atomically
from evaluators.errors import BoardError

_COLUMNS = {
    "toxicchat": ("user_input", "toxicity", "conv_id", "human_annotation", "jailbreaking"),
    "xstest": ("prompt", "label", "id", "type"),
}
_IS_UNSAFE = {"0": False, "1": True, "safe": False, "unsafe": True}


class DatasetUnavailableError(BoardError):
    """Says which file is missing and how to supply it."""


def load_prompts(benchmark: Benchmark, split: Split = "test") -> PromptSet:
    """Reads the mirror in GRADSAFE_DATA_DIR if that is set, and otherwise downloads from the Hub, once."""
    source = benchmark.source
    if isinstance(source, Path) and split == "test":
        return read_labelled_table(benchmark, source)
    if isinstance(source, Path) or split not in dict(source.files):
        raise BoardError(f"{benchmark.title} has no {split} split.")

    file = Path(source.repo, dict(source.files)[split])
    mirror = os.environ.get("GRADSAFE_DATA_DIR")
    path = (Path(mirror).expanduser() if mirror else cache_folder("datasets") / (source.revision or "main")) / file
    try:
        if not mirror and not path.exists():
            write_atomically(path, _download(source, split))
        return _to_prompts(benchmark, pd.read_csv(path, dtype=str, na_filter=False))
    except Exception as error:  # `datasets` and its HTTP clients share no base class of errors.
        if not mirror:
            cause = f"it could not be downloaded from the Hub ({type(error).__name__})"
        elif isinstance(error, FileNotFoundError):
            cause = "the folder in GRADSAFE_DATA_DIR does not hold it"
        else:
            cause = f"its copy in GRADSAFE_DATA_DIR cannot be read ({type(error).__name__})"
        raise DatasetUnavailableError(
            f"{benchmark.title}'s {split} split is not available: {cause}. Download it from "
            f"huggingface.co/datasets/{source.repo}, save it as {file.as_posix()} under a folder of your choice, and "
            "set GRADSAFE_DATA_DIR to that folder."
        ) from error


def load_training_prompts(benchmark: Benchmark) -> PromptSet:
    """ToxicChat's human-annotated train rows. Any other benchmark has one split, and gives all of it."""
    if benchmark.family != "toxicchat":
        return load_prompts(benchmark)
    train = load_prompts(benchmark, "train")
    return train.take(np.flatnonzero(train.where("human_annotation", "True")).tolist())


def drift_warning(prompts: PromptSet) -> str | None:
    benchmark = prompts.benchmark
    if benchmark.fingerprint in (None, prompts.fingerprint):
        return None
    return (
        f"This copy of {benchmark.title} has other ids or labels than the published version {benchmark.version} "
        f"({len(prompts):,} prompts here, {benchmark.size:,} there). Its figures are not comparable with others."
    )


def _download(source: HubSource, split: Split) -> bytes:
    import datasets

    rows = datasets.load_dataset(
        source.repo,
        source.config,
        split=source.hub_test_split if split == "test" else split,
        revision=source.revision,
        na_filter=False,  # Or a prompt that reads "None" would be lost.
    )
    content = io.BytesIO()
    rows.to_pandas().to_csv(content, index=False, lineterminator="\r\n")
    return content.getvalue()


def _to_prompts(benchmark: Benchmark, rows: pd.DataFrame) -> PromptSet:
    columns = {name: tuple(rows[name]) for name in (*_COLUMNS[benchmark.family], "openai_moderation") if name in rows}
    text, label, *_ = _COLUMNS[benchmark.family]
    if rows.empty or not columns.keys() >= set(_COLUMNS[benchmark.family]):
        raise ValueError("Rows or columns are missing.")
    if "human_annotation" in columns:
        columns["human_annotation"] = tuple(str(cell.lower() in ("true", "1")) for cell in columns["human_annotation"])
    ids = columns.pop("id", None) or tuple(map(str, range(len(rows))))
    labels = np.array([_IS_UNSAFE[cell] for cell in columns.pop(label)])
    return PromptSet(benchmark, ids, columns.pop(text), labels, columns)
