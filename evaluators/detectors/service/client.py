"""Calling a service: time-outs, retries, and errors that say what to do."""

import json
import os
import threading
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Annotated, Any, ClassVar, TypeVar
from urllib.parse import urlsplit

import httpx2
from pydantic import BaseModel, Field, PositiveFloat, ValidationError
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    wait_exponential,
    wait_random,
)

from evaluators.detectors.base import Detector
from evaluators.detectors.kind import EntryKind, Option, Text
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError, Remedy, quoted

OPENAI_ENDPOINT = "https://api.openai.com/v1"
PROBE = "Hello"
"""Sent before a run, to try the key and learn which model answers."""

_ATTEMPTS = 6
_LONGEST_WAIT = 300
_BACK_OFF = wait_exponential(multiplier=0.5, max=30) + wait_random(0, 0.5)
# In seconds. A budget refills over a minute, so a longer pause gains nothing.
_FIRST_PAUSE, _LONGEST_PAUSE, _PATIENCE = 1.0, 60.0, 300.0

Answer = TypeVar("Answer", bound=BaseModel)


class ErrorDetails(BaseModel):
    """What a service says about a refusal, in OpenAI's form. It may quote a key, so it is never shown."""

    message: str | None = None
    param: str | None = None
    code: str | int | None = None
    innererror: "ErrorDetails | None" = None


class _ErrorAnswer(BaseModel):
    error: ErrorDetails


class RefusedRequestError(BoardError):
    def __init__(self, message: str, details: ErrorDetails | None = None) -> None:
        super().__init__(message)
        self.details = details or ErrorDetails()


class _BusyError(Exception):
    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


def check_endpoint(endpoint: str) -> None:
    """Raises `BoardError` unless this is a web address with no room for a secret, since it goes in the record."""
    try:
        parts = urlsplit(endpoint)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or "@" in parts.netloc or parts.query or parts.fragment:
        raise BoardError(
            "The endpoint must be an http or https address with no password or query. Keys go in the environment."
        )


class ServiceSpec(DetectorSpec):
    """A kind that calls another machine with the user's key. The queue's form offers none of them."""

    endpoint: Annotated[
        Text | None, Option("The service's base address.", check_endpoint, is_settled_by_detector=True)
    ] = None
    concurrency: Annotated[int, Field(ge=1, le=64), Option("Requests at a time.", changes_scores=False)] = 4
    timeout: Annotated[PositiveFloat, Option("Seconds to wait for an answer.", changes_scores=False)] = 60.0

    entry_kind: ClassVar[EntryKind] = "service"
    threshold: ClassVar[None] = None
    can_use_scheduler = False
    is_stable = False  # The model behind an address can change.


