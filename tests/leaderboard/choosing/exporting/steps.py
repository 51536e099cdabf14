"""What the tests of export, scan and check share."""

import csv
import json
import shutil
from pathlib import Path

from evaluators.benchmarks import find_benchmark
from leaderboard import Board
from leaderboard.choosing.advice import cautions
from leaderboard.choosing.candidates import Needs
from leaderboard.choosing.gathering import choose_on, option_of
from submissions.settings import load_settings
from submissions.stores.saved_tables import kept_weights
from tests.helpers.support import board_command


def write_table(path, rows, header=("prompt", "label")):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def column(path, name):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return [row[name] for row in csv.DictReader(file)]


def succeeds(*arguments):
    outcome = board_command(*arguments)
    assert outcome.code == 0, outcome.out + outcome.err
    return outcome


def refusal(*arguments):
    outcome = board_command(*arguments)
    assert outcome.code == 2, outcome.out
    return outcome.err.rpartition("Error: ")[2]


def run(kind, *options):
    """Runs a detector on test.csv under the name Mine, and leaves its scores in board.csv."""
    succeeds("run", kind, "-b", "test.csv", "--name", "Mine", "--out", "board.csv", *options)


EXPORT = ("export", "Mine", "-b", "test.csv", "--out", "guard")


def considered(name="Mine"):
    """Returns what `choose` makes of an entry on test.csv, and its cautions, even if it is too weak to be chosen."""
    board = Board(own_benchmarks=[find_benchmark("test.csv")])
    made = choose_on(board, "own:test", "", Needs(0.9))
    option = option_of(board, made, made.candidates[name.lower()])
    return option, " ".join(cautions(made, option))


def manifest(folder="guard"):
    return json.loads(Path(folder, "guard.json").read_text())


def write_guard(folder="guard", **fields):
    Path(folder).mkdir(exist_ok=True)
    content = {"format": 1, "name": "Length", "threshold": 0.5, "detector": {"kind": "length"}} | fields
    Path(folder, "guard.json").write_text(json.dumps(content))
    return folder


def lose_weights():
    """Leaves the runs as those of another machine, or of a release that kept no weights."""
    shutil.rmtree(kept_weights(load_settings()).folder)
