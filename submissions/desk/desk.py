"""Every write that a person can ask for, with its permission checks. Pages, the API and commands all come here."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.benchmark import OPEN_MIX, OWN_PREFIX, Benchmark
from evaluators.detectors import DetectorSpec
from evaluators.detectors.identity import Identity
from evaluators.errors import BoardError, quoted
from evaluators.execution.training import choose_training
from evaluators.predictions import Predictions
from submissions.desk.access import LOCAL, Submitter, check_name, check_private_quota, check_quota, count_submissions
from submissions.desk.kept_details import request_with_kept_details, results_with_kept_details
from submissions.desk.one_detector import (
    check_requests_fit_row,
    check_result_fits_row,
    check_row,
    find_duplicate_job,
    runs_beside,
    withdrawn_with,
)
from submissions.desk.shipped_names import another_detector_error, joined_to_shipped_entry, shipped_results_by_name
from submissions.records.details import with_details
from submissions.records.ledger import Entry, Job, Ledger, new_group, orders_of
from submissions.records.schema import SHIPPED_OWNER, Failure, JudgeRequest, Result, Withdrawal, name_key, validated
from submissions.settings import Settings, on_a_space
from submissions.stores import Store, StoreError


class _AlreadyThere(Exception):
    """Ends a write that would only repeat what the store holds."""


class _NeedsOtherRecords(Exception):
    """Ends a write whose records depend on what the store holds. Its argument is what to write instead."""


@dataclass(frozen=True)
class Desk:
    """Takes results, requests and withdrawals, checks that their submitter may make them, and stores them."""

    store: Store
    settings: Settings
    reserved: Collection[str] = ()
    """The keys of names that no new entry may take, such as those of published rows."""
    shipped: Ledger = field(default_factory=Ledger)
    """The results that ship with the board. Their names are reserved too."""
    benchmarks: Mapping[str, Benchmark] = field(default_factory=dict)
    """The board's benchmarks. A private one that is not among them is closed to visitors."""

    @property
    def closed_because(self) -> str | None:
        if on_a_space() and not self.store.outlives_a_space:
            return (
                "This Space takes no submissions: it has no lasting store, and its disk is wiped at every restart. "
                "Its operator can set GRADSAFE_STORE to hf://datasets/OWNER/NAME."
            )
        return None

    def is_reserved(self, name: str) -> bool:
        return self._is_reserved(self.store.recent(), name)

    def check_name(self, name: str, submitter: Submitter = LOCAL) -> None:
        """Raises BoardError if this submitter cannot use the name. The write itself checks again."""
        ledger = self.store.recent()
        if shipped := self._entry_to_join(ledger, name, submitter):
            raise another_detector_error(name, shipped)
        self._check_name(ledger, name, submitter.owner)

    def check_run(
        self, name: str, spec: DetectorSpec, prompt_sets: Sequence[PromptSet], training: PromptSet | None = None
    ) -> None:
        """Raises BoardError before the operator's run if its spec or its training shows that it could not be stored.

        A run of a shipped detector may join that detector's row.
        """
        ledger = self.store.recent()
        entry, shipped = ledger.entry(name), self._entry_to_join(ledger, name, LOCAL)
        self._check_name(ledger, name, SHIPPED_OWNER if shipped else LOCAL.owner)
        places = [(prompts.benchmark.key, prompts.slice, prompts.attack) for prompts in prompt_sets]
        if shipped and (shipped.source != "run" or shipped.provenance.settings.get("kind") != spec.kind):
            raise another_detector_error(name, shipped)
        if not shipped and not any(runs_beside(entry, ())):
            return
        # Pinning asks the Hub, so it is left out where no identity will be compared.
        settings = (spec.pinned() if shipped or any(runs_beside(entry, places)) else spec).settings()
        for each in dict.fromkeys(choose_training(spec, prompt_sets, training)):
            identity = Identity.of_request(settings, each)
            if shipped and identity.differences(shipped.provenance.identity):
                raise another_detector_error(name, shipped)
            check_row(entry, identity, places, on_the_mix=each is not None and each.benchmark == OPEN_MIX)

    def check_private_runs(self, ledger: Ledger, requests: Sequence[JudgeRequest], submitter: Submitter) -> None:
        for key in () if submitter.is_operator else dict.fromkeys(each.benchmark for each in requests):
            on_it, benchmark = [each for each in requests if each.benchmark == key], self.benchmarks.get(key)
            if any(each.private for each in on_it) or (benchmark and benchmark.is_private):
                check_private_quota(ledger, submitter.owner, key, benchmark, len(on_it))

    def add_result(self, result: Result, predictions: Predictions, submitter: Submitter = LOCAL) -> Result:
        """Stores a result and returns it. If it only repeats the current one, that one is returned instead.

        The details that it leaves blank are kept from the entry's earlier results.
        """
        return self.add_results({result: predictions}, submitter)[0]

    def add_results(
        self, measured: Mapping[Result, Predictions], submitter: Submitter = LOCAL, suite: str = ""
    ) -> list[Result]:
        """Does what `add_result` does with several results of one entry. They are one submission: all or none."""
        self._check_open()
        together = {"group": new_group(suite), "group_size": len(measured)} if len(measured) > 1 else {}
        given = [self._as_owned(result.model_copy(update=together), submitter) for result in measured]
        results, name = given, given[0].entry.name

        def check(ledger: Ledger) -> None:
            entry = ledger.entry(name)
            for result in results:
                self._check_name(ledger, name, result.owner)
                _check_stays_private(ledger, result.benchmark, is_private=result.is_private)
                check_result_fits_row(ledger, result)
            if (completed := results_with_kept_details(given, entry)) != results:
                raise _NeedsOtherRecords(completed)
            if all(repeated := [self._repeated_by(result, entry) for result in results]):
                raise _AlreadyThere(repeated)
            check_quota(ledger, submitter, 1, self.settings.daily_quota)

        while True:
            try:
                self.store.append(results, {result.id: each for result, each in measured.items()}, check=check)
                return results
            except _AlreadyThere as found:
                return found.args[0]
            except _NeedsOtherRecords as needed:
                results = needed.args[0]

    def add_requests(self, requests: Sequence[JudgeRequest], submitter: Submitter = LOCAL) -> list[tuple[Job, bool]]:
        """Queues requests, and returns each one's job and whether it is new. An entry never gets the same run twice."""
        self._check_open()
        known = self.store.recent()
        requests = [request_with_kept_details(each, known.entry(each.entry.name)) for each in requests]
        asked_by = {"owner": submitter.owner, "by_operator": submitter.is_operator}
        earlier: dict[str, Job] = {}
        while new := [request for request in requests if request.id not in earlier]:

            def check(ledger: Ledger, new: Sequence[JudgeRequest] = new) -> None:
                if duplicates := {each.id: job for each in new if (job := find_duplicate_job(ledger, each))}:
                    raise _AlreadyThere(duplicates)
                for request in new:
                    self._check_name(ledger, request.entry.name, submitter.owner)
                    _check_stays_private(ledger, request.benchmark, is_private=request.private)
                check_requests_fit_row(ledger, new)
                self.check_private_runs(ledger, new, submitter)
                check_quota(ledger, submitter, count_submissions(new), self.settings.daily_quota)
                queued = [job.request for job in ledger.jobs.values() if job.is_open]
                if count_submissions([*queued, *new]) > self.settings.max_queue:
                    raise BoardError(f"The queue is at its limit of {self.settings.max_queue} jobs. Try again later.")

            try:
                self.store.append([item.model_copy(update=asked_by) for item in new], check=check)
                break
            except _AlreadyThere as found:
                earlier |= found.args[0]
        return [(earlier.get(request.id) or Job(request), request.id not in earlier) for request in requests]

    def cancel(self, job_or_name: str, submitter: Submitter = LOCAL) -> list[Job]:
        """Cancels waiting and running jobs for their owner or the operator, and returns them. Results are kept.

        A job's id stands for all the jobs that were submitted with it, and an entry's name for all of its jobs.
        """
        self._check_open()
        jobs: list[Job] = []

        def check(ledger: Ledger) -> None:
            found = _open_jobs(ledger, job_or_name)
            if not submitter.is_operator and any(job.request.owner != submitter.owner for job in found):
                raise BoardError("Only the person who submitted a job, or the operator, can cancel it.")
            if [job.request.id for job in found] != [job.request.id for job in jobs]:
                raise _NeedsOtherRecords(found)

        while True:
            endings = [_cancellation(job, submitter) for job in jobs]
            try:
                self.store.append(endings, check=check)
                return jobs
            except _NeedsOtherRecords as needed:
                jobs = needed.args[0]

    def withdraw(
        self, name: str, submitter: Submitter = LOCAL, action: Literal["withdraw", "hide", "restore"] = "withdraw"
    ) -> None:
        """Withdraws an entry's results for its owner, or hides or restores any entry for the operator.

        Withdrawing or hiding an entry cancels its jobs too.
        """
        self._check_open()
        withdrawal = validated(Withdrawal, name=name_key(name), by=submitter.owner, action=action)

        def check(ledger: Ledger) -> None:
            entry, is_reserved = ledger.entry(name), self._is_reserved(ledger, name)
            if entry.owner is None and not is_reserved and not entry.hidden:
                raise BoardError(f"There is no entry called {quoted(name)}.")
            if action != "withdraw" and not submitter.is_operator:
                raise BoardError("Only the operator can hide or restore an entry.")
            if action == "withdraw":
                self._check_may_withdraw(ledger, name, submitter)
            has_nothing = not entry.results and not any(job.is_open for job in entry.jobs)
            if {"withdraw": has_nothing, "hide": entry.hidden, "restore": not entry.hidden}[action]:
                raise _AlreadyThere

        try:
            self.store.append([withdrawal], check=check)
        except _AlreadyThere:
            return

    def withdraw_result(self, name: str, result_id: str, submitter: Submitter = LOCAL) -> Result:
        """Takes one result off the board for its owner, and returns it. One that it had replaced counts again."""
        self._check_open()
        results: list[Result] = []

        def check(ledger: Ledger) -> None:
            entry = ledger.entry(name)
            self._check_may_withdraw(ledger, name, submitter)
            if (result := next((each for each in entry.results if each.id == result_id), None)) is None:
                raise BoardError(f"{quoted(name)} has no such result. It may have been withdrawn already.")
            if (found := withdrawn_with(result, entry)) != results:
                raise _NeedsOtherRecords(found)

        while True:
            ids = [each.id for each in results]
            withdrawal = validated(Withdrawal, format=3, name=name_key(name), by=submitter.owner, result_ids=ids)
            try:
                self.store.append([withdrawal], check=check)
                return results[-1]
            except _NeedsOtherRecords as needed:
                results = needed.args[0]

    def _check_may_withdraw(self, ledger: Ledger, name: str, submitter: Submitter) -> None:
        if self._is_reserved(ledger, name) or ledger.entry(name).owner != submitter.owner:
            raise BoardError(f"Only the owner of {quoted(name)} can withdraw it. The operator can hide it.")

    def _as_owned(self, result: Result, submitter: Submitter) -> Result:
        """Returns the result as its submitter's, or as part of the shipped entry whose name it has."""
        result = result.model_copy(update={"owner": submitter.owner})
        if not name_key(result.entry.name).startswith(tuple(self.shipped.entries)):
            return result
        # Only a fresh read tells whether the name is a shipped entry's, or one that the store had first.
        with suppress(StoreError):
            self.store.read()
        shipped = self._entry_to_join(self.store.recent(), result.entry.name, submitter)
        return joined_to_shipped_entry(result, shipped) if shipped else result

    def _repeated_by(self, result: Result, entry: Entry) -> Result | None:
        """Returns the entry's current result, if storing this one would change nothing."""
        # On a user's own table the latest result is scored again, and ranks whatever labels it was made on.
        fingerprint = None if result.benchmark.startswith(OWN_PREFIX) else result.fingerprint
        current = entry.current(result.benchmark, fingerprint, slice_key=result.slice, attack=result.attack_name)
        if current is None or result.cleared:
            return None
        shown = with_details(current, **entry.corrections.get(current.id, {}))
        return current if _content(shown) == _content(result) and self._is_whole(current) else None

    def _is_reserved(self, ledger: Ledger, name: str) -> bool:
        is_listed = name_key(name) in self.reserved or name_key(name) in shipped_results_by_name(self.shipped, ledger)
        return is_listed and ledger.entry(name).owner in (None, SHIPPED_OWNER)

    def _check_name(self, ledger: Ledger, name: str, owner: str) -> None:
        is_closed = owner != SHIPPED_OWNER and self._is_reserved(ledger, name)
        check_name(ledger, name, owner, is_reserved=is_closed)

    def _entry_to_join(self, ledger: Ledger, name: str, submitter: Submitter) -> Result | None:
        """Returns a result of the shipped entry with this name, if the submitter is one who may add to it."""
        return shipped_results_by_name(self.shipped, ledger).get(name_key(name)) if submitter.is_operator else None

    def _check_open(self) -> None:
        if self.closed_because:
            raise BoardError(self.closed_because)

    def _is_whole(self, result: Result) -> bool:
        try:
            self.store.predictions(result)
        except StoreError:
            return True  # An outage says nothing against the file, and must not double the result.
        except BoardError:
            return False
        return True


