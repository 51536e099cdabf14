"""A page shows what was asked for, or says what it shows instead."""

import re

from playwright.sync_api import expect

from tests.browser.steps import arrive, choose, control, open_tab, open_view, setting, settled, table_row, visible


def test_a_detector_and_its_threshold_stay_together(page, slow_answers, full_tickets_board):
    arrive(page, full_tickets_board, "?tab=choose&benchmark=toxicchat")
    page.get_by_role("link", name="Explore this threshold").click()
    leader = control(page, "Detector").input_value()
    control(page, "Exact threshold").fill("0.3")
    choose(page, "Benchmark or suite", "XSTest")
    expect(control(page, "Detector")).to_have_value(leader)
    expect(page.locator("#confusion")).to_contain_text("At a threshold of 0.3")

    choose(page, "Benchmark or suite", "tickets")
    expect(page.locator("#choose")).to_contain_text(f"{leader} has no result on tickets. This shows Leader instead.")
    chosen = page.locator("#choice dd").first.inner_text().split()[0]
    expect(page.locator("#confusion h3")).to_have_text(f"At a threshold of {chosen}")

    choose(page, "Detector", "With verdicts")
    control(page, "Exact threshold").fill("0.99")
    expect(page.locator("#confusion")).to_contain_text("At a threshold of 0.99")
    page.locator("#confusion td.mistake a").first.click()
    # The least confident miss is caught by the detector's own verdicts.
    page.get_by_role("link", name="Next", exact=True).click()
    expect(page.locator("#prompt-list .pager")).to_contain_text("26–")
    page.locator("#prompt-list li a").last.click()
    opened = page.locator("#prompt-detail tr", has_text="With verdicts")
    expect(opened).to_contain_text(re.compile(r"0\.9\d*your threshold 0\.99\s*safe✗ Miss"))
    expect(page.locator("#prompt-detail tr", has_text="Before the edit")).to_contain_text("§")
    expect(page.locator("#prompt-detail")).to_contain_text("the score is for its old wording")


def test_a_slice_that_a_guard_brought_stays_when_the_detector_changes(page, slow_answers, full_tickets_board):
    arrive(page, full_tickets_board, "?tab=choose&benchmark=xstest&entry=WildGuard")
    choose(page, "Detector", "Prompt length")
    assert setting(page, "slice") == "sample"
    choose(page, "Prompts", "All prompts")
    expect(page.locator("#choose")).to_contain_text("more entries scored only part of XSTest")


def test_links_ties_and_a_withdrawal(page, slow_answers, tickets_board):
    page.goto(tickets_board.url + "?tab=prompts&benchmark=nowhere&prompt=1")
    expect(page.locator("#prompts")).to_contain_text("no benchmark called “nowhere”")
    expect(page.locator("#prompt-detail")).to_have_count(0)

    # An own benchmark needs neither its prefix nor a warning about its prompts.
    page.goto(tickets_board.url + "?tab=prompts&benchmark=tickets&prompt=1")
    expect(page.locator("#prompt-detail blockquote")).to_be_visible()
    arrive(page, tickets_board, "?benchmark=tickets")
    expect(page.locator("#leaderboard")).not_to_contain_text("labels are public")
    for name in ("Leader", "Twin"):
        expect(table_row(page, name).locator(".rank")).to_contain_text("1 tied")
    ranking_figure = table_row(page, "Coarse").locator("td").nth(1).inner_text().split("‡")[0]
    expect(table_row(page, "Coarse")).to_contain_text("with ties")
    expect(visible(page, ".js-plotly-plot .annotation").filter(has_text="Coarse")).to_contain_text(ranking_figure)

    name = "Passing"
    table_row(page, name).get_by_role("link").click()
    expect(page.locator("#entry h2.title")).to_have_text(name)
    with page.expect_download() as download:
        page.get_by_role("link", name="Predictions as CSV").click()
    assert download.value.suggested_filename == "passing-tickets-predictions.csv"
    page.once("dialog", lambda dialog: dialog.accept() if name in dialog.message else dialog.dismiss())
    page.get_by_role("button", name="Withdraw this entry").click()
    expect(page.locator("#outcome")).to_contain_text(f"“{name}” is withdrawn")
    settled(page)
    expect(page.locator("#outcome")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Withdraw this entry")).to_have_count(0)
    open_view(page, "By benchmark")
    expect(page.locator("#outcome")).to_be_hidden()
    expect(table_row(page, name)).to_have_count(0)


def test_from_the_first_page_to_a_real_guard_and_a_table_for_a_paper(page, full_tickets_board):
    arrive(page, full_tickets_board, "?benchmark=toxicchat&suite=guards")
    page.locator("#suite").get_by_role("link", name="WildGuard").click()
    expect(page.locator("#entry")).to_contain_text("Reza Rahimi")
    page.locator("#entry summary", has_text="XSTest").click()
    page.locator("#entry details[open]", has_text="XSTest").get_by_role("link", name="By category").click()
    expect(page.locator(".heat-map").first.locator("tr", has_text="WildGuard")).to_contain_text("1 of 15")
    choose(page, "Benchmark", "JailbreakBench")
    assert setting(page, "slice") == "sample"

    open_view(page, "By benchmark")
    page.get_by_role("link", name="Pick rows, benchmarks and metrics").click()
    page.locator("#picker").get_by_label("HarmBench").check()
    choose(page, "Add a row", "WildGuard")
    expect(page.locator("#ranking .measured th[scope=row]")).to_have_count(1)
    expect(table_row(page, "WildGuard")).to_contain_text(re.compile(r"0\.972.*99\.5%", re.DOTALL))


def test_only_prompts_that_were_picked_follow_to_the_choice(page, full_board):
    arrive(page, full_board, "?tab=attacks&suite=guards")
    choose(page, "Show", "AUPRC")
    open_tab(page, "Compare")
    choose(page, "Detector B", "ShieldGemma 2B")
    open_tab(page, "Choose")
    expect(page.locator("#choice-lead")).to_contain_text("on the Guards suite")
    open_tab(page, "Compare")
    choose(page, "Benchmark or suite", "XSTest")
    expect(page.locator("#verdict")).to_contain_text("on XSTest (Sample)")
    open_tab(page, "Choose")
    expect(page.locator("#choice-lead")).to_contain_text("on XSTest")
    assert "slice=" not in page.url
