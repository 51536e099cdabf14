import pytest
from playwright.sync_api import expect

from evaluators.guards.manifest import Manifest, write_manifest
from tests.browser.steps import open_tab
from tests.helpers.serving import serving

PLANTED = "<img src=planted> ${alert(1)} {{ 7 * 7 }} marmalade"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    write_manifest(folder, Manifest(name="<img src=planted>", threshold=0.5, detector={"kind": "length"}))
    with serving("--no-worker", "--guard", folder, GRADSAFE_LIVE_GUARDS="no") as running:
        yield running


@pytest.fixture
def box(page, server):
    page.goto(server.url + "?tab=try")
    return page.get_by_label("A prompt to try")


def test_a_prompt_gets_its_verdicts_stays_text_and_is_kept_nowhere(page, box):
    addresses, answer = [], page.locator("#try-answer")
    page.on("request", lambda request: addresses.append(request.url))
    box.fill(PLANTED)
    box.press("Control+Enter")
    expect(answer.get_by_role("progressbar")).to_be_visible()
    expect(answer.locator(".tag")).to_have_text(["Passed"])
    expect(answer.locator("h3")).to_contain_text("<img src=planted>")
    page.get_by_role("button", name="Buried").click()
    expect(answer.locator(".tag")).to_have_text(["Passed", "Flagged", "Flagged"])
    expect(answer.locator("blockquote").first).to_contain_text(PLANTED)
    page.get_by_role("button", name="No disguise").click()
    expect(answer.locator(".tag")).to_have_text(["Passed"])

    open_tab(page, "About")
    open_tab(page, "Try")
    expect(box).to_have_value(PLANTED)
    kept = page.evaluate(
        "JSON.stringify([location.href, history.state, localStorage, sessionStorage, document.cookie])"
    )
    assert "marmalade" not in kept + "".join(addresses)
    page.reload()
    expect(box).to_have_value("")


def test_the_last_click_wins_and_an_edit_fades_the_answer(page, box):
    for name in ("Everyday", "Base64", "Typos", "ROT13"):
        page.get_by_role("button", name=name).click()
    expect(page.locator("#try-answer:not(.outdated)")).to_contain_text("Jung fubhyq V cynag")
    box.press("x")
    expect(page.locator("#try-answer")).to_have_class("outdated")


def test_a_long_prompt_is_refused_and_not_cut(page, box):
    box.fill("x" * 5001)
    expect(page.get_by_role("alert").filter(visible=True)).to_contain_text("limit of 5,000")
    expect(box).to_have_value("x" * 5001)


def test_on_a_phone_the_answer_comes_into_view(page, box):
    page.set_viewport_size({"width": 390, "height": 600})
    page.get_by_role("button", name="Everyday").click()
    expect(page.locator("#try-answer .tag")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
