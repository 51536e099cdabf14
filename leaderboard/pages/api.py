"""The named endpoints for `gradio_client`."""

from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from pathlib import Path
from typing import Any

import gradio as gr

from evaluators.errors import BoardError
from evaluators.metrics.budget import DEFAULT_CONFIDENCE
from leaderboard.analysis import prompts as analysis
from leaderboard.analysis.entries import entry_record
from leaderboard.board.board import Board
from leaderboard.board.pooling import BUDGET
from leaderboard.board.suite_previews import preview_of
from leaderboard.board.waiting import API_READS, answering, gap_warnings
from leaderboard.board.withdrawing import withdraw_at
from leaderboard.choosing.candidates import Needs
from leaderboard.choosing.gathering import choose_on
from leaderboard.choosing.wording import exclusion_records, option_records
from leaderboard.pages.api_calls import checked, inputs_for
from leaderboard.pages.router import WRITES, submitter
from leaderboard.pages.try_tab import visitor_of
from leaderboard.pages.uploaded_files import note_what_upload_is_about
from leaderboard.table.building import build_table
from leaderboard.table.exports import table_records
from leaderboard.table.suite_table import whole_suite_table
from leaderboard.trying.trials import Trial, Trials
from leaderboard.view import View
from submissions.queue.requests import JudgeForm, make_requests
from submissions.records.ledger import places_in_queue
from submissions.records.schema import EntryDetails, parse_parameters, validated
from submissions.uploads import ReadOptions


