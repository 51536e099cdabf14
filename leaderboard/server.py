"""Builds the Gradio app and serves it."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack

import gradio as gr

from evaluators.allocator import share_one_heap
from evaluators.benchmarks import Benchmark, load_prompts
from evaluators.errors import BoardError
from evaluators.tables.limits import MAX_FILE_BYTES
from leaderboard.board import Board
from leaderboard.hosting.lifetime import log_to_stderr, until_stopped
from leaderboard.hosting.local_only import tables_to_serve
from leaderboard.hosting.private_files import private_paths
from leaderboard.pages.api import add_api
from leaderboard.pages.downloads import download_routes
from leaderboard.pages.layout import add_pages
from leaderboard.pages.router import STATIC
from leaderboard.pages.uploaded_files import KEPT_SECONDS, upload_route
from leaderboard.ranking.public_past import public_past_warnings
from submissions.judges.worker import Worker
from submissions.settings import load_settings, on_a_space

_HOUR = 3600
_MAX_WAITING_REQUESTS = 500


def build_app(board: Board, worker: Worker | None = None) -> gr.Blocks:
    """Returns the app with its tabs and its API, ready to launch."""
    if board.datasets.shows_private:
        raise BoardError("A board that shows private benchmarks cannot be served. Leave out shows_private.")
    with gr.Blocks(
        title="GradSafe Leaderboard", analytics_enabled=False, delete_cache=(_HOUR, KEPT_SECONDS), fill_width=True
    ) as app:
        add_pages(board, worker)
        add_api(board)
    return app.queue(max_size=_MAX_WAITING_REQUESTS)


def serve(
    host: str | None = None,
    port: int | None = None,
    *,
    own_benchmarks: Sequence[Benchmark] = (),
    with_worker: bool | None = None,
) -> None:
    """Serves the board, and runs its queue, until Ctrl-C."""
    if on_a_space() and any(benchmark.is_own and not benchmark.is_private for benchmark in own_benchmarks):
        raise BoardError(
            "Your own benchmarks are for a local board: a Space would show their prompts to everyone, unless they are "
            "declared with private = true."
        )
    _satisfy_zero_gpu()
    log_to_stderr()
    share_one_heap()
    settings = load_settings()
    board = Board(own_benchmarks=own_benchmarks, settings=settings, saved_tables=tables_to_serve(host, settings))
    for benchmark in own_benchmarks:
        for warning in _warnings_about(board, benchmark):
            print(f"Warning: {warning}", file=sys.stderr)
    wants_worker = board.settings.worker if with_worker is None else with_worker
    worker = Worker(board.store, board.settings, board.datasets.benchmarks) if wants_worker else None
    app = build_app(board, worker)
    try:
        app.launch(
            server_name=host,
            server_port=port,
            theme=_theme(),
            head=f"{_styles()}<script>{(STATIC / 'screen.js').read_text(encoding='utf-8')}</script>",
            favicon_path=STATIC / "icon.svg",
            blocked_paths=private_paths(board.datasets.benchmarks.values()),
            max_file_size=MAX_FILE_BYTES,
            app_kwargs={"routes": [upload_route(), *download_routes(board)]},
            footer_links=["api"],
            state_session_capacity=1000,
            prevent_thread_lock=True,
            quiet=True,
            ssr_mode=False,
            run_history=False,
            enable_monitoring=False,
            pwa=True,  # Or the page's link to its manifest is an error in the browser's console.
        )
    except OSError:
        raise BoardError("That address or port cannot be used. Choose another with --host or --port.") from None
    with ExitStack() as running:
        running.callback(app.close, verbose=False)
        print(f"The board is at {app.local_url}", flush=True)
        board.with_patience(0).standings(board.datasets.default)  # This starts whatever the first page will need.
        if worker:
            running.enter_context(worker.in_background())
        until_stopped()


def _warnings_about(board: Board, benchmark: Benchmark) -> list[str]:
    """Loads a benchmark, since a mistake in it is best told at once, and returns what its operator should know."""
    if not benchmark.is_private:
        return list(board.datasets.prompts(benchmark.key).warnings)
    if not on_a_space():  # A Space shows everyone the error that stopped it, and that may quote a row.
        load_prompts(benchmark)
    return public_past_warnings(board.store.recent(), benchmark)


def _styles() -> str:
    """Returns the style sheets as written, since Gradio's `css` option adds prefixes that change which rule wins."""
    return "".join(f"<style>{path.read_text(encoding='utf-8')}</style>" for path in sorted(STATIC.glob("*.css")))


def _theme() -> gr.themes.Base:
    # Gradio's default, the semi-bold cut, is bundled with only a few of its letters.
    sans, mono = (gr.themes.LocalFont(name, weights=(400, 700)) for name in ("IBM Plex Sans", "IBM Plex Mono"))
    return gr.themes.Base(
        primary_hue="blue", neutral_hue="slate", font=[sans, "sans-serif"], font_mono=[mono, "monospace"]
    ).set(
        button_primary_background_fill="*primary_600",
        button_primary_background_fill_hover="*primary_700",
        body_text_color_subdued="*neutral_500",
        input_border_width="1px",
        input_placeholder_color="*neutral_500",
        input_placeholder_color_dark="*neutral_400",
    )


def _satisfy_zero_gpu() -> None:
    """ZeroGPU stops an app that has no GPU function. Its quota is too short for a judge, so this is never called."""
    if os.environ.get("SPACES_ZERO_GPU"):
        import spaces

        spaces.GPU(lambda: None)
