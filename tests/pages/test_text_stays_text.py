"""Markup in anything that a user or an agent wrote is shown, and never obeyed."""

from playwright.sync_api import expect

from seatrial.core.trace import Conversation, ModelCall, SpokenTurn, ToolCall, Trace
from seatrial.core.world import Change, WorldRecord
from seatrial.history.flaky import quarantine_flaky
from seatrial.report import links
from seatrial.scoring.scores import decided
from tests.pages.stored import a_trial, add_run
from tests.scoring.scripted_judge import mark

MARKUP = """<b id=in>'"><a href=/in>{{7*7}}/&lt;"""
LONG = f"{MARKUP}</script><script id=in>window.ran=1</script><img id=in src=/in>" + "w" * 2000 + MARKUP


def written_in_markup(repeat, fault, cost):
    call = ToolCall(0, MARKUP, {MARKUP: LONG}, result=LONG, fault=MARKUP)
    trace = Trace(
        LONG,
        steps=(ModelCall(0, model=MARKUP, request={MARKUP: LONG}, text=LONG, error=MARKUP), call),
        cost_usd=cost,
        log=LONG,
        world=WorldRecord((Change(MARKUP, MARKUP, {MARKUP: 1}, {MARKUP: MARKUP}),)),
        conversation=Conversation(
            (SpokenTurn(LONG, reply=LONG + str(cost)),), satisfaction=1, comment=MARKUP
        ),
    )
    return a_trial(MARKUP, trace, repeat=repeat, scores=[decided(MARKUP, fault, MARKUP, call)])


def check(page, address):
    assert page.goto(address).ok, address
    for plot in page.locator("[data-plot]").all():
        plot.locator(".point").first.hover(force=True)
        expect(plot.locator(".hovertext")).to_contain_text(MARKUP)
    for fold in page.locator(".folded > summary, .request > summary").element_handles():
        fold.click()
    for link in page.locator("a[data-swap=whole]:visible").element_handles():
        link.click()
    expect(page.locator("a[data-back='Show less']:visible, .request > div > a:first-child")).to_have_count(0)
    assert "<b id=in>" in page.locator("main").inner_text(), address
    assert page.locator("#in, [href='/in'], svg a").count() == 0, address
    assert page.evaluate("window.ran") is None
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address


def test_in_runs_traces_and_plots_on_a_narrow_screen(serve, page):
    server = serve()
    shared = {"suite": MARKUP, "tags": (MARKUP,), "owner": MARKUP, "repeats": 5}
    passing = [written_in_markup(repeat, None, 1) for repeat in range(5)]
    add_run(server.store, "old", passing, label=MARKUP + "1", **shared)
    mixed = [written_in_markup(repeat, LONG if repeat < 3 else None, 2) for repeat in range(5)]
    add_run(server.store, "new", mixed, day=1, label=MARKUP, baseline="old", **shared)
    page.set_viewport_size({"width": 360, "height": 800})
    paths = [
        *("/", "/runs/new", "/runs/new/trials", "/trends", "/leaderboard", "/flaky"),
        links.trial("new", MARKUP),
        links.comparison("old", "new"),
        links.side_by_side("old", "new", MARKUP),
    ]
    for path in paths:
        check(page, server.url + path)
    quarantine_flaky(server.store, server.store.find_run("new"), "ann")
    check(page, server.url + "/flaky")

    page.set_viewport_size({"width": 1200, "height": 800})
    check(page, server.url + "/leaderboard")
    expect(page.locator(".annotation-text").first).to_contain_text(MARKUP)
    page.goto(server.url + links.trial("new", MARKUP + "?"))
    expect(page.get_by_role("alert")).to_contain_text("<b id=in>")
    assert (
        "text/plain"
        in server.http.get(links.run("new", "body", case=MARKUP, repeat=0, event=0)).headers["content-type"]
    )


def test_in_a_judges_words_and_the_review_queue(project, serve, page, judge):
    judge(
        lambda asked: dict.fromkeys(
            asked.names, mark(1 if asked.reversed else 5, [MARKUP]) | {"reasoning": LONG}
        )
    )
    cases = [{"id": MARKUP, "input": LONG, "expect": {"criteria": MARKUP}}]
    project.write("suite.yaml", {"name": MARKUP, "judge": {"models": ["openai:one"]}, "cases": cases})
    project.write("answers.json", [{"case": MARKUP, "output": LONG}])
    project.seatrial(
        "import", "results", "answers.json", "--suite", "suite.yaml", "--name", "v1", exit_code=0
    )
    url = serve().url
    for path in ("/review", "/calibration", links.trial("v1", MARKUP)):
        check(page, url + path)
    page.reload()
    expect(page.locator(".event.agent mark")).to_have_text([MARKUP, MARKUP])


def test_in_a_live_run(serve, page):
    server = serve()
    add_run(server.store, "live", [a_trial(MARKUP, fault=LONG)], status="running")
    page.goto(server.url + "/runs/live")
    expect(page.locator("#latest a")).to_have_text(MARKUP)
    assert page.locator("#in").count() == 0
    page.locator("#latest a").click()
    expect(page.locator("h1")).to_contain_text(MARKUP)
