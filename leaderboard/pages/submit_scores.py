"""The form that takes a score file."""

from typing import Any, get_args

import gradio as gr

from evaluators.errors import BoardError
from leaderboard.board import Board
from leaderboard.formatting import KIND_TITLES
from leaderboard.pages.identity import submitter
from leaderboard.pages.rendering import notice, render
from leaderboard.pages.router import PAGE_ONLY, WRITES, html
from leaderboard.pages.visit import TRY_STARTER
from leaderboard.previews import Preview, preview_upload
from leaderboard.view import View, threshold_in
from submissions.records import MAX_DESCRIPTION, MAX_LINK, MAX_NAME, EntryDetails, TrainedOn, validated
from submissions.uploads import ScoreColumnError


def benchmark_choices(board: Board) -> list[tuple[str, str]]:
    return [(benchmark.title, key) for key, benchmark in board.library.benchmarks.items()]


def trained_on_field() -> gr.Radio:
    choices = [(answer.capitalize(), answer) for answer in get_args(TrainedOn)]
    return gr.Radio(choices, value="unknown", label="Was it trained on this benchmark?")


def threshold_field() -> gr.Textbox:
    return gr.Textbox(label="Threshold", placeholder="Optional: its own rule, or else 0.5", max_lines=1, min_width=260)


def add_score_form(board: Board, opened: gr.Tab) -> None:
    def read(benchmark: str, file: str | None, threshold: str, column: str | None) -> Preview:
        prompts = board.library.prompts(benchmark)
        if not file:
            raise BoardError("Choose a score file first.")
        return preview_upload(file, prompts, threshold_in(threshold), column or None)

    def offer_prompts(benchmark: str) -> str:
        try:
            return render("submit_prompts", prompts=board.library.prompts(benchmark))
        except BoardError as error:
            return notice(f"{error} {TRY_STARTER}")

    def preview(benchmark: str, file: str | None, threshold: str, column: str | None, name: str) -> tuple[Any, ...]:
        if not file:
            return render("submit_empty"), gr.update(visible=False, value=None), ""
        try:
            found = read(benchmark, file, threshold, column)
        except ScoreColumnError as error:
            return notice(error), gr.update(choices=list(error.candidates), visible=bool(error.candidates)), ""
        except BoardError as error:
            return notice(f"{error} Nothing was stored.", "error"), gr.skip(), ""
        choices = list(found.upload.numeric_columns)
        shown = render("submit_preview", preview=found, place=found.place(board, name))
        return (
            shown,
            gr.update(choices=choices, visible=len(choices) > (found.upload.predictions.scores is not None)),
            "",
        )

    def preview_new_file(benchmark: str, file: str | None, threshold: str, name: str) -> tuple[Any, ...]:
        shown, picker, outcome = preview(benchmark, file, threshold, None, name)
        return shown, {"visible": False} | picker | {"value": None}, outcome

    def store(
        benchmark: str,
        file: str | None,
        threshold: str,
        column: str | None,
        name: str,
        kind: str,
        trained_on: str,
        link: str,
        description: str,
        profile: gr.OAuthProfile | None,
    ) -> str:
        try:
            owner = submitter(board, profile)
            entry = validated(
                EntryDetails, name=name, kind=kind, trained_on=trained_on, link=link, description=description
            )
            found = read(benchmark, file, threshold, column)
            found.store(board, entry, owner)
        except BoardError as error:
            return notice(error, "error")
        place = found.place(board, entry.name, stored=True)
        return render("submit_stored", view=View(benchmark=benchmark), name=entry.name, place=place)

    with gr.Row():
        with gr.Column(min_width=300):
            benchmark = gr.Dropdown(
                benchmark_choices(board), value=board.library.default, label="Benchmark", filterable=False
            )
            downloads = html()
            file = gr.File(label="Score file", height=130, elem_id="score-file")
            column = gr.Dropdown([], label="Score column", visible=False, allow_custom_value=True, interactive=True)
            with gr.Row():
                name = gr.Textbox(
                    label="Name",
                    placeholder="The same on every benchmark",
                    max_length=MAX_NAME,
                    max_lines=1,
                    min_width=260,
                )
                kinds = [(title, key) for key, title in KIND_TITLES.items()]
                kind = gr.Dropdown(kinds, value="other", label="Kind of detector", filterable=False)
            with gr.Row():
                threshold = threshold_field()
                link = gr.Textbox(label="Link", placeholder="Optional: https://…", max_length=MAX_LINK, max_lines=1)
            trained_on = trained_on_field()
            description = gr.Textbox(label="Description", placeholder="Optional", max_length=MAX_DESCRIPTION)
        with gr.Column(min_width=300):
            shown = html(render("submit_empty"), elem_id="preview")
            send = gr.Button("Submit to the leaderboard", variant="primary", interactive=not board.desk.closed_because)
            outcome = html(elem_id="submit-outcome")

    reads: dict[str, Any] = PAGE_ONLY | {
        "concurrency_id": "previews",
        "concurrency_limit": 4,
        "trigger_mode": "always_last",
    }
    previewed, to_read = [shown, column, outcome], [benchmark, file, threshold, column, name]
    # The form opens on the benchmark in the address, unless a file is already chosen for another.
    follow = "(chosen, file) => window.board.benchmarkForForm(chosen, file)"
    opened.select(None, [benchmark, file], benchmark, js=follow, **PAGE_ONLY).then(
        offer_prompts, benchmark, downloads, **reads
    )
    benchmark.change(offer_prompts, benchmark, downloads, **reads)
    reads |= {"show_progress": "minimal", "show_progress_on": shown}
    file.change(preview_new_file, [benchmark, file, threshold, name], previewed, **reads)
    gr.on([benchmark.change, threshold.change, column.input], preview, to_read, previewed, **reads)
    send.click(store, [*to_read, kind, trained_on, link, description], outcome, **WRITES, api_visibility="private")
