"""Which exact model a name means, what it takes to download, and what to tell the user when it cannot be had."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import _CACHED_NO_EXIST, HfApi, ModelInfo, hf_hub_download, is_offline_mode, try_to_load_from_cache
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from evaluators.detectors.identity import FOLDER_DIGEST
from evaluators.errors import BoardError, Remedy, quoted
from evaluators.support.hub_token import TOKEN_REFUSED, is_token_refused

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_HOW_TO_GET_ACCESS = "Accept its terms on its Hub page, then sign in with `hf auth login` or set HF_TOKEN."
_SECONDS_TO_ANSWER = 10


def resolve_revision(model: str, revision: str | None) -> str:
    """Returns the commit of a Hub model, or a digest of a folder's files."""
    if Path(model).is_dir():
        digest = _folder_digest(Path(model))
        if revision not in (None, digest):
            raise BoardError(f"--revision is for Hub models, and {quoted(model, 200)} is a folder.")
        return digest
    with explained_download(model):
        # The cache keeps a file in a folder named for its commit. Unlike `model_info`, this also works offline.
        return Path(hf_hub_download(model, "config.json", revision=revision)).parent.name


def what_it_needs(model: str, revision: str | None, *, parameters: int | None, licence: str) -> str | None:
    """Returns a model's size, gating and licence in words, or None if no weights have to be downloaded.

    `parameters` gives an estimate of the size if the Hub does not tell it.
    """
    if Path(model).is_dir():
        return None
    try:
        if _has_cached_weights(model, revision):
            return None
        info = HfApi().model_info(model, revision=revision, files_metadata=True, timeout=_SECONDS_TO_ANSWER)
    except (HfHubHTTPError, httpx2.HTTPError, OfflineModeIsEnabled, ValueError):
        info = None

    if info and (size := _bytes_of_weights(info)):
        download = f"a download of {_size_text(size)}"
    elif parameters:
        download = f"a download of about {_size_text(2 * parameters)}, if each parameter takes two bytes"
    else:
        download = "a download of unknown size"
    terms = f"Its licence is {quoted(licence, 200)}." if licence else "Its licence is not known here: see its Hub page."
    if info is None or info.gated is None:
        access = "The Hub did not say whether it is gated."
    else:
        access = f"It is gated. {_HOW_TO_GET_ACCESS}" if info.gated else "It is not gated."
    return f"{quoted(model, 200)} is {download}. {terms} {access}"


def _has_cached_weights(model: str, revision: str | None) -> bool:
    def cached(file: str) -> Path | None:
        found = try_to_load_from_cache(model, file, revision=revision)
        return Path(found) if isinstance(found, str) else None

    if cached(_WEIGHTS):
        return True
    index = cached(_INDEX)
    shards = set(json.loads(index.read_bytes()).get("weight_map", {}).values()) if index else set()
    return bool(shards) and all(map(cached, shards))


def _bytes_of_weights(info: ModelInfo) -> int:
    """Counts the files that transformers loads. A repo may hold the same weights again in other formats."""
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
    return sizes.get(_WEIGHTS) or sum(size for name, size in sizes.items() if fnmatchcase(name, "model-*.safetensors"))


def _size_text(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def optional_json(model: str, revision: str | None, file: str) -> Any:
    """Returns the content of a model's JSON file, or None if it has no such file."""
    path = Path(model, file)
    if not Path(model).is_dir():
        if try_to_load_from_cache(model, file, revision=revision) is _CACHED_NO_EXIST:  # Known offline too.
            return None
        with explained_download(model):
            try:
                path = Path(hf_hub_download(model, file, revision=revision))
            except RemoteEntryNotFoundError:
                return None
            except LocalEntryNotFoundError as error:
                # A mirror of the Hub answers with a bare 404, which the client takes for an outage.
                cause = error.__cause__
                if is_offline_mode() or (isinstance(cause, HfHubHTTPError) and cause.response.status_code == 404):
                    return None
                raise
    return json.loads(path.read_text(encoding="utf-8")) if path.is_file() else None


@contextmanager
def explained_download(model: str) -> Iterator[None]:
    name = quoted(model, 200)
    try:
        yield
    except GatedRepoError:
        raise BoardError(f"{name} is gated. {_HOW_TO_GET_ACCESS}") from None
    except RevisionNotFoundError:
        raise BoardError(f"{name} has no such revision. Give a branch, tag or commit from its Hub page.") from None
    except (RepositoryNotFoundError, HFValidationError):
        raise BoardError(
            f"{name} is neither a folder nor a model on the Hub. Check the spelling; a private model needs HF_TOKEN."
        ) from None
    except RemoteEntryNotFoundError:
        raise BoardError(f"{name} has no config.json, so it is not a transformers model.") from None
    except (LocalEntryNotFoundError, HfHubHTTPError, httpx2.HTTPError) as error:
        if is_token_refused(error):
            raise BoardError(f"{name} could not be downloaded: {TOKEN_REFUSED}.") from None
        raise BoardError(
            f"{name} could not be downloaded. Check the name, the network and, for a gated model, HF_TOKEN.",
            Remedy("Or give {model} a folder that holds it."),
        ) from None


def _folder_digest(folder: Path) -> str:
    if not (folder / "config.json").is_file():
        raise BoardError(f"{quoted(folder, 200)} has no config.json, so it is not a transformers model.")
    digest = hashlib.sha256()
    for path in model_files(folder):
        with path.open("rb") as file:
            digest.update(path.relative_to(folder).as_posix().encode())
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return f"{FOLDER_DIGEST}{digest.hexdigest()[:16]}"


def model_files(folder: Path) -> list[Path]:
    """Returns the files that make up a model in a folder. A score file, a log, code or a pickle is none of them."""
    suffixes = (".json", ".safetensors", ".model", ".txt", ".jinja")
    return [path for path in sorted(folder.rglob("*")) if path.suffix in suffixes and path.is_file()]
