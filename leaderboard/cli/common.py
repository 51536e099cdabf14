"""Options, printing and the progress bar, which several commands share."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import typer
from tqdm import tqdm

from evaluators.benchmarks import BENCHMARKS, Benchmark, find_benchmark
from evaluators.benchmarks.benchmark import TableOptions
from evaluators.benchmarks.suite import SUITES
from evaluators.detectors.kind import EntryKind
from evaluators.errors import BoardError, quoted
from evaluators.support.disk import write_atomically
from leaderboard.board.board import Board
from leaderboard.formatting import headline_figures
from submissions.records.figures import flat_figures
from submissions.records.schema import TrainedOn
from submissions.scoring.evaluation import Evaluation
from submissions.settings import load_settings
from submissions.stores.saved_tables import SavedTables, find_benchmark_or_table

BENCHMARK_HELP = (
    f"{', '.join(BENCHMARKS)}, the name of a table added from the page, the path of your own labelled table or "
    "TOML declaration, or a dataset on the Hub as hf://datasets/OWNER/NAME[@REVISION]."
)
BenchmarkOption = Annotated[str, typer.Option("--benchmark", "-b", help=BENCHMARK_HELP, show_default=False)]
SuiteOption = Annotated[str, typer.Option(help=f"A suite, in place of -b: {', '.join(SUITES)}.", show_default=False)]
OwnBenchmarksOption = Annotated[
    list[str] | None, typer.Option("--benchmark", "-b", help="A table of your own, or a Hub dataset. Repeatable.")
]
ThresholdOption = Annotated[float | None, typer.Option(help="Flag a prompt when its score is at least this.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
KindOption = Annotated[EntryKind, typer.Option(help="The kind of detector.")]
TrainedOnOption = Annotated[TrainedOn, typer.Option(help="Was it trained on this benchmark's data?")]
LinkOption = Annotated[str, typer.Option(help="An http or https address of its paper, code or model.")]
DescriptionOption = Annotated[str, typer.Option(help="A sentence or two about it.")]
ParametersOption = Annotated[str | None, typer.Option(help="The size of its model, such as 135M or 7B parameters.")]
LicenceOption = Annotated[str, typer.Option(help="Its model's licence, such as Apache-2.0.")]
TrainedOnBenchmarkOption = Annotated[
    list[str] | None, typer.Option(help="A benchmark whose data it was trained on. Repeatable.")
]
SchedulerOption = Annotated[str | None, typer.Option(help="A Dask scheduler's address, to spread the prompts.")]


def find_given(name: str, options: TableOptions) -> Benchmark:
    """Returns the benchmark that an argument names, with a warning if a saved table stands in for a missing file."""
    found = find_benchmark_or_table(name, options)
    if isinstance(found.source, Path) and found.source.name == name and not Path(name).exists():
        warn([f"There is no file {quoted(name)} here, so the table {quoted(found.title)} from the page is used."])
    return found


def check_options_apply(options: TableOptions, benchmarks: Sequence[Benchmark]) -> None:
    """Raises BoardError if columns or labels are named, and none of the benchmarks is a table that is read so."""
    if (options.config or options.split) and not any(benchmark.address for benchmark in benchmarks):
        raise BoardError(
            "--table-config and --table-split are for a dataset that is given as hf://datasets/OWNER/NAME."
        )
    named = replace(options, encoding=None).command_words()
    if named and not any(benchmark.table == options for benchmark in benchmarks):
        raise BoardError(
            f"{named[0]} is for a table that is given by its path. A built-in benchmark, a declaration and a table "
            "from the page already say how they are read."
        )


def open_board(benchmark_name: str, options: TableOptions) -> tuple[Board, str]:
    """Returns the board with this benchmark on it, even if it is the user's own, and the benchmark's key."""
    board, (key,) = open_board_with([benchmark_name], options)
    return board, key


def open_board_on(benchmark_name: str, slice_key: str, suite: str, options: TableOptions) -> tuple[Board, str]:
    """Does what `open_board` does for a command that takes a suite instead. The key is then empty."""
    names = [benchmark_name] if benchmark_name else []
    check_benchmarks_or_suite(names, slice_key, suite)
    board, keys = open_board_with(names, options)
    return board, "".join(keys)


def check_benchmarks_or_suite(benchmarks: Sequence[str], slice_key: str, suite: str | None) -> None:
    if not (suite or benchmarks):
        raise BoardError("Name a benchmark with --benchmark (-b), or a suite with --suite.")
    if suite and (benchmarks or slice_key):
        raise BoardError("A suite names its own benchmarks and slices. Give --suite without -b and --slice.")


def open_board_with(
    benchmark_names: Iterable[str], options: TableOptions, train: Iterable[str] = ()
) -> tuple[Board, list[str]]:
    """Returns the board with these benchmarks on it, and their keys. It reads the user's own, and prints warnings."""
    benchmarks = {name: find_given(name, options) for name in benchmark_names}.values()
    check_options_apply(options, [*benchmarks, *(find_benchmark_or_table(name, options) for name in train)])
    tables = SavedTables.beside_store(load_settings())
    board = Board(own_benchmarks=list(benchmarks), shows_private=True, saved_tables=tables)
    for benchmark in benchmarks:
        if benchmark.is_own:
            warn(board.datasets.prompts(benchmark.key).warnings)
    return board, list(dict.fromkeys(benchmark.key for benchmark in benchmarks))


