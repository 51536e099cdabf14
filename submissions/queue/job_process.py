"""Runs the jobs of one order in a process of their own, within limits on time and memory.

`run_jobs` is the worker's end and `main` the process's, which reads the jobs from standard input and reports in lines
of JSON. A failure is shown on a page, so its reason leaves out any remedy that names a setting.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TextIO

import psutil
from pydantic import TypeAdapter

from evaluators.benchmarks import (
    Benchmark,
    PromptSet,
    find_benchmark,
    load_prompts,
    load_training_prompts,
    under_attack,
)
from evaluators.benchmarks.benchmark import EARLIER_DEFAULT_TRAINING, OWN_PREFIX, TableOptions
from evaluators.benchmarks.slices import take_slice
from evaluators.detectors import DetectorSpec
from evaluators.detectors.spec import with_earlier_defaults
from evaluators.errors import BoardError
from evaluators.execution.weights import KeptWeights
from evaluators.support.child_process import child_variables, lower_priority, take_standard_output
from submissions.queue.claims import Outcomes
from submissions.records.files import decode_predictions, encode_predictions
from submissions.records.schema import JudgeRequest, Result
from submissions.running import measure_detector_on_each
from submissions.settings import Settings, on_a_space
from submissions.stores.saved_tables import kept_weights

_WATCH_SECONDS = 0.2
_SECRETS = ("TOKEN", "SECRET", "PASSWORD", "_KEY")
_PATH_SETTINGS = ("GRADSAFE_DATA_DIR", "GRADSAFE_CACHE_DIR", "HF_HOME", "HF_HUB_CACHE")
_WITHHELD_REASON = (
    "The run failed. The reason is not shown, because it could quote a private benchmark. Run the model on a public "
    "benchmark alone to see whether it fails there too."
)
log = logging.getLogger(__name__)
_TABLE_OPTIONS = TypeAdapter(TableOptions)


class StoppedError(Exception):
    """Raised when the worker is shutting down."""


class CancelledError(Exception):
    """Raised when the jobs of a run have been cancelled, or their entry has been withdrawn or hidden."""


class TimeLimitError(BoardError):
    pass


def run_jobs(
    outcomes: Outcomes,
    benchmarks: Mapping[str, Benchmark],
    settings: Settings,
    *,
    with_token: bool,
    scheduler: str | None,
    stop: threading.Event,
) -> None:
    """Runs the claimed jobs, and adds to `outcomes` as they go.

    If the run ends before every job has an outcome, it raises `BoardError` with a reason that may be shown to anyone.
    """
    jobs = [_describe_job(request, benchmarks[request.benchmark]) for request in outcomes.unfinished]
    weights = None if on_a_space() else str(kept_weights(settings).folder)  # Nobody exports from a Space's disk.
    failures: list[str] = []
    is_private = any(benchmarks[request.benchmark].is_private for request in outcomes.unfinished)
    may_log = not (is_private and on_a_space())  # Only on the operator's own machine is the log theirs alone.

    def public_reason(reason: str) -> str:
        """A message may name a prompt's id, and a model's chat template can raise an error that holds its text."""
        if is_private and may_log:
            log.warning("A run on a private benchmark failed: %s", reason)
        return _WITHHELD_REASON if is_private else reason

    def listen(lines: Iterable[str]) -> None:
        for report in (json.loads(line) for line in lines if line.endswith("\n")):
            if "done" in report:
                outcomes.progress[report["request"]] = report["done"], report["total"]
            elif "result" in report:
                predictions = decode_predictions(report["predictions"].encode())
                outcomes.add_result(Result.model_validate_json(report["result"]), predictions)
            elif "request" in report:
                outcomes.fail(report["request"], public_reason(report["failure"]))
            else:
                failures.append(public_reason(report["failure"]))

    # In an empty folder, a model id such as "evaluators/tables" can never be taken for a local path.
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if may_log else subprocess.DEVNULL,
            text=True,
            cwd=folder,
            env=_job_environment(folder, with_token),
            start_new_session=True,  # Ctrl-C is for the worker, which hands the jobs back.
        ) as child,
    ):
        listener = threading.Thread(target=listen, args=(child.stdout,), daemon=True)
        listener.start()
        try:
            assert child.stdin
            with suppress(BrokenPipeError), child.stdin:
                order = {"jobs": jobs, "scheduler": scheduler, "weights": weights, "worker": os.getpid()}
                json.dump(order, child.stdin)
            _enforce_limits(child, settings, stop, outcomes.cancelled)
        finally:
            child.kill()
            listener.join()
    if outcomes.unfinished:
        raise BoardError(failures[0] if failures else f"The job's process ended with status {child.returncode}.")


def _describe_job(request: JudgeRequest, benchmark: Benchmark) -> dict[str, Any]:
    source = benchmark.source
    # A link is not followed, because a user's benchmark takes its key from the name that they gave.
    name = str(source.absolute()) if benchmark.is_own and isinstance(source, Path) else benchmark.key
    # A table from the Hub is read from its copy, which does not say where it came from.
    origin = {field: getattr(benchmark, field) for field in ("key", "title", "version", "address")}
    table = asdict(benchmark.table)
    return {"request": request.model_dump(mode="json"), "benchmark": name, "table": table, "origin": origin}


def _enforce_limits(
    child: "subprocess.Popen[str]", settings: Settings, stop: threading.Event, cancelled: threading.Event
) -> None:
    deadline = time.monotonic() + 60 * settings.job_minutes
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(child.pid)
        lower_priority(process)
        while child.poll() is None:
            if time.monotonic() > deadline:
                raise TimeLimitError(f"It ran past the time limit of {settings.job_minutes:g} minutes.")
            if process.memory_info().rss > settings.job_memory_gb * 1e9:
                raise BoardError(f"It went past the memory limit of {settings.job_memory_gb:g} GB.")
            if cancelled.is_set():
                raise CancelledError
            if stop.wait(_WATCH_SECONDS):
                raise StoppedError


def _job_environment(folder: str, with_token: bool) -> dict[str, str]:
    environment = {
        name: str(Path(value).expanduser().resolve()) if name in _PATH_SETTINGS and value else value
        for name, value in os.environ.items()
        if not name.endswith(_SECRETS) or (with_token and name == "HF_TOKEN")
    }
    environment |= child_variables()
    environment["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "0" if with_token else "1"
    environment["TMPDIR"] = folder  # A job that is killed must leave no weights behind, since they can hold prompts.
    if on_a_space():
        environment["HF_HUB_CACHE"] = str(Path(folder, ".models"))  # Kept models would fill a Space's disk.
    return environment


def main() -> None:
    """Runs the jobs, and reports each one's progress and result. A failure that names no request ended the run."""
    reports = os.fdopen(take_standard_output(), "w")
    order = json.load(sys.stdin)
    threading.Thread(target=_exit_with, args=(order["worker"],), daemon=True).start()
    try:
        if loaded := _load_datasets(order["jobs"], reports):
            _measure(loaded, order, reports)
    except BoardError as error:
        _report(reports, failure=error.with_controls({}))
    except Exception as error:
        # The reason is public, so the details go only to the operator's log.
        _report(reports, failure=f"The run stopped on an unexpected {type(error).__name__}.")
        raise


