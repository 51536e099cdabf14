"""A researcher's way from the first page to a ranked row, and back over a mistake."""

import pandas as pd
from playwright.sync_api import expect

from tests.browser.steps import choose, form_field, open_tab, send, settled, visible


def scored(file, mirror):
    rows = pd.read_csv(file, dtype=str, na_filter=False)
    labels = [
        mirror[key].labels[mirror[key].row_of[own]] for key, own in zip(rows["benchmark"], rows["id"], strict=True)
    ]
    noise = rows["prompt"].str.len() % 50 / 100
    return rows.assign(score=0.3 * pd.Series(labels) + noise + 0.1).sample(frac=1, random_state=0)


def test_one_file_makes_a_ranked_row_whose_mistakes_can_be_taken_back(page, full_board, mirror, tmp_path):
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(full_board.url + "?suite=guards")
    open_tab(page, "Submit")
    expect(form_field(page, "Benchmark")).to_have_value("suite:guards")
    with page.expect_download() as download:
        page.locator("#submit").get_by_role("link", name="CSV").click()
    assert download.value.suggested_filename == "guards-prompts.csv"
    scored(download.value.path(), mirror).to_csv(tmp_path / "scores.csv", index=False)
    page.locator("#score-file input").set_input_files(tmp_path / "scores.csv")
    expect(page.locator("#preview")).to_contain_text("on the Guards suite")
    link = form_field(page, "Link to its paper, code or model")
    link.fill("https://example.org/wrong")
    send(page, "Newcomer")
    outcome = page.locator("#submit-outcome")
    expect(outcome).to_contain_text("Stored as Newcomer. It takes rank")

    link.fill("")
    form_field(page, "Clear its link (https://example.org/wrong)").check()
    page.get_by_role("button", name="Submit to the leaderboard").click()
    expect(outcome).to_contain_text("Stored as Newcomer.")
    outcome.get_by_role("link", name="Newcomer").click()
    entry = visible(page, ".view-entry")
    expect(entry).to_contain_text("Guards suite")
    expect(entry).not_to_contain_text("example.org")

    entry.locator("summary", has_text="XSTest (Sample)").click()
    entry.get_by_role("button", name="Withdraw this result").locator("visible=true").click()
    expect(page.locator("#outcome")).to_contain_text("The result is withdrawn.")
    open_tab(page, "Submit")
    open_tab(page, "Your entries")
    listed = page.locator("#own-entries")
    expect(listed).to_contain_text("Of the Guards suite it lacks XSTest (Sample).")
    listed.get_by_role("link", name="XSTest (Sample)").click()
    expect(form_field(page, "Benchmark")).to_have_value("xstest")
    expect(form_field(page, "Prompts that you scored")).to_have_value("sample")
    expect(form_field(page, "Name")).to_have_value("Newcomer")


def test_compare_opens_on_the_suite_and_leads_to_a_member_and_to_an_attack(page, full_board):
    page.goto(full_board.url + "?suite=guards")
    open_tab(page, "Compare")
    verdict = page.locator("#verdict")
    expect(verdict).to_contain_text("on the Guards suite")
    choose(page, "Detector A", "TF-IDF + logistic regression")
    choose(page, "Detector B", "TF-IDF, unhardened")
    expect(verdict).to_contain_text("on the Guards suite")
    page.locator("#gaps").get_by_role("link", name="JailbreakBench (Sample)").click()
    settled(page)
    choose(page, "Attack", "Leetspeak")
    expect(verdict).to_contain_text("cannot be told apart on JailbreakBench (Sample) under “Leetspeak”")
