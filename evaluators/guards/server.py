"""Serves one guard over HTTP. The main thread loads it and scores, while another thread runs the web server."""

import asyncio
import hmac
import os
import queue
import re
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from evaluators.errors import BoardError, Remedy, quoted
from evaluators.guards.batching import Batcher
from evaluators.guards.guard import Assessment, Guard
from evaluators.guards.protocol import Refusal, moderation, prompts_in
from evaluators.support.hosts import is_loopback, names_this_machine

KEY_VARIABLE = "GRADSAFE_GUARD_KEY"
MAX_BODY_BYTES = 2_000_000
_SECONDS_FOR_A_BODY = 20  # Otherwise a stalled client could keep the server from ever stopping.
_SECONDS_BETWEEN_LOOKS = 0.1
_CLIENT_LEFT = 499  # As nginx counts it.


def serve(load: Callable[[], Guard], host: str, port: int, key: str, most_waiting: int) -> None:
    """Listens at once, and is ready when `load` has returned. SIGTERM ends it after the requests in flight."""
    _check_key(host, key)
    service = _Service(key, most_waiting)
    # An address can hold a prompt too, so there is no access log.
    config = uvicorn.Config(service.app, access_log=False, log_level="error", lifespan="off", ws="none")
    server, listener = uvicorn.Server(config), _listen(host, port)
    web = threading.Thread(target=server.run, args=([listener],))

    def stop(*_: object) -> None:
        if service.guard is None or server.should_exit:  # There is nothing to finish, or this is the second signal.
            # An exception could be swallowed by an import, or leave its lock held.
            os._exit(1 if server.should_exit else 0)
        server.should_exit = True

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    web.start()
    try:
        with closing(load()) as guard:
            guard.warm_up()
            service.guard = guard
            address = f"http://{f'[{host}]' if ':' in host else host}:{port}/v1"
            print(f"The guard {quoted(guard.manifest.name, 200)} is ready at {address}", flush=True)
            while web.is_alive():
                service.score_waiting(guard)
    finally:
        server.should_exit = server.force_exit = True
        web.join()


def _check_key(host: str, key: str) -> None:
    if (key or not is_loopback(host)) and not re.fullmatch(r"[!-~]{16,}", key):
        need = "" if key else f"Others can reach {quoted(host)}, so the guard needs a key. "
        raise BoardError(f"{need}Set {KEY_VARIABLE} to 16 or more ASCII characters, with no space.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError:
        raise BoardError(
            f"Cannot listen on port {port} of {quoted(host)}.", Remedy("Choose another with {host} or {port}.")
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer's body would wait for 40 ms.
    return listener


class _Service:
    """The routes, and what they count."""

    def __init__(self, key: str, most_waiting: int) -> None:
        self.guard: Guard | None = None
        self._key, self._batcher = key, Batcher(most_waiting)
        own = self._registry = CollectorRegistry()
        self._requests = Counter("guard_requests", "Moderation requests.", ["status"], registry=own)
        self._prompts = Counter("guard_prompts", "Prompts that got a verdict.", ["flagged"], registry=own)
        self._seconds = Histogram("guard_request_seconds", "The time to a verdict.", registry=own)
        sizes = [2**power for power in range(8)]
        self._batches = Histogram("guard_batch_prompts", "Prompts scored together.", buckets=sizes, registry=own)
        waiting = Gauge("guard_waiting_requests", "Requests that wait for their turn.", registry=own)
        waiting.set_function(self._batcher.waiting.qsize)
        self.app = Starlette(
            routes=[
                Route("/v1/moderations", self._moderations, methods=["POST"]),
                Route("/health", self._health),
                Route("/metrics", self._metrics),
            ],
            exception_handlers={Refusal: _refused, HTTPException: _refused},
        )

    def score_waiting(self, guard: Guard) -> None:
        if prompts := self._batcher.score_waiting(guard, _SECONDS_BETWEEN_LOOKS):
            self._batches.observe(prompts)

    async def _health(self, _: Request) -> Response:
        self._ready_guard()
        return JSONResponse({"status": "ready"})

    async def _metrics(self, request: Request) -> Response:
        self._check_caller(request)
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    async def _moderations(self, request: Request) -> Response:
        start = time.perf_counter()
        try:
            self._check_caller(request)
            guard = self._ready_guard()
            answer = moderation(guard, await self._assess(prompts_in(await _body_of(request)), request))
        except Refusal as refusal:
            self._requests.labels(refusal.status).inc()
            raise
        except ClientDisconnect:
            self._requests.labels(_CLIENT_LEFT).inc()
            return Response(status_code=_CLIENT_LEFT)
        self._requests.labels(200).inc()
        self._seconds.observe(time.perf_counter() - start)
        for result in answer["results"]:
            self._prompts.labels(str(result["flagged"]).lower()).inc()
        return JSONResponse(answer)

    async def _assess(self, texts: list[str], request: Request) -> list[Assessment]:
        """An overloaded server would never catch up if it went on scoring for clients that have given up."""
        try:
            scored = asyncio.wrap_future(self._batcher.submit(texts))
        except queue.Full:
            raise Refusal(503, "overloaded", "Too many requests are waiting. Try again shortly.") from None
        leaving = asyncio.ensure_future(request.receive())
        leaving.add_done_callback(lambda _: scored.cancel())
        await asyncio.wait([scored])
        leaving.cancel()
        if scored.cancelled():
            raise ClientDisconnect
        return scored.result()

    def _ready_guard(self) -> Guard:
        if self.guard is None:
            raise Refusal(503, "loading", "The guard is still loading. Try again shortly.")
        return self.guard

    def _check_caller(self, request: Request) -> None:
        headers = request.headers
        if self._key:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), self._key.encode()):
                raise Refusal(401, "invalid_api_key", "Send this guard's key as `Authorization: Bearer KEY`.")
        elif "origin" in headers or not names_this_machine(headers.getlist("host")):
            message = (
                f"Without a key in {KEY_VARIABLE}, this guard answers no web page, and only at a loopback address."
            )
            raise Refusal(403, "key_needed", message)


async def _body_of(request: Request) -> bytes:
    """Starlette's own limit would answer in plain text, and not in OpenAI's shape."""
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            async for part in request.stream():
                body += part
                if len(body) > MAX_BODY_BYTES:
                    raise Refusal(413, "request_too_large", f"A body may hold {MAX_BODY_BYTES:,} bytes.")
    except TimeoutError:
        raise Refusal(408, "timeout", f"The body did not arrive within {_SECONDS_FOR_A_BODY} seconds.") from None
    return bytes(body)


async def _refused(_: Request, error: Exception) -> Response:
    if not isinstance(error, Refusal):
        routes = "This server has POST /v1/moderations, GET /health and GET /metrics."
        error = Refusal(getattr(error, "status_code", 404), "unknown_route", routes)
    return JSONResponse(error.body, error.status, {"Retry-After": "1"} if error.status == 503 else None)
