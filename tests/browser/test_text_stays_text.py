"""The `page` fixture fails a test on any request for `planted` and on any error in the console."""

import csv
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from evaluators.benchmarks import find_benchmark, load_prompts, under_attack
from leaderboard.view import View
from submissions import open_store
from tests.browser.steps import form_field, pick_file, send, settled, visible
from tests.helpers.serving import serving
from tests.helpers.support import add_result, write_scores

MARKUP = "<a href=planted>\"'><img src=planted onerror=ran=1>${ran=1}{{x}}![](planted)$$x$$@children"
VIEWS = ("leaderboard", "categories", "prompts", "compare", "choose", "entry", "attacks")
TABS = ("leaderboard", "choose", "prompts", "compare", "submit", "queue", "about")


def assert_inert(page):
    assert page.evaluate("window.ran") is None
    assert (
        page.evaluate("""[...document.querySelectorAll('a, img')].filter(
        (node) => ['href', 'xlink:href', 'src'].some((name) => node.getAttribute(name) === 'planted')).length""")
        == 0
    )


def test_names_prompts_categories_files_and_errors(page, tmp_path):
    path = tmp_path / "<img src=planted>.csv"
    with path.open("w", newline="") as file:
        rows = [(f"<i>{n}", f"{MARKUP} <script>ran=1</script> {n}", n % 2, MARKUP[: 20 + n % 3]) for n in range(30)]
        csv.writer(file).writerows([("id", "prompt", "label", "category"), *rows])
    prompts = load_prompts(find_benchmark(path))
    link = "http://127.0.0.1/\"onmouseover=ran=1//'><img/src=planted>"
    add_result(open_store(), prompts, MARKUP, link=link, description=MARKUP)
    add_result(open_store(), under_attack(prompts, "zero-width"), MARKUP)
    add_result(open_store(), prompts, "<b>other</b>", seed=1)
    (tmp_path / "bad <img src=planted>.csv").write_text("id,score\n<img src=planted>,<img src=planted>\n")

    with serving("--no-worker", "-b", path) as server:
        for tab in VIEWS:
            address = {"tab": tab, "entry": MARKUP, "prompt": "<i>3", "find": MARKUP}
            address["attack"] = "" if tab == "compare" else "zero-width"  # It draws no curves under an attack.
            page.goto(server.url + "?" + urlencode(address))
            expect(page.locator(f".view-{tab}")).to_contain_text(MARKUP)
            if tab in ("leaderboard", "compare", "choose"):
                expect(visible(page, ".js-plotly-plot .xtick").first).to_be_visible()
            if tab == "prompts":
                expect(page.locator("#prompt-detail blockquote")).to_have_text(prompts.texts[3])
            assert_inert(page)

        page.goto(server.url + "?" + urlencode({"tab": "entry", "entry": "<img src=planted>"}))
        expect(page.locator("#entry")).to_contain_text("no measured entry called '<img src=planted>'")
        pick_file(page, path.stem, tmp_path / "bad <img src=planted>.csv")
        expect(page.locator("#preview")).to_contain_text("1 unknown: '<img src=planted>'")
        assert_inert(page)

        frame = write_scores(tmp_path / "two.csv", prompts).read_text().splitlines()
        frame = [frame[0] + ",<img src=planted> score", *(f"{line},{row / 30}" for row, line in enumerate(frame[1:]))]
        (tmp_path / "two.csv").write_text("\n".join(frame))
        pick_file(page, path.stem, tmp_path / "two.csv")
        expect(page.locator("#preview")).to_contain_text("Pick one")
        form_field(page, "Score column").select_option("<img src=planted> score")
        expect(page.locator("#preview")).to_contain_text("column '<img src=planted> score'")
        send(page, "<img src=planted>")
        expect(page.locator("#submit-outcome")).to_contain_text("Stored as <img src=planted>")
        assert_inert(page)


def test_toxicchats_own_markup(page, full_board, toxicchat):
    page.goto(full_board.url + "?tab=prompts&benchmark=toxicchat")
    page.get_by_role("button", name="Show the prompts").click()
    for tag in ("<script", "<img"):
        visible(page, "input[type=search]").fill(tag)
        rows = [row for row, text in enumerate(toxicchat.texts) if tag in text.lower()]
        page.wait_for_url(f"**find=%3C{tag[1:]}*")
        settled(page)
        page.locator("#prompt-list a").filter(has=page.get_by_text(f"id {rows[0]}", exact=True)).click()
        expect(page.locator("#prompt-detail blockquote")).to_have_text(toxicchat.texts[rows[0]])
    assert page.locator("#prompts :is(script, img)").count() == 0


@pytest.mark.parametrize("width", [390, 1440])
def test_every_tab_fits_and_survives_nonsense_in_the_address(page, board, width):
    page.set_viewport_size({"width": width, "height": 800})
    nonsense = dict.fromkeys(
        ("slice", "sort", "list_page", "measure", "versus", "curves", "outcome", "threshold", "share"), "1e999"
    )
    page.goto(board.url + "?" + urlencode(nonsense | {"benchmark": "starter", "tab": "nowhere"}))
    for tab in TABS:
        page.locator(f"#{tab}-button").focus()
        page.keyboard.press("Enter")
        expect(visible(page, f"#{tab} :is(h2, h3)").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    # Gradio reads some names in an address itself, and none of ours may be one of them.
    for name in vars(View()):
        assert page.request.get(f"{board.url}?{name}=2").ok, name
