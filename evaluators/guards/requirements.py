"""The libraries that a guard needs to be loaded and served, which are far fewer than the board's."""

from importlib import metadata

from evaluators.detectors.spec import DetectorSpec

_FOR_LOADING = (
    *("numpy", "pydantic", "safetensors", "httpx2", "tenacity", "platformdirs", "pyyaml", "webencodings", "jmespath"),
    *("regex", "rapidfuzz"),
)
_FOR_SERVING = ("typer", "starlette", "uvicorn", "prometheus-client")
_FOR_HARDENING = ("confusable-homoglyphs", "pyspellchecker")


def requirements_of(spec: DetectorSpec) -> str:
    """Returns a requirements.txt that pins the versions installed here, with which the guard has just been checked."""
    names = {*_FOR_LOADING, *_FOR_SERVING, *spec.packages, *(_FOR_HARDENING if spec.harden else ())}
    # A local part, as in torch's +cpu, names a build that PyPI does not have.
    return "".join(f"{name}=={metadata.version(name).partition('+')[0]}\n" for name in sorted(names))
