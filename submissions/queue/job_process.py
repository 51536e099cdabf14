"""The process that runs the jobs of one order. It reads them from standard input, and reports in lines of JSON."""

import json
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any, TextIO

from pydantic import TypeAdapter

from evaluators.benchmarks import PromptSet, find_benchmark, load_prompts, under_attack
from evaluators.benchmarks.benchmark import OWN_PREFIX, TableOptions
from evaluators.benchmarks.slices import take_slice
from evaluators.detectors import DetectorSpec
from evaluators.detectors.provenance import with_earlier_defaults
from evaluators.errors import BoardError
from submissions.records.prediction_files import encode_predictions
from submissions.records.schema import JudgeRequest
from submissions.running import measure_detector_on_each

_TABLE_OPTIONS = TypeAdapter(TableOptions)


def main() -> None:
    """Runs the jobs, and reports each one's progress and result. A failure that names no request ended the run."""
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not be taken for a report.
    order = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        if loaded := _load_datasets(order["jobs"], reports):
            _measure(loaded, order["scheduler"], reports)
    except BoardError as error:
        _report(reports, failure=str(error))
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
            prompts = load_prompts(
                find_benchmark(job["benchmark"]).read_with(_TABLE_OPTIONS.validate_python(job["table"]))
            )
            loaded.append((request, under_attack(take_slice(prompts, request.slice), request.attack)))
        except BoardError as error:
            reason = str(error)
            if request.benchmark.startswith(OWN_PREFIX) and not request.private:
                print(reason, file=sys.stderr)  # It may quote the user's prompts, which the store never holds.
                reason = "Its table cannot be read. The worker's log says why."
            _report(reports, request=request.id, failure=reason)
    return loaded


def _measure(loaded: Sequence[tuple[JudgeRequest, PromptSet]], scheduler: str | None, reports: TextIO) -> None:
    finished: list[int] = []  # The size of each set of prompts that has its result.

    def report_progress(done_in_all: int, total_in_all: int) -> None:
        request, prompts = loaded[len(finished)]
        # A baseline runs on one set, and counts its training prompts in the total.
        total = total_in_all if len(loaded) == 1 else len(prompts)
        _report(reports, request=request.id, done=done_in_all - sum(finished), total=total)

    first_request, first_prompts = loaded[0]
    measurements = measure_detector_on_each(
        DetectorSpec(**with_earlier_defaults(first_request.detector)),
        [prompts for _, prompts in loaded],
        threshold=first_request.threshold,
        progress=report_progress,
        scheduler=scheduler,
        training=first_prompts if first_request.cross_validated else None,
        latency="if cheap",
    )
    for (request, prompts), measurement in zip(loaded, measurements, strict=True):
        result = measurement.as_result(request.entry, owner=request.owner).model_copy(update={"request_id": request.id})
        predictions = encode_predictions(measurement.predictions).decode()
        _report(reports, result=result.model_dump_json(), predictions=predictions)
        finished.append(len(prompts))


def _report(reports: TextIO, **fields: object) -> None:
    print(json.dumps(fields), file=reports, flush=True)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # The worker holds this pipe open for as long as it lives.
    os._exit(1)


if __name__ == "__main__":
    main()
