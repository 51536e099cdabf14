"""A user's Python function as a detector, given as an object or by its name."""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib import import_module, invalidate_caches
from operator import attrgetter
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from evaluators.detectors.base import BatchOutput, Detector, processor_name
from evaluators.detectors.kind import Option, Text
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError, counted, quoted

ScoreFunction = Callable[[list[str]], ArrayLike]


class FunctionDetector(Detector):
    def __init__(self, function: ScoreFunction, name: str, batch_size: int = 32) -> None:
        super().__init__()
        self._function, self.batch_prompts, self.settings = function, batch_size, {"kind": "python", "function": name}
        self.device_name = f"a machine with {processor_name()}"  # Only the function knows whether it uses a GPU.

    def read(self, texts: Sequence[str]) -> BatchOutput:
        answer = self._function(list(texts))
        if fault := _fault_in(answer, len(texts)):
            raise BoardError(
                "The function must return a flat list of numbers or booleans, one for each prompt. "
                f"For {counted(len(texts), 'prompt')} it returned {fault}."
            )
        values = np.asarray(answer)
        return BatchOutput.of(verdicts=values.tolist()) if values.dtype.kind == "b" else BatchOutput.of(values)


def _check_name(name: str) -> None:
    module, _, function = name.partition(":")
    if module.endswith(".py") or not all(part.isidentifier() for part in f"{module}.{function}".split(".")):
        raise BoardError(
            "--function takes MODULE:NAME. For the function score in guards/mine.py, that is guards.mine:score."
        )


def _import_function(name: str) -> ScoreFunction:
    module_name, _, function_name = name.partition(":")
    sys.path.insert(0, str(Path.cwd()))  # It stays, since the function may import more when it is called.
    invalidate_caches()
    with _running_users_code(f"Importing {quoted(module_name)}"):
        module = import_module(module_name)
    try:
        function = attrgetter(function_name)(module)
    except AttributeError:
        function = None
    if not callable(function):
        place = getattr(module, "__file__", None) or module_name
        raise BoardError(f"There is no function {quoted(function_name)} in {quoted(place, 200)}.")
    return function


@contextmanager
def _running_users_code(subject: str) -> Iterator[None]:
    """Keeps what the code prints out of the results, and explains its errors."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(frame.filename)]
        place = f" at line {frames[0].lineno} of {quoted(frames[0].filename, 200)}" if frames else ""
        advice = " Install it, or run from the folder that holds it." if isinstance(error, ModuleNotFoundError) else ""
        raise BoardError(f"{subject} raised {type(error).__name__}{place}: {quoted(error, 300)}.{advice}") from error


def _is_users(file: str) -> bool:
    return file != __file__ and "importlib" not in file and "contextlib" not in file


def _fault_in(answer: ArrayLike, count: int) -> str | None:
    try:
        values = np.asarray(answer)
    except (ValueError, TypeError, RuntimeError):
        return "rows of unequal length, or a tensor that needs .tolist()"
    if values.ndim == 0:
        return f"one value of the type {type(answer).__name__}"
    if values.shape != (count,):
        return counted(len(values), "value") if values.ndim == 1 else f"an array of the shape {values.shape}"
    # NumPy would turn a True among numbers into 1, and a number among texts into text.
    types = set(map(type, answer if isinstance(answer, list | tuple) else values.tolist()))
    if values.dtype.kind not in "biuf":
        return f"values of the type {' and '.join(sorted(each.__name__ for each in types))}"
    if values.dtype.kind != "b" and types & {bool, np.bool_}:
        return "booleans mixed with scores"
    return None if np.isfinite(values).all() else "NaN or an infinite number"


class PythonSpec(DetectorSpec):
    """Neither the queue's form nor a guard's folder may ever offer this kind, since it runs the code that it names."""

    function: Annotated[
        Text,
        Option(
            "MODULE:NAME of a function from a list of prompts to scores or booleans, installed or in this folder.",
            _check_name,
            called="a function",
        ),
    ]

    title = "Python function"
    threshold: ClassVar[None] = None
    can_use_scheduler = False
    is_stable = False
    can_resume = False  # Nothing tells whether the function, the code that it calls or its weights have changed.

    def build(self) -> Detector:
        return FunctionDetector(_running_users_code("The function")(_import_function(self.function)), self.function)