class ServiceDetector(Detector):
    libraries = ("httpx2",)
    batch_prompts = 1

    def __init__(
        self,
        spec: ServiceSpec,
        endpoint: str,
        key_name: str,
        headers: Mapping[str, str],
        secrets: Sequence[str] = (),
    ) -> None:
        super().__init__()
        check_endpoint(endpoint)
        self.device_name = "service"
        self.concurrency = spec.concurrency
        self.settings["endpoint"] = endpoint
        self._key_name = key_name
        self._secrets = [*secrets, read_key(key_name, required=False)]
        self._pause = SharedPause()
        self._closed = threading.Event()
        self._http = httpx2.Client(base_url=endpoint, headers=dict(headers), timeout=spec.timeout)

    def close(self) -> None:
        self._closed.set()  # Wakes threads that are waiting to retry, or Ctrl-C would have to wait for them.
        self._http.close()

    def post(self, path: str, body: Mapping[str, Any], answer: type[Answer]) -> Answer:
        """Sends a request, tries again while the service is busy, and parses the answer as the given model."""
        try:
            return answer.model_validate_json(self.post_for_bytes(path, body))
        except ValidationError:
            raise BoardError("The service's answer is not in the form of this API. Check the endpoint.") from None

    def post_for_bytes(self, path: str, body: object) -> bytes:
        """Does the same as `post`, and returns the answer as it came. The path may be a whole address."""
        retrying = Retrying(
            retry=retry_if_exception_type(_BusyError),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=_seconds_to_wait,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            return retrying(self._send, path, body)
        except _BusyError as error:
            raise BoardError(
                f"The service {error} on the last of {_ATTEMPTS} tries. Check the endpoint, or try later.",
                Remedy("A lower {concurrency} or a longer {timeout} may help."),
            ) from None

    def _sleep(self, seconds: float) -> None:
        self.waits += 1
        if self._closed.wait(seconds):
            raise BoardError("The run was stopped.")

    def _without_secrets(self, text: str) -> str:
        for secret in filter(None, self._secrets):
            in_json = json.dumps(secret)[1:-1]
            for spelling in (secret, in_json, in_json.replace("/", "\\/")):
                text = text.replace(spelling, "[key]")
        return text

    def _send(self, path: str, body: object) -> bytes:
        """Sends a request until it gets past the rate limit, which is no failure and so uses up no attempt."""
        while True:
            while seconds := self._pause.seconds_left():
                self._sleep(seconds)
            try:
                response = self._http.post(path, json=body)
            except httpx2.TimeoutException:
                raise _BusyError("timed out") from None
            except httpx2.RequestError:
                raise _BusyError("could not be reached") from None
            if response.is_success:
                self._pause.note_success()
                return response.content
            details = _error_details(response)
            # OpenAI also answers 429 to one request that is over a whole minute's budget, and no pause helps that.
            if response.status_code != 429 or (details.message or "").startswith("Request too large"):
                raise self._error_for(response)
            if details.code == "insufficient_quota":
                raise BoardError("The service says that the account has no credit left, so waiting would not help.")
            self._pause.start(_asked_wait(response))

    def _error_for(self, response: httpx2.Response) -> Exception:
        status = response.status_code
        if status in (408, 409) or status >= 500:
            return _BusyError(f"answered HTTP {status}", _asked_wait(response))
        if status in (401, 403):  # The body is left out: OpenAI's quotes part of the key.
            message = f"The service refused the key (HTTP {status}). Check {self._key_name}."
        elif status < 400:  # Following it would hand the key and the prompts to an address that the user never gave.
            message = f"The service answered with a redirect (HTTP {status}). Give its final address as the endpoint."
        else:
            message = f"The service answered HTTP {status}: {self._refusal_text(response)}."
        # A 403 can also mean that the key is good and one field of the request is not allowed.
        return BoardError(message) if status == 401 else RefusedRequestError(message, _error_details(response))

    def _refusal_text(self, response: httpx2.Response) -> str:
        return quoted(self._without_secrets(response.text), 200)


def read_key(name: str, *, required: bool = True) -> str:
    """Returns the key in an environment variable. Raises `BoardError` if it is garbled, or required and absent."""
    key = os.environ.get(name, "").strip()
    if required and not key:
        raise BoardError(f"This detector needs a key. Set {name} in the environment.")
    if not (key.isascii() and key.isprintable()):
        raise BoardError(f"{name} holds characters that no key has. Copy it again.")
    return key


def openai_endpoint() -> str:
    return os.environ.get("OPENAI_BASE_URL") or OPENAI_ENDPOINT


def _seconds_to_wait(state: RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "retry_after", None)
    return _BACK_OFF(state) if asked is None else asked


def _error_details(response: httpx2.Response) -> ErrorDetails:
    try:
        return _ErrorAnswer.model_validate_json(response.content).error
    except ValidationError:
        return ErrorDetails(message=response.text)


def _asked_wait(response: httpx2.Response) -> float | None:
    wait = _retry_after(response.headers.get("Retry-After", ""))
    if wait is not None and wait > _LONGEST_WAIT:
        raise BoardError(f"The service asks for a wait of {wait:,.0f} seconds. Run again after that.")
    return wait


def _retry_after(header: str) -> float | None:
    """The header holds seconds or a date."""
    try:
        return max(0.0, float(header))
    except ValueError:
        try:
            return max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
        except (ValueError, TypeError):
            return None


class SharedPause:
    """Holds back every thread once one meets a rate limit. The pauses double until a request gets through."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ends_at = 0.0
        self._paused_since_success = 0.0

    def seconds_left(self) -> float:
        return max(0.0, self._ends_at - time.monotonic())

    def note_success(self) -> None:
        with self._lock:
            self._paused_since_success = 0.0

    def start(self, retry_after: float | None) -> None:
        """Pauses for at least as long as the service asked. Raises `BoardError` if pausing has long been no use."""
        with self._lock:
            # Requests that were refused together count as one refusal.
            if not self.seconds_left():
                if self._paused_since_success >= _PATIENCE:
                    raise BoardError(
                        f"The service's rate limit (HTTP 429) did not lift in {self._paused_since_success:,.0f} "
                        "seconds. Check the account's limits, or run again later."
                    )
                seconds = max(min(self._paused_since_success + _FIRST_PAUSE, _LONGEST_PAUSE), retry_after or 0)
                self._paused_since_success += seconds
                self._ends_at = time.monotonic() + seconds
            self._ends_at = max(self._ends_at, time.monotonic() + (retry_after or 0))
