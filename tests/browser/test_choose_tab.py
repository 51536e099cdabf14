"""An engineer goes from a budget to a guard, and hands the report to someone else."""

from gradio_client import Client
from playwright.sync_api import expect

from tests.browser.steps import arrive, choose, control, setting, type_slowly


def test_typed_needs_give_the_same_choice_as_the_api(page, slow_answers, full_tickets_board):
    arrive(page, full_tickets_board, "?tab=choose&benchmark=xstest&slice=sample")
    lead = page.locator("#choice-lead")
    expect(lead).to_contain_text("(a plain estimate)")
    for label, text in (("False-alarm budget (%)", "5.5"), ("Size limit (such as 7B)", "2B")):
        control(page, label).fill("")
        type_slowly(control(page, label), text)
        expect(control(page, label)).to_be_focused()
    assert (setting(page, "false_alarms"), setting(page, "max_parameters")) == ("5.5", "2B")

    needs = {"benchmark": "xstest", "slice": "sample", "max_false_alarms": 0.055, "max_parameters": "2B"}
    best, *others = Client(full_tickets_board.url, verbose=False).predict(
        **needs, with_left_out=True, api_name="/choose"
    )
    threshold = f"{best['threshold']:g}"
    expect(lead).to_contain_text(f"{best['name']} at a threshold of {threshold}: it catches {best['recall']:.1%}")
    assert next(row for row in others if row["name"] == "WildGuard")["left_out"] == "too_large"
    expect(page.locator("#left-out")).to_contain_text("WildGuard (7B; would catch")

    page.get_by_role("link", name="Explore this threshold").click()
    expect(page.locator("#confusion")).to_contain_text(f"At a threshold of {threshold}")
    expect(page.locator("#confusion")).to_contain_text(f"Recall{best['recall']:.3f}")
    expect(page.locator("#explorer")).to_be_in_viewport()

    # The explored guard scored only the sample, and must not hold the choice to it.
    choose(page, "Prompts", "All prompts")
    expect(lead).to_contain_text("on XSTest, the best")
    assert setting(page, "threshold") == ""


def test_the_report_opens_offline_and_fits_a_printed_page(page, tickets_board, tmp_path):
    arrive(page, tickets_board, "?tab=choose&benchmark=starter&false_alarms=10")
    expect(page.locator("#choose [data-refresh]")).to_have_count(0)
    lead, command = page.locator("#choice-lead").inner_text(), page.locator("#export-command").inner_text()
    page.get_by_role("button", name="Copy the command").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == command
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the report").click()
    download.value.save_as(tmp_path / "report.html")

    reader, requests = page.context.browser.new_page(offline=True, viewport={"width": 670, "height": 900}), []
    reader.on("request", lambda request: requests.append(request.url))
    reader.emulate_media(media="print")
    reader.goto((tmp_path / "report.html").as_uri())
    expect(reader.locator("#choice-lead")).to_have_text(lead)
    assert reader.evaluate("document.documentElement.scrollWidth") <= 670
    assert requests == [reader.url]
    reader.close()
