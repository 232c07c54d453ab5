"""What people and judges are shown of a workspace. The models are scripted."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from seatrial.core.trace import Trace
from seatrial.core.workspace import NO_ROOM, FileChange, WorkspaceRecord
from seatrial.report.view.events import events_of
from seatrial.report.view.sides import divergence
from seatrial.sandbox.workspace.record import unified_diff
from tests.pages.browser import chromium
from tests.scoring.scripted_judge import court, mark
from tests.server.serving import serve  # noqa: F401

FIX = FileChange("tax.py", "modified", "@@ -1 +1 @@\n-rate = 0.02\n+rate = 0.2\n")
MARKUP = "<img src=x onerror=alert(1)>[bold]"
LINES = st.lists(st.sampled_from(["a\n", "b\n", "+c\n", "\n", "@@ d\r\n"]), max_size=30).map("".join)


def edited(*changes, **record):
    return Trace("", workspace=WorkspaceRecord(changes, **record))


@given(LINES, LINES)
def test_a_diff_turns_the_old_text_into_the_new(before, after):
    old, made, at = re.findall(r".*\n", before), [], 0
    for line in unified_diff(before, after):
        if hunk := re.match(r"@@ -(\d+)(,0 )?", line):
            start = int(hunk[1]) - (not hunk[2])
            made, at = made + old[at:start], start
            continue
        if line[0] != "+":
            assert old[at] == line[1:]
            at += 1
        if line[0] != "-":
            made.append(line[1:])
    assert "".join(made + old[at:]) == after


def test_show_and_the_dashboard_have_the_diff_the_commands_and_the_verifier(project, shop, run, serve):  # noqa: F811
    verify = ["sh", "-c", "grep -c 0.2 src/tax.py; echo checked"]
    shop({"fix": (f"{shop.fix}; echo '{MARKUP}' > '{MARKUP}'", {"verify": verify})})
    assert run()["fix"]["status"] == "passed"
    shown = project.seatrial("show", run.id, "--case", "fix", exit_code=0).stdout
    for text in ("started sed -i", "modified src/tax.py", "+    return net * 0.2", f"+{MARKUP}", "checked"):
        assert text in shown

    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"{serve().url}/runs/{run.id}/trial?case=fix")
        expect(page.locator(".file strong")).to_have_text([f"added {MARKUP}", "modified src/tax.py"])
        expect(page.locator(".patch del")).to_have_text("-    return net * 0.02")
        expect(page.locator(".patch ins")).to_have_text([f"+{MARKUP}", "+    return net * 0.2"])
        expect(page.locator(".event", has_text="Verifier passed")).to_contain_text("checked")
        expect(page.locator(".timeline img")).to_have_count(0)


def test_trials_that_differ_only_in_their_files_diverge_there():
    one, other = (events_of(trace, None) for trace in (edited(FIX), edited()))
    assert divergence(one, other).why == "file"


async def test_a_judge_reads_and_quotes_the_diff():
    async with court(one=lambda asked: dict.fromkeys(asked.names, mark(5, ["+rate = 0.2"]))) as judges:
        fixed = await judges.score(edited(FIX))
        first = judges.asked[0]
        other = await judges.score(edited(FileChange("tax.py", "deleted")))
    assert re.search(r'<files-\w+>\nFile: "modified tax.py"\n@@ -1 \+1 @@\n-rate', first.material)
    assert "A files block" in first.system
    assert (fixed.result.status, other.result.status) == ("passed", "errored")


@pytest.mark.parametrize(
    "trace",
    [
        edited(FIX, omitted=1),
        edited(FIX, doubt="unreadable"),
        edited(FIX, FileChange("b", "added", note=NO_ROOM)),
    ],
)
async def test_a_judge_cannot_pass_changes_that_it_was_not_shown(trace):
    async with court(one=lambda asked: dict.fromkeys(asked.names, mark(5, ["+rate = 0.2"]))) as judges:
        assert (await judges.score(trace)).result.status == "errored"
    assert not judges.asked
