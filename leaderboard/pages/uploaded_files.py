"""Takes the files that browsers and API clients upload, finds them again, and removes those that are refused."""

import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path

import gradio as gr
from anyio import to_thread
from fastapi import Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from gradio.route_utils import API_PREFIX, upload_fn
from starlette.formparsers import MultiPartException
from starlette.requests import ClientDisconnect
from starlette.routing import Route

from evaluators.benchmarks import Benchmark
from evaluators.benchmarks.prompts import text_hash
from evaluators.errors import BoardError
from evaluators.tables.table import MAX_FILE_BYTES

KEPT_SECONDS = 6 * 3600


class MissingUploadError(BoardError):
    """Raised for a path at which the board has no upload. Whoever still has the file can send it again."""

    def __init__(self) -> None:
        super().__init__("The board does not have this file, or no longer has it. Upload it again.")


def upload_route() -> Route:
    """Returns the route that takes the place of Gradio's own for uploads.

    Gradio's keeps what a failed upload has written, and gives equal files one path, so that none could be removed
    without taking it from someone else. Here each upload has a folder of its own.
    """
    return Route(f"{API_PREFIX}/upload", _receive, methods=["POST"])


def upload_path(path: str) -> Path:
    """Returns an upload's path, though its file may be gone. A caller can send any path, so no other passes."""
    with suppress(OSError, ValueError):
        if (file := Path(path).resolve()).is_relative_to(_own_folder().parent):
            return file
    raise MissingUploadError


def uploaded_file(path: str) -> Path:
    with suppress(OSError):
        if (file := upload_path(path)).is_file():
            return file
    raise MissingUploadError


def discard_upload(path: str) -> None:
    with suppress(OSError, ValueError):
        shutil.rmtree(_folder_of(Path(path)))


def note_what_upload_is_about(file: Path, benchmark: Benchmark) -> None:
    """Marks an upload that may hold the prompts of a user's own table, so that it goes when the table does."""
    with suppress(OSError, ValueError):
        if benchmark.is_own:
            (_folder_of(file) / _mark_of(benchmark)).touch()


def discard_uploads_about(benchmark: Benchmark) -> None:
    """Removes each upload that was read as this table, or as scores on it."""
    for mark in _own_folder().glob(f"*/{_mark_of(benchmark)}"):
        shutil.rmtree(mark.parent, ignore_errors=True)


def _mark_of(benchmark: Benchmark) -> str:
    return "about-" + text_hash(str(benchmark.source))


def _folder_of(upload: Path) -> Path:
    # Gradio puts a file in a folder named by its hash.
    folder, _, _ = upload.resolve().relative_to(_own_folder()).parts
    return _own_folder() / folder


async def _receive(request: Request) -> Response:
    await to_thread.run_sync(_remove_expired)
    folder, paths = _own_folder() / uuid.uuid4().hex, []
    try:
        paths, _, _ = await upload_fn(request, folder, MAX_FILE_BYTES, upload_id=None)
    except MultiPartException as error:
        return PlainTextResponse(error.message, 413 if "maximum allowed size" in error.message else 400)
    except ClientDisconnect:
        return Response(status_code=400)
    except OSError as error:
        message = (
            f"The board has no room for this file just now ({error.strerror}). Nothing was stored. Try again later."
        )
        return PlainTextResponse(message, 507)
    finally:
        if not paths:
            shutil.rmtree(folder, ignore_errors=True)
    request.app.get_blocks().upload_file_set.update(paths)  # Gradio removes these when they expire, or when it stops.
    return JSONResponse(paths)


def _remove_expired() -> None:
    """Removes what Gradio does not: the folders of expired files, and the files of a server that was killed."""
    for folder in _own_folder().glob("*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > KEPT_SECONDS:
                shutil.rmtree(folder)


def _own_folder() -> Path:
    return Path(gr.utils.get_upload_folder()).resolve() / "board-uploads"
