"""What a visitor does, in their terms."""

import re
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect


def open_tab(page, title):
    page.get_by_role("tab", name=title, exact=True).click()


def open_view(page, title):
    """Opens one of the Leaderboard's views."""
    visible(page, "nav.views").first.get_by_role("link", name=title, exact=True).click()
    settled(page)


def type_slowly(field, text):
    """Types at a person's pace, which leaves the board time to answer between two keys."""
    field.press_sequentially(text, delay=300)


def visible(page, selector):
    return page.locator(f"{selector} >> visible=true")


def choose(page, label, option):
    visible(page, f"select[aria-label='{label}']").select_option(label=option)
    settled(page)


def settled(page):
    expect(page.locator("body.drawing")).to_have_count(0)


def words_shown(page):
    settled(page)
    return len(page.locator("body").inner_text().split())


def form_field(page, label):
    return page.locator("#submit").get_by_label(label, exact=True).locator("visible=true")


def pick_file(page, benchmark, file):
    open_tab(page, "Submit")
    expect(
        page.locator("#submit").get_by_text("Run your detector on").or_(page.get_by_text("Meanwhile you can"))
    ).to_be_visible()
    if form_field(page, "Benchmark").locator("option:checked").inner_text() != benchmark:  # As a browser does.
        form_field(page, "Benchmark").select_option(label=benchmark)
    page.locator("#score-file input[type=file]").set_input_files(file)


def send(page, name):
    form_field(page, "Name").fill(name)
    page.get_by_role("button", name="Submit to the leaderboard").click()


def table_row(page, name):
    return page.locator("#ranking .measured tr").filter(has=page.get_by_role("link", name=name, exact=True))


def take_table(page, table, form):
    """Returns the text of a download from the toolbar under the table with that id."""
    with page.expect_download() as download:
        page.locator(f".scroll:has(#{table}) ~ .exports").get_by_role("link", name=form, exact=True).click()
    return download.value.path().read_text()


def expect_a_first_page_without_datasets(page):
    """Both tables rank the shipped entries. Only the entry whose scores are inside ToxicChat is missing."""
    expect(page.locator("#suite .ranked")).to_contain_text("TF-IDF")
    expect(page.locator("#ranking .measured")).to_contain_text("TF-IDF")
    expect(page.locator("#leaderboard [data-refresh]")).to_have_count(0)
    expect(page.locator("#leaderboard .notice.warning")).to_have_text(
        re.compile(r"This view is incomplete: it lacks the entry “OpenAI Moderation \(scores in ToxicChat\)”\.")
    )


def arrive(page, server, query):
    """Opens an address as someone who has already agreed to see the prompts."""
    page.add_init_script("sessionStorage.setItem('gradsafe-prompts-accepted', 'yes')")
    page.goto(server.url + query)
    expect(visible(page, ".tabitem :is(.controls, .heading-row, h2, h3)").first).to_be_visible()
    settled(page)


def control(page, label):
    return page.get_by_label(label, exact=True).locator("visible=true")


def setting(page, name):
    """Returns a parameter of the address, once the page has caught up with it."""
    settled(page)
    return parse_qs(urlsplit(page.url).query).get(name, [""])[-1]


def upload(page, board, file, query="benchmark=starter"):
    page.goto(f"{board.url}?tab=submit&{query}")
    page.locator("#score-file input").set_input_files(file)


def in_order(*texts):
    return re.compile(".*".join(map(re.escape, texts)), re.DOTALL)
