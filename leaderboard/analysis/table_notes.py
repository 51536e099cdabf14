"""What a reader must know beside any figure on a user's own table."""

from collections.abc import Iterable

from evaluators.benchmarks import PromptSet
from evaluators.execution.training import EXPLANATION
from leaderboard.board.board import Board
from submissions.records.schema import Result
from submissions.scoring.rescoring import RescoredResult, as_stored
from submissions.stores.saved_tables import can_be_corrected

_MOST_NAMES = 10


def table_notes(board: Board, benchmark: str) -> list[str]:
    """Returns sentences on the entries that are cross-validated, were scored again, or can no longer be ranked."""
    if not can_be_corrected(board.datasets.benchmark(benchmark)):
        return []
    folded = [row.result for row in board.standings(benchmark).rows if row.result.provenance.is_cross_validated]
    notes = [f"Cross-validated: {_names(folded)}. {EXPLANATION}"] if folded else []
    return notes + notes_on_corrections(board, benchmark)


def notes_on_corrections(board: Board, benchmark: str) -> list[str]:
    """Returns the same as `correction_notes` about every current result on a table, as it is now."""
    if not can_be_corrected(board.datasets.benchmark(benchmark)):
        return []
    standings = board.standings(benchmark)
    results = [*(row.result for row in standings.rows), *standings.set_apart]
    return correction_notes(board, results, board.datasets.prompts(benchmark))


def correction_notes(board: Board, results: Iterable[Result], table: PromptSet) -> list[str]:
    """Returns sentences on what becomes of these results on the table's labels, which need not be saved yet."""
    rescored, set_apart = list[Result](), dict[str, list[Result]]()
    for result in map(as_stored, results):
        outcome = board.corrections.on_table(result, table)
        if isinstance(outcome, str | RescoredResult):
            (set_apart.setdefault(outcome, []) if isinstance(outcome, str) else rescored).append(result)
    notes = [f"Scored again on the corrected table: {_names(rescored)}."] if rescored else []
    if fitted := [each for each in rescored if each.provenance.is_cross_validated]:
        notes.append(f"Trained on the earlier table: {_names(fitted)}. Only a new run learns from the corrections.")
    return notes + [
        f"Not ranked until run or uploaded again: {_names(found)}. {'Each' if found[1:] else 'It'} {reason}."
        for reason, found in set_apart.items()
    ]


def result_notes(result: Result) -> list[str]:
    """Returns the same as `table_notes` about one result that is ranked."""
    notes = [f"It is cross-validated. {EXPLANATION}"] * result.provenance.is_cross_validated
    if isinstance(result, RescoredResult):
        fit = " The detector was trained on the earlier table." * result.provenance.is_cross_validated
        notes.append(f"The table has been corrected since it was made, so its predictions were scored again.{fit}")
    return notes


def _names(results: Iterable[Result]) -> str:
    names = [f"“{result.entry.name}”" for result in results]
    return ", ".join(names[:_MOST_NAMES]) + (f" and {len(names) - _MOST_NAMES:,} more" if names[_MOST_NAMES:] else "")
