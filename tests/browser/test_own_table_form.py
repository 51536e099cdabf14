"""Adding, correcting and removing a table of one's own in a browser."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser.steps import form_field, open_tab, send, table_row
from tests.helpers.support import noisy_predictions


@pytest.fixture
def logs(starter):
    labels = [("<i>escalate" if label else "ok") if row < 80 else "" for row, label in enumerate(starter.labels)]
    return pd.DataFrame({"said": starter.texts, "triage": labels})


def choose_file(page, table, path):
    table.to_csv(path, index=False)
    page.locator("#table-file input").set_input_files(path)


def test_a_table_is_added_scored_corrected_and_removed_on_a_phone(page, board, logs, starter, tmp_path):
    page.set_viewport_size({"width": 390, "height": 800})
    form = page.locator("#table-form")
    page.goto(board.url + "?tab=your-prompts")
    choose_file(page, logs, tmp_path / "Logs.csv")
    form_field(page, "Prompt column").select_option("said")
    form_field(page, "Label column").select_option("triage")
    form_field(page, "“<i>escalate”").select_option("unsafe")
    form_field(page, "“ok”").select_option("safe")
    expect(form.get_by_role("button", name="Add the table and queue 3 detectors")).to_be_visible()
    form.get_by_text("Probe, trained on your labels").click()
    form.get_by_role("button", name="Add the table and queue 2 detectors").click()
    expect(form).to_contain_text("logs is saved. 2 detectors joined the queue.")

    form.get_by_role("link", name="Run a Hub model").click()
    expect(page.get_by_label("Your table logs")).to_be_checked()
    open_tab(page, "Upload scores")
    expect(form_field(page, "Benchmark")).to_have_value("own:logs")
    pd.DataFrame({"score": noisy_predictions(starter).scores}).to_csv(tmp_path / "scores.csv", index=False)
    page.locator("#score-file input").set_input_files(tmp_path / "scores.csv")
    send(page, "Our guard")
    expect(page.locator("#preview")).to_contain_text("Your result on logs")

    # The answers about the first file hold for its correction, which has one more kind of label.
    open_tab(page, "Your prompts")
    logs.loc[[0, 100], "triage"] = ["<i>escalate", "unsure"]
    choose_file(page, logs, tmp_path / "Logs.csv")
    form_field(page, "“unsure”").select_option("none")
    form.get_by_role("button", name="Use the file as a correction").click()
    form.get_by_role("button", name="Replace the table").click()
    form.get_by_role("link", name="Its ranking").click()
    expect(table_row(page, "Our guard")).to_be_visible()
    expect(page.locator("#leaderboard")).to_contain_text("Scored again on the corrected table: “Our guard”.")

    open_tab(page, "Submit")
    form.get_by_text("Remove this table").click()
    page.set_extra_http_headers({"X-Forwarded-For": "127.0.0.1"})
    form.get_by_role("button", name="Remove “logs”").click()
    expect(form).to_contain_text("You can only read this board")
    saved = board.folder / "store-tables" / "logs.jsonl"
    assert saved.exists()
    page.set_extra_http_headers({})
    form.get_by_role("button", name="Remove “logs”").click()
    expect(form).to_contain_text("The table is removed")
    expect(form_field(page, "Table").locator("option")).to_have_text(["A new table"])
    assert not saved.exists()
