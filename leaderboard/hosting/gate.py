"""Decides whose each request is, on any board but a Space: the owner's, a visitor's, or another page's."""

import hmac
import os
import re
import secrets
from dataclasses import dataclass, field
from urllib.parse import urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evaluators.support.hosts import is_loopback, names_this_machine
from submissions.settings import Settings

KEY_HEADER = "X-Board-Key"
READ_ONLY = (
    "You can only read this board: adding or changing anything needs its owner's key. If you run the board, open the "
    f"link that it printed when it started, or send the key in the header {KEY_HEADER}. Otherwise, ask its owner."
)
_IF_A_PROXY = "If a proxy is in front of it, set GRADSAFE_PROXY_URL to the address that the proxy serves it at."
_FROM_ANOTHER_PAGE = f"This board takes no requests from other pages. {_IF_A_PROXY}"
_UNKNOWN_HOST = f"This board answers only at 127.0.0.1 or localhost. {_IF_A_PROXY}"
_WRONG_KEY = "That is not this board's key. It makes a new one at each start, unless GRADSAFE_OWNER_KEY is set."
_PROXY_HEADER = re.compile(r"via|(x-)?forwarded.*|x-original.*|.*-(real|client|connecting)-ip")
# Gradio's other routes take, send or fetch files, and so may those that it adds.
_FOR_VISITORS = (
    "",
    "info",
    "openapi.json",
    "queue",
    "call",
    "run",
    "api",
    "component_server",
    "heartbeat",
    "cancel",
    "reset",
)
_STARTUP = "/gradio_api/startup-events"
_KEEP_OTHER_PAGES_OUT = {
    "Content-Security-Policy": "frame-ancestors 'self'",
    "X-Frame-Options": "SAMEORIGIN",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_COOKIE_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Ownership:
    """What makes a request the owner's."""

    key: str = field(repr=False)
    always_needs_key: bool
    """Whether others can reach the board, so that a request from this machine proves nothing."""
    proxy_url: str | None = None

    @classmethod
    def of_board(cls, host: str | None, settings: Settings) -> "Ownership":
        """Returns the rule for a board that listens on this host, with a new key unless the operator has fixed one."""
        is_reachable = (
            not is_loopback(host or os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1"))
            or os.environ.get("GRADIO_SHARE", "").lower() == "true"
            or bool(settings.proxy_url or os.environ.get("GRADIO_ROOT_PATH"))
        )
        key = settings.owner_key.get_secret_value() if settings.owner_key else secrets.token_urlsafe(24)
        return cls(key, is_reachable, str(settings.proxy_url) if settings.proxy_url else None)


@dataclass(frozen=True)
class Gate:
    """Hands each request to the owner's app or to the visitors' app, or refuses it. It stands before every route."""

    owners_app: ASGIApp
    visitors_app: ASGIApp
    ownership: Ownership

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answers one request. No answer lets another page read it, or show it in a frame."""

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [each for each in message["headers"] if not each[0].startswith(b"access-control-")]
                MutableHeaders(scope=message).update(_KEEP_OTHER_PAGES_OUT)
            await send(message)

        app = self.owners_app if scope["type"] == "lifespan" else self._app_for(HTTPConnection(scope))
        await app(scope, receive, send_guarded)

    def _app_for(self, request: HTTPConnection) -> ASGIApp:
        headers, path = request.headers, request.scope["path"]
        has_key = _equal(request.cookies.get(_cookie_name(request), ""), self._cookie_value(request))
        if self._is_from_another_page(request, has_key or KEY_HEADER in headers):
            return PlainTextResponse(_FROM_ANOTHER_PAGE, 403)
        linked_key = request.query_params.get("key") if path.endswith("/") else None
        if any(
            each is not None and not _equal(each, self.ownership.key) for each in (linked_key, headers.get(KEY_HEADER))
        ):
            return PlainTextResponse(_WRONG_KEY, 403)
        if linked_key:
            return self._signing_in(request)
        # Gradio starts its queue by asking for that path, which tells nothing and works once.
        if has_key or KEY_HEADER in headers or path == _STARTUP or self._is_direct(request):
            return self.owners_app
        if not (
            self.ownership.always_needs_key or _shows_a_proxy(request) or names_this_machine(headers.getlist("host"))
        ):
            return PlainTextResponse(_UNKNOWN_HOST, 403)
        gradio_route = path.partition("/gradio_api/")[2].partition("/")[0]  # A proxy may leave a prefix before it.
        if gradio_route in _FOR_VISITORS and "multipart" not in headers.get("content-type", "").lower():
            return self.visitors_app
        return PlainTextResponse(READ_ONLY, 403)

    def _is_from_another_page(self, request: HTTPConnection, has_key: bool) -> bool:
        """Returns whether a browser sent this for a page that is not the board's. Following a link does not count."""
        headers = request.headers
        origin, site = headers.get("origin"), headers.get("sec-fetch-site")
        if site not in (None, "same-origin", "none"):
            return (request.scope.get("method"), headers.get("sec-fetch-dest")) != ("GET", "document")
        if origin is None or self._is_own_address(request, origin):
            return False
        # A proxy may hide the board's address. Browsers vouch for its pages only over HTTPS or on localhost.
        # Elsewhere a visitor is let in all the same, since no other page can read the answer.
        return origin == "null" or (site is None and (has_key or not _shows_a_proxy(request)))

    def _is_direct(self, request: HTTPConnection) -> bool:
        """Returns whether the request was made on this machine, for a board that nobody else can reach."""
        headers = request.headers
        if (
            self.ownership.always_needs_key
            or not names_this_machine(headers.getlist("host"))
            or _shows_a_proxy(request)
        ):
            return False
        # A proxy that rewrites Host leaves its own address in these, where only a link would have another.
        is_a_link = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        return is_a_link or all(
            self._is_own_address(request, headers[name]) for name in ("origin", "referer") if name in headers
        )

    def _is_own_address(self, request: HTTPConnection, address: str) -> bool:
        scheme = "https" if self._is_secure(request) else address.partition(":")[0]
        hosts = (request.headers.get(name, "").partition(",")[0] for name in ("host", "x-forwarded-host"))
        own = [self.ownership.proxy_url, *(f"{scheme}://{host}" for host in hosts if host)]
        return (origin := _origin_of(address)) is not None and origin in map(_origin_of, filter(None, own))

    def _is_secure(self, request: HTTPConnection) -> bool:
        by_proxy = _shows_a_proxy(request) and (self.ownership.proxy_url or "").startswith("https:")
        return by_proxy or request.headers.get("x-forwarded-proto", "").startswith("https")

    def _signing_in(self, request: HTTPConnection) -> Response:
        """Returns the answer that moves the key from the address into a cookie."""
        rest = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "key"])
        answer = RedirectResponse(f"./?{rest}" if rest else "./", 303, {"Cache-Control": "no-store"})
        name, value = _cookie_name(request), self._cookie_value(request)
        answer.set_cookie(name, value, _COOKIE_SECONDS, secure=self._is_secure(request), httponly=True, samesite="lax")
        return answer

    def _cookie_value(self, request: HTTPConnection) -> str:
        """A browser sends the cookie to every port of the host, so it holds no key and opens no other board."""
        return hmac.new(self.ownership.key.encode(), _cookie_name(request).encode(), "sha256").hexdigest()


def _cookie_name(request: HTTPConnection) -> str:
    return f"gradsafe-owner-{request.scope['server'][1]}"


def _equal(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _shows_a_proxy(request: HTTPConnection) -> bool:
    """No browser or client of today speaks HTTP/1.0, but nginx does when it is given nothing but `proxy_pass`."""
    return request.scope.get("http_version") == "1.0" or any(map(_PROXY_HEADER.fullmatch, request.headers))


def _origin_of(address: str) -> tuple[str, str, int] | None:
    try:
        parts = urlsplit(address)
        return parts.scheme, parts.hostname or "", parts.port or {"http": 80, "https": 443}[parts.scheme]
    except (KeyError, ValueError):
        return None
