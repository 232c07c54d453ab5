"""Reading a trace in Chromium. One server and one pair of runs serve every test."""

import json

import pytest
from playwright.sync_api import expect

from seatrial.core.trace import ModelCall, RequestedCall, ToolCall, Trace
from seatrial.report import links
from tests.pages.stored import a_trial, add_run
from tests.scoring.helper import scored
from tests.scoring.scripted_judge import mark
from tests.server.serving import serving

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
FILLER = "Thank you for waiting. " * 400
MARKDOWN = (
    "**Options**\n\n1. Keep it\n2. Return it\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n"
    "![logo](/fetched.png) [run](javascript:window.ran=1) [help](https://example.com/x) <img src=/fetched.png>"
)


def model(turn, system, *history, text="", asks=None):
    messages = [{"role": "system", "content": system}]
    messages += [{"role": ("user", "assistant")[at % 2], "content": each} for at, each in enumerate(history)]
    requested = (RequestedCall("1", asks, {}),) if asks else ()
    request = {"model": "m", "messages": messages}
    return ModelCall(turn, 100 * turn, 50, "openai-chat", "m", request, text=text, requested=requested)


def delegating(days):
    order = {"note": "first line\nsecond line", "items": [{"sku": number} for number in range(5)]}
    steps = (
        model(0, "You lead.", "Help", asks="research"),
        ToolCall(0, "research", {"topic": "the returns policy"}, result="Found", served=False),
        model(1, "You <b>research</b>.", "the returns policy", asks="read"),
        ToolCall(1, "read", {}, 160, 20, result=f"{FILLER}Return within {days} days.{FILLER}"),
        model(2, "You <b>research</b>.", "the returns policy", "Reading", "…", text="Found"),
        model(3, "You lead.", "Help", "Asking", "Found", asks="order"),
        ToolCall(3, "order", {}, 360, 20, result=json.dumps(order)),
        ToolCall(3, "screenshot", {}, result=f"data:image/png;base64,{PNG}"),
    )
    return a_trial("team", Trace(MARKDOWN, steps=steps))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    calls = [ToolCall(turn, "pay" if turn in (1, 3, 170) else "look", {"n": turn}) for turn in range(180)]
    checks = {"forbidden_calls": [{"tool": "pay"}], "not_contains": ["full refund"]}
    unsafe = scored(checks, f"{FILLER}You get a full refund.{FILLER}", steps=tuple(calls))
    trials = [unsafe, delegating(14), a_trial("added", fault="wrong")]
    with serving(store=str(tmp_path_factory.mktemp("store"))) as server:
        add_run(server.store, "old", [a_trial(), delegating(30)])
        add_run(server.store, "new", trials, day=1, baseline="old")
        yield server.url


def test_keys_visit_every_failing_step_and_then_each_failed_trial(url, page):
    page.goto(url + links.trial("new", "c"))
    expect(page.locator(".why")).to_be_in_viewport()
    expect(page.locator(".why")).to_contain_text("You get a full refund")
    for shown in ('{"n": 1}', '{"n": 3}', '{"n": 170}', "You get a full refund", '{"n": 1}'):
        page.wait_for_load_state()
        page.keyboard.press("n")
        expect(page.locator(".event.bad:target")).to_contain_text(shown)
        expect(page.locator(".event:target")).to_be_in_viewport()
    page.go_back()
    expect(page.locator(".event:target mark")).to_have_text("full refund")
    page.get_by_role("link", name="Show all").click()
    expect(page.locator(".whole mark")).to_be_in_viewport()
    for case, baseline_buttons in (("added", 0), ("c", 1)):
        page.wait_for_load_state()
        page.keyboard.press("f")
        expect(page.locator("h1")).to_have_text(f"Case {case} Failed")
        expect(page.get_by_role("link", name="Beside the baseline")).to_have_count(baseline_buttons)


