"""The form that takes a score file, previews its figures and submits it."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import gradio as gr

from evaluators.benchmarks import DatasetUnavailableError, PromptSet
from evaluators.benchmarks.slices import slice_titles
from evaluators.benchmarks.suite import SUITES
from evaluators.errors import BoardError
from evaluators.metrics import Metrics
from evaluators.tables.table import NO_COLUMN
from leaderboard.analysis.entries import lacking_sentence
from leaderboard.board.board import Board
from leaderboard.board.previews import Preview, meaning_that_flips
from leaderboard.board.suite_previews import preview_of
from leaderboard.board.waiting import StillLoadingError
from leaderboard.formatting import figure, lead_figure
from leaderboard.pages.forms.events import AUTOMATIC, Answer, Fields, add_form
from leaderboard.pages.rendering import notice, render
from leaderboard.pages.router import PAGE_PATIENCE_SECONDS, submitter, visitor
from leaderboard.pages.uploaded_files import (
    MissingUploadError,
    discard_upload,
    note_what_upload_is_about,
    upload_path,
    uploaded_file,
)
from leaderboard.pages.visit import TRY_STARTER
from leaderboard.view import View, threshold_in
from submissions.desk.kept_details import kept_details
from submissions.records.schema import EntryDetails, Result, parse_parameters, validated
from submissions.uploads import ReadOptions
from submissions.uploads.score_file import list_columns

_COLUMN_LABELS = {
    "score_column": "Score column",
    "verdict_column": "Verdict column",
    "id_column": "Id column",
    "prompt_column": "Prompt column",
}
_READING_LABELS = _COLUMN_LABELS | {
    "unsafe_value": "Verdicts that mean unsafe",
    "score_means": "A high score means",
    "encoding": "Text encoding",
    "ignore_extra": "Ignore rows about prompts that are not in the benchmark",
}
_TRAINING_LABELS = {
    "trained_on": "Was it trained on this benchmark or suite?",
    "trained_on_benchmark": "List all the benchmarks that it was trained on",
}
_LABELS = (
    _READING_LABELS
    | _TRAINING_LABELS
    | dict.fromkeys(("benchmark", "suite"), "Benchmark")
    | {
        "slice": "Prompts that you scored",
        "attack": "Attack that rewrote them",
        "threshold": "Threshold for flagging a prompt",
    }
)
_SUITE = "suite:"
"""Starts the value of a suite in the list of benchmarks."""


def add_score_form(board: Board) -> None:
    page = render("score_form.page", board=board, labels=_LABELS, column_labels=_COLUMN_LABELS, **_places(board))
    form = ScoreForm(board)
    add_form(page, form.check, form.send, _LABELS)


def _places(board: Board) -> dict[str, Any]:
    """Returns what the form offers to score on, and what it opens on: whatever the first page ranks on."""
    suites = {_SUITE + key: f"{suite.title} suite, in one file" for key, suite in SUITES.items()}
    is_own = board.datasets.benchmark(board.datasets.default).is_own
    return {
        "titles": suites | board.datasets.titles(),
        "chosen": board.datasets.default if is_own else next(iter(suites)),
    }


@dataclass(frozen=True)
class _ReadFile:
    preview: Preview
    flip: str | None
    """The value of "A high score means" that puts inverted scores right, if there is one."""


class ScoreForm:
    def __init__(self, board: Board) -> None:
        self._board, self._impatient_board = board, board.with_patience(PAGE_PATIENCE_SECONDS)

    def check(self, fields: Fields, profile: gr.OAuthProfile | None) -> Answer:
        """Returns the benchmark's prompts to download, the file's figures, and what submitting would do."""
        answer = Answer({"preview": render("score_form.empty", suite=_suite(fields)), "notes": "", "question": ""})
        board, regions, slices = self._impatient_board, answer.regions, {"": "All prompts"}
        if board.datasets.saved is not None:  # A table may be added at any time.
            regions["benchmark"] = render("form_parts.options", **_places(board))
            regions["trained_on_benchmarks"] = render("form_parts.training_boxes", titles=board.datasets.titles())
        try:
            slices |= {} if _suite(fields) else slice_titles(board.datasets.prompts(fields["benchmark"]))
            regions["downloads"] = render("score_form.downloads", prompts=_prompts(board, fields), suite=_suite(fields))
        except BoardError as error:
            advice = TRY_STARTER if isinstance(error, DatasetUnavailableError) else ""
            regions["downloads"] = notice(error.within(after=advice))
            answer.is_provisional = isinstance(error, StillLoadingError)
        regions["slice"] = render("form_parts.options", titles=slices)
        try:
            file = upload_path(fields["file"]) if fields["file"] else None
            regions |= dict.fromkeys(_COLUMN_LABELS, _column_options(file, fields["encoding"]))
            if file:
                read = _read(board, fields)
                regions["preview"] = self._preview(read, fields["name"])
                regions["notes"] = self._notes(read.preview, fields, profile)
                if read.preview.inversion:
                    regions["question"] = render("score_form.inverted", preview=read.preview, flip=read.flip)
        except BoardError as error:
            is_a_question = _LABELS.keys() & error.settings or answer.is_provisional
            regions["preview"] = notice(error, "warning" if is_a_question else "error", _LABELS)
            answer.unfolds = "reading" if _READING_LABELS.keys() & error.settings else ""
            answer.needs_file = isinstance(error, MissingUploadError)
        return answer

    def send(self, fields: Fields, profile: gr.OAuthProfile | None) -> Answer:
        """Stores the result, unless the user has yet to see what it replaces or to confirm inverted scores."""
        board = self._board
        owner = submitter(board, profile)
        try:
            read, entry = _read(board, fields), _details(board, fields)
        except MissingUploadError:
            raise
        except BoardError as error:
            raise error.within(after="Nothing was stored.") from None
        board.desk.check_name(entry.name, owner)
        preview = read.preview
        if reason := _reason_to_wait(board, preview, entry.name, fields):
            answer = self.check(fields, profile)
            answer.regions["outcome"] = notice(f"Nothing was stored yet. {reason}")
            return answer
        earlier = {result.id for result in board.store.recent().entry(entry.name).results}
        stored = preview.store(board, entry, owner, fields.all("clear"))
        answer = self.check(fields, profile)
        prompts = preview.evaluation.prompts
        view = View(benchmark="" if preview.suite else fields["benchmark"], slice=prompts.slice, suite=preview.suite)
        answer.regions["outcome"] = render(
            "score_form.stored",
            view=replace(view, attack=prompts.attack, entry=entry.name),
            place=preview.place(board, entry.name, stored=True),
            is_new=stored[0].id not in earlier,
            kept=self._kept(preview, fields, fields.all("clear")),
            lacking="" if prompts.attack else lacking_sentence(board, entry.name, prompts.benchmark.key),
        )
        answer.regions |= {"notes": "", "question": "", "preview": self._preview(read, entry.name, is_stored=True)}
        return replace(answer, is_done=True)

    def _preview(self, read: _ReadFile, name: str, *, is_stored: bool = False) -> str:
        place = read.preview.place(self._impatient_board, name, stored=is_stored)
        return render("score_form.figures", preview=read.preview, flip=read.flip, place=place, is_stored=is_stored)

    def _notes(self, preview: Preview, fields: Fields, profile: gr.OAuthProfile | None) -> str:
        """Returns what submitting under this name would do to the entry that has it."""
        board, name = self._board, fields["name"]
        try:
            if known := visitor(board, profile):
                board.desk.check_name(name, known)
        except BoardError as error:
            return notice(error, "error")
        results = board.store.recent().entry(name).results
        return render(
            "score_form.replaces",
            board=board,
            name=" ".join(name.split()),
            spelled=results[-1].entry.name if results else "",
            replaced=_replaced(board, preview, name),
            is_repeat=all(part.replaced_results(board, name) for part in preview.parts),
            kept=self._kept(preview, fields),
            cleared=fields.all("clear"),
            summary=_summary,
        )

    def _kept(self, preview: Preview, fields: Fields, cleared: Collection[str] = ()) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        with suppress(BoardError):  # A half-typed link is no mistake yet. The button tells of any that remain.
            given, entry = _details(self._board, fields), self._board.store.recent().entry(fields["name"])
            for part in preview.parts:
                kept |= kept_details(given, entry, part.evaluation.prompts.benchmark.key, cleared)
        return kept


def _replaced(board: Board, preview: Preview, name: str) -> list[tuple[Result, str]]:
    """Returns each result that would give way to other scores, with the slice on which it would."""
    return [each for part in preview.parts for each in part.replaced_results(board, name) if not part.repeats(each[0])]


def _summary(metrics: Metrics) -> str:
    has_only_verdicts = metrics.has_both_labels and metrics.ranked_value is None
    return f"an F1 of {figure(metrics.f1)}" if has_only_verdicts else lead_figure(metrics)


def _reason_to_wait(board: Board, preview: Preview, name: str, fields: Fields) -> str | None:
    if preview.inversion and fields["inverted"] != preview.predictions_sha256:
        return "The predictions look inverted. Flip them, or tick the box above to store them as they are."
    if {result.id for result, _ in _replaced(board, preview, name)} - set(fields.all("replaces")):
        return "This would replace the result that is named above. To go ahead, press the button again."
    return None


def _details(board: Board, fields: Fields) -> EntryDetails:
    if not fields["name"].strip():
        raise BoardError("Give the detector a name.")
    return validated(
        EntryDetails,
        **{name: fields[name] for name in ("name", "kind", "link", "licence", "trained_on", "description")},
        parameters=parse_parameters(fields["parameters"]),
        trained_on_benchmarks=[board.datasets.benchmark(key).key for key in fields.all("trained_on_benchmarks")],
    )


def _suite(fields: Fields) -> str:
    return fields["benchmark"].removeprefix(_SUITE) if fields["benchmark"].startswith(_SUITE) else ""


def _prompts(board: Board, fields: Fields) -> PromptSet:
    if suite := _suite(fields):
        return board.datasets.suite_prompts(suite, fields["attack"])
    return board.datasets.prompts(fields["benchmark"], fields["slice"], fields["attack"])


def _read(board: Board, fields: Fields) -> _ReadFile:
    if not fields["file"]:
        raise BoardError("Choose a score file first.")
    options = _read_options(fields)
    threshold = threshold_in(fields["threshold"])
    read = _read_once(upload_path(fields["file"]), _prompts(board, fields), threshold, options)
    if isinstance(read, BoardError):
        raise read.with_traceback(None)
    return replace(read, preview=read.preview.under_name(board, fields["name"]))


@lru_cache(maxsize=8)
def _read_once(file: Path, prompts: PromptSet, threshold: float | None, options: ReadOptions) -> _ReadFile | BoardError:
    """Every change to the form is checked, and few of them change the figures. No two uploads have one path.

    A file that is refused is removed, unless the user is asked how to read it. Its refusal is remembered here.
    """
    note_what_upload_is_about(uploaded_file(str(file)), prompts.benchmark)
    try:
        preview = preview_of(file, prompts, threshold, options)
    except BoardError as error:
        if not error.settings:
            discard_upload(str(file))
        error.__context__ = None  # Like the traceback, it would keep the file's whole table in memory.
        return error.with_traceback(None)
    flip = meaning_that_flips(file, prompts, threshold, options) if preview.inversion else None
    return _ReadFile(preview, flip)


def _read_options(fields: Fields) -> ReadOptions:
    return ReadOptions.from_fields(
        *(fields[name] for name in _COLUMN_LABELS),
        fields["unsafe_values"].split(","),
        fields["score_means"],
        fields["encoding"],
        fields["ignore_extra"],
    )


@lru_cache(maxsize=16)
def _column_options(file: Path | None, encoding: str) -> str:
    try:
        columns = list_columns(file, encoding or None) if file else {}
    except BoardError:  # The preview says why.
        columns = {}
    titles = {title: f"{title} ({values})" for title, values in columns.items()}
    return render("form_parts.options", titles=AUTOMATIC | {NO_COLUMN: "None"} | titles if titles else AUTOMATIC)
