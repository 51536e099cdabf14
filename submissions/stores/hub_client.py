"""What every call to the Hub shares: a time limit, a way on without a dead token, and errors without details."""

import hashlib
import math
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import httpx2
from cachetools import TTLCache, cached
from huggingface_hub import HfApi, constants, get_session, hf_hub_url, set_client_factory
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status
from huggingface_hub.utils._http import default_client_factory

from evaluators.errors import BoardError
from submissions.settings import load_settings

_TIMED_OUT = "it timed out"
_RETRIED_STATUSES = (408, 409, 412, 429)
_NOT_ABOUT_THE_FILE = ("RepoNotFound", "RevisionNotFound")
HUB_ERRORS = (httpx2.HTTPError, OfflineModeIsEnabled, ValueError, KeyError)
"""The last two come from an answer that is not the JSON it should be, such as a proxy's error page."""
_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)
_own_token_refused = threading.Event()


@dataclass(frozen=True)
class Account:
    name: str
    token_role: str | None


class NoAnswerError(httpx2.HTTPError):
    """Stands for a timeout or a broken connection, in a form that the library does not try again by itself."""


def hub_api() -> HfApi:
    """Returns a Hub client, after setting the time limit for requests to the Hub."""
    _limit_waiting(load_settings().hub_timeout)
    return HfApi()


@contextmanager
def single_attempts(*, within: float = math.inf) -> Iterator[None]:
    """Makes this thread's requests fail at their first error, or when `within` seconds have passed.

    Left to itself, the library repeats some requests five times, and sleeps for as long as a rate limit asks.
    """
    token = _deadline.set(time.monotonic() + within)
    try:
        yield
    finally:
        _deadline.reset(token)


def fetch(
    repo: str, path: str, *, revision: str, repo_type: str, token: bool | None = None, limit: int = 10**9
) -> bytes:
    """One request and nothing on disk. `hf_hub_download` makes two, keeps every version and may retry for minutes."""
    url = hf_hub_url(repo, path, repo_type=repo_type, revision=revision)
    with get_session().stream("GET", url, headers=build_hf_headers(token=token), follow_redirects=True) as response:
        if response.status_code == 404 and response.headers.get("X-Error-Code") not in _NOT_ABOUT_THE_FILE:
            raise FileNotFoundError(path)
        hf_raise_for_status(response)
        content = bytearray()
        for chunk in response.iter_bytes():
            _seconds_left()
            content += chunk
            if len(content) > limit:
                raise BoardError(f"{path} is past the limit of {limit:,} bytes.")
        return bytes(content)


def is_own_token_refused() -> bool:
    """Returns whether the Hub took this process's token for expired or revoked when it was last sent."""
    return _own_token_refused.is_set()


def status_of(error: BaseException) -> int | None:
    return error.response.status_code if isinstance(error, HfHubHTTPError) else None


def is_passing(error: BaseException) -> bool:
    """Returns whether an error may be temporary, so that the call is worth trying again."""
    if status := status_of(error):
        return status in _RETRIED_STATUSES or status >= 500
    return isinstance(error, HUB_ERRORS) and not isinstance(error, OfflineModeIsEnabled)


def is_a_slip(error: BaseException) -> bool:
    """Returns whether a second try at once may succeed. It will not after a timeout or a rate limit."""
    return is_passing(error) and status_of(error) != 429 and not asked_pause(error) and describe(error) != _TIMED_OUT


def asked_pause(error: BaseException) -> float:
    """Returns the seconds that the Hub's answer asks a client to wait, or 0 if it asks for none."""
    if not isinstance(error, HfHubHTTPError) or error.response.status_code not in (429, 503):
        return 0
    headers = error.response.headers
    # Every answer has a RateLimit header. It applies only if no request remains.
    asked = re.fullmatch(r"(\d{1,9})", headers.get("Retry-After", "")) or re.search(
        r"\br=0\s*;\s*t=(\d{1,9})", headers.get("RateLimit", "")
    )
    return int(asked[1]) if asked else 0


def describe(error: BaseException) -> str:
    """The client's own messages can quote addresses and headers, so they are never passed on."""
    if status := status_of(error):
        return f"HTTP {status}"
    if isinstance(error, NoAnswerError):
        return str(error)
    return _TIMED_OUT if isinstance(error, httpx2.TimeoutException) else "no usable answer"


def username_of(token: str) -> str:
    """Asks the Hub, since Gradio passes on whatever an API caller sends."""
    if not token.strip() or not token.isascii() or not token.isprintable():
        raise BoardError("That is not a Hugging Face token.")
    if account := account_of(token):
        return account.name
    raise BoardError("The Hub does not know that token as a user's.")


# The Hub's rate limit on this question is strict. The cache keeps a hash, so that it holds no visitor's token.
@cached(TTLCache(1000, ttl=60), key=lambda token: hashlib.sha256(token.encode()).digest(), lock=threading.Lock())
def account_of(token: str) -> Account | None:
    """Returns whose a token was within the last minute, or None if it is no user's."""
    try:
        about = hub_api().whoami(token=token)
        role = ((about.get("auth") or {}).get("accessToken") or {}).get("role")
        return Account(str(about["name"]), role) if about["type"] == "user" else None
    except HUB_ERRORS as error:
        if status_of(error) in (401, 403):
            return None
        raise BoardError(f"The Hub could not check your token ({describe(error)}). Try again.") from None


class _LimitedClient(httpx2.Client):
    """The library's client, with a limit on each wait, which also obeys `single_attempts`."""

    def __init__(self, seconds: float) -> None:
        with default_client_factory() as usual:
            super().__init__(event_hooks=usual.event_hooks, follow_redirects=True, timeout=None)
        self._seconds = seconds
        self.event_hooks["request"].append(self._set_limit)

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = self._send_once(request, **options)
        if not _has_own_token(request):
            return response
        if response.status_code != 401:
            _own_token_refused.clear()
            return response
        _own_token_refused.set()
        if request.method not in ("GET", "HEAD"):
            return response
        # The Hub answers a dead token with 401 even on a public repo.
        response.close()
        del request.headers["Authorization"]
        return self._send_once(request, **options)

    def _send_once(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if _deadline.get() is None:
            return super().send(request, **options)
        try:
            response = super().send(request, **options)
        except httpx2.TransportError as error:
            raise NoAnswerError(describe(error)) from None
        if response.status_code in (408, 429) or response.is_server_error:
            response.close()
            raise HfHubHTTPError("The Hub cannot answer just now.", response=response)
        return response

    def _set_limit(self, request: httpx2.Request) -> None:
        # The library waits for ever by default, and some of its calls would override a limit set on the client.
        limits = request.extensions.get("timeout", {})
        left = _seconds_left()
        request.extensions["timeout"] = {phase: min(limit or self._seconds, left) for phase, limit in limits.items()}


def _has_own_token(request: httpx2.Request) -> bool:
    """Only `account_of` sends a visitor's. `get_token` would hang here, since it renews through this client."""
    is_for_the_hub = str(request.url).startswith(constants.ENDPOINT)
    return is_for_the_hub and "Authorization" in request.headers and not request.url.path.endswith("/whoami-v2")


@lru_cache(maxsize=1)
def _limit_waiting(seconds: float) -> None:
    set_client_factory(lambda: _LimitedClient(seconds))


def _seconds_left() -> float:
    """Returns the time until this thread's deadline, or raises NoAnswerError if it has passed."""
    left = (_deadline.get() or math.inf) - time.monotonic()
    if left <= 0:
        raise NoAnswerError(_TIMED_OUT)
    return left
