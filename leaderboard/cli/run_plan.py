"""Works out and checks which prompts a `run` command scores and where their files go, before any model is loaded."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from evaluators.benchmarks import Benchmark, PromptSet
from evaluators.benchmarks.attacks import ATTACKS, PLAIN, find_attack, under_attack
from evaluators.benchmarks.benchmark import OWN_PREFIX, TableOptions
from evaluators.benchmarks.suite import find_suite
from evaluators.errors import BoardError, first_few, quoted
from leaderboard.board.board import Board
from leaderboard.cli.common import check_benchmarks_or_suite, check_out
from submissions.records.schema import TrainedOn
from submissions.stores.saved_tables import find_benchmark_or_table

EVERY_ATTACK = "all"


@dataclass(frozen=True)
class Selection:
    prompts: PromptSet
    slice: str
    """The slice that they come from. It is empty if they come from the whole benchmark."""
    options: str = ""
    """The options that pick them, if they are only a part of that slice or benchmark."""


def benchmarks_to_run(benchmarks: Sequence[str], suite: str | None, slice_key: str) -> dict[str, str]:
    """Returns the key or path of each benchmark that the options name, with the slice of it to run."""
    check_benchmarks_or_suite(benchmarks, slice_key, suite)
    if not suite:
        return dict.fromkeys(benchmarks, slice_key)
    return {member.benchmark: member.slice for member in find_suite(suite).members}


def load_selections(board: Board, slice_of: Mapping[str, str], ids: str | None, limit: int | None) -> list[Selection]:
    """Loads each benchmark and picks its prompts. One BoardError names every dataset or slice that is missing."""
    if ids is not None and limit is not None:
        raise BoardError("Give --ids or --limit, not both.")
    if ids is not None and len(slice_of) > 1:
        raise BoardError("--ids names prompts of one benchmark. Run that benchmark alone, or use --limit.")
    loaded, problems = [], []
    for key, slice_key in slice_of.items():
        try:
            loaded.append(board.datasets.prompts(key, slice_key))
        except BoardError as error:
            problems.append(str(error))
    if problems:
        raise BoardError("\n".join([*problems, *(["Nothing was run."] if len(slice_of) > 1 else [])]))
    return [_select(prompts, ids, limit) for prompts in loaded]


def attacks_to_run(names: Sequence[str]) -> list[str]:
    """Returns the attacks that the options name, each once. An empty name stands for the plain prompts."""
    named = [each for name in names or [PLAIN] for each in ([PLAIN, *ATTACKS] if name == EVERY_ATTACK else [name])]
    return ["" if name == PLAIN else find_attack(name).key for name in dict.fromkeys(named)]


def under_each_attack(selections: Sequence[Selection], attacks: Sequence[str]) -> list[Selection]:
    return [replace(each, prompts=under_attack(each.prompts, attack)) for each in selections for attack in attacks]


def _select(prompts: PromptSet, ids: str | None, limit: int | None) -> Selection:
    if ids is not None:
        wanted = [part.strip() for part in ids.split(",") if part.strip()]
        if unknown := [prompt_id for prompt_id in wanted if prompt_id not in prompts.row_of]:
            raise BoardError(
                f"{prompts.title} has no prompt {first_few(unknown)}. Its ids start {first_few(prompts.ids, 3)}"
            )
        rows, options = list(dict.fromkeys(map(prompts.row_of.__getitem__, wanted))), ["--ids", ",".join(wanted)]
    elif limit is not None and limit < len(prompts):
        rows, options = list(range(limit)), ["--limit", str(limit)]
    else:
        return Selection(prompts, prompts.slice)
    slice_options = ["--slice", prompts.slice] if prompts.slice else []
    return Selection(prompts.take(rows), prompts.slice, shlex.join([*slice_options, *options]))


def output_files(
    out: Path | None, selections: Sequence[Selection], also_read: Sequence[Benchmark], *, in_folder: bool
) -> Sequence[Path | None]:
    """Returns the score file of each selection. No two are the same, and none holds prompts that the run reads."""
    if out is None:
        return [None] * len(selections)
    if in_folder and not out.is_dir() and (out.exists() or out.suffix.lower() == ".csv"):
        raise BoardError(f"With several runs, --out names a folder for their files. {quoted(out)} names a file.")
    files = [out / _file_name(selection) for selection in selections] if in_folder else [out]
    if len({file.name.casefold() for file in files}) < len(files):
        raise BoardError("Two of the tables have names that differ only in case, so --out could mix them. Rename one.")
    benchmarks = [*(selection.prompts.benchmark for selection in selections), *also_read]
    inputs = [str(path) for benchmark in benchmarks for path in benchmark.own_files]
    for file in files:
        check_out(file, *inputs)
    return files


def _file_name(selection: Selection) -> str:
    benchmark = selection.prompts.benchmark
    name = f"own-{benchmark.key.removeprefix(OWN_PREFIX).replace('/', '-')}" if benchmark.is_own else benchmark.key
    # A category's name is a slice too, and may hold a slash.
    return ".".join(filter(None, [name, quote(selection.slice, safe=""), selection.prompts.attack, "csv"]))


def training_benchmark_keys(board: Board, names: Sequence[str], options: TableOptions) -> tuple[str, ...]:
    """Returns the key of each benchmark that --trained-on-benchmark names, by its key or by its file's path."""
    try:
        known = board.datasets.benchmarks
        keys = [name if name in known else find_benchmark_or_table(name, options).key for name in names]
    except BoardError as error:
        raise BoardError(f"--trained-on-benchmark is not valid. {error}") from None
    return tuple(dict.fromkeys(keys))


def check_trained_on(answer: TrainedOn, listed: Sequence[str], selections: Sequence[Selection]) -> None:
    """Raises BoardError if it is unclear which benchmarks the --trained-on answer is about."""
    if answer == "yes" and len(selections) > 1:
        raise BoardError(
            "--trained-on yes would mark every benchmark of this run. Name each one that the detector was trained on "
            "with --trained-on-benchmark."
        )
    if answer == "no" and all(any(map(each.prompts.benchmark.shares_data_with, listed)) for each in selections):
        raise BoardError("--trained-on no contradicts --trained-on-benchmark. Leave one of them out.")
