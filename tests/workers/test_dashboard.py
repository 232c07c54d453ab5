"""The dashboard in Chromium, with real workers on PostgreSQL, Redis and S3."""

import pytest
from playwright.sync_api import expect

from tests.datasets.helper import SUITE, support
from tests.pages.browser import browser, page  # noqa: F401
from tests.pages.conftest import judge  # noqa: F401
from tests.scoring.scripted_judge import ANSWER
from tests.server.helper import write_suite
from tests.workers.fleet import until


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


def test_labelling_a_run_under_way_and_after_it(project, judge, fleet, team_server, page):  # noqa: F811
    judge([5])
    agent = (
        f"import time\ndef run(task):\n    time.sleep(600 * (task.input == 'slow'))\n    return {ANSWER!r}\n"
    )
    project.write("agent.py", agent)
    cases = [{"id": name, "input": name, "expect": {"criteria": "Is kind."}} for name in ("quick", "slow")]
    suite = {
        "name": "s",
        "agent": "agent.py:run",
        "judge": {"models": ["openai:one"], "votes": 1},
        "cases": cases,
    }
    path = project.write("suite.yaml", suite | {"prices": {"one": {"input": 1, "output": 1}}})
    server, run = team_server(path), fleet.submit(path)
    until(lambda: fleet.made(run) == 1)

    page.goto(f"{server.url}/review?run={run.id}&view=every")
    expect(page.locator("main")).to_contain_text("is under way")
    page.get_by_label("Comment").fill("Curt.")
    page.get_by_role("button", name="2 Poor").dblclick()
    expect(page.get_by_role("region", name="Labels")).to_contain_text("Curt.")

    server.http.post(f"/api/runs/{run.id}/cancel").raise_for_status()
    until(lambda: fleet.queued(run).ended)
    page.reload()
    expect(page.locator("#decision")).to_be_visible()
    assert server.http.get(f"/api/runs/{run.id}").json()["summary"]["trials"]["failed"] == 1
    page.get_by_role("button", name="5 Excellent").click()
    expect(page.get_by_role("button", name="back to 2")).to_be_visible()
    assert fleet.store.totals(run.id).passed == 1
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("button", name="back to no label")).to_be_visible()
    assert fleet.store.totals(run.id).failed == 1
