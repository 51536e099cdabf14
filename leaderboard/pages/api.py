"""The named endpoints for `gradio_client`, and the checks on their arguments."""

import html
import inspect
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import wraps
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components.api_component import Api
from pydantic import ConfigDict, FiniteFloat, TypeAdapter

from evaluators.errors import BoardError, quoted
from evaluators.metrics.budget import DEFAULT_CONFIDENCE
from evaluators.tables.cells import parse_number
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
from leaderboard.pages.router import WRITES, submitter
from leaderboard.pages.try_tab import visitor_of
from leaderboard.pages.uploaded_files import discard_upload, note_what_upload_is_about, uploaded_file
from leaderboard.table.building import build_table
from leaderboard.table.exports import table_records
from leaderboard.table.suite_table import whole_suite_table
from leaderboard.trying.trials import Trial, Trials
from leaderboard.view import View
from submissions.queue.requests import JudgeForm, make_requests
from submissions.records.ledger import places_in_queue
from submissions.records.schema import EntryDetails, parse_parameters, validated
from submissions.uploads import ReadOptions

_FROM_GRADIO = ("profile", "token", "request")
# A prompt's id or a column's name is often a number.
_TEXT = TypeAdapter(str, config=ConfigDict(coerce_numbers_to_str=True))


class ForgetfulBlocks(gr.Blocks):
    """Keeps nothing of a call to a named endpoint, whose arguments may be a prompt.

    Gradio would hold the arguments and the answer in the caller's session, and log the arguments if some were left out.
    """

    async def process_api(self, block_fn: Any, inputs: list[Any], state: Any = None, *rest: Any, **named: Any) -> Any:
        event = self.fns[block_fn] if isinstance(block_fn, int) else block_fn
        if event.api_visibility == "public":
            inputs, state = inputs + [None] * (len(event.inputs) - len(inputs)), None
        return await super().process_api(block_fn, inputs, state, *rest, **named)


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
        inputs = list(_inputs_for(call, refusal_of_files=board.read_only_because))
        never_clicked.click(_checked(call), inputs, answer, api_name=call.__name__.removesuffix("_"), **limits)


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


def _text(value: object) -> str:
    text = _TEXT.validate_python(value)
    text.encode()  # JSON can hold half of a character, which could not be sent back in an answer.
    return text


def _texts(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [_text(str(item).lower() if isinstance(item, bool) else item) for item in items]


def _number(value: object) -> float | None:
    if isinstance(value, bool):
        raise ValueError("True and false are not numbers here.")
    if not isinstance(value, str):
        return TypeAdapter(FiniteFloat).validate_python(value)
    if (number := parse_number(value)) is None and value.strip():
        raise ValueError("It is text.")
    return number


def _required_number(value: object) -> float:
    if (number := _number(value)) is None:
        raise ValueError("It is blank.")
    return number


def _file(value: object) -> Path:
    if not isinstance(value, dict) or not isinstance(value.get("path"), str):
        raise ValueError("It was not uploaded.")
    return uploaded_file(value["path"])


_TYPES: dict[object, tuple[Callable[[object], object], str, dict[str, Any]]] = {
    str: (_text, "text", {"type": "string"}),
    bool: (TypeAdapter(bool).validate_python, "true or false", {"type": "boolean"}),
    float: (_required_number, "a finite number", {"type": "number"}),
    float | None: (_number, "a finite number", {"type": "number"}),
    list[str] | None: (_texts, "a list of texts", {"type": "array", "items": {"type": "string"}}),
    Path: (_file, "a score file, wrapped in gradio_client.handle_file", gr.FileData.model_json_schema()),
}
"""For each type hint: what reads a value, what an error calls the type, and its schema in the API's documentation."""


def _inputs_for(endpoint: Callable[..., Any], refusal_of_files: str | None) -> Iterator[Api]:
    """Yields a component for each parameter. Gradio's usual ones would turn a list into text, or fail on it."""

    async def refuse_file(_path: object) -> str:
        raise gr.Error(refusal_of_files or "", print_exception=False)

    for name, parameter in inspect.signature(endpoint).parameters.items():
        if name not in _FROM_GRADIO:
            default = None if parameter.default is parameter.empty else parameter.default
            component = Api(default, _TYPES[parameter.annotation][2], f"The argument {name}")
            if refusal_of_files:  # Before it calls an endpoint, Gradio downloads any file whose address it was sent.
                component.async_move_resource_to_block_cache = refuse_file  # type: ignore[method-assign,assignment]
            yield component


def _checked(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    """Returns the endpoint with its arguments checked, and with each BoardError passed on to the caller.

    A remedy names the endpoint's own parameters. The file of a call that is refused is removed.
    """
    signature = inspect.signature(endpoint)
    controls = {name: name for name in signature.parameters if name not in _FROM_GRADIO}
    # A list, such as `unsafe_values`, stands for a setting that a command repeats.
    lists = (name for name, parameter in signature.parameters.items() if parameter.annotation == list[str] | None)
    controls |= {name.removesuffix("s"): name for name in lists}

    @wraps(endpoint)
    def call(*values: object) -> Any:
        try:
            given = signature.bind(*values).arguments
            return endpoint(**{name: _read(signature.parameters[name], value) for name, value in given.items()})
        except BoardError as error:
            for value in values:
                if isinstance(value, dict):
                    discard_upload(str(value.get("path")))
            # Gradio would render an error's message as HTML if a page ever showed it.
            raise gr.Error(html.escape(error.with_controls(controls), quote=False), print_exception=False) from None

    return call


def _read(parameter: inspect.Parameter, value: object) -> object:
    if parameter.name in _FROM_GRADIO:
        return value
    if value is None and parameter.default is not parameter.empty:
        return parameter.default
    read, expected, _ = _TYPES[parameter.annotation]
    try:
        return read(value)
    except ValueError:
        raise BoardError(f"The argument {quoted(parameter.name)} is not valid: it must be {expected}.") from None
