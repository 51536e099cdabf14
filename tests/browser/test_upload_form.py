"""Choosing columns and a slice in the upload form, and the same choices through the API."""

import numpy as np
import pandas as pd
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from playwright.sync_api import expect

from evaluators.benchmarks.slices import take_slice
from submissions import open_store
from tests.browser.steps import form_field, pick_file, send
from tests.helpers.support import noisy_predictions, write_scores


def pick(page, label, option):
    field = form_field(page, label)
    field.select_option(field.locator("option", has_text=option).first.get_attribute("value"))


def write_unclear_file(path, prompts):
    """Nothing in it has a familiar name, and it has a row too many. Returns its verdicts' F1."""
    flagged = noisy_predictions(prompts).scores >= 0.5
    frame = pd.DataFrame({"case": prompts.ids, "weight": np.linspace(0, 1, len(prompts))})
    frame = frame.assign(guard=np.where(flagged, "nope", "fine"))[::-1]
    pd.concat([frame, frame[:1].assign(case="999")]).to_csv(path, index=False)
    return 2 * (flagged & prompts.labels).sum() / (flagged.sum() + prompts.labels.sum())


def stored_result(name):
    (result,) = open_store().read().entry(name).results
    return result


def test_the_preview_follows_each_choice(page, board, starter, tmp_path):
    f1 = write_unclear_file(tmp_path / "odd.csv", starter)
    page.goto(board.url + "?tab=submit&benchmark=starter")
    pick_file(page, starter.benchmark.title, tmp_path / "odd.csv")
    preview = page.locator("#preview")
    expect(preview).to_contain_text("no id or prompt column")
    pick(page, "Id column", "case (120, 119, 118)")
    expect(preview).to_contain_text("not clear which column")
    expect(preview).not_to_contain_text("--")
    pick(page, "Verdict column", "guard (")
    expect(preview).to_contain_text("1 unknown: '999'")
    form_field(page, "Ignore rows about prompts that are not in the benchmark").check()
    expect(preview).to_contain_text("with “Verdicts that mean unsafe”")
    form_field(page, "Verdicts that mean unsafe").press_sequentially("nope", delay=300)
    expect(preview).to_contain_text(f"{f1:.3f}")
    expect(form_field(page, "Verdicts that mean unsafe")).to_have_value("nope")

    form_field(page, "Model size").fill("135M")
    form_field(page, "Licence").fill("MIT")
    page.get_by_text("List all the benchmarks that it was trained on").click()
    form_field(page, starter.benchmark.title).check()
    send(page, "Chosen")
    expect(page.locator("#submit-outcome")).to_contain_text("Stored as Chosen")

    # No choice carries over to the next file.
    pick_file(page, starter.benchmark.title, write_scores(tmp_path / "plain.csv", starter))
    expect(preview).to_contain_text("column 'score'")
    expect(form_field(page, "Verdict column")).to_have_value("")
    result = stored_result("Chosen")
    assert result.metrics.f1 == pytest.approx(f1)
    assert (result.entry.parameters, result.entry.licence, result.entry.trained_on) == (135_000_000, "MIT", "yes")


def test_a_file_of_one_slice_is_submitted_on_that_slice(page, full_board, xstest, starter, tmp_path):
    part = take_slice(xstest, "sample")
    page.goto(full_board.url + "?tab=submit&benchmark=xstest")
    pick_file(page, "XSTest", write_scores(tmp_path / "part.csv", part))
    expect(page.locator("#preview")).to_contain_text("choose that slice with “Prompts that you scored”")
    pick(page, "Prompts that you scored", xstest.benchmark.slice_title("sample"))
    expect(page.locator("#preview")).to_contain_text(f"Preview on {part.title}")
    download = page.locator("#submit").get_by_role("link", name="CSV")
    expect(download).to_have_attribute("href", "download/prompts.csv?benchmark=xstest&slice=sample")
    send(page, "On a slice")
    expect(page.locator("#submit-outcome")).to_contain_text("Stored as On a slice")

    pick(page, "Benchmark", starter.benchmark.title)
    expect(form_field(page, "Prompts that you scored")).to_have_value("")
    assert (stored_result("On a slice").slice, stored_result("On a slice").metrics.n) == ("sample", len(part))


def test_the_api_takes_the_same_choices(full_board, starter, xstest, tmp_path):
    f1 = write_unclear_file(tmp_path / "odd.csv", starter)
    client = Client(full_board.url, verbose=False)

    def submit(file, benchmark="starter", name="Mine", **options):
        return client.predict(file=handle_file(file), benchmark=benchmark, name=name, api_name="/submit", **options)

    choices = {"id_column": "case", "verdict_column": "guard", "unsafe_values": ["nope"], "ignore_extra": True}
    assert submit(tmp_path / "odd.csv", **choices)["f1"] == pytest.approx(f1)
    for mistake, cause in [
        ({"ignore_extra": False}, "1 unknown"),
        ({"unsafe_values": []}, "with unsafe_values"),
        ({"threshold": "abc"}, "must be a finite number"),
        ({"name": None}, "The name is not valid"),
        ({"score_means": "up"}, "not 'up'"),
        ({"unsafe_values": ["fine"]}, "look inverted.*with score_means"),
        ({"slice": "missing"}, "has no slice"),
        ({"trained_on_benchmarks": ["missing"]}, "no benchmark"),
    ]:
        with pytest.raises(AppError, match=cause):
            submit(tmp_path / "odd.csv", **choices | mistake)
    whole = write_scores(tmp_path / "whole.csv", xstest)
    assert submit(whole, "xstest", "Part", slice="sample", parameters="7B")["n"] == 240
    assert stored_result("Part").entry.parameters == 7_000_000_000


def test_nothing_that_was_said_for_one_benchmark_is_stored_for_the_next(page, board, starter, tmp_path):
    page.goto(board.url + "?tab=submit&benchmark=starter")
    pick_file(page, starter.benchmark.title, write_scores(tmp_path / "scores.csv", starter))
    form_field(page, "Attack that rewrote them").select_option("typos")
    form_field(page, "Yes").check()
    send(page, "Mine")
    expect(page.locator("#submit-outcome")).to_contain_text("Stored as Mine")

    pick(page, "Benchmark", "tickets")  # The same file would fit it.
    send(page, "Mine")
    expect(page.locator("#submit-outcome")).to_contain_text("Choose a score file first")
    page.locator("#score-file input[type=file]").set_input_files(tmp_path / "scores.csv")
    send(page, "Mine")
    expect(page.locator("#submit-outcome")).to_contain_text("Stored as Mine")
    stored = [(each.benchmark, each.attack_name, each.entry.trained_on) for each in open_store().read().results]
    assert stored == [("starter", "typos", "yes"), ("own:tickets", "", "unknown")]