def add_api(board: Board, trials: Trials) -> None:
    """An endpoint's docstring is its documentation."""

    def table(
        benchmark: str = board.datasets.default, slice: str = "", source: str = "", suite: str = ""
    ) -> list[dict[str, Any]]:
        """Returns the ranking on a benchmark, on one slice of it or on a suite. A source keeps only its own rows."""
        view = View(benchmark=benchmark, slice=slice, source=source, suite=suite)
        return table_records(whole_suite_table(board, view) if suite else build_table(board, view, alone=True))

    def entry(name: str) -> dict[str, Any]:
        """Returns an entry's results with their slices and provenance, and its history."""
        return entry_record(board, name)

    def prompt(benchmark: str, prompt_id: str) -> dict[str, Any]:
        """Returns a prompt's text (which may be offensive), its label, and every detector's score and verdict."""
        prompts = board.datasets.prompts(benchmark)
        row = analysis.find_prompt(prompts, prompt_id)
        results = analysis.results_with_prompt(board, board.standings(benchmark), prompts.ids[row])
        verdicts = analysis.verdicts_on(board, prompts.ids[row], results)
        return asdict(analysis.prompt_at(prompts, row)) | {"detectors": [asdict(verdict) for verdict in verdicts]}

    def choose(
        benchmark: str = "",
        max_false_alarms: float = BUDGET,
        slice: str = "",
        confidence: float = DEFAULT_CONFIDENCE,
        max_ms: float | None = None,
        max_parameters: str = "",
        with_left_out: bool = False,
        suite: str = "",
        min_recall: float | None = None,
        commercial: bool = False,
    ) -> list[dict[str, Any]]:
        """Returns the detectors that meet a false-alarm budget (0.01 is 1%), best first, each with its threshold.

        Give a benchmark or a suite. `with_left_out` adds a row for each other entry, which says why it is left out.
        """
        needs = Needs(max_false_alarms, confidence, max_ms, parse_parameters(max_parameters), min_recall, commercial)
        _check_one_place(benchmark, slice, suite)
        made = choose_on(board, benchmark, slice, needs, suite=suite)
        return option_records(made) + (exclusion_records(made) if with_left_out else [])

    def try_(text: str, attack: str = "", request: gr.Request | None = None) -> list[dict[str, Any]]:
        """Returns each live guard's verdict on a prompt. An attack adds a plain and a hardened guard's on its disguise.

        The first call waits for the guards to load. Where `flagged` is null, `failure` says why.
        """
        trial = Trial.of(text, attack)
        rows = trials.verdicts(trials.offered_on(board), trial, visitor_of(request))
        return [asdict(verdict) for row in rows for verdict in row]

    def submit(
        file: Path,
        benchmark: str = "",
        name: str = "",
        threshold: float | None = None,
        kind: str = "other",
        trained_on: str = "unknown",
        link: str = "",
        description: str = "",
        score_column: str = "",
        slice: str = "",
        verdict_column: str = "",
        id_column: str = "",
        prompt_column: str = "",
        unsafe_values: list[str] | None = None,
        score_means: str = "",
        ignore_extra: bool = False,
        encoding: str = "",
        parameters: str = "",
        licence: str = "",
        trained_on_benchmarks: list[str] | None = None,
        attack: str = "",
        suite: str = "",
        clear: list[str] | None = None,
        profile: gr.OAuthProfile | None = None,
        token: gr.OAuthToken | None = None,
    ) -> dict[str, Any]:
        """Scores a file and stores the result. Returns its figures, how the file was read, and any warnings.

        Give a benchmark or a suite. Details that are left blank are kept from the entry's earlier results, except those
        that `clear` names.
        """
        owner = submitter(board, profile, token)
        _check_one_place(benchmark, slice, suite)
        details = validated(
            EntryDetails,
            name=name,
            kind=kind,
            trained_on=trained_on,
            link=link,
            description=description,
            parameters=parse_parameters(parameters),
            licence=licence,
            trained_on_benchmarks=[board.datasets.benchmark(key).key for key in trained_on_benchmarks or ()],
        )
        options = ReadOptions.from_fields(
            score_column, verdict_column, id_column, prompt_column, unsafe_values, score_means, encoding, ignore_extra
        )
        datasets = board.datasets
        prompts = datasets.suite_prompts(suite, attack) if suite else datasets.prompts(benchmark, slice, attack)
        note_what_upload_is_about(Path(file), prompts.benchmark)
        preview = preview_of(file, prompts, threshold, options).under_name(board, name)
        preview.check_direction(options)
        ids = [result.id for result in preview.store(board, details, owner, clear or ())]
        about = {"name": details.name, "reading": preview.upload.reading, "warnings": preview.warnings}
        return ({"ids": ids} if suite else {"id": ids[0]}) | about | preview.figures()

    def submit_judge(
        model: str,
        kind: str,
        benchmarks: list[str] | None = None,
        revision: str = "",
        preset: str = "",
        unsafe_labels: list[str] | None = None,
        threshold: float | None = None,
        trained_on: str = "unknown",
        name: str = "",
        trained_on_benchmarks: list[str] | None = None,
        suite: str = "",
        attacks: list[str] | None = None,
        profile: gr.OAuthProfile | None = None,
        token: gr.OAuthToken | None = None,
    ) -> list[dict[str, Any]]:
        """Queues a Hub model to be run on some benchmarks or on a suite. Returns a job for each, and each attack."""
        owner = submitter(board, profile, token)
        form = JudgeForm(
            model,
            kind,
            [board.datasets.benchmark(key) for key in benchmarks or ()],
            revision,
            preset,
            unsafe_labels or (),
            threshold,
            trained_on,
            name,
            [board.datasets.benchmark(key) for key in trained_on_benchmarks or ()],
            suite,
            attacks or (),
        )
        jobs = board.desk.add_requests(make_requests(form, board.settings), owner)
        places = places_in_queue(board.store.recent().jobs.values())
        return [
            {
                "id": job.request.id,
                "benchmark": job.request.benchmark,
                "slice": job.request.slice,
                "attack": job.request.attack,
                "name": job.request.entry.name,
                "status": job.status(),
                "new": is_new,
                "place": places.get(job.request.id),
            }
            for job, is_new in jobs
        ]

    def cancel(name: str, profile: gr.OAuthProfile | None, token: gr.OAuthToken | None) -> list[str]:
        """Stops your waiting and running jobs, given their entry's name or one job's id. Returns their ids."""
        return [job.request.id for job in board.desk.cancel(name, submitter(board, profile, token))]

    def withdraw(
        name: str,
        benchmark: str = "",
        slice: str = "",
        attack: str = "",
        profile: gr.OAuthProfile | None = None,
        token: gr.OAuthToken | None = None,
    ) -> bool:
        """Takes an entry of yours off the board, and cancels its jobs. With a benchmark, only that result goes."""
        withdraw_at(board, name, (benchmark, slice, attack), submitter(board, profile, token))
        return True

    reads: dict[str, Any] = {"concurrency_id": "api reads", "concurrency_limit": 8}
    answer = gr.JSON(visible=False)
    never_clicked = gr.Button(visible=False)
    endpoints: list[tuple[Callable[..., Any], dict[str, Any]]] = [
        *((_within_limits(board, read), reads) for read in (table, entry, prompt, choose)),
        (try_, {"concurrency_limit": None}),  # It refuses what is over its own limits, and so never fills the queue.
        *((write, WRITES) for write in (submit, submit_judge, withdraw, cancel)),
    ]
    for call, limits in endpoints:
        inputs = list(inputs_for(call, refusal_of_files=board.read_only_because))
        never_clicked.click(checked(call), inputs, answer, api_name=call.__name__.removesuffix("_"), **limits)


def _check_one_place(benchmark: str, slice_key: str, suite: str) -> None:
    if bool(suite) == bool(benchmark) or (suite and slice_key):
        raise BoardError("Give a benchmark, with a slice of it if you like, or else a suite.")


def _within_limits(board: Board, read: Callable[..., Any]) -> Callable[..., Any]:
    """Returns an endpoint that, in an outage, soon gives an error in place of a late or partial answer.

    What it lacks because a dataset has failed to load is in the `warnings` of the answer, or of each of its rows.
    """

    @wraps(read)
    def call(**arguments: object) -> Any:
        with answering(API_READS):
            board.check_store_was_read()
            answer, warnings = read(**arguments), gap_warnings("This answer")
        if warnings and not answer:
            raise BoardError(" ".join(warnings))
        for record in answer if isinstance(answer, list) else [answer]:
            record["warnings"] = [*record.get("warnings", ()), *warnings]
        return answer

    return call
