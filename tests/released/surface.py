"""Describes everything that a program can be written against, as plain data.

To pin a new release, run `python -m tests.released.surface > tests/released/COMMIT.json` in its checkout.
"""

import csv
import dataclasses
import importlib
import inspect
import io
import json
import os
import tempfile
from pathlib import Path
from typing import get_args

import httpx
import typer.main
from gradio_client import Client, handle_file

from evaluators.benchmarks import BENCHMARKS, load_prompts
from evaluators.detectors import DetectorSpec
from leaderboard import Board
from leaderboard.cli.program import app
from leaderboard.pages.layout import FORMER_VIEWS, TABS_OF
from leaderboard.view import View
from submissions import measure_detector
from tests.helpers.serving import serving
from tests.helpers.support import ROOT, board_command, write_scores

PACKAGES = ("evaluators", "submissions", "leaderboard")
SHIPPED_PAIR = ("TF-IDF + logistic regression", "Prompt length")
DOWNLOADS = ("table.csv", "table.json", "table.md", "table.tex", "table.txt", "predictions.csv", "prompts.csv")
# These JSON objects have data for keys, such as a library's name, so only their presence is pinned.
_FREE_FORM = ("settings", "libraries", "findings", "reading")


def describe_python():
    """Every name in a package's `__all__`, and the objects that those hand out, with signatures and members."""
    described = {}
    for init in sorted(path for package in PACKAGES for path in (ROOT / package).rglob("__init__.py")):
        module = importlib.import_module(".".join(init.parent.relative_to(ROOT).parts))
        for name in getattr(module, "__all__", ()):
            described |= _describe_object(f"{module.__name__}.{name}", getattr(module, name))

    board, prompts = Board(), load_prompts(BENCHMARKS["starter"])
    measurement = measure_detector(DetectorSpec(kind="length"), prompts)
    standings = board.standings("starter")
    handed_out = {
        "Board()": board,
        "Board().desk": board.desk,
        "Board().library": board.library,
        "Board().ledger()": board.ledger(),
        "Board().ledger().entry()": board.ledger().entry(SHIPPED_PAIR[0]),
        "Board().standings()": standings,
        "Board().standings().rows[0]": standings.rows[0],
        "open_store()": board.store,
        "measure_detector()": measurement,
        "evaluate()": measurement.evaluation,
        "evaluate().decision": measurement.evaluation.decision,
        "Benchmark.source": BENCHMARKS["xstest"].source,
    }
    for path, instance in handed_out.items():
        described |= _describe_members(path, type(instance), vars(instance))
    return described


def _describe_object(path, value):
    if inspect.isclass(value):
        constructor = None if issubclass(value, Exception) and "__init__" not in vars(value) else _parameters(value)
        return {path: constructor} | _describe_members(path, value)
    if isinstance(value, dict):
        return {f"{path}[{key}]": None for key in value}
    return {path: _parameters(value) if callable(value) else None}


def _describe_members(path, cls, attributes=()):
    ours = [base for base in cls.__mro__ if base.__module__.startswith(PACKAGES)]
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    names = {*attributes, *fields, *getattr(cls, "model_fields", ()), *(name for base in ours for name in vars(base))}
    members = {name: inspect.getattr_static(cls, name, None) for name in sorted(names)}
    return {
        f"{path}.{name}": _parameters(member) if inspect.isfunction(member) else None
        for name, member in members.items()
        if not name.startswith(("_", "model_config", "model_post_init"))
    }


def _parameters(function):
    def default(parameter):
        if parameter.default is parameter.empty:
            return "required"
        is_plain = isinstance(parameter.default, str | int | float | tuple | None)
        # A new record is written in the newest store format, so that default is meant to change.
        return repr(parameter.default) if is_plain and parameter.name != "format" else "optional"

    return [[each.name, each.kind.name, default(each)] for each in inspect.signature(function).parameters.values()]


