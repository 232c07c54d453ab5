"""What holds for every form: it is safe to send twice, and a refusal keeps it."""

import re
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from seatrial.team import tokens

SUITE = {
    "name": "s",
    "agent": "agent.py:run",
    "cases": [{"id": "a", "input": "Hi", "expect": {"equals": "yes"}}],
}


def a_suite(project):
    project.write("agent.py", "def run(task):\n    return 'yes'\n")
    return project.write("suite.yaml", SUITE)


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def test_a_form_sent_several_times_at_once_is_acted_on_once(project, serve):
    server = serve(a_suite(project))
    page = server.http.get("/cases/edit", params={"suite": "s"}).text
    key = re.search(r'name="form_key" value="(\w+)"', page)[1]

    def send(id):
        typed = {"form_key": key, "id": id, "input": "Hello", "equals": "yes"}
        answer = server.http.post("/cases/edit?suite=s", data=typed)
        return answer.status_code, answer.headers.get("location")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(send, "bbbb")) == {(303, "/cases/edit?suite=s&id=b&saved=1")}
    assert send("c") == (303, "/cases/edit?suite=s&id=c&saved=1")
    assert server.http.post("/cases/edit?suite=s", data={"input": "x" * 10_000_001}).status_code == 413


def test_a_refusal_a_lost_answer_and_back_start_one_run(project, serve, page):
    server = serve(a_suite(project), sign_in=True)
    page.goto(server.url + "/start")
    sign_in(page, server.token("editor"))
    label, tag = page.locator("[name=label]"), page.locator("[name=tag]")
    start = page.get_by_role("button", name="Start")
    label.fill("mine")
    tag.fill("nosuch")
    start.click()
    expect(tag).to_have_attribute("aria-invalid", "true")
    expect(tag).to_be_focused()
    tag.fill("")

    tokens.sign_out(server.store.db, page.context.cookies()[0]["value"])
    start.click()
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Sign in again").click()
    sign_in(opened.value, server.token("editor"))

    page.route("**/start", lambda route: (route.fetch(), route.abort()), times=1)
    start.click()
    expect(page.get_by_role("alert")).to_contain_text("no answer")
    start.dblclick()
    expect(page.locator("h1")).to_contain_text("mine")
    page.go_back()
    expect(label).to_have_value("mine")
    start.click()
    expect(page.locator("h1")).to_contain_text("mine")
    assert [each.run.label for each in server.store.list_runs()] == ["mine"]
