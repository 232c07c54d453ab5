"""Review, Calibration, Flaky, Trends and the leaderboard, used by two people at once."""

import re
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import pytest
from playwright.sync_api import expect

from seatrial.core.base import digest
from seatrial.store import quarantine
from seatrial.team import tokens
from tests.history.runs import outcomes, passing, save
from tests.labels.conftest import desk  # noqa: F401
from tests.pages.test_forms import sign_in


@pytest.fixture
def other_page(browser):
    with browser.new_context() as context:
        yield context.new_page()


def enter(page, server, name, path):
    secret = tokens.create(server.store.db, name, "editor").secret
    page.goto(server.url + path)
    sign_in(page, secret)
    return {"authorization": f"Bearer {secret}"}


def assert_plain_words(page):
    assert not re.findall(r"`|\s--\w|seatrial \w", page.locator("main").inner_text())


def test_two_people_label_with_back_undo_and_a_slow_network(desk, serve, page, other_page):  # noqa: F811
    desk.run("v1", [(5, 5)] * 4, votes=1)
    server = serve(sign_in=True)
    ann, bob = enter(page, server, "ann", "/review"), enter(other_page, server, "bob", "/review?view=every")
    main, opinions = page.locator("main"), page.get_by_role("region", name="Labels")

    def stored():
        items = server.http.get("/api/labels", headers=ann).json()["items"]
        return sorted((each["case"], each["by"], each["score"], each["comment"]) for each in items)

    def shows(text):
        expect(main).to_contain_text(text)
        page.wait_for_load_state()

    page.get_by_role("button", name="Draw at random").dblclick()
    shows("1 of 4 · case c0")
    page.keyboard.type("cNo <b>date</b>, 1 apology")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="2 Poor").dblclick()
    shows("1 of 3 · case c1")
    other_page.keyboard.press("5")
    expect(other_page.locator("main")).to_contain_text("2 of 4 · case c1")
    both = [("c0", "ann", 2, "No <b>date</b>, 1 apology"), ("c0", "bob", 5, "")]
    assert stored() == both

    page.go_back()
    expect(opinions).to_contain_text(re.compile("2 of 5 ann.*this one counts.*<b>date.*5 of 5 bob", re.S))
    page.reload()
    page.keyboard.press("4")
    shows("Undo: case c0 back to 2")
    page.keyboard.press("u")
    shows("Undo: case c0 back to no label")
    assert stored() == both

    # The next answer is slow to come. Keys pressed meanwhile must not label the one that was skipped.
    page.evaluate("""() => addEventListener("beforeunload", () => setTimeout(() => {
        document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "1", bubbles: true}));
        sessionStorage.sent = Boolean(document.querySelector("form[aria-busy]"));
    }))""")
    page.route("**/review?*", lambda route: (other_page.wait_for_timeout(300), route.continue_()), times=1)
    page.keyboard.press("j")
    shows("1 of 3 · case c1")
    assert page.evaluate("sessionStorage.sent") == "false" and stored() == both

    server.http.put("/api/runs/v1/labels/c1", json={"label": 3}, headers=ann).raise_for_status()
    page.keyboard.press("5")
    expect(page.get_by_role("alert")).to_contain_text("has changed since this page was opened")

    page.get_by_role("link", name="My labels").click()
    expect(page.locator("tbody tr")).to_have_count(2)
    assert_plain_words(page)
    page.get_by_role("link", name="c1").click()
    page.get_by_role("button", name="Withdraw").click()
    shows("Undo: case c1 back to 3")
    assert_plain_words(page)

    page.goto(server.url + "/calibration")
    shows("1 of 4 trials drawn at random")
    expect(main).not_to_contain_text("not drawn at random")
    expect(page.get_by_role("row", name="ann and bob")).to_contain_text("0.0%")
    assert_plain_words(page)
    stale = server.http.post("/runs/v1/cancel-sample", data={"version": digest(2)}, headers=bob)
    assert stale.status_code == 409
    page.get_by_role("button", name="Cancel the draw").click()
    shows("Nothing waits")

    def label(who, score):
        return server.http.post(
            "/api/runs/v1/labels", json={"labels": [{"id": "c3", "label": score}]}, headers=who
        )

    with ThreadPoolExecutor(4) as pool:
        assert {each.status_code for each in pool.map(label, [ann, bob] * 2, [4, 5] * 2)} == {200}
    changed = server.http.put("/api/runs/v1/labels/c3", json={"label": 1}, headers=ann).json()
    for _ in range(2):
        server.http.post(
            "/api/runs/v1/labels/c3/undo", json={"at": changed["at"]}, headers=ann
        ).raise_for_status()
    assert server.http.delete("/api/runs/v1/labels/c3?by=ann", headers=bob).status_code == 403
    assert stored() == [*both, ("c3", "ann", 4, ""), ("c3", "bob", 5, "")]


