"""One row is one detector. Only runs can be held to that, since an upload does not say what made it."""

from collections.abc import Iterator

from evaluators.benchmarks.benchmark import OWN_PREFIX
from evaluators.detectors.identity import Identity
from evaluators.errors import BoardError, quoted
from submissions.records.ledger import Entry, Job, Ledger
from submissions.records.schema import JudgeRequest, Result

Place = tuple[str, str, str]
"""A benchmark's key, a slice and an attack. The last two may be empty."""


def are_runs_of_one_detector(one: Result, other: Result) -> bool:
    return one.source == other.source == "run" and one.provenance.identity == other.provenance.identity


def are_sure_to_be_one_detector(one: Result, other: Result) -> bool:
    """A function or a service may have changed between two runs, so what was measured in one stays with it."""
    return one.provenance.is_stable and are_runs_of_one_detector(one, other)


def check_row(entry: Entry, identity: Identity, place: Place) -> None:
    """Raises BoardError if a run at this place would share the entry's row with a run of another detector.

    A run may replace one of another detector, as long as nothing of that one stays on the row or is on its way there.
    """
    for other in runs_beside(entry, place):
        if differences := identity.differences(_identity_of(other)):
            has = "a result" if isinstance(other, Result) else "a job in the queue"
            raise BoardError(
                f"{quoted(other.entry.name)} has {has} on {quoted(other.benchmark)} from another detector, which "
                f"differs in: {', '.join(differences).replace('_', ' ')}. One row is one detector, so choose another "
                "name. To replace the entry, withdraw it first, on its page or with `gradsafe-board withdraw NAME`."
            )


def check_result_fits_row(ledger: Ledger, result: Result) -> None:
    if result.source == "run":
        check_row(ledger.entry(result.entry.name), result.provenance.identity, _place_of(result))


def check_request_fits_row(ledger: Ledger, request: JudgeRequest) -> None:
    check_row(ledger.entry(request.entry.name), _identity_of(request), _place_of(request))


def runs_beside(entry: Entry, place: Place) -> Iterator[Result | JudgeRequest]:
    """Yields the entry's runs, finished or queued, that would still be on its row after one at this place."""
    later = {place}
    runs: list[Result | JudgeRequest] = [job.request for job in entry.jobs if job.is_open]
    runs += reversed(entry.results)
    for each in runs:
        benchmark, _, attack = its_place = _place_of(each)
        is_replaced = its_place in later or (benchmark, "", attack) in later
        if not is_replaced and (isinstance(each, JudgeRequest) or each.source == "run"):
            yield each
        if isinstance(each, Result):  # A job may yet fail, and then it replaces nothing.
            later.add(its_place)


def find_duplicate_job(ledger: Ledger, request: JudgeRequest) -> Job | None:
    """Returns the same entry's job for the same work, if it is still open or its result is still on the board.

    A finished run on a user's own table or a private benchmark may be repeated, since its prompts may have changed.
    """

    def work(each: JudgeRequest) -> tuple[object, ...]:
        return _place_of(each), _identity_of(each), each.threshold, each.private, each.cross_validated

    may_repeat = request.benchmark.startswith(OWN_PREFIX)
    entry, wanted = ledger.entry(request.entry.name), work(request)
    current = entry.current(request.benchmark, slice_key=request.slice, attack=request.attack)
    for job in () if entry.hidden else entry.jobs:
        if (job.is_open or (job.result and job.result is current and not may_repeat)) and work(job.request) == wanted:
            return job
    return None


def _identity_of(run: Result | JudgeRequest) -> Identity:
    return run.provenance.identity if isinstance(run, Result) else Identity.of_request(run.detector)


def _place_of(run: Result | JudgeRequest) -> Place:
    return run.benchmark, run.slice, run.attack_name if isinstance(run, Result) else run.attack
