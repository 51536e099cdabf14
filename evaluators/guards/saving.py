"""Writing a guard's folder."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evaluators.detectors.models.spec import ModelSpec
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError, Remedy, first_few, quoted
from evaluators.guards.manifest import (
    DOCUMENTS,
    MANIFEST_FILE,
    MODEL_FOLDER,
    OWN_MODEL,
    README_FILE,
    REQUIREMENTS_FILE,
    Manifest,
    files_in,
    read_manifest,
)
from evaluators.guards.requirements import requirements_of
from evaluators.support.disk import sha256_of
from evaluators.tables.table import MAX_FIELD_CHARACTERS

_DRAFT = ".guard-draft-"
_ANOTHER_FOLDER = Remedy("Give {out} a new or empty folder.")


def manifest_for(spec: DetectorSpec, folder: Path, name: str, threshold: float) -> Manifest:
    """Copies a model that is not on the Hub to the weights in `folder`, and returns their manifest, still unwritten."""
    settings = spec.settings()
    settings.pop("device", None)
    settings |= {key: Path(settings[key]).name for key, flag in spec.flags().items() if flag.option.is_path}
    if isinstance(spec, ModelSpec) and Path(spec.model).is_dir():
        _copy_model(Path(spec.model), folder / MODEL_FOLDER)
        settings["model"] = OWN_MODEL
    files = {file: sha256_of(folder / file) for file in sorted(files_in(folder))}
    # No table can hold a longer prompt, so nothing has been measured on one.
    return Manifest(name=name, threshold=threshold, detector=settings, max_characters=MAX_FIELD_CHARACTERS, files=files)


def write_documents(folder: Path, manifest: Manifest, readme: str) -> Manifest:
    """Writes the folder's README and requirements, and returns the manifest that lists them, still unwritten."""
    texts = {README_FILE: readme, REQUIREMENTS_FILE: requirements_of(DetectorSpec(**manifest.detector))}
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    return manifest.model_copy(update={"files": manifest.files | {name: sha256_of(folder / name) for name in texts}})


def _copy_model(source: Path, target: Path) -> None:
    from evaluators.detectors.models.hub import model_files

    for path in model_files(source):
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """Yields an empty folder whose files move to `out` if the block succeeds. Until then an earlier guard stays whole.

    Raises `BoardError` if `out` holds anything but an earlier guard.
    """
    try:
        earlier = _earlier_guard(out)
        is_new = not out.exists()
        out.mkdir(parents=True, exist_ok=True)
        for abandoned in out.glob(f"{_DRAFT}*"):  # An export that was killed leaves its draft.
            shutil.rmtree(abandoned)
        try:
            # Within `out`, since its parent may be on another disk, or closed to writing.
            with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=out) as draft:
                yield Path(draft)
                for path in Path(draft).glob("*.safetensors"):  # The library lets only their owner read them.
                    shutil.copymode(Path(draft, MANIFEST_FILE), path)
                for name in earlier:
                    (out / name).unlink()
                if (out / MODEL_FOLDER).is_dir() and not files_in(out / MODEL_FOLDER):
                    shutil.rmtree(out / MODEL_FOLDER)
                for path in sorted(Path(draft).iterdir(), key=lambda path: path.name == MANIFEST_FILE):
                    path.replace(out / path.name)
        finally:
            if is_new:
                with suppress(OSError):  # It goes only if it is still empty.
                    out.rmdir()
    except OSError as error:
        raise BoardError(f"Cannot write {quoted(out, 200)}: {error.strerror}.") from None


def _earlier_guard(out: Path) -> set[str]:
    """Returns the files of the guard that the folder holds, if any."""
    if out.exists() and not out.is_dir():
        raise BoardError(f"{quoted(out, 200)} is a file, and a guard is a folder.", _ANOTHER_FOLDER)
    present, of_guard = {name for name in files_in(out) if not name.startswith(_DRAFT)}, set[str]()
    with suppress(BoardError):
        listed = read_manifest(out).files
        edited = {name for name in present.intersection(DOCUMENTS) if sha256_of(out / name) != listed.get(name)}
        of_guard = {MANIFEST_FILE, *listed} - edited
    if others := sorted(present - of_guard):
        raise BoardError(
            f"{quoted(out, 200)} holds files that were edited or are no part of a guard: {first_few(others, 3)}. "
            "Nothing was written.",
            _ANOTHER_FOLDER,
        )
    return present
