"""What an entry has said about itself stays when a later submission leaves it blank, unless that clears it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from evaluators.execution.latency import Latency
from submissions.desk.one_detector import are_sure_to_be_one_detector
from submissions.records.details import share_data
from submissions.records.ledger import Entry
from submissions.records.schema import EntryDetails, JudgeRequest, Result

# A run finds these out from its own model, which may not be the one that the entry had before.
_FOUND_BY_A_RUN = ("kind", "parameters")


def kept_details(given: EntryDetails, entry: Entry, benchmark: str, cleared: Collection[str] = ()) -> dict[str, Any]:
    """Returns, by field, the details that `given` leaves blank and that the entry's results have stated."""
    earlier: dict[str, Any] = {}
    for result in entry.corrected_results:
        stated = result.entry.stated()
        if result.benchmark != benchmark:
            stated.pop("trained_on", None)  # That answer is about one benchmark.
        earlier |= stated
    is_listed = any(share_data(benchmark, key) for key in earlier.get("trained_on_benchmarks", ()))
    if is_listed and "trained_on_benchmarks" in cleared:
        earlier.pop("trained_on", None)
    earlier = {field: value for field, value in earlier.items() if field not in cleared}
    if (earlier | given.stated()).get("trained_on") == "no" or "trained_on" in cleared:
        listed = earlier.get("trained_on_benchmarks", ())
        earlier["trained_on_benchmarks"] = tuple(key for key in listed if not share_data(benchmark, key))
    kept = {field: value for field, value in earlier.items() if value and field not in given.stated()}
    if any(share_data(benchmark, key) for key in kept.get("trained_on_benchmarks", ())) and given.trained_on != "yes":
        kept["trained_on"] = "yes"
    return kept


def results_with_kept_details(results: Sequence[Result], entry: Entry) -> list[Result]:
    """Returns results that are stored together, with their blanks filled in. They clear only what there is to clear."""
    completed: list[Result] = []
    for result in results:
        so_far = replace(entry, results=[*entry.results, *completed])
        at_stake = kept_details(EntryDetails(name=result.entry.name), so_far, result.benchmark)
        kept = kept_details(result.entry, so_far, result.benchmark, result.cleared)
        changes = {
            "entry": result.entry.model_copy(update=kept),
            "cleared": tuple(field for field in dict.fromkeys(result.cleared) if field in at_stake),
            "latency": result.latency or _kept_latency(result, entry),
        }
        completed.append(result.model_copy(update=changes))
    return completed


def _kept_latency(result: Result, entry: Entry) -> Latency | None:
    def conditions(each: Result) -> tuple[object, ...]:
        run = each.provenance
        return (
            each.benchmark,
            each.digest,
            each.slice,
            each.attack,
            run.settings.get("dtype"),
            run.libraries,
            run.device,
        )

    timed = [each for each in entry.results if each.latency and conditions(each) == conditions(result)]
    return next((each.latency for each in reversed(timed) if are_sure_to_be_one_detector(each, result)), None)


def request_with_kept_details(request: JudgeRequest, entry: Entry) -> JudgeRequest:
    """Returns the request with those blank details filled in that its run will not find out itself."""
    # The requests of one submission must hold the same details, so nothing is kept that is about one benchmark.
    kept = kept_details(request.entry, entry, benchmark="")
    kept = {field: value for field, value in kept.items() if field not in _FOUND_BY_A_RUN}
    if request.entry.trained_on == "no":  # The request lists every benchmark that it was trained on.
        kept.pop("trained_on_benchmarks", None)
    return request.model_copy(update={"entry": request.entry.model_copy(update=kept)})
