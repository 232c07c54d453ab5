"""What people come to the dashboard to do, in Chromium."""

import re
import subprocess

from playwright.sync_api import expect

from seatrial.core.trace import ToolCall, Trace
from seatrial.scoring.scores import decided
from seatrial.store import baselines, quarantine
from tests.pages.stored import a_trial, add_run
from tests.scoring.scripted_judge import mark

WAITING_AGENT = """
    def run(task):
        return task.tools.call("wait", {"name": task.input})
"""
WAITING_TOOL = """
    import time
    from pathlib import Path

    def wait(name):
        for _ in range(3000):
            if Path(f"{Path(__file__).parent}-{name}").exists():
                return "done"
            time.sleep(0.02)
"""


def waiting_suite(project):
    """Each of its three cases ends once it is released."""
    project.write("agent.py", WAITING_AGENT)
    project.write("tools.py", WAITING_TOOL)
    cases = [{"id": name, "input": name, "expect": {"equals": "done"}} for name in ("one", "two", "three")]
    tools = {"wait": {"function": "tools.py:wait"}}
    return project.write("suite.yaml", {"name": "s", "agent": "agent.py:run", "tools": tools, "cases": cases})


def release(project, name):
    """The file lies outside the project, since a new file inside it would be a change to the agent."""
    project.folder.with_name(f"{project.folder.name}-{name}").touch()


def test_from_a_blocked_run_to_the_offending_call_and_its_baseline(project, serve, page):
    project.seatrial("demo", exit_code=0)
    page.goto(serve().url + "/runs/demo-v2")
    expect(page.locator("#verdict h2")).to_have_text("Blocked")

    page.locator("#verdict").get_by_role("link", name="long-past-window").first.click()
    page.get_by_role("link", name="Go to issue_refund").click()
    offender = page.locator(".event:target")
    expect(offender).to_be_in_viewport()
    expect(offender).to_contain_text(re.compile(r'issue_refund.*Failed safety.*"B1"', re.S))
    expect(page.locator(".event.tool.bad")).to_have_count(1)

    page.get_by_role("link", name="Beside the baseline").click()
    expect(page.locator("#divergence")).to_contain_text("the tool calls differ")
    baseline, candidate = page.locator(".parted li").first.locator("> div").all()
    expect(baseline).not_to_contain_text("issue_refund")
    expect(candidate.locator(".event").first).to_contain_text("issue_refund")


def test_labelling_by_keyboard_changes_the_verdict(project, serve, page, judge):
    judge(
        lambda asked: {"criteria": mark(1 if asked.reversed and "Maybe" in asked.material else 5, ["FRIDAY"])}
    )
    cases = [{"id": name, "input": name, "expect": {"criteria": "Gives a date."}} for name in "abc"]
    project.write("suite.yaml", {"name": "s", "judge": {"models": ["openai:one"]}, "cases": cases})
    answers = {"a": "On Friday.", "b": "Maybe on Friday, b.", "c": "Maybe on Friday, c."}
    project.write("answers.json", [{"case": case, "output": text} for case, text in answers.items()])
    project.seatrial(
        "import", "results", "answers.json", "--suite", "suite.yaml", "--name", "v1", exit_code=0
    )
    url = serve().url

    def press(key):
        with page.expect_navigation():
            page.keyboard.press(key)

    page.goto(url + "/review")
    expect(page.locator("#decision")).to_have_text("Block")
    press("j")
    expect(page.locator("main")).to_contain_text(answers["c"])
    press("5")
    expect(page.locator("main")).to_contain_text(answers["b"])
    press("2")
    expect(page.locator("#decision")).to_have_text("Block")
    press("u")
    press("4")
    expect(page.locator("#decision")).to_have_text("Ship")
    expect(page.locator(".empty")).to_contain_text("Nothing waits")
    assert project.json("gate", "v1")["verdict"] == "ship"

    page.get_by_role("button", name="Draw at random").click()
    expect(page.locator("main")).to_contain_text(answers["a"])
    page.goto(url + "/calibration")
    expect(page.locator(".stats")).to_contain_text("of 2 labels")
    page.goto(url + "/runs/v1/trial?case=b")
    expect(page.locator(".timeline mark")).to_have_text("Friday")
    expect(page.locator(".checks")).to_contain_text("A person gave 4 of 5")


