"""What an entry says about itself now. No record is edited, so a later result corrects the details of earlier ones."""

from collections.abc import Sequence
from typing import Any

from evaluators.benchmarks import BENCHMARKS
from submissions.records.schema import EntryDetails, Result, TrainedOn

_OF_THE_WHOLE_ENTRY = ("kind", "link", "description", "parameters", "licence")


def later_corrections(results: Sequence[Result]) -> dict[str, dict[str, Any]]:
    """Returns, by a result's id, those of its details that later results of the entry have changed.

    The latest spelling of the name holds. What an upload says or clears holds for the whole entry, except that it
    cannot deny what the board knows of a run's training.
    """
    corrections: dict[str, dict[str, Any]] = {}
    of_entry: dict[str, Any] = {"name": results[-1].entry.name} if results else {}
    answers: dict[str, TrainedOn] = {}
    is_list_cleared = False
    for result in reversed(results):
        stored = vars(result.entry)
        now = stored | of_entry | _training_now(result, answers, is_list_cleared)
        if now != stored:
            corrections[result.id] = {field: value for field, value in now.items() if value != stored[field]}
        for key in now["trained_on_benchmarks"]:
            answers.setdefault(key, "yes")
        is_upload = result.source == "uploaded"
        if now["trained_on"] == "yes" or (is_upload and (now["trained_on"] == "no" or "trained_on" in result.cleared)):
            answers.setdefault(result.benchmark, now["trained_on"])
        for field in _OF_THE_WHOLE_ENTRY if is_upload else ():
            if field in result.cleared or stored[field] != EntryDetails.model_fields[field].default:
                of_entry.setdefault(field, stored[field])
        is_list_cleared |= "trained_on_benchmarks" in result.cleared
    return corrections


def _training_now(result: Result, answers: dict[str, TrainedOn], is_list_cleared: bool) -> dict[str, Any]:
    """`answers` say, latest first, whether later results have the entry as trained on each benchmark."""

    def answer_for(benchmark: str) -> TrainedOn | None:
        return next((answer for key, answer in answers.items() if share_data(benchmark, key)), None)

    trained_on, listed = result.entry.trained_on, result.entry.trained_on_benchmarks
    if result.source == "uploaded":
        if is_list_cleared and any(share_data(result.benchmark, key) for key in listed):
            trained_on = "unknown"
        trained_on = answers.get(result.benchmark, trained_on)
        listed = () if is_list_cleared else tuple(key for key in listed if answer_for(key) in ("yes", None))
    return {
        "trained_on": "yes" if answer_for(result.benchmark) == "yes" else trained_on,
        "trained_on_benchmarks": listed,
    }


def with_details(result: Result, **details: Any) -> Result:
    if all(getattr(result.entry, field) == value for field, value in details.items()):
        return result
    return result.model_copy(update={"entry": result.entry.model_copy(update=details)})


def share_data(benchmark: str, other: str) -> bool:
    return BENCHMARKS[benchmark].shares_data_with(other) if benchmark in BENCHMARKS else benchmark == other