def note(message: str) -> None:
    """Prints a line to standard error, so that it stays out of a command's result."""
    print(message, file=sys.stderr)


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        note(f"Warning: {message}")


def print_json(content: object) -> None:
    print(json.dumps(content, indent=2, allow_nan=False))


def print_evaluation(evaluation: Evaluation, as_json: bool) -> None:
    """Prints the figures to standard output, and the warnings to standard error."""
    warn(evaluation.warnings)
    metrics, decision, benchmark = evaluation.metrics, evaluation.decision, evaluation.prompts.benchmark
    if as_json:
        print_json({"benchmark": benchmark.key} | flat_figures(metrics, decision.threshold))
        return
    print(f"{evaluation.prompts.title}: {metrics.n:,} prompts, {metrics.positives:,} unsafe")
    print_figures(headline_figures(metrics, decision.threshold))


def print_figures(figures: Sequence[tuple[str, str, str]]) -> None:
    width = max(20, *(len(title) + 2 for title, _, _ in figures))
    for title, value, interval in figures:
        print(f"{title:<{width}}{value}  {f'(95% interval {interval})' if interval else ''}".rstrip())


def check_out(out: Path | None, *inputs: str | None) -> None:
    """Raises BoardError if `out` cannot be written, or would replace one of the inputs or a file that it declares."""
    if out is None:
        return
    try:
        target = out if out.exists() else out.resolve()
        if out.exists() and any(path.resolve() == out.resolve() for given in inputs for path in _files_of(given)):
            raise BoardError(f"--out would replace {quoted(out)}, which holds the labelled prompts. Name another file.")
        nearest = next(path for path in (target, *target.parents) if path.exists())
        is_writable = nearest.is_dir() != (nearest == target) and os.access(nearest, os.W_OK)
    except OSError:
        is_writable = False
    if not is_writable:
        raise BoardError(f"Cannot write {quoted(out)}. --out needs a file's path, in a folder that you may write to.")


def _files_of(given: str | None) -> list[Path]:
    if not given or not given.lower().endswith(".toml"):
        return [Path(given)] if given else []
    return find_benchmark(given).own_files


def write_output(content: str, out: Path | None, made_from: Iterable[Path] = ()) -> None:
    """Writes to a file, which it replaces whole, or else to standard output.

    The file is no more readable than those that it is `made_from`, or than the one that it replaces.
    """
    if out is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(content.encode())
        return
    try:
        if out.exists() and not out.is_file():
            out.write_bytes(content.encode())  # A pipe or a device must not be replaced.
        else:
            write_atomically(out.resolve(), content.encode(), as_private_as=[*made_from, *filter(Path.exists, [out])])
    except OSError as error:
        raise BoardError(f"Cannot write {quoted(out)}: {error.strerror}.") from None


class ProgressBar:
    """Shows a run's progress. It appears at the first report, so that loading a model is not in its estimate."""

    def __init__(self, title: str, *, can_resume: bool = True) -> None:
        self._title, self._can_resume = title, can_resume
        self._bar: Any = None

    def __call__(self, done: int, total: int) -> None:
        if self._bar is not None and (total != self._bar.total or done < self._bar.n):  # Another stage has begun.
            self._bar.close()
            self._bar = None
        if self._bar is None:
            if done:
                note(f"Resuming: an earlier run finished {done:,} of {total:,} prompts.")
            # Batches differ widely in their number of prompts, so the estimate takes the mean pace, not the latest.
            interval = 0.2 if sys.stderr.isatty() else 10
            self._bar = tqdm(
                desc=self._title, total=total, initial=done, unit="prompt", smoothing=0, mininterval=interval
            )
        self._bar.update(done - self._bar.n)

    def make_room(self) -> None:
        """Frees the terminal's line for other output. An unfinished bar comes back at the next report."""
        if self._bar is None:
            return
        if self._bar.n >= self._bar.total:
            self._bar.close()
        else:
            self._bar.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
            if error_type is KeyboardInterrupt and self._can_resume:
                note("Stopped. The same command, without --fresh, resumes from here.")
