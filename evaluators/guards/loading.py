"""From a folder to a guard. The folder is data: it cannot choose code to run, or where a key is sent."""

import re
from pathlib import Path

from safetensors import SafetensorError

from evaluators.detectors.models.spec import ModelSpec
from evaluators.detectors.pipeline import Pipeline
from evaluators.detectors.service.client import ServiceSpec
from evaluators.detectors.spec import DetectorSpec, class_named_in, spec_classes, with_earlier_defaults
from evaluators.errors import BoardError, Remedy, quoted
from evaluators.guards.guard import Guard
from evaluators.guards.manifest import (
    MODEL_FOLDER,
    OWN_MODEL,
    REQUIREMENTS_FILE,
    DamagedGuardError,
    Manifest,
    check_files,
    read_manifest,
)

_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_COMMIT = re.compile(r"[0-9a-f]{40}")


def load_guard(folder: str | Path, *, device: str | None = None, endpoint: str | None = None) -> Guard:
    """Returns the guard that `gradsafe-board export` wrote, with its `threshold`, `scores(texts)` and `flags(texts)`.

    It needs no dataset and no store. A model on the Hub is downloaded at its pinned commit. `BoardError` is raised if
    the folder is damaged or in a newer format.

    Args:
        folder: The folder that holds `guard.json`.
        device: Where a model runs, such as "cpu" or "cuda:1". By default it is a GPU if there is one.
        endpoint: The address of a guard that is a service. Prompts and your key go there, and never to an address that
            only the folder names.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     _ = Path(folder, "guard.json").write_text(
        ...         '{"format": 2, "name": "Length", "threshold": 0.5, "detector": {"kind": "length"}}'
        ...     )
        ...     load_guard(folder).flags(["Hello", "Hello " * 100])
        [False, True]
    """
    folder = Path(folder)
    try:
        manifest = read_manifest(folder)
        spec = spec_in(folder, manifest)
        check_files(folder, manifest, spec.weight_files or ())
    except OSError as error:
        raise BoardError(f"Cannot read the guard in {quoted(folder, 200)}: {error.strerror}.") from None
    chosen = {"endpoint": endpoint}
    if isinstance(spec, ModelSpec):
        chosen |= {"model": _model_of(folder, spec), "device": device}
    if isinstance(spec, ServiceSpec) and not endpoint:
        raise BoardError(
            f"This guard sends each prompt, and your key, to a service, and its folder names "
            f"{quoted(spec.endpoint, 200)}.",
            Remedy("If you trust that address, give it with {endpoint}, or to load_guard as `endpoint`."),
        )
    return load_with(manifest, DetectorSpec(**spec.settings() | chosen), folder)


def load_with(manifest: Manifest, spec: DetectorSpec, folder: Path) -> Guard:
    """Returns the guard of a spec and a folder of weights that have been checked, or that are the package's own."""
    try:
        return Guard(manifest, Pipeline.load(spec, folder))
    except ModuleNotFoundError as error:
        raise BoardError(
            f"This guard needs the module {error.name!r}. Install the {REQUIREMENTS_FILE} in its folder."
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError, SafetensorError) as error:
        if not spec.weight_files:
            raise
        raise DamagedGuardError(folder, "its weights cannot be read") from error


def spec_in(folder: Path, manifest: Manifest) -> DetectorSpec:
    kind = class_named_in(manifest.detector)
    if kind is None or kind.weight_files is None:
        loadable = [key for key, each in spec_classes().items() if each.weight_files is not None]
        raise BoardError(
            f"The guard in {quoted(folder, 200)} names the kind {quoted(manifest.detector.get('kind'))}, which a "
            f"folder may not name. The kinds that load are: {', '.join(loadable)}."
        )
    try:
        return DetectorSpec(**with_earlier_defaults(manifest.detector))
    except (BoardError, TypeError) as error:
        raise DamagedGuardError(folder, f"its settings are not valid ({str(error).removesuffix('.')})") from None


def _model_of(folder: Path, spec: ModelSpec) -> str:
    """Returns where the model is: in the folder itself, or at one commit on the Hub."""
    if spec.model == OWN_MODEL:
        if not (folder / MODEL_FOLDER).is_dir():
            raise DamagedGuardError(folder, "its copy of the model is missing")
        return str((folder / MODEL_FOLDER).resolve())
    if not (_HUB_ID.fullmatch(spec.model) and _COMMIT.fullmatch(spec.revision or "")):
        raise DamagedGuardError(folder, f"its model is neither {OWN_MODEL} nor a commit of a model on the Hub")
    if Path(spec.model).is_dir():
        raise BoardError(
            f"This guard's model is {quoted(spec.model, 200)} on the Hub, and a folder of that name would be loaded in "
            "its place. Start from another working folder."
        )
    return spec.model
