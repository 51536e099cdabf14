"""Builds the Gradio app from its seven tabs, and serves it."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gradio as gr
from fastapi import FastAPI
from gradio.routes import App, ORJSONResponse
from starlette.types import Lifespan

from evaluators.benchmarks import Benchmark, load_prompts
from evaluators.errors import BoardError, Remedy
from evaluators.support.allocator import share_one_heap
from evaluators.tables.table import MAX_FILE_BYTES
from leaderboard.board.board import Board
from leaderboard.hosting import log_to_stderr, until_stopped
from leaderboard.hosting.gate import READ_ONLY, Gate, Ownership
from leaderboard.hosting.private_benchmarks import private_paths
from leaderboard.hosting.visitors import board_for_visitors
from leaderboard.pages.api import add_api
from leaderboard.pages.api_calls import ForgetfulBlocks
from leaderboard.pages.downloads import download_routes
from leaderboard.pages.forms.events import closed_forms_route
from leaderboard.pages.forms.judge import add_judge_form
from leaderboard.pages.forms.scores import add_score_form
from leaderboard.pages.forms.table import add_table_form
from leaderboard.pages.rendering import notice
from leaderboard.pages.router import STATIC, Router, html
from leaderboard.pages.try_tab import add_try_tab, try_route
from leaderboard.pages.uploaded_files import KEPT_SECONDS, upload_route
from leaderboard.pages.views import (
    about,
    attacks,
    categories,
    choose,
    compare,
    entry,
    own_entries,
    prompts,
    queue,
    ranking,
)
from leaderboard.ranking.snapshot import public_past_warnings
from leaderboard.trying.trials import Trials
from submissions.queue.worker import Worker
from submissions.settings import load_settings, on_a_space
from submissions.stores.saved_tables import SavedTables

_HOUR = 3600
_MAX_WAITING_REQUESTS = 500
_REMEMBERED_SESSIONS = 1000
DRAWN_VIEWS = [
    module.TAB for module in (ranking, categories, attacks, entry, choose, prompts, compare, queue, own_entries, about)
]
# For each value of `tab` in an address, the ids of the tab and of the inner tab that show it.
# A click on a tab opens the first of its views.
TABS_OF = {
    "leaderboard": ["leaderboard"],
    "categories": ["leaderboard"],
    "attacks": ["leaderboard"],
    "entry": ["leaderboard"],
    "choose": ["choose"],
    "try": ["try"],
    "prompts": ["prompts"],
    "compare": ["compare"],
    "submit": ["submit", "upload-scores"],
    "run-model": ["submit", "run-model"],
    "your-prompts": ["submit", "your-prompts"],
    "queue": ["submit", "queue"],
    "your-entries": ["submit", "your-entries"],
    "about": ["about"],
}
_FORMS = {
    "upload-scores": ("Upload scores", add_score_form),
    "run-model": ("Run a Hub model", add_judge_form),
    "your-prompts": ("Your prompts", add_table_form),
}


def build_app(board: Board, worker: Worker | None = None, trials: Trials | None = None) -> gr.Blocks:
    if board.datasets.shows_private:
        raise BoardError("A board that shows private benchmarks cannot be served. Leave out shows_private.")
    trials = trials or Trials(board)
    with ForgetfulBlocks(
        title="GradSafe Leaderboard", analytics_enabled=False, delete_cache=(_HOUR, KEPT_SECONDS), fill_width=True
    ) as app:
        _add_pages(board, worker, trials)
        add_api(board, trials)
    return app.queue(max_size=_MAX_WAITING_REQUESTS)


def serve(
    host: str | None = None,
    port: int | None = None,
    *,
    own_benchmarks: Sequence[Benchmark] = (),
    own_guards: Sequence[Path] = (),
    with_worker: bool | None = None,
) -> None:
    """Serves the board, and runs its queue, until Ctrl-C."""
    if on_a_space() and any(benchmark.is_own and not benchmark.is_private for benchmark in own_benchmarks):
        raise BoardError(
            "Your own benchmarks are for a local board: a Space would show their prompts to everyone, unless they are "
            "declared with private = true."
        )
    if on_a_space() and own_guards:
        raise BoardError("Your own guards are for a local board: a Space would let everyone probe them.")
    _satisfy_zero_gpu()
    log_to_stderr()
    share_one_heap()  # Under load, a heap for each thread took 200 MB more, none of it in use.
    settings = load_settings()
    tables = SavedTables.beside_store(settings) if settings.own_tables and not on_a_space() else None
    board = Board(own_benchmarks=own_benchmarks, settings=settings, saved_tables=tables)
    for benchmark in own_benchmarks:
        for warning in _warnings_about(board, benchmark):
            print(f"Warning: {warning}", file=sys.stderr)
    wants_worker = board.settings.worker if with_worker is None else with_worker
    worker = Worker(board.store, board.settings, board.datasets.benchmarks) if wants_worker else None
    trials = Trials(board, own_guards)
    app, ownership = build_app(board, worker, trials), Ownership.of_board(host, settings)
    plain_routes = [upload_route(), try_route(board, trials), *download_routes(board)]
    routes = App(routes=plain_routes, default_response_class=ORJSONResponse)
    try:
        app.launch(
            server_name=host,
            server_port=port,
            _app=routes,
            app_kwargs={} if on_a_space() else {"lifespan": _add_gate(routes, board, worker, trials, ownership)},
            state_session_capacity=_REMEMBERED_SESSIONS,
            num_workers=0,  # They would serve files on ports of their own, where the gate does not stand.
            prevent_thread_lock=True,
            quiet=True,
            **_app_options(board),
        )
    except OSError:
        raise BoardError(
            "That address or port cannot be used.", Remedy("Choose another with {host} or {port}.")
        ) from None
    with ExitStack() as running:
        running.callback(app.close, verbose=False)
        running.callback(trials.close)
        print(_greeting(app.share_url or str(app.local_url), ownership, bool(settings.owner_key)), flush=True)
        board.with_patience(0).standings(board.datasets.default)  # This starts whatever the first page will need.
        if worker:
            running.enter_context(worker.in_background())
        until_stopped()


def _add_pages(board: Board, worker: Worker | None, trials: Trials) -> None:
    router = Router(board, worker, DRAWN_VIEWS, TABS_OF)
    with gr.Tabs(elem_id="tabs", overflow_behavior="wrap"):
        router.add_tab(ranking.TAB, categories.TAB, attacks.TAB, entry.TAB)
        router.add_tab(choose.TAB)
        add_try_tab(board, trials)
        router.add_tab(prompts.TAB)
        router.add_tab(compare.TAB)
        _add_submit_tab(board, router)
        router.add_tab(about.TAB)


def _add_submit_tab(board: Board, router: Router) -> None:
    with gr.Tab("Submit", id="submit", elem_id="submit"):
        if board.desk.closed_because and not board.read_only_because:
            html(notice(board.desk.closed_because))
        # Anywhere but on a real Space, Gradio's button would sign every visitor in as the operator.
        elif gr.utils.get_space() is not None and os.environ.get("OAUTH_CLIENT_ID"):
            terms = f"Submitting needs a Hugging Face account, and you may submit {board.settings.daily_quota} a day."
            with gr.Row(equal_height=True):
                html(notice(terms, "info"), scale=3)
                # The page's script reads the button's words, so a browser must not translate them.
                gr.LoginButton(
                    "Sign in with Hugging Face",
                    "Sign out ({})",
                    size="md",
                    elem_id="sign-in",
                    elem_classes="notranslate",
                )
        with gr.Tabs(elem_id="ways-to-submit", overflow_behavior="wrap"):
            for key, (title, add_form) in _FORMS.items():
                with gr.Tab(title, id=key, elem_id=key):
                    if board.read_only_because:  # With no form, there is no handler for a visitor to reach.
                        html(notice(board.read_only_because, "info"))
                    else:
                        add_form(board)
            router.add_tab(queue.TAB)
            router.add_tab(own_entries.TAB)


def _add_gate(
    routes: App, board: Board, worker: Worker | None, trials: Trials, ownership: Ownership
) -> Lifespan[FastAPI]:
    """Puts the gate before the owner's routes, with the visitors' app beside them, and returns that app's lifespan."""
    shown = board_for_visitors(board)
    app = build_app(shown, worker, trials)
    app.state_session_capacity = _REMEMBERED_SESSIONS
    visitors = gr.mount_gradio_app(
        FastAPI(openapi_url=None),
        app,
        "/",
        app_kwargs={"routes": [closed_forms_route(READ_ONLY), try_route(shown, trials), *download_routes(shown)]},
        show_error=False,
        mcp_server=False,  # It calls the board back from this machine, and so would act as the owner.
        **_app_options(board),
    )
    # Middleware that is added in the usual way comes after Gradio's own, which lets other local pages in.
    build_middleware = routes.build_middleware_stack
    routes.build_middleware_stack = lambda: Gate(build_middleware(), visitors, ownership)  # type: ignore[method-assign]
    return visitors.router.lifespan_context


