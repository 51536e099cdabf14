"""Takes jobs from the store's queue, one order at a time."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta

from evaluators.benchmarks import BENCHMARKS, Benchmark, load_prompts
from evaluators.benchmarks.attacks import ATTACKS
from evaluators.detectors import DetectorSpec
from evaluators.detectors.models.spec import ModelSpec
from evaluators.detectors.queue_form import HubModel
from evaluators.errors import BoardError, quoted
from submissions.desk.access import check_private_quota
from submissions.queue.claims import Outcomes, claim_next
from submissions.queue.job_process import CancelledError, StoppedError, TimeLimitError, run_jobs
from submissions.queue.model_checks import HubUnreachableError, check_model
from submissions.queue.requests import is_baseline
from submissions.records.schema import LOCAL_OWNER, JudgeRequest, Result, now
from submissions.settings import Settings
from submissions.stores import Store
from submissions.stores.saved_tables import SavedTables, ScoredTexts, can_be_corrected

_IDLE_SECONDS = 1.0
_RETRY_SECONDS = 10.0
_LEASE_MARGIN = 1.1
log = logging.getLogger(__name__)


class Worker:
    """Claims an order's jobs from a store, runs them in one process of their own, and stores the outcomes."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        benchmarks: Mapping[str, Benchmark] = BENCHMARKS,
        scheduler: str | None = None,
    ) -> None:
        self.store, self.settings, self.benchmarks, self.scheduler = store, settings, benchmarks, scheduler
        self.progress: dict[str, tuple[int, int]] = {}
        """The prompts done and the prompts in all, for each request of the current run. It is never stored."""
        self.stop = threading.Event()

    @contextmanager
    def in_background(self, *, until_idle: bool = False) -> Iterator[threading.Thread]:
        """Works on the queue in a thread. When the block ends, any job that has not finished returns to the queue."""
        thread = threading.Thread(target=self._serve, args=(until_idle,), daemon=True)
        thread.start()
        try:
            yield thread
        finally:
            self.stop.set()
            thread.join(self.settings.hub_timeout)

    def run_next(self) -> bool:
        """Runs the waiting jobs of the oldest order, and returns False if there were none."""
        # The lease outlasts the time limit, so it is never renewed: the Hub allows few commits an hour.
        lease = timedelta(minutes=self.settings.job_minutes * _LEASE_MARGIN)
        claimed = claim_next(self.store, lease, self._can_run)
        if not claimed:
            return False
        outcomes = Outcomes(self.store, claimed, self._is_current)
        self.progress, requests = outcomes.progress, outcomes.requests
        name = (
            f"{quoted(requests[0].entry.name, 100)} on {', '.join(dict.fromkeys(each.benchmark for each in requests))}"
        )
        log.info("Running %s.", name)
        try:
            with outcomes.in_step_with_store():
                self._run(outcomes)
            log.info("Finished %s, with %d of %d results.", name, len(outcomes.predictions), len(requests))
        except StoppedError:
            outcomes.hand_back_unfinished("Its worker was stopped.")
        except CancelledError:
            log.info("Stopped %s, which was cancelled.", name)
            outcomes.hand_back_unfinished("It continues in a new run.")
        except Exception as error:
            log.warning("%s stopped: %s", name, error, exc_info=not isinstance(error, BoardError))
            unexpected = f"The worker met an unexpected {type(error).__name__}."
            reason = error.with_controls({}) if isinstance(error, BoardError) else unexpected
            for request in _requests_to_fail(outcomes, out_of_time=isinstance(error, TimeLimitError)):
                outcomes.fail(request.id, reason)
            outcomes.hand_back_unfinished("It continues in a new run.")
        self._retry_write(outcomes)
        self.progress = {}
        return True

    def _can_run(self, request: JudgeRequest) -> bool:
        benchmark = self.benchmarks.get(request.benchmark)
        if benchmark is None:
            return False
        if not benchmark.is_private and (request.private or self.store.recent().keeps_private(request.benchmark)):
            return False
        return request.attack in ("", *ATTACKS)

    def _is_current(self, result: Result) -> bool:
        """A user may replace their table while a job runs on it. The job then returns to the queue."""
        benchmark = self.benchmarks.get(result.benchmark)
        if benchmark is None or not can_be_corrected(benchmark):
            return True
        try:
            table = load_prompts(benchmark)
        except BoardError:  # It may be half saved, and the result is worth keeping.
            return True
        ScoredTexts(SavedTables.beside_store(self.settings)).remember(table)
        return (result.fingerprint, result.digest) == (table.fingerprint, table.digest)

    def _serve(self, until_idle: bool) -> None:
        while not self.stop.is_set():
            try:
                if not self.run_next() and (until_idle or self.stop.wait(_IDLE_SECONDS)):
                    return
            except Exception as error:  # A passing fault must not leave the queue without a worker.
                log.warning("The worker will try again: %s", error, exc_info=not isinstance(error, BoardError))
                if until_idle or self.stop.wait(_RETRY_SECONDS):
                    return

    def _run(self, outcomes: Outcomes) -> None:
        self._refuse_private_runs(outcomes)
        if not outcomes.unfinished:
            return
        spec = DetectorSpec(**outcomes.requests[0].detector)
        tested = {each.benchmark: self.benchmarks[each.benchmark] for each in outcomes.unfinished}
        if is_baseline(outcomes.requests[0]) and all(each.is_own and not each.is_private for each in tested.values()):
            run_jobs(outcomes, tested, self.settings, with_token=False, scheduler=self.scheduler, stop=self.stop)
            return
        # Only a model that the worker loads itself is sure to send a private benchmark's prompts nowhere.
        if not (spec.form_choices and isinstance(spec, ModelSpec)):
            raise BoardError(f"The queue does not run detectors of the kind {quoted(spec.kind)}.")
        model = self._check_model_again(spec, outcomes.cancelled)
        for benchmark in tested.values():
            _download_with_token(benchmark)
        run_jobs(
            outcomes, self.benchmarks, self.settings, with_token=model.gated, scheduler=self.scheduler, stop=self.stop
        )

    def _refuse_private_runs(self, outcomes: Outcomes) -> None:
        """Repeats the desk's check, since a job may be older than what its benchmark's declaration says now."""
        ledger, operators = self.store.recent(), {LOCAL_OWNER, *(f"@{name}" for name in self.settings.operators)}
        for request in outcomes.requests:
            benchmark = self.benchmarks[request.benchmark]
            if benchmark.is_private and not request.by_operator and request.owner not in operators:
                try:
                    check_private_quota(ledger, request.owner, benchmark.key, benchmark, 1, request.created_at)
                except BoardError as error:
                    outcomes.fail(request.id, error.with_controls({}))

    def _check_model_again(self, spec: ModelSpec, cancelled: threading.Event) -> HubModel:
        """Repeats the form's check, since the model may have gone private and this worker may have other limits."""
        give_up_at = now() + timedelta(minutes=self.settings.job_minutes * (_LEASE_MARGIN - 1))
        while not cancelled.is_set():
            try:
                return check_model(spec.model, spec.revision or "", self.settings)
            except HubUnreachableError:
                if now() > give_up_at:
                    raise
                if self.stop.wait(_RETRY_SECONDS):
                    raise StoppedError from None
        raise CancelledError

    def _retry_write(self, outcomes: Outcomes) -> None:
        """Keeps trying until the lease ends, so that an outage of the store does not lose a finished run."""
        while not outcomes.save():
            if now() > outcomes.claims[0].expires_at or self.stop.wait(_RETRY_SECONDS):
                return


def _requests_to_fail(outcomes: Outcomes, *, out_of_time: bool) -> list[JudgeRequest]:
    """Returns the requests that fail when a run ends early. The other unfinished ones return to the queue."""
    unfinished = outcomes.unfinished
    if not any(done for done, _ in outcomes.progress.values()):
        return unfinished  # The model scored nothing, so loading it again for the next benchmark would not help.
    if out_of_time and outcomes.requests[0].group:
        return unfinished  # A group counts as one submission, so it has one time limit.
    if out_of_time and outcomes.predictions:
        return []  # Each benchmark that counts as a submission is owed the whole time, and this one had only part.
    return unfinished[:1]


def _download_with_token(benchmark: Benchmark) -> None:
    """Caches a gated or private dataset, since the job's process may have no token. That process reports a failure."""
    source = benchmark.declaration.source if benchmark.declaration else None
    if source and (source.gated or benchmark.is_private):
        with suppress(BoardError):
            load_prompts(benchmark)
            if benchmark.has_train_split:
                load_prompts(benchmark, "train")
