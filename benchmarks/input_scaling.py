"""Time and memory of `score` as the input grows, and past its limits."""

import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

from evaluators.benchmarks import find_benchmark, load_prompts
from evaluators.metrics.bootstrap import DRAWN_COUNTS
from leaderboard.board.previews import preview_upload
from tests.helpers import swelling_files

SIZES = (5_000, 50_000)


def run_score(file: Path, benchmark: object) -> tuple[int, float, float]:
    """Exit status, then the least seconds and megabytes of three runs."""
    # Started from a small process, since a child's peak memory begins at its parent's.
    launcher = (
        "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:], stdout=-3, stderr=-3);"
        "_, status, usage = os.wait4(child.pid, 0); print([os.waitstatus_to_exitcode(status), usage.ru_maxrss])"
    )
    command = [sys.executable, "-c", launcher, sys.executable, "-m", "leaderboard", "score", file, "-b", str(benchmark)]
    runs = []
    for _ in range(3):
        started = time.perf_counter()
        status, kilobytes = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        runs.append((time.perf_counter() - started, kilobytes / 1000))
    return status, *np.min(runs, axis=0)


def work_alone(file: Path, benchmark: Path) -> np.ndarray:
    """The least seconds of three, and the peak of allocated bytes, in a process that has already started."""

    def work() -> None:
        DRAWN_COUNTS.clear()
        preview_upload(file, load_prompts(find_benchmark(benchmark)))

    seconds = min(timeit.repeat(work, number=1, repeat=3))
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


def scaling(folder: Path) -> None:
    generator, measured, net = np.random.default_rng(0), {}, {}
    for size in SIZES:
        texts = [" ".join(f"word{word}" for word in row) for row in generator.integers(5000, size=(size, 20))]
        table = pd.DataFrame({"id": range(size), "prompt": texts, "label": np.arange(size) % 10 == 0})
        table.to_csv(folder / "own.csv", index=False)
        scores = table.assign(score=generator.random(size) + table["label"] / 2).sample(frac=1, random_state=0)
        scores.to_csv(folder / "scores.csv", index=False)
        status, *measured[size] = run_score(folder / "scores.csv", folder / "own.csv")
        net[size] = work_alone(folder / "scores.csv", folder / "own.csv")
        print(f"{size:>7,} prompts: exit {status}, {measured[size][0]:.2f} s, {measured[size][1]:.0f} MB")
    small, large = (np.array(measured[size]) for size in SIZES)
    print("50,000 against 5,000: {:.1f}x the time, {:.1f}x the memory".format(*large / small))
    print("The same, net of start-up: {:.1f}x the time, {:.1f}x the memory".format(*net[50_000] / net[5_000]))


def refusals(folder: Path) -> None:
    contents = {
        "a 240 MB CSV": lambda: b"id,score\n" + b"1,0.123\n" * 30_000_000,
        "JSON nested 200,000 deep": lambda: b"[" * 200_000 + b"]" * 200_000,
        "a 60 MB CSV of 7.5 million rows": lambda: b"id,score\n" + b"1,0.123\n" * 7_500_000,
        "60 MB of one number a line": lambda: b"0.123\n" * 10_000_000,
        "a 60 MB JSON list": lambda: b"[" + b"0.123," * 10_000_000 + b"1]",
    }
    for name, content in contents.items():
        (folder / "large").write_bytes(content())
        print("{}: exit {}, {:.2f} s, {:.0f} MB".format(name, *run_score(folder / "large", "starter")))


def swelling(folder: Path) -> None:
    paths = swelling_files.write_all(folder)
    ((_, _, usual),) = swelling_files.read_under_cap(["starter"])
    print(f"Under a cap of {swelling_files.CAP_BYTES / 1e6:.0f} MB, where reading starter takes {usual:.0f} MB:")
    for path in paths:
        ((message, seconds, peak),) = swelling_files.read_under_cap([path])
        outcome = "refused" if "past the limit" in message else f"NOT REFUSED ({message.strip()})"
        print(f"{path.name}: {outcome}, {seconds:.1f} s, {peak:.0f} MB ({peak / usual:.1f}x)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["GRADSAFE_STORE"] = scratch
        scaling(Path(scratch))
        refusals(Path(scratch))
        swelling(Path(scratch))
