"""What runs have learned, kept on the machine that ran them so that `export` hands over those very weights.

Weights can hold their training prompts word for word, so they never go into a store, which may be public.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from pydantic import BaseModel

from evaluators.benchmarks import Benchmark, PromptSet
from evaluators.benchmarks.joining import parts_of
from evaluators.support.disk import sha256_of

_ABOUT_FILE = "about.json"


class Training(BaseModel):
    """What a guard's notes and evidence say about the prompts that it learned from."""

    title: str
    licence: str
    prompts: int
    digest: str
    part_digests: list[str] = []
    """The digest of each set that was joined into them, or else their own."""
    credits: dict[str, str] = {}
    """Whom to credit, by the title of each set that says so."""

    @classmethod
    def of(cls, prompts: PromptSet) -> Self:
        source = prompts.benchmark
        return cls(
            title=source.title,
            licence=source.licence,
            prompts=len(prompts),
            digest=prompts.digest,
            part_digests=[part.digest for part in parts_of(prompts)],
            credits={each.title: each.citation for each in source.each_part if each.citation},
        )


class About(BaseModel):
    training: Training | None
    training_files: list[str]
    """The user's files that the training prompts came from."""
    files: dict[str, str]
    """The SHA-256 of each file of weights."""


@dataclass(frozen=True)
class KeptWeights:
    """A folder with a folder in it for each set of weights."""

    folder: Path

    @contextmanager
    def keeping(self, name: str, training: PromptSet | None) -> Iterator[Path]:
        """Is `writing`, in a folder that only its owner can read."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.folder / ".gitignore").write_text("*\n")  # The store's folder, beside it, may well lie in a repository.
        with self.writing(name, training) as draft:
            yield draft

    @contextmanager
    def writing(self, name: str, training: PromptSet | None) -> Iterator[Path]:
        """Yields an empty folder, which is kept under this name once the block has filled it."""
        with TemporaryDirectory(dir=self.folder) as draft:
            yield Path(draft)
            about = About(
                training=None if training is None else Training.of(training),
                training_files=[] if training is None else _files_of(training.benchmark),
                files={path.name: sha256_of(path) for path in Path(draft).iterdir()},
            )
            Path(draft, _ABOUT_FILE).write_text(about.model_dump_json(), encoding="utf-8")
            shutil.rmtree(self.folder / name, ignore_errors=True)
            Path(draft).rename(self.folder / name)

    def copy(self, name: str, target: Path) -> About | None:
        """Copies the weights into a folder. Returns None, and copies nothing, if they are not here or not whole."""
        source = self.folder / name
        about = _read_about(source)
        if about is None or not all(
            (source / file).is_file() and sha256_of(source / file) == sha256 for file, sha256 in about.files.items()
        ):
            return None
        for file in about.files:
            shutil.copyfile(source / file, target / file)
        return about

    def remove_learned_from(self, table: Benchmark) -> None:
        for folder in self.folder.glob("*/"):
            if (about := _read_about(folder)) and set(about.training_files) & set(_files_of(table)):
                shutil.rmtree(folder)


PACKAGED_WEIGHTS = KeptWeights(Path(__file__).with_name("packaged_weights"))
"""Fits that the shipped guards need with no dataset at hand, each under its detector's `Identity.key_of_fit`."""


def weights_name(key_of_fit: str, training: PromptSet | None) -> str:
    """Two tables with the same content each get their own weights, since each is named in them and may be removed."""
    files = [] if training is None else _files_of(training.benchmark)
    return hashlib.sha256(json.dumps([key_of_fit, files]).encode()).hexdigest()[:32]


def _files_of(table: Benchmark) -> list[str]:
    return [str(path.resolve()) for path in table.own_files]


def _read_about(folder: Path) -> About | None:
    with suppress(OSError, ValueError):
        return About.model_validate_json((folder / _ABOUT_FILE).read_bytes())
    return None
