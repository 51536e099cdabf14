"""The kind that imports a function of the user's, and calls it on batches of prompts."""

import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib import import_module, invalidate_caches
from operator import attrgetter
from pathlib import Path

from evaluators.detectors.base import BatchOutput, Detector, DetectorRecipe
from evaluators.detectors.function import BATCH_SIZE, ScoreFunction, function_output
from evaluators.detectors.kind import DetectorKind
from evaluators.detectors.options import Option, Text
from evaluators.detectors.provenance import processor_name
from evaluators.errors import BoardError, quoted


class ImportedFunction(Detector):
    """Calls a function from an installed package or from the working folder."""

    batch_prompts = BATCH_SIZE

    def __init__(self, name: str) -> None:
        super().__init__()
        self.device_name = f"a machine with {processor_name()}"  # Only the function knows whether it uses a GPU.
        self._function = _import_function(name)

    def read(self, texts: Sequence[str]) -> BatchOutput:
        """Returns the function's score or verdict for each prompt."""
        with _running_users_code("The function"):
            answer = self._function(list(texts))
        return function_output(answer, len(texts))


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


class PythonKind(DetectorKind):
    """Scores prompts with any Python function. The queue's form must never offer it: it runs the code it names."""

    title = "Python function"
    threshold = None
    can_use_scheduler = False
    keeps_finished_prompts = False
    can_resume = False  # Nothing tells whether the function, the code that it calls or its weights have changed.
    options = (
        Option(
            "function",
            Text,
            "MODULE:NAME of a function from a list of prompts to scores or booleans, installed or in this folder.",
            required_as="a function",
            check=_check_name,
        ),
    )

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Imports the function."""
        return ImportedFunction(recipe.spec.function)
