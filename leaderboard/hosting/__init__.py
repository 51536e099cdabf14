"""Keeping a board running, and putting it on a Space."""

import logging
import signal
import time
from collections.abc import Callable
from contextlib import suppress


def log_to_stderr() -> None:
    """Shows the worker's own log lines. HTTP libraries stay quiet, since they log addresses that may be signed."""
    logger = logging.getLogger("submissions")
    logger.setLevel(logging.INFO)
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler())


def until_stopped(is_running: Callable[[], bool] = lambda: True) -> None:
    """Returns on Ctrl-C or SIGTERM, or once `is_running` is false."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        while is_running():
            time.sleep(0.2)
    signal.signal(signal.SIGTERM, previous)
