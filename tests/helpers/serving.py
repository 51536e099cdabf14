"""Starts a real board, and a real browser, for tests and speed scripts."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.helpers.support import ROOT

SERVE = (sys.executable, "-m", "leaderboard", "serve")
SERVE_GUARD = (sys.executable, "-c", "import gradsafe_board; gradsafe_board.main()", "serve-guard")
FORWARDING = "proxy_set_header Host $http_host; proxy_set_header X-Forwarded-For $remote_addr; proxy_http_version 1.1;"
# Chromium draws parts of its own window as pages, which costs a third as much as loading the board does.
_CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,PreloadTopChromeWebUI",
]


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    log: Path
    startup_seconds: float


@contextmanager
def serving(*arguments, command=SERVE, port=None, is_up=lambda url: _answers(url), **environment):
    """An environment value of None removes that variable."""
    port = port or free_port()
    url = f"http://127.0.0.1:{port}/"
    merged = os.environ | {"GRADIO_SERVER_PORT": port, "GRADIO_SERVER_NAME": "127.0.0.1"} | environment
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        variables = {name: str(value) for name, value in merged.items() if value is not None}
        started = time.perf_counter()
        process = subprocess.Popen([*command, *map(str, arguments)], cwd=ROOT, env=variables, stdout=log, stderr=log)
        try:
            while not is_up(url):
                assert process.poll() is None and time.perf_counter() < started + 120, Path(log.name).read_text()
                time.sleep(0.02)
            yield Server(url, process, Path(log.name), time.perf_counter() - started)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)  # A clean stop waits seconds for open connections, and no test needs one.
            process.kill()
            process.wait()


def serving_guard(folder, *arguments, command=SERVE_GUARD, is_up=lambda url: _answers(url + "health"), **environment):
    port = free_port()
    return serving(folder, "--port", port, *arguments, command=command, port=port, is_up=is_up, **environment)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def printed_key(server):
    return wait_for(lambda: re.search(r"\?key=([\w-]+)", server.log.read_text()))[1]


@contextmanager
def nginx(port, board_url, directives=""):
    """Runs a real nginx on this loopback port, with `proxy_pass` and these directives, and yields its address."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if program is None:
        import pytest

        pytest.skip("nginx is not installed.")
    with tempfile.TemporaryDirectory() as folder:
        paths = "".join(f"{each}_temp_path {folder};" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        site = f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {board_url}; {directives} }} }}"
        alone = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
        Path(folder, "conf").write_text(f"{alone} http {{ access_log off; {paths} {site} }}")
        with subprocess.Popen([program, "-e", "stderr", "-c", f"{folder}/conf"]) as process:
            try:
                wait_for(lambda: _answers(f"http://127.0.0.1:{port}/"), 30)
                yield f"http://127.0.0.1:{port}/"
            finally:
                process.terminate()


def _answers(url):
    try:
        return urllib.request.urlopen(url, timeout=30).status == 200
    except OSError:
        return False


def launch_chromium(playwright):
    """The system's Chromium, or else the one that Playwright downloaded."""
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    return playwright.chromium.launch(executable_path=found, args=_CHROMIUM_FLAGS)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return value