def _load_datasets(jobs: Sequence[dict[str, Any]], reports: TextIO) -> list[tuple[JudgeRequest, PromptSet]]:
    """Returns each request with its prompts. One whose prompts cannot be had is reported as failed and left out."""
    loaded = []
    for job in jobs:
        request = JudgeRequest.model_validate(job["request"])
        try:
            benchmark = find_benchmark(job["benchmark"]).read_with(_TABLE_OPTIONS.validate_python(job["table"]))
            prompts = load_prompts(replace(benchmark, **job["origin"]))
            loaded.append((request, under_attack(take_slice(prompts, request.slice), request.attack)))
        except BoardError as error:
            reason = error.with_controls({})
            if request.benchmark.startswith(OWN_PREFIX) and not request.private:
                print(error, file=sys.stderr)  # It may quote the user's prompts, which the store never holds.
                reason = "Its table cannot be read. The worker's log says why."
            _report(reports, request=request.id, failure=reason)
    return loaded


def _measure(loaded: Sequence[tuple[JudgeRequest, PromptSet]], order: dict[str, Any], reports: TextIO) -> None:
    finished: list[int] = []  # The size of each set of prompts that has its result.

    def report_progress(done_in_all: int, total_in_all: int) -> None:
        request, prompts = loaded[len(finished)]
        # Training prompts are read with the first set, and count as part of it.
        training = total_in_all - sum(len(each) for _, each in loaded)
        before, total = (training + sum(finished), len(prompts)) if finished else (0, training + len(prompts))
        _report(reports, request=request.id, done=done_in_all - before, total=total)

    first_request, first_prompts = loaded[0]
    spec = DetectorSpec(**with_earlier_defaults(first_request.detector))
    measurements = measure_detector_on_each(
        spec,
        [prompts for _, prompts in loaded],
        threshold=first_request.threshold,
        progress=report_progress,
        scheduler=order["scheduler"],
        keep_weights=order["weights"] and KeptWeights(Path(order["weights"])),
        training=_training_of(first_request, first_prompts) if spec.learner else None,
        latency="if cheap",
    )
    for (request, prompts), measurement in zip(loaded, measurements, strict=True):
        result = measurement.as_result(request.entry, owner=request.owner).model_copy(update={"request_id": request.id})
        predictions = encode_predictions(measurement.predictions).decode()
        _report(reports, result=result.model_dump_json(), predictions=predictions)
        finished.append(len(prompts))


def _training_of(request: JudgeRequest, prompts: PromptSet) -> PromptSet | None:
    """Returns None where the detector learns from today's default prompts."""
    if request.cross_validated:
        return prompts
    is_earlier = request.default_training == EARLIER_DEFAULT_TRAINING.key
    return load_training_prompts(EARLIER_DEFAULT_TRAINING) if is_earlier else None


def _report(reports: TextIO, **fields: object) -> None:
    print(json.dumps(fields), file=reports, flush=True)


def _exit_with(worker_id: int) -> None:
    # Waiting for standard input to close would be simpler, but on Windows that hangs a later import of scipy.linalg.
    with suppress(psutil.NoSuchProcess):
        worker = psutil.Process(worker_id)
        while worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCH_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    main()
