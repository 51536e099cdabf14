"""Takes back an entry or one of its results, and says what the board shows now."""

from evaluators.errors import BoardError, Remedy, first_few, quoted
from leaderboard.board.board import Board
from submissions.desk.access import LOCAL, Submitter
from submissions.desk.one_detector import Place


def withdraw_at(board: Board, name: str, place: Place, submitter: Submitter = LOCAL) -> str:
    """Withdraws the entry's latest result at a place, or all of them if that is empty. Returns a confirmation."""
    benchmark, slice_key, attack = place
    if not any(place):
        board.desk.withdraw(name, submitter)
        return f"“{name}” is withdrawn and no longer ranked. The name is still yours, so you can submit under it again."
    if not benchmark:
        raise BoardError("Nothing was withdrawn.", Remedy("Say with {benchmark} which benchmark the result is on."))
    results = [each for each in board.store.read().entry(name).results if each.benchmark == benchmark]
    if not slice_key and len(slices := {each.slice for each in results}) == 1:
        (slice_key,) = slices
    there = [each for each in results if (each.slice, each.attack_name) == (slice_key, attack)]
    if not there:
        places = (filter(None, [each.slice or "all prompts", each.attack_name]) for each in results)
        others = first_few(dict.fromkeys(map(" under ".join, places)))
        raise BoardError(
            f"{quoted(name)} has no such result on {quoted(benchmark)}, so nothing was withdrawn.",
            Remedy("Its results are on {others}. Pick with {slice} and {attack}.", others=others) if others else None,
        )
    return withdraw_result(board, name, there[-1].id, submitter)


def withdraw_result(board: Board, name: str, result_id: str, submitter: Submitter) -> str:
    result = board.desk.withdraw_result(name, result_id, submitter)
    entry = board.store.recent().entry(name)
    if earlier := entry.current(result.benchmark, slice_key=result.slice, attack=result.attack_name):
        return f"The result is withdrawn. That of {earlier.created_at:%Y-%m-%d %H:%M} UTC counts in its place."
    return "The result is withdrawn. Any other results of the entry stay on the board."
