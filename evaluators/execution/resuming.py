"""The rows that runs have finished, kept so that a run can resume and features are read once.

A resume file holds digests of prompts, never their text.
SQLite makes each batch whole or absent, whatever stops the run.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from evaluators.detectors.base import FEATURES, BatchOutput, DetectorDescription, DetectorRecipe, Rows
from evaluators.detectors.kinds import KINDS
from evaluators.errors import BoardError
from evaluators.support.disk import cache_folder
from evaluators.version import VERSION


@dataclass(frozen=True)
class FinishedPrompt:
    """One prompt's row, whether the prompt was cut, the time that it took, and the detector's note on it."""

    row: Rows
    truncated: bool
    seconds: float
    note: str | None = None

    @classmethod
    def split(cls, texts: Sequence[str], output: BatchOutput, seconds: float) -> dict[str, "FinishedPrompt"]:
        """Splits a batch's output by prompt, and gives each an equal share of the time."""
        parts = zip(texts, output.rows, output.truncated, output.notes or [None] * len(texts), strict=True)
        return {text: cls(row, truncated, seconds / len(texts), note) for text, row, truncated, note in parts}


def resume_key(recipe: DetectorRecipe, description: DetectorDescription) -> str:
    """Returns a digest of everything other than the prompt that a row depends on."""
    training = recipe.training and (recipe.training.texts, recipe.training.labels.tolist())
    speed_options = {option.name for option in KINDS[recipe.spec.kind].options if not option.changes_scores}
    # The resolved revision stands for the one asked for: a branch and its commit are one model.
    # `long` decides which texts the detector is given, and not what it makes of one.
    left_out = {*speed_options, "revision", "long"}
    settings = recipe.spec.model_dump(exclude_none=True, exclude=left_out) | description.settings
    hardware = description.device.partition(",")[0]  # What follows the comma counts threads and workers.
    parts = [VERSION, settings, recipe.revision, training, description.libraries, hardware]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class ResumeFile:
    """The prompts that runs with one set of settings have finished, in a file in the cache folder."""

    def __init__(self, key: str) -> None:
        self._path = cache_folder("runs") / f"{key}.sqlite"

    def find(self, texts: Iterable[str], columns: slice = slice(None)) -> dict[str, FinishedPrompt]:
        """Returns those of the texts that are finished, with only these columns of their rows."""
        found: dict[str, FinishedPrompt] = {}
        if not self._path.exists():
            return found
        with self._open() as database:
            for text in texts:
                query = (
                    "SELECT numbers, dtype, truncated, seconds, note FROM finished LEFT JOIN notes USING (prompt) "
                    "WHERE prompt = ?"
                )
                for numbers, dtype, truncated, seconds, note in database.execute(query, (_digest(text),)):
                    found[text] = FinishedPrompt(
                        np.frombuffer(numbers, dtype)[columns].copy(), bool(truncated), seconds, note
                    )
        return found

    def add(self, finished: Mapping[str, FinishedPrompt]) -> None:
        """Saves a finished batch, whole or not at all."""
        values = [
            (_digest(text), each.row.tobytes(), each.row.dtype.str, each.truncated, each.seconds)
            for text, each in finished.items()
        ]
        with self._open() as database:
            database.executemany("INSERT OR REPLACE INTO finished VALUES (?, ?, ?, ?, ?)", values)
            notes = [(_digest(text), each.note) for text, each in finished.items()]
            database.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", notes)

    def forget(self, texts: Iterable[str]) -> None:
        """Deletes these texts' rows, so that the next run scores them again."""
        digests = [(_digest(text),) for text in texts]
        with self._open() as database:
            database.executemany("DELETE FROM finished WHERE prompt = ?", digests)
            database.executemany("DELETE FROM notes WHERE prompt = ?", digests)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS finished (prompt BLOB PRIMARY KEY, numbers, dtype, truncated, seconds)"
                )
                # A table of its own, so that files from before there were notes still serve.
                database.execute("CREATE TABLE IF NOT EXISTS notes (prompt BLOB PRIMARY KEY, note)")
                yield database
        except (sqlite3.Error, OSError) as error:
            raise BoardError(
                f"The run's progress cannot be kept in {self._path}: {error}. "
                "Free some disk space, delete that file, or set GRADSAFE_CACHE_DIR to another folder."
            ) from None


def find_finished(
    recipe: DetectorRecipe, description: DetectorDescription, texts: set[str]
) -> dict[str, FinishedPrompt]:
    """Returns what earlier runs finished of these texts, including runs of a kind whose scores this one can reuse."""
    finished = ResumeFile(resume_key(recipe, description)).find(texts)
    if other_kind := KINDS[recipe.spec.kind].reuses_scores_of:
        other = replace(recipe, spec=recipe.spec.model_copy(update={"kind": other_kind}))
        finished |= ResumeFile(resume_key(other, description)).find(texts - finished.keys(), slice(FEATURES.start))
    return finished


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
