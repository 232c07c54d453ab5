"""The dashboard in Chromium, with real workers on PostgreSQL, Redis and S3."""

import pytest
from playwright.sync_api import expect

from tests.datasets.helper import SUITE, support
from tests.pages.browser import browser, page  # noqa: F401
from tests.server.helper import write_suite


@pytest.fixture
def team_server(fleet, serve):
    """Starts a server for these suite files, on the store of one running worker."""
    fleet.start_worker()
    return serve


def test_starting_following_cancelling_and_resuming(project, fleet, team_server, page):  # noqa: F811
    server = team_server(write_suite(project, slow=1))
    page.goto(server.url + "/start")
    page.get_by_label("Label").fill("team/first")
    page.get_by_role("button", name="Start").dblclick()
    expect(page.locator(".verdict")).to_contain_text("2 of 3 trials", timeout=120_000)
    expect(page.locator("#latest tbody tr")).to_have_count(2)
    [run] = [each.run for each in fleet.store.list_runs()]
    assert fleet.queued(run).begun

    page.get_by_role("button", name="Cancel").dblclick()
    expect(page.locator("#verdict h2")).to_have_text("Cancelled", timeout=120_000)
    expect(page.get_by_role("link", name="Run again")).to_be_visible()
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".verdict h2")).to_have_text("Running", timeout=120_000)
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#verdict h2")).to_have_text("Cancelled", timeout=120_000)

    page.goto(server.url + "/?search=TEAM/FIR&sort=pass_rate&since=2020-01-01")
    page.get_by_role("link", name="2", exact=True).first.click()
    page.get_by_label("Search").fill("refund help")
    page.keyboard.press("Enter")
    page.wait_for_url("**search=refund**")
    expect(page.locator("#found")).to_contain_text("2 trials of 2 cases")
    page.get_by_role("link", name="a", exact=True).click()
    expect(page.locator("main")).to_contain_text("refund")


def test_editing_running_and_restoring_a_case(project, fleet, team_server, page):  # noqa: F811
    path = support(project)
    page.goto(f"{team_server(path).url}/cases/edit?suite=support&id=thanks")
    page.get_by_label("What the user says").fill("Cheers.")
    page.get_by_role("button", name="Save and run").dblclick()
    expect(page.locator("#tried h2")).to_have_text("This case passed", timeout=120_000)
    expect(page.locator("#tried")).to_contain_text("You said: Cheers.")
    [run] = [each.run for each in fleet.store.list_runs()]
    assert fleet.queued(run).begun

    page.get_by_role("link", name="History").click()
    page.get_by_role("button", name="Restore").dblclick()
    expect(page.get_by_label("What the user says")).to_have_value("Thank you.")
    assert path.read_text() == SUITE
