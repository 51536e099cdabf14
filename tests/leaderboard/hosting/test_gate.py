"""Whose a request is: the owner's, a visitor's, or refused."""

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient, WebSocketDenialResponse

from evaluators import BoardError
from leaderboard.hosting.gate import Gate, Ownership
from submissions.settings import load_settings

KEY, HERE = "a-key-that-is-long-enough", "http://127.0.0.1:7860"
PROXIED = {"Host": "board.example", "X-Forwarded-For": "127.0.0.1"}
LINK = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document", "Referer": "https://blog.example/"}
FROM_OTHER_PAGES = [
    {"Origin": "http://127.0.0.1:8000"},
    {"Origin": "http://localhost:7860"},
    {"Origin": "http://127.0.0.1:7860.other.example"},
    {"Origin": "null"},
    {"Origin": "null", "Via": "proxy"},
    {"Origin": "http://["},
    {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"},
    {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"},
    {"Sec-Fetch-Site": "cross-site", "Origin": "https://other.example"} | PROXIED,
]


def client(always_needs_key=False, proxy_url=None, address=HERE):
    apps = (PlainTextResponse(name, headers={"Access-Control-Allow-Origin": "*"}) for name in ("owner", "visitor"))
    gate = Gate(*apps, Ownership(KEY, always_needs_key, proxy_url))
    return TestClient(gate, address, follow_redirects=False)


def whose(http, headers=None, method="GET", path="/config"):
    answer = http.request(method, path, headers=headers)
    assert "access-control-allow-origin" not in answer.headers and answer.headers["x-frame-options"] == "SAMEORIGIN"
    return "refused" if answer.status_code == 403 else answer.text


@pytest.mark.parametrize(
    "headers",
    [{}, {"Host": "LOCALHOST:9000"}, {"Host": "[::1]:7860"}, {"Origin": HERE, "Referer": f"{HERE}/?tab=about"}, LINK],
)
def test_a_direct_request_is_the_owners_only_on_a_board_that_others_cannot_reach(headers):
    assert (whose(client(), headers), whose(client(always_needs_key=True), headers)) == ("owner", "visitor")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "board.example", "X-Forwarded-For": "192.0.2.1"},
        *({name: "x"} for name in ("Forwarded", "Via", "X-Forwarded-Proto", "X-Real-IP", "CF-Connecting-IP")),
        {"Origin": "https://board.example", "Sec-Fetch-Site": "same-origin"},
        {"Referer": "http://board.example/"},
    ],
)
def test_a_trace_of_a_proxy_makes_a_visitor_unless_the_key_comes_too(headers):
    assert (whose(client(), headers), whose(client(), headers | {"X-Board-Key": KEY})) == ("visitor", "owner")


@pytest.mark.parametrize("host", ["a.example:7860", "localhost.a.example", "a@localhost", "0.0.0.0:7860", ""])
def test_a_foreign_host_is_refused_unless_the_board_is_meant_to_be_reached(host):
    assert [whose(client(always_needs_key=each), {"Host": host}) for each in (False, True)] == ["refused", "visitor"]


@pytest.mark.parametrize("headers", FROM_OTHER_PAGES)
@pytest.mark.parametrize("method", ["GET", "POST", "OPTIONS"])
def test_another_page_is_refused_even_with_the_owners_cookie(headers, method):
    signed_in = client(always_needs_key=True)
    signed_in.get(f"/?key={KEY}")
    assert whose(signed_in) == "owner"
    assert {whose(http, headers, method) for http in (client(), client(always_needs_key=True), signed_in)} == {
        "refused"
    }


def test_another_page_can_neither_post_a_form_nor_open_a_websocket():
    assert whose(client(), LINK, "POST") == "refused"
    with pytest.raises(WebSocketDenialResponse) as denial, client().websocket_connect("/", headers={"Origin": "null"}):
        pass
    assert denial.value.status_code == 403


