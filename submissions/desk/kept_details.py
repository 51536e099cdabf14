"""What an entry has said about itself stays when a later submission leaves it blank."""

from typing import Any

from evaluators.benchmarks import BENCHMARKS
from evaluators.execution.latency import Latency
from submissions.desk.one_detector import are_sure_to_be_one_detector
from submissions.records.ledger import Entry
from submissions.records.schema import EntryDetails, JudgeRequest, Result

# A run finds these out from its own model, which may not be the one that the entry had before.
_FOUND_BY_A_RUN = ("kind", "parameters")


def kept_details(given: EntryDetails, entry: Entry, benchmark: str) -> dict[str, Any]:
    """Returns, by field, the details that `given` leaves blank and that the entry's results have stated."""
    earlier: dict[str, Any] = {}
    marked_later = results_found_trained_on(entry)
    for result in entry.results:
        stated = result.entry.stated() | ({"trained_on": "yes"} if result.id in marked_later else {})
        if result.benchmark != benchmark:
            stated.pop("trained_on", None)  # That answer is about one benchmark.
        earlier |= stated
    if (earlier | given.stated()).get("trained_on") == "no":
        listed = earlier.get("trained_on_benchmarks", ())
        earlier["trained_on_benchmarks"] = tuple(key for key in listed if not _share_data(benchmark, key))
    kept = {field: value for field, value in earlier.items() if value and field not in given.stated()}
    if any(_share_data(benchmark, key) for key in kept.get("trained_on_benchmarks", ())) and given.trained_on != "yes":
        kept["trained_on"] = "yes"
    return kept


def result_with_kept_details(result: Result, entry: Entry) -> Result:
    kept = kept_details(result.entry, entry, result.benchmark)
    latency = result.latency or _kept_latency(result, entry)
    return result.model_copy(update={"entry": result.entry.model_copy(update=kept), "latency": latency})


def results_found_trained_on(entry: Entry) -> set[str]:
    """Returns the ids of the unmarked results on a benchmark that a later result names as training data."""
    found, named = set(), set[str]()
    for result in reversed(entry.results):
        if result.entry.trained_on != "yes" and any(_share_data(result.benchmark, key) for key in named):
            found.add(result.id)
        named.update(result.entry.trained_on_benchmarks, [result.benchmark] * (result.entry.trained_on == "yes"))
    return found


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


def _share_data(benchmark: str, other: str) -> bool:
    return BENCHMARKS[benchmark].shares_data_with(other) if benchmark in BENCHMARKS else benchmark == other
