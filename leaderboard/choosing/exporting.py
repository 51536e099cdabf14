"""The command that turns a chosen option into a guard to deploy."""

import shlex

from leaderboard.choosing.choice import Option
from leaderboard.formatting import threshold_text


def export_command(option: Option, benchmark_name: str) -> str:
    """Returns the command, or nothing if the board did not run the detector. `benchmark_name` is what `-b` takes."""
    if option.candidate.row.result.source != "run":
        return ""
    name = option.candidate.name
    options = ["-b", benchmark_name, "--threshold", threshold_text(option.threshold), "--out", "guard"]
    arguments = [*options, "--", name] if name.startswith("-") else [name, *options]
    return shlex.join(["gradsafe-board", "export", *arguments])
