"""What the processes that run a model beside a board have in common: a queued job's, and a live guard's."""

import os
from pathlib import Path

import psutil


def child_variables() -> dict[str, str]:
    """Returns the environment variables that such a process gets in place of this one's."""
    packages = str(Path(__file__).parents[2])  # On a Space they are not installed, only beside app.py.
    variables = {
        "PYTHONPATH": os.pathsep.join(filter(None, [packages, os.environ.get("PYTHONPATH")])),
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    }
    if os.environ.get("SPACES_ZERO_GPU"):
        variables["CUDA_VISIBLE_DEVICES"] = ""
    return variables


def lower_priority(child: psutil.Process) -> None:
    """Keeps the pages quick."""
    child.nice(10 if os.name == "posix" else psutil.BELOW_NORMAL_PRIORITY_CLASS)


def take_standard_output() -> int:
    """Returns the child's descriptor for its answers. Whatever a library prints then goes to standard error."""
    answers = os.dup(1)
    os.dup2(2, 1)
    return answers