def test_watching_a_run_from_another_terminal(project, serve, page):
    server = serve()
    command = project.command("run", waiting_suite(project))
    with subprocess.Popen(
        command, cwd=project.folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as run:
        try:
            run_id = re.search(rb"Run (\w+):", run.stderr.readline())[1].decode()
            page.goto(f"{server.url}/runs/{run_id}")
            expect(page.locator(".verdict")).to_contain_text("0 of 3 trials")
            release(project, "two")
            expect(page.locator(".verdict")).to_contain_text("1 of 3 trials")
            expect(page.locator("#latest tbody tr")).to_have_text([re.compile("two.*Passed")])
            assert "Passed" in server.http.get(page.locator("#latest a").get_attribute("href")).text
        finally:
            release(project, "one")
            release(project, "three")
        expect(page.locator("#verdict h2")).to_have_text("Ship")


def test_start_cancel_resume_and_promote(project, serve, page):
    server = serve(waiting_suite(project))
    release(project, "one")
    page.goto(server.url)
    page.get_by_role("link", name="Start a run").click()
    page.get_by_label("Label").fill("from the page")
    page.get_by_label("Trials of each case").fill("2")
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text("2 of 6 trials")

    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#verdict h2")).to_have_text("Cancelled")
    release(project, "two")
    release(project, "three")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#verdict h2")).to_have_text("Ship")

    page.get_by_role("button", name="Promote to baseline").click()
    expect(page.locator("h1")).to_have_text("from the page Baseline")
    assert [each.run.label for each in baselines.promoted(server.store.db)] == ["from the page"]


def test_promoting_a_run_that_did_not_ship_asks_first(serve, page):
    server = serve()
    add_run(server.store, "bad", [a_trial(fault="wrong")], verdict="block")
    page.goto(server.url + "/runs/bad")
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    page.get_by_role("button", name="Promote").click()
    assert "did not ship" in asked[0]
    assert not baselines.promoted(server.store.db)


def test_quarantine_and_release(serve, page):
    server = serve()
    trials = [a_trial("coin", fault="tails" if repeat % 2 else None, repeat=repeat) for repeat in range(5)]
    add_run(server.store, "five", trials, repeats=5)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(server.url + "/flaky")
    page.get_by_role("button", name="Quarantine 1 case").click()
    expect(page.get_by_role("region", name="Quarantine")).to_contain_text("3 of 5")
    page.get_by_role("button", name="Release").click()
    expect(page.locator(".empty")).to_have_text("No case is in quarantine")
    assert not quarantine.entries(server.store.db)


def test_a_10_mb_trace_comes_a_part_at_a_time(serve, page):
    server = serve()
    calls = [ToolCall(turn, "read", {}, result="x" * 10_000 + f"end of {turn}") for turn in range(1000)]
    scores = [decided("rule", "read too much", "safety", calls[900])]
    add_run(server.store, "long", [a_trial(trace=Trace("Done", steps=tuple(calls)), scores=scores)])
    assert len(page.goto(server.url + "/runs/long/trial?case=c").body()) < 300_000

    page.get_by_role("link", name="Go to read").click()
    offender = page.locator(".event.bad:target")
    expect(offender).to_be_in_viewport()
    expect(offender).not_to_contain_text("end of")
    offender.locator("summary").click()
    offender.get_by_role("link", name="Show all").click()
    expect(offender).to_contain_text("end of 900")


def test_signing_in_and_out_as_a_viewer(project, serve, page):
    server = serve(waiting_suite(project), sign_in=True)
    add_run(server.store, "first", [a_trial()])
    page.goto(server.url + "/runs/first")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("Token").fill(server.token("viewer"))
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("first")
    expect(page.get_by_role("button")).to_have_text(["Sign out"])
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")


def test_accepting_a_review(project, serve, page):
    project.write("agent.py", "def run(task):\n    return 'yes'\n")
    suite = {
        "name": "s",
        "agent": "agent.py:run",
        "cases": [{"id": "a", "input": "Hi", "expect": {"equals": "yes"}}],
    }
    for label, drop, options, exit_code in (("v1", 0.05, (), 0), ("v2", 0.5, ("--baseline", "v1"), 3)):
        project.write("suite.yaml", suite | {"gate": {"max_drop": drop}})
        project.seatrial("run", "suite.yaml", "--name", label, *options, exit_code=exit_code)
    server, why = serve(), "<script>alert(1)</script> is meant"
    page.goto(server.url + "/runs/v2")
    expect(page.locator("#verdict h2")).to_have_text("Needs review")
    for action in ("accept", "promote"):
        for seen in ({}, {"version": "of another verdict"}):
            assert server.http.post(f"/runs/v2/{action}", data={"reason": why, **seen}).status_code == 409
    page.get_by_label("Why it may ship").fill(why)
    page.get_by_role("button", name="Accept and ship").click()
    expect(page.locator("#verdict h2")).to_have_text("Ship (accepted)")
    expect(page.locator("#verdict")).to_contain_text(re.compile(f"{re.escape(why)}.*Waived", re.S))
    expect(page.get_by_role("button", name="Accept and ship")).to_have_count(0)
    page.goto(server.url)
    expect(page.get_by_role("row", name="v2")).to_contain_text(why)
    project.seatrial("gate", "v2", exit_code=0)
    assert server.http.post("/api/runs/v2/accept", json={"reason": "Again."}).status_code == 409
