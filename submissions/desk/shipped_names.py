"""The names of shipped entries on a given board, and which runs may join their rows."""

from collections.abc import Mapping
from itertools import count

from evaluators.errors import BoardError, quoted
from submissions.desk.one_detector import are_runs_of_one_detector
from submissions.records.ledger import Ledger
from submissions.records.schema import SHIPPED_OWNER, Result, name_key


def names_on_board(shipped: Ledger, stored: Ledger) -> dict[str, str]:
    """Returns the name that each shipped entry goes by, under its own name's key.

    An entry that the store had before a release shipped the same name keeps that name, and the shipped one gives way.
    """

    def is_free(name: str) -> bool:
        return stored.entry(name).owner in (None, SHIPPED_OWNER)

    def free_name(name: str) -> str:
        others = (f"{name} (shipped{f' {number}' if number > 1 else ''})" for number in count(1))
        return name if is_free(name) else next(filter(is_free, others))

    return {key: free_name(entry.results[-1].entry.name) for key, entry in shipped.entries.items() if entry.results}


def shipped_results_by_name(shipped: Ledger, stored: Ledger) -> Mapping[str, Result]:
    """Returns one result of each shipped entry, under the key of the name that it goes by on this board."""
    return {name_key(name): shipped.entries[key].results[0] for key, name in names_on_board(shipped, stored).items()}


def joined_to_shipped_entry(result: Result, shipped: Result) -> Result:
    """Returns a run as part of a shipped entry, or raises BoardError if it is not a run of that very detector."""
    if not are_runs_of_one_detector(result, shipped):
        raise another_detector_error(result.entry.name, shipped)
    details = shipped.entry.model_copy(update={"name": result.entry.name, "trained_on": result.entry.trained_on})
    if name_key(details.name) == name_key(shipped.entry.name):
        details = details.model_copy(update={"name": shipped.entry.name})
    return result.model_copy(update={"owner": SHIPPED_OWNER, "entry": details})


def another_detector_error(name: str, shipped: Result) -> BoardError:
    command = shipped.provenance.command if shipped.source == "run" else None
    advice = f" Only a run of the same detector can join it, as in: {command}" if command else ""
    return BoardError(f"The name {quoted(name)} belongs to a shipped or published entry. Choose another.{advice}")
