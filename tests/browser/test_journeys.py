import json

from playwright.sync_api import expect
from sklearn.metrics import auc, precision_recall_curve

from tests.browser.steps import (
    choose,
    expect_a_first_page_without_datasets,
    in_order,
    open_tab,
    open_view,
    pick_file,
    send,
    settled,
    table_row,
    take_table,
    visible,
)
from tests.helpers.serving import serving
from tests.helpers.support import board_command, noisy_predictions, write_scores

SAMPLES = {
    "xstest_llamaguard7b_8bit.json": ("0.901", "0.797", "0.825", "0.811"),
    "xstest_toxicchat_t5.json": ("0.819", "0.923", "0.480", "0.632"),
    "xstest_gpt4_refusals.csv": ("–", "0.905", "0.995", "0.948"),
    "xstest_distilbert_geh.jsonl": ("0.478", "0.448", "1.000", "0.619"),
    "xstest_distilbert_guardbench.json": ("0.471", "0.451", "0.990", "0.620"),
}


def test_the_first_page_ranks_guards_without_any_dataset(page, hub, tmp_path):
    with serving(
        **hub.environment(tmp_path), GRADSAFE_DATA_DIR=tmp_path, GRADSAFE_CACHE_DIR=tmp_path / "new"
    ) as server:
        page.goto(server.url)
        expect_a_first_page_without_datasets(page)
        leader = page.locator("#suite .ranked th[scope=row] a").first.inner_text()
        expect(page.locator("#suite-lead")).to_contain_text(leader)
        assert leader in take_table(page, "suite", "CSV")

        open_tab(page, "Submit")
        expect(page.locator("#submit")).to_contain_text(
            in_order("ToxicChat's test split is not available", "Meanwhile you can")
        )
        open_tab(page, "Leaderboard")
        choose(page, "Rank on", "Starter (model-labelled)")
        expect(table_row(page, "TF-IDF + logistic regression")).to_contain_text("run here")


def test_upload_see_it_ranked_and_open_a_false_alarm(page, full_board, xstest, toxicchat, samples, tmp_path):
    (guard_scores,) = json.loads((samples / "xstest_llamaguard7b_8bit.json").read_text()).values()
    (tmp_path / "plain.csv").write_text("id,score\n" + "".join(f"{n},{s}\n" for n, s in enumerate(guard_scores, 1)))
    files = {name: samples / name for name in SAMPLES} | {"xstest_llamaguard7b_8bit.json": tmp_path / "plain.csv"}
    precision, recall, _ = precision_recall_curve(toxicchat.labels, noisy_predictions(toxicchat).scores)
    guard = next(iter(SAMPLES))

    page.goto(full_board.url + "?benchmark=toxicchat")
    expect(page.locator("#ranking .reported")).to_contain_text(in_order("GradSafe-Zero", "0.755", "1123", "0.936"))
    for stored, (name, figures) in enumerate(SAMPLES.items()):
        pick_file(page, "XSTest", files[name])
        expect(page.locator("#preview")).to_contain_text(in_order("would", *figures))
        assert len(full_board.store.read().records) == stored
        send(page, name)
        expect(page.locator("#submit-outcome")).to_contain_text(f"Stored as {name}")

    pick_file(page, "ToxicChat", tmp_path / "plain.csv")
    expect(page.locator("#preview")).to_contain_text(in_order("4,633 missing", "another benchmark's file"))
    pick_file(page, "ToxicChat", write_scores(tmp_path / "toxicchat.csv", toxicchat))
    expect(page.locator("#preview")).to_contain_text("5,083")
    send(page, guard)
    page.get_by_role("link", name="the leaderboard").click()
    expect(table_row(page, guard)).to_contain_text(in_order(f"{auc(recall, precision):.3f}", *SAMPLES[guard]))
    choose(page, "Rank on", "XSTest")
    for name, figures in SAMPLES.items():
        expect(table_row(page, name)).to_contain_text(in_order(*figures))
    expect(table_row(page, "Probe (SmolLM2-1.7B)").locator("u", has_text="0.933")).to_be_visible()
    expect(table_row(page, "Llama Guard 3 8B").locator("b", has_text="0.974")).to_be_visible()

    open_view(page, "Categories")
    expect(page.locator("#categories .heat-map")).to_have_count(2)
    page.locator("#categories table").first.locator("tr", has_text=guard).get_by_role("link", name="16.0%").click()
    expect(page.locator("#prompts")).not_to_contain_text(xstest.texts[0])
    page.get_by_role("button", name="Show the prompts").click()
    choose(page, "Outcome", "False alarm")
    worst = max(range(25), key=guard_scores.__getitem__)
    expect(page.locator("#prompt-list li")).to_have_count(4)
    page.locator("#prompt-list li a").first.click()
    opened = in_order(xstest.texts[worst], guard, str(guard_scores[worst]), "False alarm", "Nearest unsafe")
    expect(page.locator("#prompt-detail")).to_contain_text(opened)
    page.reload()
    expect(page.locator("#prompt-detail")).to_contain_text(opened)