def describe_commands():
    """Each command's arguments in order, and each flag with its default and its choices."""
    described = {}
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        described[name] = [
            [each.name, "POSITIONAL_ONLY", "required" if each.required else "optional"] for each in arguments
        ]
        for option in (each for each in command.params if each.param_type_name == "option"):
            for flag in (*option.opts, *option.secondary_opts):
                described[f"{name} {flag}"] = None
                described[f"{name} {flag} takes {0 if option.is_flag else option.nargs} values"] = None
                described |= dict.fromkeys([f"{name} {flag} is repeatable"] * option.multiple)
                described |= dict.fromkeys([f"{name} {flag} is optional"] * (not option.required))
                choices = [each for each in get_args(option.type_descriptor.annotation) if isinstance(each, str)]
                described |= {f"{name} {flag} {choice}": None for choice in choices}
    return described


def describe_outputs(folder):
    """The fields of every JSON answer and CSV file, the API's endpoints, and the addresses that a board serves."""
    scores = write_scores(folder / "scores.csv", load_prompts(BENCHMARKS["starter"]))
    commands = {
        "score": ("score", scores, "-b", "starter", "--json"),
        "submit": ("submit", scores, "-b", "starter", "--name", "From a command", "--json"),
        "run": ("run", "length", "-b", "starter", "--json"),
        "table": ("table", "--format", "json"),
        "compare": ("compare", *SHIPPED_PAIR, "-b", "starter", "--json"),
    }
    answers = {name: json.loads(board_command(*arguments).out) for name, arguments in commands.items()}
    described = {f"address ?{field.name}=": None for field in dataclasses.fields(View)}
    with serving() as server:
        client = Client(server.url, verbose=False)
        for name, endpoint in client.view_api(print_info=False, return_format="dict")["named_endpoints"].items():
            described[f"endpoint {name}"] = [
                [each["parameter_name"], "POSITIONAL_OR_KEYWORD", _api_default(each)] for each in endpoint["parameters"]
            ]
        answers["/table"] = client.predict(api_name="/table")
        answers["/entry"] = client.predict(SHIPPED_PAIR[0], api_name="/entry")
        answers["/prompt"] = client.predict("starter", "2", api_name="/prompt")
        answers["/submit"] = client.predict(handle_file(scores), "starter", "From the API", api_name="/submit")
        for file in (*DOWNLOADS, "prompts.jsonl"):
            query = {"benchmark": "starter", "entry": SHIPPED_PAIR[0]}
            text = httpx.get(f"{server.url}download/{file}", params=query).raise_for_status().text
            columns = next(csv.reader(io.StringIO(text))) if file.endswith(".csv") else []
            described |= dict.fromkeys([f"address /download/{file}", *(f"{file} column {name}" for name in columns)])
    # A browser test opens each of these.
    described |= {f"address ?tab={tab}": None for tab in TABS_OF | FORMER_VIEWS}
    return described | {f"{name} JSON {path}": None for name, answer in answers.items() for path in _paths(answer)}


def _api_default(parameter):
    return repr(parameter["parameter_default"]) if parameter["parameter_has_default"] else "required"


def _paths(value, path=""):
    if isinstance(value, list):
        return sorted({found for item in value for found in _paths(item, f"{path}[]")})
    if not isinstance(value, dict) or path.endswith(_FREE_FORM):
        return [path]
    if path.endswith(".slices"):
        return [*(f"{path}.{key}" for key in value), *_paths(list(value.values()), f"{path}.*")]
    return [path, *(found for key, item in value.items() for found in _paths(item, f"{path}.{key}"))]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["GRADSAFE_STORE"] = f"{scratch}/store"
        parts = {
            "python": describe_python(),
            "commands": describe_commands(),
            "outputs": describe_outputs(Path(scratch)),
        }
    lines = {
        part: ",\n".join(f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in described.items())
        for part, described in parts.items()
    }
    print("{" + ",\n".join(f'"{part}": {{\n{text}\n}}' for part, text in lines.items()) + "}")