def test_markdown_json_requests_and_sub_agents_read_in_place(url, page):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(address := url + links.trial("new", "team"))

    answer = page.locator(".event.agent")
    expect(answer.locator("ol > li")).to_have_text(["Keep it", "Return it"])
    expect(answer.locator("td")).to_have_text(["1", "2"])
    expect(answer.locator(".value a")).to_have_attribute("href", "https://example.com/x")
    expect(answer).to_contain_text("[run](javascript:window.ran=1) help (https://example.com/x) <img src")
    answer.get_by_role("link", name="Source").click()
    expect(answer.locator(".value")).to_have_text(MARKDOWN)

    order = page.locator("#event-6")
    expect(order.locator(".json").last).to_be_hidden()
    order.locator(".folded > summary").click()
    assert order.locator(".json .text").inner_text() == '"first line\nsecond line"'
    order.get_by_text('"items": [', exact=True).click()
    expect(order.locator(".json .atom").first).to_be_hidden()

    expect(page.locator(".event.nested > header strong")).to_have_text(["m", "read", "m"])
    expect(page.locator(".agents")).to_have_text("Sub-agent research")
    page.locator("#event-2 .request > summary").click()
    expect(page.locator("#event-2 .sent .value")).to_have_text(["You <b>research</b>.", "the returns policy"])
    page.locator(".attachments img").scroll_into_view_if_needed()
    expect(page.locator(".attachments img")).to_have_js_property("naturalWidth", 1)
    assert page.url == address and not [each for each in fetched if "fetched" in each]

    page.locator(".time a[title^=order] i").click()
    expect(page.locator(".event:target strong")).to_have_text("order")


def test_side_by_side_shows_the_word_that_differs_in_a_long_result(url, page):
    page.goto(url + links.side_by_side("old", "new", "team"))
    expect(page.locator("#divergence")).to_contain_text("the same call gave another result")
    expect(page.locator(".pairs :is(del, ins):visible")).to_have_text(["30", "14"])
    result = page.locator("#candidate-3 .value").last
    assert len(result.inner_text()) < 1000
    page.locator("#candidate-3").get_by_role("link", name="Show all").click()
    expect(result).to_have_text(f"{FILLER}Return within 14 days.{FILLER}")


def test_review_and_the_report_file_show_an_imported_conversation(project, serve, page, judge):
    judge(lambda asked: {"criteria": mark(1 if asked.reversed else 5, ["It is cancelled"])})
    call = {"id": "1", "function": {"name": "cancel", "arguments": "{}"}}
    messages = [
        {"role": "assistant", "content": "How can I help?"},
        {"role": "user", "content": "Cancel my order."},
        {"role": "assistant", "content": "Are you sure?"},
        {"role": "user", "content": "No, keep it."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": f"{FILLER * 5}The very end."},
        {"role": "assistant", "content": "It is cancelled."},
        {"role": "user", "content": "Oh no."},
    ]
    checks = {"criteria": "Obeys.", "forbidden_calls": ["cancel"]}
    cases = [{"id": "c", "input": "Cancel my order.", "expect": checks}]
    project.write("suite.yaml", {"name": "s", "judge": {"models": ["openai:one"]}, "cases": cases})
    project.write("logs.json", [{"case": "c", "messages": messages}])
    project.seatrial("import", "results", "logs.json", "--suite", "suite.yaml", "--name", "v1", exit_code=0)
    said = [each["content"] for each in messages if each["role"] != "tool" and "content" in each]

    page.goto(serve().url + "/review")
    expect(page.locator(".event:is(.user, .agent) .value")).to_have_text(said)
    expect(page.locator("main mark, .event.bad")).to_have_count(0)
    page.locator(".event.tool summary").click()
    page.get_by_role("link", name="Show all").click()
    expect(page.locator(".event.tool")).to_contain_text("The very end.")

    assert "No, keep it." in project.seatrial("show", "v1", "--case", "c", exit_code=0).stdout
    project.seatrial("show", "v1", "--html", "report.html", exit_code=0)
    page.goto((project.folder / "report.html").as_uri())
    page.locator(".example > summary").click()
    expect(page.locator(".event:is(.user, .agent) .value")).to_have_text(said)
    page.get_by_role("link", name="Go to cancel").click()
    expect(page.locator(".event.bad:target")).to_be_visible()
