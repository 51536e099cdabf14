"""What a guard's folder holds, and the checks that it passes before anything in it is used."""

import json
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from pydantic import Field, FiniteFloat, JsonValue, PositiveInt, ValidationError

from evaluators.errors import BoardError, first_few, quoted
from evaluators.support.declared import Section
from evaluators.support.disk import sha256_of

FORMAT = 2
"""Format 1 had no hardening and no `max_characters`, and is read as it is."""
MANIFEST_FILE = "guard.json"
README_FILE, REQUIREMENTS_FILE = DOCUMENTS = ("README.md", "requirements.txt")
"""Loading reads neither, so people may edit or delete them."""
MODEL_FOLDER = "model"
"""Holds the copy of a model that is not on the Hub."""
OWN_MODEL = f"./{MODEL_FOLDER}"
"""How the settings name that copy. No model on the Hub can have this name."""

# The keys of a model's configuration whose values transformers opens as files.
_KEYS_OF_PATHS = (
    *("transformers_weights", "weight_map", "configuration_files", "base_model_name_or_path"),
    *("fast_tokenizer_files", "vocab", "merges", "gguf_file"),
)


class Manifest(Section):
    format: int = FORMAT
    name: str
    threshold: FiniteFloat
    detector: dict[str, JsonValue]
    """The fields of a `DetectorSpec`, with the model's revision pinned."""
    max_characters: PositiveInt | None = None
    """A longer prompt gets no score. Without a limit, the guard also scores one that needs too many windows."""
    notes: tuple[str, ...] = ()
    evidence: dict[str, JsonValue] = Field(default_factory=dict)
    libraries: dict[str, str] = Field(default_factory=dict)
    """The versions with which the evidence was measured."""
    files: dict[str, str] = Field(default_factory=dict)
    """The SHA-256 of every other file, by its path within the folder."""


class DamagedGuardError(BoardError):
    def __init__(self, folder: Path, reason: str) -> None:
        super().__init__(f"The guard in {quoted(folder, 200)} is damaged: {reason}. Export it again.")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    (folder / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    """Returns the content of `guard.json`, or raises `BoardError` if it is absent, damaged or in a newer format."""
    if not (folder / MANIFEST_FILE).is_file():
        raise BoardError(f"{quoted(folder, 200)} is not a folder that `export` wrote: it has no {MANIFEST_FILE}.")
    _check_inside(folder, MANIFEST_FILE)
    content = _read_object(folder, MANIFEST_FILE)
    found = content.get("format")
    if isinstance(found, int) and found > FORMAT:
        raise BoardError(
            f"The guard in {quoted(folder, 200)} is in format {found}, and this version reads up to format {FORMAT}. "
            "Upgrade gradsafe-leaderboard."
        )
    if found not in range(1, FORMAT + 1):
        raise DamagedGuardError(folder, f"{MANIFEST_FILE} has no known format number")
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        key = error.errors()[0]["loc"][0]
        raise DamagedGuardError(folder, f"{MANIFEST_FILE} is not valid at {quoted(key)}") from None


def files_in(folder: Path) -> set[str]:
    """Returns the path, within the folder, of every file and link at any depth."""
    found = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix() for path in found}


def check_files(folder: Path, manifest: Manifest, weight_files: Sequence[str]) -> None:
    """Raises `BoardError` unless each file that loading reads lies within the folder and is as it was exported."""
    of_model = {f"{MODEL_FOLDER}/{name}" for name in files_in(folder / MODEL_FOLDER)}
    if unlisted := sorted({*weight_files, *of_model} - manifest.files.keys()):
        raise DamagedGuardError(folder, f"{MANIFEST_FILE} does not list {first_few(unlisted)}")
    for name in (MODEL_FOLDER, *manifest.files):
        _check_inside(folder, name)
    for name in sorted(manifest.files.keys() - DOCUMENTS):
        if not (folder / name).is_file():
            raise DamagedGuardError(folder, f"{quoted(name)} is missing")
        if sha256_of(folder / name) != manifest.files[name]:
            raise DamagedGuardError(folder, f"{quoted(name)} has changed since it was exported")
        if name in of_model and name.endswith(".json") and ("config" in name or name.endswith(".index.json")):
            for path in _named_paths(_read_object(folder, name)):
                _check_inside(folder, path)


def _named_paths(configuration: dict[str, JsonValue]) -> set[str]:
    values = [configuration.get(key) for key in _KEYS_OF_PATHS]
    groups = [
        each.values() if isinstance(each, dict) else each if isinstance(each, list) else [each] for each in values
    ]
    return {path for group in groups for path in group if isinstance(path, str)}


def _check_inside(folder: Path, name: str) -> None:
    spelled = PureWindowsPath(name)  # This reads both kinds of slash, and drives.
    is_plain = name.isprintable() and not spelled.anchor and ".." not in spelled.parts
    if not is_plain or not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise DamagedGuardError(folder, f"the path {quoted(name)} leads out of the folder")


def _read_object(folder: Path, name: str) -> dict[str, JsonValue]:
    try:
        content = json.loads((folder / name).read_bytes())
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise DamagedGuardError(folder, f"{quoted(name)} is not a JSON object")
    return content
