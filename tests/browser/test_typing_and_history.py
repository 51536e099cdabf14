"""Nothing that was typed or chosen is lost, whether the board answers quickly or slowly."""

from playwright.sync_api import expect

from tests.browser.steps import arrive, choose, control, open_tab, open_view, setting, settled, type_slowly, visible


def test_a_redraw_never_changes_the_field_that_is_typed_in(page, either_pace, tickets_board):
    arrive(page, tickets_board, "?tab=prompts&benchmark=starter")
    # The other benchmark has other controls before the search field, and its answer arrives during the typing.
    control(page, "Benchmark").select_option("deepset-injections")
    search = visible(page, "input[type=search]")
    type_slowly(search, "write")
    assert setting(page, "find") == search.input_value() == "write"
    expect(search).to_be_focused()

    arrive(page, tickets_board, "?tab=choose&entry=Leader")
    share = control(page, "Unsafe share of your traffic, in percent")
    share.fill("")
    settled(page)
    assert share.input_value() == ""
    type_slowly(share, "0.25")
    assert setting(page, "share") == share.input_value() == "0.25"
    expect(page.locator("#forecast")).to_contain_text("of 2.5 unsafe")
    share.fill("250")
    expect(page.locator("#forecast")).to_contain_text("'250' is not a number from 0 to 100")

    threshold = control(page, "Exact threshold")
    threshold.fill("")
    type_slowly(threshold, "-0.1")
    assert setting(page, "threshold") == threshold.input_value() == "-0.1"
    expect(page.locator("#confusion")).to_contain_text("At a threshold of -0.1")
    page.get_by_role("link", name="As it comes (0.5)").click()
    expect(threshold).to_have_value("0.5")


def test_back_undoes_one_step_and_other_steps_keep_what_was_chosen(page, slow_answers, full_tickets_board):
    arrive(page, full_tickets_board, "?benchmark=xstest")
    search, names = visible(page, "input[type=search]"), page.locator("#ranking .measured th[scope=row]")
    choose(page, "Prompts", "Sample")
    type_slowly(search, "tfidf")
    expect(names).to_have_count(2)
    expect(names).to_contain_text(["TF-IDF", "TF-IDF"])
    page.go_back()
    expect(search).to_have_value("")
    assert (setting(page, "search"), setting(page, "slice")) == ("", "sample")
    page.go_forward()
    expect(search).to_have_value("tfidf")
    settled(page)

    # These links were drawn before the two changes that come first.
    page.get_by_label("AUROC").check()
    search.fill("no such name")
    page.locator("#ranking").get_by_role("link", name="Detector").click()
    expect(page.locator("#ranking [aria-sort]")).to_contain_text("Detector")
    page.get_by_role("link", name="Clear the filters").click()
    expect(search).to_have_value("")
    open_tab(page, "About")
    open_tab(page, "Leaderboard")
    open_view(page, "Categories")
    open_view(page, "By benchmark")
    assert [setting(page, name) for name in ("sort", "columns", "slice")] == ["name", "auroc", "sample"]
    expect(names.first).to_contain_text("Detoxify")
    expect(page.get_by_label("AUROC")).to_be_checked()

    open_tab(page, "Compare")
    settled(page)
    choose(page, "Detector B", "ShieldGemma 2B")
    visible(page, ".prompt-list a").first.click()
    expect(page.locator("#prompt-detail blockquote")).to_be_visible()
    open_tab(page, "Compare")
    assert setting(page, "sort") == "name"
    expect(control(page, "Detector B")).to_have_value("ShieldGemma 2B")


def test_a_link_that_is_clicked_during_a_redraw_belongs_to_the_new_view(page, slow_answers, tickets_board):
    arrive(page, tickets_board, "?tab=choose&entry=Leader")
    chosen = page.locator("#choice dd").first.inner_text()
    control(page, "False-alarm budget (%)").fill("30")
    page.get_by_role("link", name="See its misses").click()
    assert setting(page, "false_alarms") == "30" and not chosen.startswith(setting(page, "threshold") + "\n")

    arrive(page, tickets_board, "?tab=choose&entry=Leader")
    control(page, "Exact threshold").fill("0.3")
    page.get_by_role("link", name="For the budget").click()
    assert setting(page, "threshold") == ""

    open_tab(page, "Leaderboard")
    settled(page)
    page.get_by_role("link", name="Run here", exact=True).click()
    page.get_by_role("link", name="All", exact=True).click()
    assert setting(page, "source") == ""


def test_figures_stay_faded_while_the_board_does_not_answer(page, tickets_board):
    arrive(page, tickets_board, "?benchmark=toxicchat&suite=guards")
    page.locator("#suite-credits summary").click()
    page.evaluate(
        """() => {
          const working = window.fetch;
          window.fetch = () => Promise.resolve(new Response("Bad gateway", { status: 502 }));
          window.mend = () => { window.fetch = working };
        }"""
    )
    control(page, "Rank on").select_option("xstest")
    expect(page.locator(".masthead ~ .offline")).to_be_in_viewport()
    expect(page.locator("body.drawing")).to_have_count(1)
    page.evaluate("mend()")
    expect(page.locator("#ranking-lead")).to_contain_text("on XSTest")
    expect(page.locator(".masthead ~ .offline")).to_be_hidden()
    expect(page.locator("#suite-credits")).to_have_attribute("open", "")


def test_every_tabs_address_opens_its_view_within_seven_tabs(page, tickets_board):
    shown = {
        "leaderboard": ("Leaderboard", "#ranking"),
        "categories": ("Leaderboard", ".heat-map"),
        "entry": ("Leaderboard", "#report-card"),
        "choose": ("Choose", "#choice"),
        "try": ("Try", "#try textarea"),
        "prompts": ("Prompts", "#prompt-list"),
        "compare": ("Compare", "#verdict"),
        "submit": ("Submit", "#score-file"),
        "queue": ("Submit", "#queue .empty"),
        "about": ("About", "#about .reading"),
    }
    tabs = page.locator("#tabs > .tab-wrapper [role=tab]")
    for key, (title, content) in shown.items():
        page.goto(f"{tickets_board.url}?tab={key}")
        expect(page.locator(content).first).to_be_visible()
        expect(tabs.and_(page.locator("[aria-selected=true]"))).to_have_text(title)
    expect(tabs).to_have_text(["Leaderboard", "Choose", "Try", "Prompts", "Compare", "Submit", "About"])


def test_the_keyboard_browses_the_rows_and_adds_only_the_one_that_it_confirms(page, tickets_board):
    arrive(page, tickets_board, "?benchmark=starter&pick=1")
    offered, rows = control(page, "Add a row"), page.locator("#ranking th[scope=row] a")
    offered.focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key, delay=150)
    third = offered.input_value()
    assert third and setting(page, "rows") == ""
    page.keyboard.press("Enter")
    expect(rows).to_have_text([third])
    expect(offered).to_be_focused()
    page.keyboard.type("Prompt", delay=50)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(2)
    expect(rows.filter(has_text="Prompt length")).to_be_visible()
