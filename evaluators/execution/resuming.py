"""The rows that runs have finished, kept so that a run can resume and features are read once.

A resume file holds digests of prompts, never their text.
Each window is saved as if it were a prompt, so runs that read long prompts in different ways share what they can.
SQLite makes each batch whole or absent, whatever stops the run.
"""

import hashlib
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import FEATURES, DetectorDescription, Scored
from evaluators.detectors.identity import Identity
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError
from evaluators.support.disk import cache_folder
from evaluators.version import VERSION


def resume_key(spec: DetectorSpec, description: DetectorDescription, training: PromptSet | None = None) -> str:
    """Returns a digest of everything other than the text that a row depends on. The spec must be pinned."""
    # `long` and `harden` decide which texts the detector is given, and not what it makes of one.
    identity = Identity.of_run(spec.settings() | description.settings | {"long": None, "harden": None})
    hardware = description.device.partition(",")[0]  # What follows the comma counts threads and workers.
    # A record names its weights by this key, so it takes the hashes that confirm no guess at private prompts.
    learned_from = None if training is None else (training.texts_sha256, training.fingerprint)
    # A variable in a request may choose the model. A bearer's key does not, and may be renewed in the middle of a run.
    variables = [os.environ.get(name) for name in re.findall(r"(?<!Bearer )\$\{(\w+)\}", str(spec.settings()))]
    return identity.key(VERSION, description.settings, description.libraries, hardware, learned_from, *variables)


class ResumeFile:
    def __init__(self, key: str) -> None:
        self._path = cache_folder("runs") / f"{key}.sqlite"

    def find(self, texts: Iterable[str], columns: slice = slice(None)) -> dict[str, Scored]:
        """Returns those of the texts that are finished, with only these columns of their rows."""
        found: dict[str, Scored] = {}
        if not self._path.exists():
            return found
        with self._open() as database:
            for text in texts:
                query = "SELECT numbers, dtype, truncated, seconds, note FROM finished WHERE prompt = ?"
                for numbers, dtype, truncated, seconds, note in database.execute(query, (_digest(text),)):
                    found[text] = Scored(np.frombuffer(numbers, dtype)[columns].copy(), bool(truncated), seconds, note)
        return found

    def add(self, finished: Mapping[str, Scored]) -> None:
        """Saves a finished batch, whole or not at all."""
        values = [
            (_digest(text), each.row.tobytes(), each.row.dtype.str, each.truncated, each.seconds, each.note)
            for text, each in finished.items()
        ]
        with self._open() as database:
            database.executemany("INSERT OR REPLACE INTO finished VALUES (?, ?, ?, ?, ?, ?)", values)

    def forget(self, texts: Iterable[str]) -> None:
        digests = [(_digest(text),) for text in texts]
        with self._open() as database:
            database.executemany("DELETE FROM finished WHERE prompt = ?", digests)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                columns = "prompt BLOB PRIMARY KEY, numbers, dtype, truncated, seconds, note"
                database.execute(f"CREATE TABLE IF NOT EXISTS finished ({columns})")
                yield database
        except (sqlite3.Error, OSError) as error:
            raise BoardError(
                f"The run's progress cannot be kept in {self._path}: {error}. "
                "Free some disk space, delete that file, or set GRADSAFE_CACHE_DIR to another folder."
            ) from None


def find_finished(
    spec: DetectorSpec, description: DetectorDescription, training: PromptSet | None, texts: set[str]
) -> dict[str, Scored]:
    """Returns what earlier runs finished of these texts, including runs of a kind whose scores this one can reuse."""
    finished = ResumeFile(resume_key(spec, description, training)).find(texts)
    if spec.reuses_scores_of:
        other = ResumeFile(resume_key(spec.model_copy(update={"kind": spec.reuses_scores_of}), description, training))
        finished |= other.find(texts - finished.keys(), slice(FEATURES.start))
    return finished


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
