"""Keeps a guard in a process of its own, at a low priority, so that its model can neither slow nor crash a board.

`GuardProcess` is the board's end of the pipes, and `main` is the guard's.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import psutil

from evaluators.errors import BoardError
from evaluators.guards.batching import read_without_raising
from evaluators.guards.guard import Assessment, Guard
from evaluators.support.allocator import owning_the_process
from evaluators.support.child_process import child_variables, lower_priority, take_standard_output


class GuardProcess:
    """It serves one caller at a time. After a `BoardError` the process is gone."""

    def __init__(self, *, with_token: bool) -> None:
        """A public model is best loaded without the Hub's token, since one that has expired is refused even there."""
        environment = os.environ | child_variables() | ({} if with_token else {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"})
        # With every core, even at a low priority, a guard slowed the pages by a third.
        environment.setdefault("OMP_NUM_THREADS", str(max((psutil.cpu_count(logical=False) or 1) - 1, 1)))
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the board, which then closes this.
        )
        with suppress(psutil.NoSuchProcess):
            lower_priority(psutil.Process(self._child.pid))

    def load(self, load_guard: Callable[[], Guard], seconds: float) -> None:
        """`load_guard` is called in the other process, so it must be picklable."""
        self._ask(load_guard, seconds)

    def read(self, text: str, harden: bool, seconds: float) -> tuple[Assessment, float]:
        """Returns what the guard makes of a text, with or without hardening, and how many milliseconds that took."""
        return self._ask((text, harden), seconds)

    def close(self) -> None:
        self._child.kill()
        self._child.wait()

    def _ask(self, question: object, seconds: float) -> Any:
        assert self._child.stdin and self._child.stdout
        watch = threading.Timer(seconds, self._child.kill)
        watch.daemon = True
        watch.start()
        try:
            _send(question, self._child.stdin)
            answer = pickle.load(self._child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            answer = BoardError(f"Its process crashed, or gave no answer within {seconds:,g} seconds.")
        finally:
            watch.cancel()
        if isinstance(answer, BoardError):
            self.close()
            raise answer
        return answer


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


@owning_the_process()
def main() -> None:
    """Loads the guard, and then answers until the board's end of the pipe closes."""
    answers = os.fdopen(take_standard_output(), "wb")
    with suppress(EOFError, BrokenPipeError):
        try:
            loaded = pickle.load(sys.stdin.buffer)()
            guards = {
                harden: Guard(loaded.manifest, loaded.pipeline.with_hardening(harden)) for harden in (False, True)
            }
            guards[True].warm_up()
        except BoardError as error:
            return _send(BoardError(error.cause), answers)
        _send(None, answers)
        while True:
            text, harden = pickle.load(sys.stdin.buffer)
            start = time.perf_counter()
            (assessment,) = read_without_raising(guards[harden], [text])
            _send((assessment, 1000 * (time.perf_counter() - start)), answers)


if __name__ == "__main__":
    main()