def test_one_flaky_case_is_quarantined_and_has_one_state(serve, page, other_page):
    marks = ["10101", "01010"]
    save(outcomes(marks, "five"))
    server = serve(sign_in=True)
    enter(page, server, "ann", "/flaky")
    bob = enter(other_page, server, "bob", "/flaky")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Reason").fill("The mock is random.")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Quarantine only c1").dblclick()
    held = page.get_by_role("region", name="Quarantine")
    expect(held).to_contain_text(re.compile("c1.*The mock is random.*ann", re.S))
    other_page.on("dialog", lambda dialog: dialog.accept())
    other_page.get_by_role("button", name="Quarantine 2 cases").click()
    expect(other_page.locator("main")).to_contain_text("has changed since this page was opened")
    server.http.post("/api/runs/five/quarantine", json={"cases": ["c1"]}, headers=bob).raise_for_status()
    assert [(each.finding.case, each.by) for each in quarantine.entries(server.store.db)] == [("c1", "ann")]

    save(outcomes(marks, "edited", edited=[1], day=1))
    page.goto(server.url + "/flaky")
    expect(held).to_have_count(0)
    expect(page.get_by_role("region", name="Edited cases")).to_contain_text("c1")
    expect(page.get_by_role("button", name="Quarantine only")).to_have_count(2)
    other_page.reload()
    for each in (page, other_page):
        each.get_by_role("button", name="Forget").click()
        expect(each.get_by_role("button", name="Forget")).to_have_count(0)
    assert_plain_words(page)

    save(outcomes("1", "once", day=2))
    page.goto(server.url + "/flaky?run=once")
    expect(page.locator("main")).to_contain_text("too few trials")
    page.goto(server.url + "/review?run=once")
    expect(page.locator("main")).to_contain_text("No judge scored this run")


def test_plots_mark_a_lasting_drop_and_name_every_entry(serve, page):
    counts = (95, 94, 96) * 6 + (60, 62, 58)
    save(
        *(
            outcomes(
                passing(count),
                f"r{day}",
                day=day,
                label=f"version {day}",
                each={"cost_usd": 0.01 + day / 5000},
            )
            for day, count in enumerate(counts)
        )
    )
    server = serve()
    page.goto(server.url + "/trends")
    expect(page.locator(".notice.bad").first).to_contain_text("60.0% on average and 58.0% in the newest")
    expect(page.get_by_role("row", name="version 18")).to_contain_text("Pass rate is worse from here on")
    expect(page.locator("[data-plot=pass_rate] .shapelayer path")).to_have_count(1)
    assert_plain_words(page)

    page.goto(server.url + "/leaderboard")
    names = page.locator(".annotation-text")
    expect(names).to_have_count(len(counts))
    for one, other in combinations([each.bounding_box() for each in names.all()], 2):
        assert any(
            one[start] + one[size] <= other[start] or other[start] + other[size] <= one[start]
            for start, size in (("x", "width"), ("y", "height"))
        )
