"""One row is one detector. Only runs can be held to that, since an upload does not say what made it."""

from collections.abc import Collection, Iterator, Sequence

from evaluators.benchmarks.benchmark import OPEN_MIX, OWN_PREFIX
from evaluators.detectors.identity import Identity
from evaluators.detectors.spec import class_named_in
from evaluators.errors import BoardError, quoted
from submissions.records.ledger import Entry, Job, Ledger
from submissions.records.schema import JudgeRequest, Result

Place = tuple[str, str, str]
"""A benchmark's key, a slice and an attack. The last two may be empty."""


def are_runs_of_one_detector(one: Result, other: Result) -> bool:
    return one.source == other.source == "run" and not _identity_of(one).differences(_identity_of(other))


def are_sure_to_be_one_detector(one: Result, other: Result) -> bool:
    """A function or a service may have changed between two runs, so what was measured in one stays with it."""
    return one.provenance.is_stable and are_runs_of_one_detector(one, other)


def check_row(entry: Entry, identity: Identity, places: Collection[Place], *, on_the_mix: bool) -> None:
    """Raises BoardError if runs at these places would share the entry's row with a run of another detector.

    Runs that learn from the open mix alone may not even replace one that learned from other prompts. The mix is the
    default, so a command that once trained on those now trains on it without saying so.
    """
    if clash := _first_clash(entry, identity, places, on_the_mix):
        other, differences = clash
        has = "a result" if isinstance(other, Result) else "a job in the queue"
        title = other.provenance.training_title if isinstance(other, Result) else None
        learned = f" It learned from {quoted(title)}." if title and "training" in differences else ""
        raise BoardError(
            f"{quoted(other.entry.name)} has {has} on {quoted(other.benchmark)} from another detector, which "
            f"differs in: {', '.join(differences).replace('_', ' ')}.{learned} One row is one detector, so choose "
            "another name. To replace the entry, withdraw it first, on its page or with `gradsafe-board withdraw NAME`."
        )


def check_result_fits_row(ledger: Ledger, result: Result) -> None:
    if _names_its_detector(result):
        entry, identity = ledger.entry(result.entry.name), result.provenance.identity
        check_row(entry, identity, [_place_of(result)], on_the_mix=_is_on_the_mix(result))


def check_requests_fit_row(ledger: Ledger, requests: Sequence[JudgeRequest]) -> None:
    for request in requests:
        together = [_place_of(each) for each in requests if each.entry.name == request.entry.name]
        check_row(ledger.entry(request.entry.name), _identity_of(request), together, on_the_mix=_is_on_the_mix(request))


def under_a_name_that_fits(ledger: Ledger, request: JudgeRequest) -> JudgeRequest:
    """Numbers a name that the board chose, if that row is another detector's, as after a default has changed."""
    name, number, identity = request.entry.name, 1, _identity_of(request)
    while _first_clash(ledger.entry(name), identity, [_place_of(request)], _is_on_the_mix(request)):
        number += 1
        name = f"{request.entry.name} ({number})"
    return request.model_copy(update={"entry": request.entry.model_copy(update={"name": name})})


def runs_beside(entry: Entry, places: Collection[Place]) -> Iterator[Result | JudgeRequest]:
    """Yields the entry's plain runs, finished or queued, that would be on its row with a new run at these places.

    Results are stored one at a time, so a run can replace another detector only where that has a single plain result.
    Those under attack do not count, since they are shown only beside a plain result of their own detector.
    """
    runs: list[Result | JudgeRequest] = [job.request for job in entry.jobs if job.is_open]
    runs += reversed(entry.results)
    plain = {place for place in places if not place[2]}
    later = plain if len(plain) == 1 else set()
    for each in runs:
        benchmark, _, attack = place = _place_of(each)
        is_shown = not (attack or place in later or (benchmark, "", "") in later)
        if is_shown and (isinstance(each, JudgeRequest) or _names_its_detector(each)):
            yield each
        if isinstance(each, Result):  # A job may yet fail, and then it replaces nothing.
            later.add(place)


def withdrawn_with(result: Result, entry: Entry) -> list[Result]:
    """Returns a result, and the earlier ones on its benchmark that must not count again when it is withdrawn.

    Those have the same scores and threshold, or are runs of another detector than the entry's later runs.
    """
    position = entry.results.index(result)
    later_runs = [each for each in entry.results[position + 1 :] if _names_its_detector(each) and not each.attack]

    def must_go(earlier: Result) -> bool:
        if (earlier.predictions_sha256, earlier.threshold) == (result.predictions_sha256, result.threshold):
            return True
        return _names_its_detector(earlier) and not all(are_runs_of_one_detector(earlier, each) for each in later_runs)

    place = result.benchmark, result.attack_name
    replaced = [each for each in entry.results[:position] if (each.benchmark, each.attack_name) == place]
    return [*filter(must_go, replaced), result]


def find_duplicate_job(ledger: Ledger, request: JudgeRequest) -> Job | None:
    """Returns the same entry's job for the same work, if it is still open or its result is still on the board.

    A finished run on a user's own table or a private benchmark may be repeated, since its prompts may have changed.
    """

    def work(each: JudgeRequest) -> tuple[object, ...]:
        return _place_of(each), _identity_of(each).parts, each.threshold, each.private, each.cross_validated

    may_repeat = request.benchmark.startswith(OWN_PREFIX)
    entry, wanted = ledger.entry(request.entry.name), work(request)
    current = entry.current(request.benchmark, slice_key=request.slice, attack=request.attack)
    for job in () if entry.hidden else entry.jobs:
        if (job.is_open or (job.result and job.result is current and not may_repeat)) and work(job.request) == wanted:
            return job
    return None


def _first_clash(
    entry: Entry, identity: Identity, places: Collection[Place], on_the_mix: bool
) -> tuple[Result | JudgeRequest, list[str]] | None:
    """Returns a run of another detector that would share the row, and the parts in which it differs."""
    for other in runs_beside(entry, places):
        if differences := identity.differences(_identity_of(other)):
            return other, differences
    for other in runs_beside(entry, ()) if on_the_mix else ():
        if isinstance(other, Result) and other.provenance.training_title and not _is_on_the_mix(other):
            return other, ["training"]
    return None


def _is_on_the_mix(run: Result | JudgeRequest) -> bool:
    if isinstance(run, Result):
        return run.provenance.training_title == OPEN_MIX.title
    kind = class_named_in(run.detector)
    return bool(kind and kind.learner) and not run.cross_validated and run.default_training == OPEN_MIX.key


def _names_its_detector(result: Result) -> bool:
    return result.source == "run" and "kind" in result.provenance.settings


def _identity_of(run: Result | JudgeRequest) -> Identity:
    return run.provenance.identity if isinstance(run, Result) else Identity.of_request(run.detector)


def _place_of(run: Result | JudgeRequest) -> Place:
    return run.benchmark, run.slice, run.attack_name if isinstance(run, Result) else run.attack
