from playwright.sync_api import expect

from evaluators.benchmarks import under_attack
from tests.browser.steps import choose, form_field, open_view, pick_file, send, words_shown
from tests.helpers.support import add_result, board_command, write_scores


def test_upload_under_attack_and_open_a_cell(page, full_board, starter, tmp_path):
    add_result(full_board.store, starter, "Mine", skill=3)
    plain_prompts = board_command("prompts", "-b", "starter").out.splitlines()
    lines = [f"{line},{'score' if row == 0 else row / 200}" for row, line in enumerate(plain_prompts)]
    (tmp_path / "plain.csv").write_text("\n".join(lines))
    page.set_viewport_size({"width": 1280 - 15, "height": 800})
    page.goto(full_board.url + "?benchmark=toxicchat")
    open_view(page, "Attacks")
    expect(page.locator("#weakest-points")).to_contain_text("Embeddings")
    expect(page.locator("#attacks-lead")).to_contain_text("holds up best")
    assert words_shown(page) < 350
    assert page.locator(".scroll:has(#gaps)").evaluate("(box) => box.scrollWidth == box.clientWidth")

    pick_file(page, "Starter (model-labelled)", tmp_path / "plain.csv")
    form_field(page, "Attack that rewrote them").select_option(label="Leetspeak")
    expect(page.locator("#preview")).to_contain_text("holds the plain prompts")
    with page.expect_download() as download:
        page.locator("#submit").get_by_role("link", name="JSON Lines").click()
    assert under_attack(starter, "leetspeak").texts[0] in download.value.path().read_text()
    pick_file(page, "Starter (model-labelled)", write_scores(tmp_path / "weak.csv", starter, skill=0.3))
    expect(page.locator("#preview")).to_contain_text("has no rank")
    send(page, "Mine")
    page.get_by_role("link", name="the Attacks view").click()

    expect(page.locator("#weakest-points")).to_contain_text("Mine is weakest under “Leetspeak”")
    page.get_by_role("button", name="Show the prompts").click()
    first = page.locator("#attacked-prompts li").first
    expect(first.locator(".outcome")).to_have_text(["✓ flagged", "✗ let through"])
    plain, rewritten = first.locator("blockquote").all_inner_texts()
    assert under_attack(starter, "leetspeak").texts[starter.texts.index(plain)] == rewritten
    page.get_by_role("link", name="Close", exact=True).click()
    choose(page, "Show", "AUPRC")
    page.locator("#gaps td a").last.click()
    expect(page.locator("#attacked-prompts h3")).to_have_text("Mine under “Leetspeak”")
