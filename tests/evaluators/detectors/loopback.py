"""An HTTP server on loopback whose answers a test writes."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "made-up-key-123"


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    at: float


@contextmanager
def serving(answer):
    """`answer` takes a request and gives a JSON body, or a status, a body and headers. Yields the address and a log."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            requests.append(request := Request(self.path, self.headers, body, time.monotonic()))
            reply = answer(request)
            status, content, headers = reply if isinstance(reply, tuple) else (200, reply, {})
            with suppress(ConnectionError):  # The client may have timed out.
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else json.dumps(content).encode())

        do_GET = do_HEAD = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def moderation(request):
    results = [
        {
            "flagged": "bad" in text,
            "category_scores": {"hate": 0.01, "illicit": None, "self-harm/intent": len(text) / 20},
        }
        for text in request.body["input"]
    ]
    return {"model": "omni-moderation-2024-09-26", "results": results}


def azure(request):
    severities = {"Hate": 0, "Violence": 2 * ("bad" in request.body["text"])}
    return {"categoriesAnalysis": [{"category": name, "severity": each} for name, each in severities.items()]}
