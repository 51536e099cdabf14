"""Finds a repository's file in the user's mirror or in the cache, or else downloads it from the Hub or GitHub."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from evaluators.benchmarks.benchmark import Benchmark
from evaluators.benchmarks.declaration import DataFile, Source
from evaluators.errors import BoardError
from evaluators.support.disk import cache_folder, sha256_of, write_atomically
from evaluators.support.hub_token import TOKEN_REFUSED, is_token_refused

GITHUB_FILES = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 30
_ANOTHER_FILE = "the file that was downloaded has another SHA-256 than declared"
_Content = TypeVar("_Content")


class DatasetUnavailableError(BoardError):
    """Raised when a benchmark's file cannot be had. The message names the file and says how to supply it."""


def read_published_file(title: str, source: Source, file: DataFile, read: Callable[[Path], _Content]) -> _Content:
    """Returns what `read` makes of a repository's file, or raises DatasetUnavailableError."""
    path = None
    try:
        path = _local_copy(source, file)
        return read(path)
    except BoardError as error:
        cause = f"the copy here cannot be used ({error.cause.removesuffix('.')})" if path else error.cause
    access = f" It is gated: accept its terms at {source.link}, then sign in with `hf auth login` or set HF_TOKEN."
    raise DatasetUnavailableError(
        f"{title} is not available: {cause}.{access if source.gated else ''} To supply it yourself, download it from "
        f"{source.link}, save it as {_mirror_path(source, file)} under a folder of your choice, and set "
        "GRADSAFE_DATA_DIR to that folder."
    )


def may_need_download(benchmark: Benchmark) -> bool:
    """Returns whether a benchmark's files come over the network, unless they are in the cache already."""
    return bool(benchmark.declaration and benchmark.declaration.source and not os.environ.get("GRADSAFE_DATA_DIR"))


def _local_copy(source: Source, file: DataFile) -> Path:
    """Returns the file's path in GRADSAFE_DATA_DIR if that is set, and otherwise in the cache, downloading it first."""
    if mirror := os.environ.get("GRADSAFE_DATA_DIR"):
        path = Path(mirror).expanduser() / _mirror_path(source, file)
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
            raise BoardError("the folder in GRADSAFE_DATA_DIR does not hold it")
        return path
    return _from_the_hub(source.hub, source.revision, file) if source.hub else _from_github(source, file)


def _mirror_path(source: Source, file: DataFile) -> str:
    return f"{source.hub or f'github/{source.github}'}/{file.path}"


def _from_the_hub(repo: str, revision: str | None, file: DataFile) -> Path:
    from huggingface_hub import hf_hub_download, hf_hub_url, try_to_load_from_cache

    # A board's prompts must not change under it. So a branch's file has a cache of its own, in which no download of
    # another file can move the branch on.
    cache = cache_folder("datasets") / ("" if revision else hashlib.sha256(file.path.encode()).hexdigest()[:16])
    with _in_our_words("the Hub"):
        found = try_to_load_from_cache(repo, file.path, cache, revision, repo_type="dataset")
        if isinstance(found, str):
            return Path(found)
        token = _token_for(hf_hub_url(repo, file.path, repo_type="dataset", revision=revision))
        path = Path(
            hf_hub_download(repo, file.path, repo_type="dataset", revision=revision, cache_dir=cache, token=token)
        )
        if file.sha256 and file.sha256 != sha256_of(path):
            for each in (path.resolve(), path):  # The cache's file is a link to its content.
                each.unlink(missing_ok=True)
            raise BoardError(_ANOTHER_FILE)
    return path


def _token_for(url: str) -> bool | None:
    """Returns False if the token is dead and the file is public, and otherwise None for the usual token.

    Without a network this fails at once, where the download would try again for half a minute.
    """
    from huggingface_hub import get_hf_file_metadata
    from huggingface_hub.errors import HfHubHTTPError

    try:
        get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS)
    except HfHubHTTPError as error:
        if not is_token_refused(error):
            raise
        with suppress(HfHubHTTPError):
            get_hf_file_metadata(url, token=False, timeout=_TIMEOUT_SECONDS)
            return False
        raise BoardError(TOKEN_REFUSED) from None
    return None


def _from_github(source: Source, file: DataFile) -> Path:
    from huggingface_hub import get_session, hf_raise_for_status

    path = cache_folder("datasets") / (source.revision or "main") / _mirror_path(source, file)
    if path.exists():
        return path
    url = f"{GITHUB_FILES}/{source.github}/{source.revision or 'HEAD'}/{quote(file.path)}"
    with _in_our_words("GitHub"):
        answer = get_session().get(url, timeout=_TIMEOUT_SECONDS, follow_redirects=True)
        hf_raise_for_status(answer)
        # A proxy's sign-in page comes with status 200, and must not be kept as the dataset.
        if answer.headers.get("Content-Type", "").startswith("text/html"):
            raise BoardError("it could not be downloaded from GitHub (the answer was a web page)")
        if file.sha256 not in (None, hashlib.sha256(answer.content).hexdigest()):
            raise BoardError(_ANOTHER_FILE)
        write_atomically(path, answer.content)
    return path


@contextmanager
def _in_our_words(host: str) -> Iterator[None]:
    """The library's own messages can quote addresses and headers."""
    from httpx2 import HTTPError
    from huggingface_hub.errors import HfHubHTTPError

    try:
        yield
    except HfHubHTTPError as error:
        raise BoardError(f"it could not be downloaded from {host} (HTTP {error.response.status_code})") from None
    except (HTTPError, OSError, ValueError, RuntimeError) as error:  # A Xet transfer fails with the last.
        reason = getattr(error, "strerror", None) or type(error.__cause__ or error).__name__
        raise BoardError(f"it could not be downloaded from {host} ({reason})") from None