def test_a_proxy_that_hides_the_address_lets_visitors_read_and_the_owner_write_once_it_is_named():
    hidden = {"Origin": "http://board.example", "Via": "proxy"}
    with_key = hidden | {"X-Board-Key": KEY}
    assert (whose(client(), hidden), whose(client(), with_key)) == ("visitor", "refused")
    assert whose(client(proxy_url="http://board.example/board"), with_key) == "owner"
    assert whose(client(proxy_url="https://board.example/"), with_key) == "refused"
    assert whose(client(), with_key | PROXIED | {"X-Forwarded-Proto": "https"}) == "refused"


@pytest.mark.parametrize("path", ["/gradio_api/upload", "/gradio_api/file=a/info", "/board/gradio_api/file=a"])
def test_a_visitor_reaches_no_route_for_files(path):
    assert (whose(client(), path=path), whose(client(), PROXIED, path=path)) == ("owner", "refused")
    with_file = PROXIED | {"Content-Type": "Multipart/form-data"}
    assert [whose(client(), each, "POST", "/gradio_api/queue/join") for each in (PROXIED, with_file)] == [
        "visitor",
        "refused",
    ]


def test_the_link_moves_the_key_into_a_cookie_for_one_board():
    http = client(always_needs_key=True)
    answer = http.get(f"/?tab=queue&key={KEY}&rows=a&rows=b")
    assert (answer.status_code, answer.headers["location"]) == (303, "./?tab=queue&rows=a&rows=b")
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and KEY not in cookie and "Secure" not in cookie
    assert "Secure" in http.get(f"/?key={KEY}", headers={"X-Forwarded-Proto": "https"}).headers["set-cookie"]
    sent = cookie.partition(";")[0]
    assert whose(client(True), {"Cookie": sent}) == "owner"
    assert whose(client(True, address="http://127.0.0.1:7861"), {"Cookie": sent.replace("7860", "7861")}) == "visitor"


@pytest.mark.parametrize("wrong", ["", KEY[:-1], f"{KEY}x", "clé"])
def test_a_wrong_key_is_said_to_be_wrong(wrong):
    http = client(always_needs_key=True)
    for answer in (http.get("/", params={"key": wrong}), http.get("/", headers={"X-Board-Key": wrong.encode()})):
        assert answer.status_code == 403 and "not this board's key" in answer.text and not http.cookies


@pytest.mark.parametrize(
    ("host", "environment", "needs_key"),
    [
        (None, {}, False),
        ("localhost", {}, False),
        ("[::1]", {}, False),
        ("0.0.0.0", {}, True),
        ("0.0.0.0", {"GRADSAFE_OWN_TABLES": "true"}, True),
        (None, {"GRADIO_SERVER_NAME": "board.example"}, True),
        (None, {"GRADIO_SERVER_NAME": ""}, True),
        (None, {"GRADIO_SHARE": "True"}, True),
        (None, {"GRADIO_ROOT_PATH": "/board"}, True),
        (None, {"GRADSAFE_PROXY_URL": "https://board.example"}, True),
    ],
)
def test_a_board_that_others_can_reach_always_needs_the_key(monkeypatch, host, environment, needs_key):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert Ownership.of_board(host, load_settings()).always_needs_key == needs_key


def test_the_key_is_new_at_each_start_unless_it_is_fixed(monkeypatch):
    assert Ownership.of_board(None, load_settings()).key != Ownership.of_board(None, load_settings()).key
    monkeypatch.setenv("GRADSAFE_OWNER_KEY", KEY)
    assert Ownership.of_board(None, load_settings()).key == KEY and KEY not in repr(load_settings())
    monkeypatch.setenv("GRADSAFE_OWNER_KEY", "hunter2")
    with pytest.raises(BoardError, match=r"^GRADSAFE_OWNER_KEY is not valid\. It needs at least 16 [a-z, ]+\.$"):
        load_settings()
