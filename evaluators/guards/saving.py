"""Writing a guard's folder. A record holds no weights, so whatever the detector learned is fitted again."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import FEATURES, Detector, DetectorRecipe
from evaluators.detectors.kinds import KINDS
from evaluators.errors import BoardError, first_few, quoted
from evaluators.execution.resuming import ResumeFile, find_finished, resume_key
from evaluators.execution.scoring_loop import Progress, score_missing
from evaluators.execution.workers import LocalWorkers, build_detector
from evaluators.guards.manifest import (
    MANIFEST_FILE,
    MODEL_FOLDER,
    OWN_MODEL,
    REGRESSION_FILE,
    SAVED_FILES,
    Manifest,
    files_in,
    read_manifest,
    sha256_of,
)

_DRAFT = ".guard-draft-"


def save_detector(
    recipe: DetectorRecipe, folder: Path, name: str, threshold: float, progress: Progress | None = None
) -> Manifest:
    """Saves what the detector learns, and any model that is not on the Hub. Returns the manifest, still unwritten."""
    spec, kind = recipe.spec, KINDS[recipe.spec.kind]
    settings = spec.model_dump(mode="json", exclude_none=True, exclude={"device"})
    if kind.loads_model:
        settings["revision"] = recipe.revision
        if Path(spec.model).is_dir():
            _copy_model(Path(spec.model), folder / MODEL_FOLDER)
            settings["model"] = OWN_MODEL
    if spec.references:
        settings["references"] = Path(spec.references).name  # The table itself is not needed once its slices are saved.
    if SAVED_FILES[spec.kind]:
        built_from = recipe if kind.training == "detector" else replace(recipe, training=None)
        with closing(build_detector(built_from)) as detector:
            detector.save(folder)
            if recipe.training is not None and kind.training == "regression":
                _save_regression(detector, built_from, recipe.training, folder, progress)
    files = {file: sha256_of(folder / file) for file in sorted(files_in(folder))}
    return Manifest(name=name, threshold=threshold, detector=settings, files=files)


def _copy_model(source: Path, target: Path) -> None:
    from evaluators.detectors.models.hub import model_files

    for path in model_files(source):
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def _save_regression(
    detector: Detector, recipe: DetectorRecipe, training: PromptSet, folder: Path, progress: Progress | None
) -> None:
    """Fits the regression as a run does, on the features that the run left in the cache if they are still there."""
    from evaluators.detectors.regression import FittedRegression

    description = detector.describe()
    finished = find_finished(recipe, description, set(training.texts))
    resume_file = ResumeFile(resume_key(recipe, description))
    score_missing(LocalWorkers(detector), description, [training], finished, resume_file, progress)
    features = np.stack([finished[text].row[FEATURES] for text in training.texts])
    (folder / REGRESSION_FILE).write_text(FittedRegression(features, training.labels).weights().model_dump_json())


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
        raise BoardError(f"{quoted(out, 200)} is a file, and a guard is a folder. Give --out a new or empty folder.")
    present, of_guard = {name for name in files_in(out) if not name.startswith(_DRAFT)}, set[str]()
    with suppress(BoardError):
        of_guard = {MANIFEST_FILE, *read_manifest(out).files}
    if others := sorted(present - of_guard):
        raise BoardError(
            f"{quoted(out, 200)} holds files that are no part of a guard: {first_few(others, 3)}. Nothing was written. "
            "Give --out a new or empty folder."
        )
    return present
