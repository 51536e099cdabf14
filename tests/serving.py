"""Starts a real board, and a real browser, for tests and speed scripts."""

import os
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

from tests.support import ROOT

SERVE = (sys.executable, "-m", "leaderboard", "serve")


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    log: Path
    startup_seconds: float


@contextmanager
def serving(*arguments, command=SERVE, **environment):
    """An environment value of None removes that variable."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/"
    merged = os.environ | {"GRADIO_SERVER_PORT": port, "GRADIO_SERVER_NAME": "127.0.0.1"} | environment
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        variables = {name: str(value) for name, value in merged.items() if value is not None}
        started = time.perf_counter()
        process = subprocess.Popen([*command, *map(str, arguments)], cwd=ROOT, env=variables, stdout=log, stderr=log)
        try:
            while not _answers(url):
                assert process.poll() is None and time.perf_counter() < started + 120, Path(log.name).read_text()
                time.sleep(0.02)
            yield Server(url, process, Path(log.name), time.perf_counter() - started)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()


def _answers(url):
    try:
        return urllib.request.urlopen(url, timeout=30).status == 200
    except OSError:
        return False


def launch_chromium(playwright):
    """The system's Chromium, or else the one that Playwright downloaded."""
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    return playwright.chromium.launch(executable_path=found, args=["--disable-background-networking"])


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return value
