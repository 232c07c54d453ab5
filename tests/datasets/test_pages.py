import re

from playwright.sync_api import expect

from seatrial.core.trace import ModelCall, Trace
from tests.datasets.helper import SUITE, run_long_ago, support
from tests.pages.browser import browser, page  # noqa: F401
from tests.pages.stored import a_trial, add_run

MARKUP = '</textarea>"><img id=planted src=x><script>throw 1</script>{{7*7}}'


def test_edit_a_case_and_rerun(project, serve, page):  # noqa: F811
    path = support(project)
    run = project.json("run", path)["run"]
    server = serve(path)
    page.goto(f"{server.url}/runs/{run}/trial?case=broken-item")
    page.get_by_role("link", name="Edit this case").click()
    page.get_by_label("Steps").fill("many")
    page.get_by_label("Must say").fill("said\norder")
    page.get_by_role("button", name="Save and run").click()
    expect(page.get_by_text("Expected a number, but found 'many'.")).to_be_visible()
    assert path.read_text() == SUITE

    page.get_by_label("Steps").fill("")
    page.get_by_role("button", name="Save and run").click()
    expect(page.locator("#tried h2")).to_have_text("This case passed")
    expect(page.locator("#tried")).to_contain_text("You said: Order 0042 arrived broken.")
    assert path.read_text() == SUITE.replace("- refund  #", "- said  #")
    rerun = server.store.list_runs()[0]
    assert rerun.run.id in page.url
    assert (rerun.totals.passed, rerun.totals.total) == (1, 1)

    page.get_by_role("link", name="Cases", exact=True).click()
    page.get_by_role("link", name="broken-item").click()
    page.get_by_role("link", name="History").click()
    page.get_by_role("button", name="Restore").click()
    page.wait_for_url(re.compile("saved=1"))
    expect(page.get_by_label("Must say")).to_have_value("refund\norder")
    assert path.read_text() == SUITE

    page.goto(f"{server.url}/runs/{run}/trial?case=broken-item")
    page.get_by_role("button", name="Turn into a case").dblclick()
    expect(page.get_by_role("heading", name="broken-item-regression")).to_be_visible()
    page.go_back()
    page.get_by_role("button", name="Turn into a case").click()
    expect(page.get_by_role("heading", name="broken-item-regression", exact=True)).to_be_visible()
    assert path.read_text().count("id: broken-item-regression") == 1


def test_markup_stays_text(project, serve, page):  # noqa: F811
    path = support(project)
    server = serve(path)
    publication = {"name": "d", "suite": "support", "owner": MARKUP, "note": MARKUP}
    server.http.post("/api/datasets", json=publication).raise_for_status()
    checks = {"contains": [MARKUP], "calls": [{"tool": MARKUP, "args": {"a": MARKUP}}]}
    case = {"id": MARKUP, "input": MARKUP, "tags": [MARKUP], "context": {MARKUP: MARKUP}, "expect": checks}
    server.http.put("/api/case?suite=support", json={"case": case}).raise_for_status()
    server.http.post("/api/datasets", json=publication).raise_for_status()
    run_long_ago(server.store, path, 100)

    def is_text():
        return MARKUP[:30] in page.locator("main").inner_text() and not page.locator("#planted").count()

    for url in (
        "/datasets",
        "/dataset?version=d",
        "/dataset/diff?version=d&since=d@1",
        "/goldens?suite=support",
        "/cases",
    ):
        page.goto(server.url + url)
        assert is_text(), url
    page.get_by_role("link", name=MARKUP).click()
    assert is_text()
    saved = path.read_text()
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("status")).to_have_text("Saved.")
    assert path.read_text() == saved
    page.get_by_role("link", name="History").click()
    assert is_text()


def test_an_imported_trial_can_be_turned_into_a_case(project, serve, page):  # noqa: F811
    server = serve(support(project))
    asked = {"messages": [{"role": "user", "content": "Where is my parcel?"}]}
    trace = Trace("No idea.", steps=(ModelCall(0, request=asked),))
    add_run(server.store, "live", [a_trial("lost", trace, "unhelpful")], suite="support")
    page.goto(f"{server.url}/runs/live/trial?case=lost")
    page.get_by_role("button", name="Turn into a case").click()
    expect(page.get_by_label("What the user says")).to_have_value("Where is my parcel?")
    page.get_by_label("Must say").fill("tomorrow")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("heading", name="lost-regression")).to_be_visible()
