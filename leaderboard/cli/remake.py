"""The command that remakes the results which ship with the product."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from evaluators.errors import BoardError, quoted
from leaderboard.board.datasets import DatasetCache
from leaderboard.cli.common import ProgressBar, note
from leaderboard.shipped import SHIPPED_RESULTS
from leaderboard.shipped.labels import write_labels
from leaderboard.shipped.runs import RUNS, run_shipped, with_new_latency
from leaderboard.shipped.studies import imported_results, study_files
from submissions.records.schema import SHIPPED_OWNER, Result
from submissions.stores import layout, open_store

_IMPORTED = "imported"


def remake_shipped(
    folder: Annotated[Path, typer.Option(help="The folder to write them to.", show_default=False)] = SHIPPED_RESULTS,
    only: Annotated[
        list[str] | None,
        typer.Option(help=f"Remake only the entries of this kind or name, or the {_IMPORTED} ones. Repeatable."),
    ] = None,
    keep_scores: Annotated[
        bool, typer.Option("--keep-scores", help="Run a detector only where the folder has no scores of it yet.")
    ] = False,
    latency: Annotated[
        bool, typer.Option("--latency", help="With --keep-scores, time single requests again all the same.")
    ] = False,
) -> None:
    """Run the shipped detectors and import the studies' scores again. It takes hours, and resumes."""
    kinds = [*dict.fromkeys(entry.spec.kind for entry in RUNS), _IMPORTED]
    names = [entry.name for entry in RUNS]
    if unknown := [each for each in only or () if each not in (*kinds, *names)]:
        raise BoardError(
            f"No shipped entry has the kind or name {quoted(unknown[0])}. The kinds are: {', '.join(kinds)}."
        )
    old = open_store(folder)
    ledger, prompts_of = old.read(), DatasetCache().prompts
    if any(not isinstance(record, Result) or record.owner != SHIPPED_OWNER for record in ledger.records) or (
        folder.is_dir() and any(folder.iterdir()) and (ledger.problems or not ledger.records)
    ):
        raise BoardError(f"{quoted(folder, 200)} holds something other than shipped results. Name an empty folder.")

    results = []
    for entry in RUNS:
        stored = [(result, old.predictions(result)) for result in ledger.entry(entry.name).results]
        if only and entry.spec.kind not in only and entry.name not in only:
            results += stored
            continue
        with ProgressBar(entry.name) as progress:
            remade = run_shipped(entry, prompts_of, stored if keep_scores else (), progress)
        if latency or not keep_scores:
            note(f"Timing single requests to {entry.name}.")
            remade = with_new_latency(entry, prompts_of, remade)
        results += remade
    if only and _IMPORTED not in only:
        results += [(result, old.predictions(result)) for result in ledger.results if result.source == _IMPORTED]
    else:
        results += [each for file in study_files() for each in imported_results(file, prompts_of)]

    # A store keeps its history, and the shipped one should have none, so it is written anew.
    with tempfile.TemporaryDirectory() as draft:
        predictions = {result.id: each for result, each in results}
        open_store(draft).append([result for result, _ in results], predictions, keep_times=True)
        for part in (layout.RECORDS, layout.PREDICTIONS):
            shutil.rmtree(folder / part, ignore_errors=True)
            shutil.copytree(Path(draft, part), folder / part)
    if folder == SHIPPED_RESULTS and not only:
        write_labels(prompts_of)
    note(f"Wrote {len(results)} results to {folder}.")
