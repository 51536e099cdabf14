"""Every write that a person can ask for, with its permission checks. Pages, the API and commands all come here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from evaluators.errors import BoardError, quoted
from evaluators.predictions import Predictions
from submissions.access import LOCAL, Submitter, check_name, check_quota
from submissions.ledger import Job, Ledger
from submissions.records import JudgeRequest, Result, Withdrawal, name_key, validated
from submissions.settings import Settings, on_a_space
from submissions.stores import Store


class _AlreadyThere(Exception):
    """Ends a write that would only repeat what the store holds."""


@dataclass(frozen=True)
class Desk:
    store: Store
    settings: Settings
    reserved: Collection[str] = ()
    """The name keys of shipped and published entries."""

    @property
    def closed_because(self) -> str | None:
        if on_a_space() and not self.store.outlives_a_space:
            return (
                "This Space takes no submissions: it has no lasting store, and its disk is wiped at every restart. "
                "Its operator can set GRADSAFE_STORE to hf://datasets/OWNER/NAME."
            )
        return None

    def is_reserved(self, name: str) -> bool:
        return name_key(name) in self.reserved

    def check_name(self, name: str, submitter: Submitter = LOCAL) -> None:
        """An early answer for a form or a long run. The write checks again."""
        check_name(self.store.recent(), name, submitter, self.reserved)

    def add_result(self, result: Result, predictions: Predictions, submitter: Submitter = LOCAL) -> Result:
        """Returns the stored result: an earlier one if this only repeats it, as after an answer that was lost."""
        self._check_open()
        result = result.model_copy(update={"owner": submitter.owner})

        def check(ledger: Ledger) -> None:
            check_name(ledger, result.entry.name, submitter, self.reserved)
            current = ledger.entry(result.entry.name).current(result.benchmark, result.fingerprint)
            if current and _content(current) == _content(result) and self._is_whole(current):
                raise _AlreadyThere(current)
            check_quota(ledger, submitter, 1, self.settings.daily_quota)

        try:
            self.store.append([result], {result.id: predictions}, check=check)
        except _AlreadyThere as found:
            return found.args[0]
        return result

    def add_requests(self, requests: Sequence[JudgeRequest], submitter: Submitter = LOCAL) -> list[tuple[Job, bool]]:
        """Each request's job, and whether it is new. A request that is queued or on the board is not made twice."""
        self._check_open()
        earlier: dict[str, Job] = {}
        while new := [request for request in requests if request.id not in earlier]:

            def check(ledger: Ledger, new: Sequence[JudgeRequest] = new) -> None:
                if twins := {request.id: twin for request in new if (twin := _twin(ledger, request))}:
                    raise _AlreadyThere(twins)
                for request in new:
                    check_name(ledger, request.entry.name, submitter, self.reserved)
                check_quota(ledger, submitter, len(new), self.settings.daily_quota)
                if sum(job.is_open for job in ledger.jobs.values()) + len(new) > self.settings.max_queue:
                    raise BoardError(f"The queue is at its limit of {self.settings.max_queue} jobs. Try again later.")

            try:
                self.store.append([item.model_copy(update={"owner": submitter.owner}) for item in new], check=check)
                break
            except _AlreadyThere as found:
                earlier |= found.args[0]
        return [(earlier.get(request.id) or Job(request), request.id not in earlier) for request in requests]

    def withdraw(
        self, name: str, submitter: Submitter = LOCAL, action: Literal["withdraw", "hide", "restore"] = "withdraw"
    ) -> None:
        """An owner withdraws an entry's results. The operator hides any entry, or restores it."""
        self._check_open()
        withdrawal = validated(Withdrawal, name=name_key(name), by=submitter.owner, action=action)

        def check(ledger: Ledger) -> None:
            entry, is_reserved = ledger.entry(name), self.is_reserved(name)
            if entry.owner is None and not is_reserved and not entry.hidden:
                raise BoardError(f"There is no entry called {quoted(name)}.")
            if action != "withdraw" and not submitter.is_operator:
                raise BoardError("Only the operator can hide or restore an entry.")
            if action == "withdraw" and (is_reserved or entry.owner != submitter.owner):
                raise BoardError(f"Only the owner of {quoted(name)} can withdraw it. The operator can hide it.")
            has_nothing = not entry.results and not any(job.is_open for job in entry.jobs)
            if {"withdraw": has_nothing, "hide": entry.hidden, "restore": not entry.hidden}[action]:
                raise _AlreadyThere

        try:
            self.store.append([withdrawal], check=check)
        except _AlreadyThere:
            return

    def _check_open(self) -> None:
        if self.closed_because:
            raise BoardError(self.closed_because)

    def _is_whole(self, result: Result) -> bool:
        try:
            self.store.predictions(result)
        except BoardError:
            return False
        return True


def _content(result: Result) -> dict[str, object]:
    return result.model_dump(exclude={"id", "created_at"})


def _twin(ledger: Ledger, request: JudgeRequest) -> Job | None:
    wanted = (request.benchmark, request.detector, request.threshold)
    for job in ledger.jobs.values():
        if (job.request.benchmark, job.request.detector, job.request.threshold) != wanted:
            continue
        if job.is_open or (job.result and job.result is ledger.entry(job.request.entry.name).current(wanted[0])):
            return job
    return None
