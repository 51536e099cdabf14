"""The rows that runs have finished, kept so that a run can resume and features are read once.

A journal holds digests of prompts, never their text. SQLite makes each batch whole or absent, whatever stops the run.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np

from evaluators.detectors.reader import Description, Readings, Recipe, Rows
from evaluators.disk import cache_folder
from evaluators.errors import BoardError
from evaluators.version import VERSION

# These change how fast rows come, not what they are. A run that lacked memory resumes with smaller batches.
_PACE_OPTIONS = {"batch_tokens", "concurrency", "timeout", "device"}


@dataclass(frozen=True)
class Finished:
    row: Rows
    truncated: bool
    seconds: float

    @classmethod
    def split(cls, texts: Sequence[str], readings: Readings, seconds: float) -> dict[str, "Finished"]:
        """A batch's prompts, each with an equal share of its time."""
        parts = zip(texts, readings.rows, readings.truncated, strict=True)
        return {text: cls(row, truncated, seconds / len(texts)) for text, row, truncated in parts}


def journal_key(recipe: Recipe, description: Description) -> str:
    """Covers everything but the prompt that a row depends on."""
    training = recipe.training and (recipe.training.texts, recipe.training.labels.tolist())
    # The resolved revision stands for the one asked for: a branch and its commit are one model.
    settings = recipe.spec.model_dump(exclude_none=True, exclude={*_PACE_OPTIONS, "revision"}) | description.settings
    hardware = description.device.partition(",")[0]  # What follows the comma counts threads and workers.
    parts = [VERSION, settings, recipe.revision, training, description.libraries, hardware]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class Journal:
    def __init__(self, key: str) -> None:
        self._path = cache_folder("runs") / f"{key}.sqlite"

    def find(self, texts: Iterable[str], columns: slice = slice(None)) -> dict[str, Finished]:
        found: dict[str, Finished] = {}
        if not self._path.exists():
            return found
        with self._open() as database:
            for text in texts:
                query = "SELECT numbers, dtype, truncated, seconds FROM finished WHERE prompt = ?"
                for numbers, dtype, truncated, seconds in database.execute(query, (_digest(text),)):
                    found[text] = Finished(np.frombuffer(numbers, dtype)[columns].copy(), bool(truncated), seconds)
        return found

    def add(self, finished: Mapping[str, Finished]) -> None:
        values = [
            (_digest(text), each.row.tobytes(), each.row.dtype.str, each.truncated, each.seconds)
            for text, each in finished.items()
        ]
        with self._open() as database:
            database.executemany("INSERT OR REPLACE INTO finished VALUES (?, ?, ?, ?, ?)", values)

    def forget(self, texts: Iterable[str]) -> None:
        with self._open() as database:
            database.executemany("DELETE FROM finished WHERE prompt = ?", [(_digest(text),) for text in texts])

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS finished (prompt BLOB PRIMARY KEY, numbers, dtype, truncated, seconds)"
                )
                yield database
        except (sqlite3.Error, OSError) as error:
            raise BoardError(
                f"The run's progress cannot be kept in {self._path}: {error}. "
                "Free some disk space, delete that file, or set GRADSAFE_CACHE_DIR to another folder."
            ) from None


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
