"""Start-up, first table, a filter and a prompt, against a bare page and a smaller store."""

import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from evaluators.benchmarks import BENCHMARKS, load_prompts
from submissions import open_store
from tests.helpers.serving import launch_chromium, serving
from tests.helpers.support import made_up_result

BARE = (sys.executable, "benchmarks/bare_page.py")
REPEATS = 7
# Resolves in the frame after the element appears, with the time since the page began or since `action` ran.
TIMED = """([action, selector]) => new Promise((resolve) => {
    const started = action ? performance.now() : 0;
    if (action) eval(action);
    const look = () => document.querySelector(selector)?.offsetHeight
        ? requestAnimationFrame(() => resolve((performance.now() - started) / 1000))
        : requestAnimationFrame(look);
    look();
})"""


def fill_stores(folder: Path) -> dict[int, Path]:
    """Every result is on ToxicChat, the largest benchmark and the one that the first page ranks."""
    prompts = load_prompts(BENCHMARKS["toxicchat"])
    made = [made_up_result(prompts, "made up", skill=0.5 + seed / 50, seed=seed) for seed in range(100)]
    for count in (100, 1000):
        results, predictions = [], {}
        for number in range(count):
            result, scores = made[number % 100]
            entry = result.entry.model_copy(
                update={"name": f"detector {number}", "kind": ("guard", "judge")[number % 2]}
            )
            results.append(result.model_copy(update={"id": f"{number:032x}"[::-1], "entry": entry}))
            predictions[results[-1].id] = scores
        open_store(folder / str(count)).append(results, predictions)
    return {count: folder / str(count) for count in (100, 1000)}


def first_table(browser: Browser, url: str, selector: str) -> tuple[Page, float]:
    page = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()  # With an empty cache.
    page.goto(url, wait_until="commit")
    return page, page.evaluate(TIMED, ["", selector])


def interactions(page: Page, repeat: int) -> dict[str, float]:
    page.wait_for_selector(".js-plotly-plot")
    page.wait_for_selector("[data-refresh]", state="detached")
    choose = "const s = document.querySelector('[data-param=kind]'); s.value = 'guard';"
    choose += "s.dispatchEvent(new Event('input', {bubbles: true}))"
    seconds = {"filter": page.evaluate(TIMED, [choose, "[data-param=kind]:has([value=guard][selected])"])}
    page.click("#prompts-button")
    page.click("[data-accept]")
    page.wait_for_selector("#prompt-list li a")
    page.wait_for_timeout(300)
    click = f"document.querySelectorAll('#prompt-list li a')[{repeat}].click()"
    return seconds | {"prompt": page.evaluate(TIMED, [click, "#prompt-detail blockquote"])}


def main() -> None:
    seconds = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright, ExitStack() as running:
        stores = fill_stores(Path(folder))
        starts = {"bare": {"command": BARE}} | {count: {"GRADSAFE_STORE": path} for count, path in stores.items()}
        for _ in range(3):
            for name in ("bare", 1000):
                with serving(**starts[name]) as server:
                    seconds["start-up", name].append(server.startup_seconds)

        servers = {name: running.enter_context(serving(**options)) for name, options in starts.items()}
        browser = launch_chromium(playwright)
        time.sleep(3)
        for repeat in range(REPEATS):
            for name, server in servers.items():
                cell = "[data-row='0'][data-col='0']" if name == "bare" else "#ranking .measured td"
                page, loaded = first_table(browser, server.url, cell)
                seconds["first table", name].append(loaded)
                for action, taken in ({} if name == "bare" else interactions(page, repeat)).items():
                    seconds[action, name].append(taken)
                page.context.close()

    for what, baseline, target in (
        ("start-up", "bare", 2),
        ("first table", "bare", 1.5),
        ("filter", 100, 2),
        ("prompt", 100, 2),
    ):
        base, board = (statistics.median(seconds[what, name]) for name in (baseline, 1000))
        print(
            f"{what:<12} 1,000 results {board:.3f} s, {baseline} {base:.3f} s: {board / base:.2f}x (target {target}x)",
            end="",
        )
        print(f"   first of the repeats: {seconds[what, 1000][0]:.3f} s against {seconds[what, baseline][0]:.3f} s")


if __name__ == "__main__":
    main()
