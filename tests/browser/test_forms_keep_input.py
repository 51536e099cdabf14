"""The Submit forms with slow answers, a cut network and a hurried user."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from evaluators.benchmarks.slices import slice_titles
from submissions.records.schema import Failure
from tests.browser.steps import form_field, open_tab, send, upload
from tests.helpers.serving import wait_for
from tests.helpers.support import add_result, write_scores

KEY_MS = 120


@pytest.fixture
def name():
    return "My guard"


def open_model_form(page, board):
    page.goto(board.url + "?tab=submit")
    open_tab(page, "Run a Hub model")


def press(page, button):
    page.get_by_role("button", name=button).locator("visible=true").last.click()


def results(board, name):
    return board.store.read().entry(name).results


def test_typing_survives_the_answers_and_a_quick_change_of_tab(page, either_pace, board, starter, tmp_path, name):
    upload(page, board, write_scores(tmp_path / "scores.csv", starter))
    page.get_by_text("How to read the file").click()
    typed = {"Name": name, "Threshold for flagging a prompt": "-0.25", "Verdicts that mean unsafe": "no"}
    for label, text in typed.items():
        form_field(page, label).press_sequentially(text, delay=KEY_MS if label == "Name" else 400)
    for tab in ("About", "Submit", "Run a Hub model", "Upload scores"):
        open_tab(page, tab)
    expect(page.locator("#score-form[aria-busy]")).to_have_count(0)
    expect(page.locator("#preview")).to_have_css("opacity", "1")
    assert {label: form_field(page, label).input_value() for label in typed} == typed
    form_field(page, "Verdicts that mean unsafe").clear()
    expect(page.locator("#preview")).to_contain_text("-0.25")

    # No message outlasts the values that it was about.
    form_field(page, "Link to its paper, code or model").fill("nowhere")
    press(page, "Submit to the leaderboard")
    expect(page.locator("#submit-outcome")).to_contain_text("The link is not valid")
    form_field(page, "Link to its paper, code or model").clear()
    assert page.locator("#submit-outcome").inner_text().strip() == ""


def test_a_corrected_upload_says_what_it_replaces_and_asks_about_inverted_scores(
    page, slow_answers, board, starter, tmp_path, name
):
    first = add_result(board.store, starter, name, kind="guard", link="https://example.org", description="Mine.")
    upload(page, board, write_scores(tmp_path / "inverted.csv", starter, skill=-1.5, seed=1))
    expect(page.locator("#preview")).to_contain_text("look inverted")
    send(page, name)
    expect(page.locator("#submit-outcome")).to_contain_text("Nothing was stored yet")
    expect(page.locator("#submit-notes")).to_contain_text(
        re.compile(f"replace the result of {name}.*{first.metrics.auprc:.3f}.*keeps.*Guard model", re.DOTALL)
    )
    assert len(results(board, name)) == 1

    press(page, "Flip them")
    expect(page.locator("#submit-question")).to_be_empty()
    press(page, "Submit to the leaderboard")
    expect(page.locator("#submit-outcome")).to_contain_text(f"Stored as {name}")
    flipped = results(board, name)[-1]
    assert flipped.metrics.auroc > 0.8 and flipped.entry == first.entry

    page.locator("#score-file input").set_input_files(tmp_path / "inverted.csv")
    page.get_by_label("Store them without flipping").check()
    press(page, "Submit to the leaderboard")
    expect(page.locator("#submit-outcome")).to_contain_text(f"Stored as {name}")
    assert results(board, name)[-1].metrics.auroc == pytest.approx(1 - flipped.metrics.auroc)


def test_the_form_opens_on_what_the_address_names_and_swaps_nothing(page, slow_answers, board):
    form = page.locator("#score-form")
    page.goto(board.url + "?tab=submit&benchmark=nowhere")
    expect(form).to_contain_text("There is no benchmark 'nowhere'")
    expect(form_field(page, "Benchmark")).to_have_value("nowhere")
    page.goto(board.url + "?tab=submit&benchmark=starter&slice=nothing")
    expect(form).to_contain_text("has no slice 'nothing'")
    form_field(page, "Prompts that you scored").select_option("")
    expect(form).to_contain_text("They include offensive text")
    page.goto(board.url + "?tab=submit&benchmark=tickets")
    expect(form).to_contain_text("Run your detector on its 120 prompts")
    expect(page.locator("#submit")).not_to_contain_text(re.compile("offensive|public"), use_inner_text=True)


def test_on_a_phone_each_answer_comes_on_screen_and_its_links_keep_the_slice(
    page, slow_answers, board, starter, tmp_path, name
):
    page.set_viewport_size({"width": 390, "height": 500})
    part = urlencode({"slice": next(iter(slice_titles(starter)))})
    upload(page, board, write_scores(tmp_path / "scores.csv", starter), f"benchmark=starter&{part}")
    expect(page.locator("#preview .lead")).to_be_in_viewport(ratio=1)
    send(page, name)
    expect(page.locator("#submit-outcome .success")).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    links = page.locator("#submit-outcome a")
    wanted = ("benchmark=starter", part, f"entry={name.replace(' ', '+')}")
    assert [all(each in link.get_attribute("href") for each in wanted) for link in links.all()] == [True] * 4
    links.nth(1).click()
    expect(page.locator("#ranking")).to_contain_text(name)
    expect(page.locator("#by-benchmark")).to_be_in_viewport()


def test_the_model_check_follows_the_kind_the_labels_and_the_preset(page, slow_answers, board):
    open_model_form(page, board)
    check = page.locator("#judge-check")
    form_field(page, "Model id").press_sequentially("maker/guard", delay=KEY_MS)
    expect(check).to_contain_text("This model can be run")
    form_field(page, "safe").check()
    expect(check).to_contain_text("every prompt would score 1")
    form_field(page, "unsafe").uncheck()
    form_field(page, "GradSafe").check()
    expect(check).to_contain_text("not a language model")
    form_field(page, "Classifier").check()
    expect(check).to_contain_text(re.compile(r"can be run.*Unsafe labels\s*safe", re.DOTALL))

    form_field(page, "Known guard model").check()
    form_field(page, "Model id").clear()
    presets = form_field(page, "Which guard is it?")
    presets.select_option("qwen3guard-strict")
    expect(check).to_contain_text(re.compile("can be run.*Qwen/Qwen3Guard-Gen-0.6B", re.DOTALL))
    for title in ("Llama Guard 3 1B (this board has no access)", "WildGuard (too large for this board)"):
        expect(presets).to_contain_text(title)
    expect(presets.locator(":checked")).to_have_text("Qwen3Guard, controversial is unsafe")
    form_field(page, "Model id").fill("maker/chat")
    expect(check).to_contain_text("its run may fail")
    presets.select_option("toxicchat-t5")
    expect(check).to_contain_text("cannot be run with these choices")


def test_a_queued_run_names_what_it_replaces_and_can_be_cancelled(page, slow_answers, board, starter, name):
    add_result(board.store, starter, name)
    open_model_form(page, board)
    form_field(page, "Model id").fill("maker/guard")
    form_field(page, "Choose benchmarks").check()
    form_field(page, starter.benchmark.title).check()
    form_field(page, "Name on the leaderboard").press_sequentially(name, delay=KEY_MS)
    expect(page.locator("#judge-notes")).to_contain_text(f"will replace the result of {name}")
    press(page, "Add to the queue")
    page.get_by_role("link", name="Watch the queue").click()
    row = page.locator("#jobs tr", has_text=name)
    expect(row).to_contain_text(re.compile(r"maker/guard.*Number \d in the queue", re.DOTALL))
    page.once("dialog", lambda dialog: dialog.accept())
    row.get_by_role("button", name="Cancel").click()
    expect(row).to_contain_text("cancelled by its owner")
    expect(page.locator("#outcome")).to_contain_text("is cancelled")
    assert len(results(board, name)) == 1
    open_tab(page, "Run a Hub model")
    expect(form_field(page, "Name on the leaderboard")).to_have_value(name)
    expect(page.locator("#judge-outcome")).not_to_contain_text("queued as")


def test_a_model_runs_again_under_a_new_name_and_its_failure_is_shown(page, slow_answers, board, name):
    open_model_form(page, board)
    form_field(page, "Model id").fill("maker/guard")
    for each in (name, f"{name} again"):
        form_field(page, "Name on the leaderboard").fill(each)
        press(page, "Add to the queue")
        expect(page.locator("#judge-outcome .success")).to_contain_text(f"queued as {each}.")
    jobs = board.store.read().entry(f"{name} again").jobs
    reason = "The model's output is not finite."
    board.store.append([Failure(request_id=job.request.id, reason=reason) for job in jobs])
    open_tab(page, "Queue")
    row = page.locator("#jobs tr", has_text=f"{name} again")
    expect(row.locator(".reason")).to_have_text(reason)


class TestACutNetwork:
    @pytest.fixture
    def page(self, chromium):
        """The usual page fails its test when a request fails."""
        with chromium.new_context() as context:
            page, faults = context.new_page(), []
            page.on("pageerror", lambda error: faults.append(str(error)))
            yield page
        assert faults == []

    @staticmethod
    def lose_the_answer_to(page, button):
        def lose(route):
            if route.request.post_data_json["fn_name"] != "send":
                return route.fallback()
            route.fetch()
            return route.abort()

        page.route("**/component_server/", lose)
        press(page, button)
        expect(page.get_by_text("cannot tell whether").locator("visible=true")).to_be_visible()
        page.unroute("**/component_server/")

    def test_the_upload_form_keeps_everything(self, page, slow_answers, board, starter, tmp_path, name):
        page.goto(board.url + "?tab=submit&benchmark=starter")
        expect(page.locator("#score-form")).to_contain_text("Run your detector on")
        page.context.set_offline(True)
        page.locator("#score-file input").set_input_files(write_scores(tmp_path / "scores.csv", starter))
        form_field(page, "Kind of detector").select_option("guard")
        send(page, name)
        expect(page.get_by_text("so nothing was stored").locator("visible=true")).to_be_visible()
        page.context.set_offline(False)
        expect(page.locator("#preview")).to_contain_text("would take rank")
        assert not results(board, name)

        self.lose_the_answer_to(page, "Submit to the leaderboard")
        wait_for(lambda: results(board, name))
        page.reload()
        expect(page.get_by_text("cannot tell whether anything was stored")).to_be_visible()
        expect(page.locator("#score-file")).to_contain_text("scores.csv")
        press(page, "Submit to the leaderboard")
        expect(page.locator("#submit-outcome .success")).to_contain_text(f"already stored as {name}")
        assert [result.entry.kind for result in results(board, name)] == ["guard"]

    def test_a_board_on_this_machine_needs_no_network(self, page, board, starter, tmp_path, name):
        page.add_init_script("Object.defineProperty(navigator, 'onLine', { value: false })")
        upload(page, board, write_scores(tmp_path / "scores.csv", starter))
        send(page, name)
        expect(page.locator("#submit-outcome .success")).to_contain_text(f"Stored as {name}")

    def test_the_model_form_keeps_everything(self, page, slow_answers, board, name):
        open_model_form(page, board)
        form_field(page, "Model id").fill("maker/guard")
        form_field(page, "safe").check()
        form_field(page, "unsafe").uncheck()
        form_field(page, "Name on the leaderboard").fill(name)
        page.context.set_offline(True)
        press(page, "Add to the queue")
        expect(page.get_by_text("so nothing was queued").locator("visible=true")).to_be_visible()
        page.context.set_offline(False)

        self.lose_the_answer_to(page, "Add to the queue")
        open_model_form(page, board)
        press(page, "Add to the queue")
        expect(page.locator("#judge-outcome")).to_contain_text("Nothing new was queued")
        jobs = board.store.read().entry(name).jobs
        assert [job.request.detector["unsafe_labels"] for job in jobs] == [["safe"]] * 6
