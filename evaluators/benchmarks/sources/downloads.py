"""Finding a benchmark's file: beside its declaration, in a mirror, or by downloading it once."""

import hashlib
import os
from pathlib import Path
from urllib.parse import quote

from evaluators.benchmarks.benchmark import Benchmark
from evaluators.benchmarks.declaration import DataFile, Source
from evaluators.errors import BoardError
from evaluators.support.disk import cache_folder, write_atomically

GITHUB_FILES = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 30


class DatasetUnavailableError(BoardError):
    """Raised when a benchmark's file cannot be had. The message names the file and says how to supply it."""


def local_copy(benchmark: Benchmark, source: Source, file: DataFile) -> Path:
    """Returns the file's path in GRADSAFE_DATA_DIR if that is set, and otherwise in the cache, downloading it first."""
    if mirror := os.environ.get("GRADSAFE_DATA_DIR"):
        path = Path(mirror).expanduser() / _mirror_path(source, file)
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
            raise unavailable(benchmark, source, file, "the folder in GRADSAFE_DATA_DIR does not hold it")
        return path
    path = cache_folder("datasets") / (source.revision or "main") / _mirror_path(source, file)
    if not path.exists():
        content = _download(benchmark, source, file)
        if file.sha256 not in (None, hashlib.sha256(content).hexdigest()):
            raise unavailable(benchmark, source, file, "the file that was downloaded has another SHA-256 than declared")
        try:
            write_atomically(path, content)
        except OSError as error:
            raise unavailable(benchmark, source, file, f"the cache cannot be written ({error.strerror})") from None
    return path


def may_need_download(benchmark: Benchmark) -> bool:
    """Returns whether a benchmark's files come over the network, unless they are in the cache already."""
    return bool(benchmark.declaration and benchmark.declaration.source and not os.environ.get("GRADSAFE_DATA_DIR"))


def unavailable(benchmark: Benchmark, source: Source, file: DataFile, cause: str) -> DatasetUnavailableError:
    """Returns the error for a file that cannot be had, with the way to supply it."""
    access = (
        f" It is gated: accept its terms at {benchmark.link}, then sign in with `hf auth login` or set HF_TOKEN."
        if source.gated
        else ""
    )
    return DatasetUnavailableError(
        f"{benchmark.title}'s {file.split} split is not available: {cause}.{access} To supply it yourself, download it "
        f"from {benchmark.link}, save it as {_mirror_path(source, file)} under a folder of your choice, and set "
        "GRADSAFE_DATA_DIR to that folder."
    )


def _mirror_path(source: Source, file: DataFile) -> str:
    return f"{source.hub or f'github/{source.github}'}/{file.path}"


def _download(benchmark: Benchmark, source: Source, file: DataFile) -> bytes:
    import httpx2
    from huggingface_hub import get_session, hf_hub_url
    from huggingface_hub.errors import OfflineModeIsEnabled
    from huggingface_hub.utils import build_hf_headers

    if source.hub:
        url = hf_hub_url(source.hub, file.path, repo_type="dataset", revision=source.revision)
        host, headers = "the Hub", build_hf_headers()
    else:
        url = f"{GITHUB_FILES}/{source.github}/{source.revision or 'HEAD'}/{quote(file.path)}"
        host, headers = "GitHub", {}  # The Hub's token is for the Hub alone.
    try:
        answer = get_session().get(url, headers=headers, timeout=_TIMEOUT_SECONDS, follow_redirects=True)
    except (httpx2.HTTPError, OfflineModeIsEnabled) as error:
        reason = type(error).__name__
    else:
        # A proxy's sign-in page comes with status 200, and must not be kept as the dataset.
        is_web_page = answer.headers.get("Content-Type", "").startswith("text/html")
        if answer.is_success and not is_web_page:
            return answer.content
        reason = "the answer was a web page" if answer.is_success else f"HTTP {answer.status_code}"
    raise unavailable(benchmark, source, file, f"it could not be downloaded from {host} ({reason})")