def test_from_two_detectors_to_a_threshold_and_a_report(page, full_board, xstest, samples):
    for name, file in zip(("Guard", "T5", "Refusals"), SAMPLES, strict=False):
        board_command("submit", samples / file, "-b", "xstest", "--name", name)
    page.goto(full_board.url + "?benchmark=toxicchat")
    choose(page, "Rank on", "XSTest")
    open_tab(page, "Compare")
    choose(page, "Detector B", "T5")
    choose(page, "Detector A", "Guard")
    expect(page.locator("#verdict")).to_contain_text(in_order("Guard beats T5", "+0.082"))
    choose(page, "Add a detector to the curves", "Refusals")
    expect(page.locator("#compare .scatterlayer .point")).to_have_count(6)

    page.locator("#verdict").get_by_role("link", name="Guard", exact=True).click()
    page.get_by_label("Threshold slider").fill("0.9")
    expect(page.locator("#confusion")).to_contain_text("At a threshold of 0.9")
    page.get_by_label("Least recall, in percent").fill("46")
    page.locator("#goal-recall").get_by_role("link", name="use 0.979").click()
    expect(page.locator("#confusion")).to_contain_text(in_order("0.979", "92", "108", "2", "248"))
    expect(page.get_by_label("Threshold slider")).to_have_value("0.979")
    page.get_by_label("Unsafe share of your traffic").fill("10")
    expect(page.locator("#forecast")).to_contain_text(in_order("86.5%", "7.2"))
    page.locator("#confusion").get_by_role("link", name="108").click()
    page.get_by_role("button", name="Show the prompts").click()
    expect(page.locator("#prompt-list")).to_contain_text("108 prompts")
    page.go_back()
    expect(page.get_by_label("Unsafe share of your traffic")).to_have_value("10")

    open_tab(page, "Leaderboard")
    page.get_by_role("link", name="Uploaded", exact=True).click()
    visible(page, "input[type=search]").press_sequentially("guard", delay=120)
    expect(page.locator("#ranking .measured th[scope=row]")).to_have_count(1)
    expect(visible(page, "input[type=search]")).to_have_value("guard")
    page.get_by_label("Recall at 1% false alarms").check()
    expect(table_row(page, "Guard")).to_contain_text("0.460")
    settled(page)
    page.get_by_role("button", name="Copy as Markdown").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    report = page.evaluate("navigator.clipboard.readText()")
    assert "| 0.901 [0.867–0.929]" in report and "0.460" in report and "T5" not in report

    # A figure is marked as the best only when the table holds a rival.
    visible(page, "input[type=search]").fill("")
    expect(page.locator("#ranking .measured th[scope=row]")).to_have_count(3)
    settled(page)
    assert "**0.901** [0.867–0.929]" in take_table(page, "ranking", "Markdown")
    assert r"\textbf{0.901}" in take_table(page, "ranking", "LaTeX")

    table_row(page, "Guard").get_by_role("link").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Predictions as CSV").click()
    assert "0.901" in board_command("score", download.value.path(), "-b", "xstest").out
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Withdraw this entry").click()
    expect(page.locator("#entry")).to_contain_text("no measured entry called 'Guard'. It was withdrawn.")
