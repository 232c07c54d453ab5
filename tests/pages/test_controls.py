"""Starting, stopping, resuming and promoting runs, and managing tokens, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from seatrial.scoring.scores import errored
from seatrial.store import baselines
from tests.gateway.provider import error
from tests.pages.stored import a_trial, add_run
from tests.runner.conftest import suite  # noqa: F401
from tests.runner.test_budget import paying, provider  # noqa: F401
from tests.server.helper import write_suite
from tests.server.serving import serving

# ruff: noqa: F811


@pytest.fixture
def other(browser):
    """A second user's page."""
    with browser.new_context() as context:
        yield context.new_page()


def sign_in(page, server, role, path):
    page.goto(server.url + path)
    page.get_by_label("Token").fill(server.token(role))
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def button(page, name):
    return page.get_by_role("button", name=name)


def test_run_again_keeps_the_agent_and_the_cases(project, serve, page):
    path = write_suite(project)
    entry = {"file": "suite.yaml", "agents": {"rude": "agent.py:rude"}}
    server = serve(registry=project.write("registry.yaml", {"suites": [entry]}))
    project.seatrial("run", path, "--agent", "agent.py:rude", "--name", "v2", "--case", "b", exit_code=1)
    page.goto(server.url + "/runs/v2")
    page.get_by_role("link", name="Run again").click()
    expect(page.get_by_label("Agent")).to_have_value("rude")
    button(page, "Start").dblclick()
    expect(page.locator("#verdict h2")).to_have_text("Blocked")
    expect(page.locator("#verdict")).not_to_contain_text("recorded")
    made = [(each.run.agent.entry, each.run.label, each.run.planned) for each in server.store.list_runs()]
    assert made == [("agent.py:rude", "v2", 1)] * 2

    page.goto(serve(path).url + "/runs/v2")  # This server does not have that agent.
    expect(page.get_by_role("link", name="Run again")).to_have_count(0)


def test_two_users_cancel_and_resume_one_run_from_old_pages(project, page, other):
    with serving(write_suite(project, slow=1)) as server:
        run = server.http.post("/api/runs", json={"suite": "support"}).json()["id"]
        other.route_web_socket("**/live*", lambda socket: None)  # Its page hears of no change.
        for each in (page, other):
            each.goto(f"{server.url}/runs/{run}")
        for each in (page, other):
            button(each, "Cancel").dblclick()
            expect(each.locator("#verdict h2")).to_have_text("Cancelled")
        assert "Cancelled" in server.http.get("/").text
        for each in (page, other):
            button(each, "Resume").dblclick()
            expect(each.locator(".verdict h2")).to_have_text("Running")
    assert "The server was stopped." in project.seatrial("show", run).stdout


def test_no_button_is_offered_that_can_only_fail(project, serve, page):
    server = serve(write_suite(project))
    add_run(server.store, "elsewhere", [a_trial()], suite="support", status="running")
    add_run(server.store, "cut", [a_trial()], suite="support", status="interrupted")
    add_run(server.store, "errored", [a_trial(scores=[errored("judge", "down")])], suite="support")
    for run in ("elsewhere", "cut", "errored"):
        page.goto(f"{server.url}/runs/{run}")
        expect(page.locator("h1")).to_have_text(run)
        expect(
            page.locator("main").get_by_text(re.compile("^(Cancel|Resume|Promote.*|Run again)$"))
        ).to_have_count(0)


def test_a_promotion_never_replaces_one_that_its_user_has_not_seen(serve, page, other):
    server = serve()
    for each, run in ((page, "first"), (other, "second")):
        add_run(server.store, run, [a_trial()])
        each.goto(f"{server.url}/runs/{run}")
    button(page, "Promote").dblclick()
    expect(page.locator("h1")).to_have_text("first Baseline")
    button(other, "Promote").click()
    expect(other.get_by_role("alert")).to_contain_text("The baseline or this run's verdict has changed")
    assert [each.run.id for each in baselines.promoted(server.store.db)] == ["first"]
    other.reload()
    button(other, "Promote").click()
    expect(other.locator("h1")).to_have_text("second Baseline")


def test_an_admin_approves_spending_and_a_refused_key_is_named(project, paying, provider, serve, page, other):
    server = serve(paying(20, budget={"approval_usd": 5}), sign_in=True)
    sign_in(other, server, "editor", "/start")
    expect(other.get_by_label("Approve")).to_have_count(0)
    button(other, "Start").click()
    expect(other.locator("#verdict header")).to_contain_text(
        re.compile("Stopped.*An admin can approve", re.S)
    )
    expect(button(other, "Resume")).to_have_count(0)

    sign_in(page, server, "admin", other.url.removeprefix(server.url))
    page.get_by_label("Approve").check()
    button(page, "Resume").click()
    expect(page.locator("#verdict h2")).to_have_text("Ship")

    provider.replies[0] = error(401, "invalid_request_error", "Incorrect API key provided.")
    page.get_by_role("link", name="Run again").click()
    button(page, "Start").click()
    expect(page.locator("main")).to_contain_text("needs approval. An admin can approve it")
    page.get_by_label("Approve").check()
    button(page, "Start").click()
    expect(page.locator("#verdict header")).to_contain_text(re.compile("Stopped.*OPENAI_API_KEY", re.S))
    assert "OPENAI_API_KEY" in project.seatrial("show", page.url.rpartition("/")[2]).stdout


def test_an_admin_gives_and_revokes_a_token(serve, page, other):
    server = serve(sign_in=True)
    sign_in(page, server, "admin", "/")
    page.get_by_role("link", name="Tokens").click()
    page.get_by_label("Name").fill("ci/<b>")
    create = page.get_by_role("button", name="Create", exact=True)
    create.dblclick()
    secret = page.locator("#secret").inner_text()
    page.reload()
    expect(page.locator("#secret")).to_have_count(0)
    page.get_by_label("Name").fill("ci/<b>")
    create.click()
    expect(page.get_by_label("Name")).to_have_attribute("aria-invalid", "true")

    other.goto(server.url + "/tokens")
    other.get_by_label("Token").fill(secret)
    other.keyboard.press("Enter")
    expect(other.locator("h1")).to_have_text("Not allowed")
    page.on("dialog", lambda dialog: dialog.accept())
    button(page.get_by_role("row", name="ci/<b>"), "Revoke").click()
    expect(page.get_by_role("row", name="ci/<b>")).to_have_count(0)
    other.reload()
    expect(other.locator("h1")).to_have_text("Sign in")