def _content(result: Result) -> dict[str, object]:
    return result.model_dump(exclude={"id", "created_at", "cleared", "group", "group_size"})


def _check_stays_private(ledger: Ledger, benchmark: str, *, is_private: bool) -> None:
    """`-b tickets.csv` has the same key as `-b tickets.toml`, so a slip would publish the per-prompt scores."""
    if not is_private and ledger.keeps_private(benchmark):
        raise BoardError(
            f"Nothing was stored: this store has {quoted(benchmark)} as a private benchmark. Use its "
            "declaration with private = true or, to store per-prompt scores on it, give its file another name."
        )


def _open_jobs(ledger: Ledger, job_or_name: str) -> list[Job]:
    """Returns the open jobs that an id or a name stands for, or raises BoardError if there are none."""
    if named := ledger.jobs.get(job_or_name):
        jobs = next(order.jobs for order in orders_of(ledger.jobs.values()) if named in order.jobs)
    else:
        jobs = ledger.entry(job_or_name).jobs
    if not jobs:
        raise BoardError(f"The queue has no job with the name or id {quoted(job_or_name)}.")
    if not any(job.is_open for job in jobs):
        name = quoted(jobs[0].request.entry.name, 100)
        raise BoardError(f"Nothing was cancelled: the run of {name} has already ended.")
    return [job for job in jobs if job.is_open]


def _cancellation(job: Job, submitter: Submitter) -> Failure:
    who = "its owner" if job.request.owner == submitter.owner else "the operator"
    return Failure(request_id=job.request.id, reason=f"It was cancelled by {who}.", cancelled_by=submitter.owner)