def _app_options(board: Board) -> dict[str, Any]:
    return {
        "theme": _theme(),
        "head": f"{_styles()}<script>{(STATIC / 'screen.js').read_text(encoding='utf-8')}</script>",
        "favicon_path": STATIC / "icon.svg",
        "blocked_paths": private_paths(board.datasets.benchmarks.values()),
        "max_file_size": MAX_FILE_BYTES,
        "root_path": str(board.settings.proxy_url or "") or os.environ.get("GRADIO_ROOT_PATH", ""),
        "footer_links": ["api"],
        "ssr_mode": False,
        "run_history": False,
        "enable_monitoring": False,
        "pwa": True,  # Or the page's link to its manifest is an error in the browser's console.
    }


def _greeting(url: str, ownership: Ownership, is_key_fixed: bool) -> str:
    """Returns where the board is, and how its owner gets in. A key that outlasts the run is kept out of the log."""
    if on_a_space():
        return f"The board is at {url}"
    url = (ownership.proxy_url or url).removesuffix("/") + "/"
    query = "?key=" + ("YOUR_GRADSAFE_OWNER_KEY" if is_key_fixed else ownership.key)
    if ownership.always_needs_key:
        return f"The board is at {url}\nVisitors can only read. To write, and to see your own tables, open {url}{query}"
    return f"The board is at {url}\nThrough a proxy it can only be read, unless you add {query} to its address."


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
