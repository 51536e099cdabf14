import shutil

from gradio_client import Client
from playwright.sync_api import expect

from leaderboard import Board
from submissions import open_store
from tests.browser.steps import form_field, in_order, open_tab
from tests.helpers.serving import serving
from tests.helpers.support import SENTIMENT_MODEL


def test_a_suite_is_the_default_and_is_one_row_of_the_queue(page, board):
    page.goto(board.url + "?tab=submit")
    open_tab(page, "Run a Hub model")
    form_field(page, "Model id").press_sequentially("maker/guard", delay=60)
    form_field(page, "Choose benchmarks").check()
    form_field(page, "WildGuardTest (needs access, not yet tried)").check()
    expect(page.locator("#judge-plan")).to_contain_text(in_order("is gated", "has not been tried"))
    form_field(page, "Guards suite").check()
    expect(page.locator("#judge-plan")).to_contain_text(in_order("XSTest (Sample)", "one submission"))
    page.get_by_text("Say which benchmarks it was trained on").click()
    form_field(page, "XSTest").check()
    page.get_by_role("button", name="Add to the queue").click()
    expect(page.locator("#judge-outcome")).to_contain_text("XSTest (Sample): queued as maker/guard")
    page.get_by_role("link", name="Watch the queue").click()
    expect(page.locator("#jobs tbody tr")).to_have_text([in_order("waiting", "0 of 6", "Guards suite")])

    client, model = Client(board.url, verbose=False), {"model": "maker/guard", "kind": "classifier"}
    jobs = client.predict(**model, suite="paper", trained_on_benchmarks=["xstest"], api_name="/submit_judge")
    assert [(job["benchmark"], job["slice"], job["new"]) for job in jobs] == [
        ("toxicchat", "", True),
        ("xstest", "", True),
    ]
    (job,) = client.predict("maker/guard", "classifier", ["starter"], trained_on="yes", api_name="/submit_judge")
    expect(page.locator("#jobs tbody tr")).to_have_count(3)
    *in_suites, alone = (each.request for each in open_store().read().jobs.values())
    assert {(each.entry.trained_on, each.entry.trained_on_benchmarks) for each in in_suites} == {
        ("unknown", ("xstest",))
    }
    assert (alone.id, alone.entry.trained_on) == (job["id"], "yes")


def test_a_hub_model_passes_through_the_queue_and_outlives_the_disk(page, hub, sentiment_model, tmp_path):
    hub.add_repo("model", SENTIMENT_MODEL, sentiment_model)
    hub.add_repo("dataset", "operator/results")
    store = "hf://datasets/operator/results"
    places = {"GRADSAFE_STORE": store, "GRADSAFE_CACHE_DIR": tmp_path / "disk/cache", "GRADSAFE_DATA_DIR": tmp_path}
    with serving(**hub.environment(tmp_path / "disk"), **places) as server:
        page.goto(server.url + "?tab=submit")
        open_tab(page, "Run a Hub model")
        expect(form_field(page, "Guards suite")).to_be_checked()
        form_field(page, "Model id").fill(SENTIMENT_MODEL)
        form_field(page, "Model id").press("Enter")
        for choice in ("NEGATIVE", "Choose benchmarks", "XSTest", "Starter (model-labelled)"):
            form_field(page, choice).check()
        for answer in ("queued as", "already"):
            page.get_by_role("button", name="Add to the queue").click()
            expect(page.locator("#judge-outcome")).to_contain_text(answer)
            form_field(page, "XSTest").uncheck()
        page.get_by_role("link", name="Watch the queue").click()
        expect(page.locator("#jobs")).to_contain_text("running")
        expect(page.locator("#jobs")).to_contain_text(
            in_order("partly finished", "failed", "GRADSAFE_DATA_DIR", "See the result"), timeout=300_000
        )
        page.get_by_role("link", name="See the result").click()
        expect(page.locator("#entry")).to_contain_text(SENTIMENT_MODEL)
        page.goto("about:blank")

    shutil.rmtree(tmp_path / "disk")
    row = Board(open_store(store)).standings("starter").find(SENTIMENT_MODEL)
    assert row.result.source == "run" and len(open_store(store).predictions(row.result).ids) == 120
