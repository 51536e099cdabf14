"""An engineer goes from a budget to a guard, and hands the report to someone else."""

from gradio_client import Client
from playwright.sync_api import expect

from tests.browser.steps import arrive, choose, control, open_tab, setting, type_slowly, words_shown


def test_typed_needs_give_the_same_choice_as_the_api(page, slow_answers, full_tickets_board):
    arrive(page, full_tickets_board, "?tab=choose&benchmark=xstest&slice=sample&false_alarms=1")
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
    expect(lead).to_contain_text(f"{best['name']} at a threshold of {threshold} on its logit scale")
    expect(lead).to_contain_text(f"it catches {best['recall']:.1%}")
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
    arrive(page, tickets_board, "?tab=choose&suite=guards")
    expect(page.locator("#choose [data-refresh]")).to_have_count(0)
    lead, command = page.locator("#choice-lead").inner_text(), page.locator("#export-command").inner_text()
    page.get_by_role("button", name="Copy the command").click()
    page.get_by_role("button", name="Copied").click()
    expect(page.get_by_role("button", name="Copy the command")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == command
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the report").click()
    download.value.save_as(tmp_path / "report.html")

    reader, requests = page.context.browser.new_page(offline=True, viewport={"width": 670, "height": 900}), []
    reader.on("request", lambda request: requests.append(request.url))
    reader.emulate_media(media="print")
    reader.goto((tmp_path / "report.html").as_uri())
    expect(reader.locator("#choice-lead")).to_have_text(lead)
    decision = reader.locator("#choice:has(#export-command)").bounding_box()
    assert decision["y"] + decision["height"] < 900  # A page of A4 or Letter holds more, within its margins.
    assert reader.evaluate("document.documentElement.scrollWidth") <= 670
    assert requests == [reader.url]
    reader.close()


def test_without_any_dataset_the_first_page_and_choose_give_one_short_answer(page, board):
    arrive(page, board, "?suite=guards")
    expect(page.locator("#suite-lead")).to_contain_text("Qwen3-32B leads with 66.3% caught")
    page.locator("#suite").get_by_role("link", name="Wrongly flagged").click()
    expect(page.locator("#suite .ranked th").first).to_have_text("Detoxify (toxic-bert) run here")
    open_tab(page, "Choose")
    expect(page.locator("#choice-lead")).to_contain_text("the best choice is Qwen3-32B")
    assert words_shown(page) < 400

    control(page, "Size limit (such as 7B)").fill("1B")
    page.get_by_label("Commercial use").check()
    expect(page.locator("#export-command")).to_contain_text("export Qwen3Guard-Gen-0.6B --suite guards")
    expect(page.locator("#left-out")).to_contain_text("Embeddings (all-MiniLM-L6-v2) (trained on ToxicChat;")
    needs = {"suite": "guards", "max_parameters": "1B", "commercial": True, "min_recall": 0.5}
    (best,) = Client(board.url, verbose=False).predict(**needs, api_name="/choose")
    expect(page.locator("#choice-lead")).to_contain_text(f"{best['name']} at a threshold of {best['threshold']} ")
    control(page, "Least caught (%)").fill("60")
    expect(page.locator("#choice-lead")).to_contain_text("no guard is good enough. The nearest is Qwen3Guard-Gen-0.6B")

    choose(page, "Benchmark or suite", "Starter (model-labelled)")
    expect(page.locator("#choice-lead")).to_contain_text("on Starter")
    choose(page, "Benchmark or suite", "Guards suite")
    expect(page.locator("#choice-lead")).to_contain_text("on the Guards suite")
