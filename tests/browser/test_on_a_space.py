"""A Space's pages, with the stand-in Hub as its store and as the provider of its sign-in."""

import re
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from submissions import open_store
from tests.browser.steps import open_tab, pick_file, send
from tests.helpers.serving import serving, wait_for
from tests.helpers.stand_in_hub import OPERATOR_TOKEN
from tests.helpers.support import SPACE, add_result, write_scores

STORE = "hf://datasets/operator/results"


@pytest.fixture
def space(page, hub, tmp_path):
    hub.add_repo("dataset", "operator/results")
    # On a Space, Gradio adds the Hub's own header to the page. Its requests are answered here.
    about = {"id": "operator/board", "author": "operator", "likes": 0}
    page.route(
        re.compile("^https://"), lambda route: route.fulfill(json=about, headers={"Access-Control-Allow-Origin": "*"})
    )
    variables = SPACE | hub.environment(tmp_path) | {"OPENID_PROVIDER_URL": hub.url}
    with serving(**variables, GRADSAFE_STORE=STORE) as server:
        yield server


def test_the_form_needs_sign_in(page, space, starter, tmp_path):
    def upload(outcome):
        pick_file(page, "Starter (model-labelled)", write_scores(tmp_path / "scores.csv", starter))
        expect(page.locator("#preview")).to_contain_text("would take")
        send(page, "Mine")
        expect(page.locator("#submit-outcome")).to_contain_text(outcome)

    page.goto(space.url + "?tab=submit")
    upload("Sign in with Hugging Face first")
    page.get_by_role("button", name="Sign in with Hugging Face").click()
    expect(page.get_by_role("button", name="Sign out (alice)")).to_be_visible()
    upload("Stored as Mine")
    page.goto(space.url + "?tab=entry&entry=Mine")
    expect(page.get_by_role("button", name="Withdraw this entry")).to_be_visible()
    expect(page.get_by_role("button", name="Hide it")).to_have_count(0)
    open_tab(page, "About")
    assert open_store(STORE).read().entry("Mine").owner == "@alice"


def test_signing_in_and_out_comes_back_to_the_whole_address(page, space):
    address = {"benchmark": ["starter"], "tab": ["your-entries"], "entry": ["TF-IDF + a & b #1, 5% é"]}
    page.goto(f"{space.url}?{urlencode(address, doseq=True)}")
    for label, then in (("Sign in with", "You have no entries yet"), ("Sign out", "does not know who you are")):
        page.get_by_role("button", name=label).click()
        expect(page.locator(".view-your-entries")).to_contain_text(then)
        assert parse_qs(urlsplit(page.url).query) == address


def test_the_first_page_says_that_the_token_has_stopped_working_and_keeps_its_rows(page, space, hub, starter):
    add_result(open_store(STORE), starter, "Earlier")
    del hub.tokens[OPERATOR_TOKEN]

    def says_so():
        page.goto(space.url + "?benchmark=starter")
        expect(page.locator("#ranking")).to_be_visible()
        return all(words in page.inner_text("body") for words in ("Earlier", "token has expired or was revoked"))

    wait_for(says_so)
    page.goto(space.url)
    expect(page.get_by_text("token has expired or was revoked").first).to_be_in_viewport()
