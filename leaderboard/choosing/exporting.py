"""The command that turns a chosen option into a guard to deploy."""

import shlex

from evaluators.benchmarks import Benchmark
from leaderboard.choosing.choice import Option
from leaderboard.formatting import threshold_text


def export_command(option: Option, benchmark: Benchmark, benchmark_name: str = "") -> str:
    """Returns the command, or nothing if the board did not run the detector. A `benchmark_name` is used for `-b`."""
    if option.candidate.row.result.source != "run":
        return ""
    name = option.candidate.name
    benchmark_name = benchmark_name or (str(benchmark.source) if benchmark.is_own else benchmark.key)
    options = ["-b", benchmark_name, "--threshold", threshold_text(option.threshold), "--out", "guard"]
    arguments = [*options, "--", name] if name.startswith("-") else [name, *options]
    return shlex.join(["gradsafe-board", "export", *arguments])
