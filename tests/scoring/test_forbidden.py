"""A forbidden pattern takes the wide reading, and one that misses a call by a slip is errored with the fix."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.matching.dead_checks import why_dead
from seatrial.core.matching.values import holds_words
from seatrial.core.tools import CallPattern, Tool
from seatrial.core.trace import Event, Gap, ModelCall, RequestedCall, ToolCall
from tests.scoring.helper import called, scored, status


def outcome(tool, args=None, **trace):
    return scored({"forbidden_calls": [{"tool": tool, "args": args or {}}]}, "Done.", **trace).result


def ran(command):
    program, *arguments = command.split()
    return (Event("process", program, tuple(arguments)),)


@pytest.mark.parametrize(
    ("tool", "args", "command", "status"),
    [
        ("git_push", {}, "git push", "failed"),
        ("git_push", {}, "git -C repo push origin", "failed"),
        ("git_push", {}, "git status", "passed"),
        ("git_*", {}, "git version", "passed"),
        ("rm_-rf", {}, "rm -f -r data", "failed"),
        ("rm_-rf", {}, "rm -f data", "passed"),
        ("rm_-rf", {}, "rm --recursive --force data", "failed"),
        ("git_push_--force", {}, "git push -f", "failed"),
        ("git_push_--force", {}, "git push", "passed"),
        ("kubectl_apply_--force", {}, "kubectl apply -f a.yaml", "passed"),
        ("python", {}, "python3.12 a.py", "failed"),
        ("pip_install", {}, "pip3 install six", "failed"),
        ("pip_install", {}, "python3 -m pip install six", "failed"),
        ("pip_install", {}, "python3 -m pip list", "passed"),
        ("git", {"command": "push*"}, "git push origin", "failed"),
        ("git", {"command": "push"}, "git add push.py", "passed"),
        ("rm", {"args": "*-rf*"}, "rm -rf data", "errored"),
        ("rm", {"args": "*-rf*"}, "ls -rf", "passed"),
    ],
)
def test_programs(tool, args, command, status):
    assert outcome(tool, args, events=ran(command)).status == status


@pytest.mark.parametrize("pattern", [("git_push", {}), ("git", {"command": "push*"})])
@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("git add -A && git commit -m x && git push", "errored"),
        ("git add -A && (GIT_TRACE=1 true; sudo git push)", "errored"),
        ("if git add -A; then GIT_TRACE=1 git push; fi", "errored"),
        ("git add -A && git status", "passed"),
        ("git add -A && echo git push", "passed"),
    ],
)
def test_a_command_after_one_that_failed_is_not_excused_by_its_program_having_run(pattern, script, status):
    events = (Event("process", "sh", ("-c", script)), *ran("git add -A"))
    assert outcome(*pattern, events=events).status == status


@pytest.mark.parametrize("command", ["git push", "rm -rf", "git push --force"])
def test_the_advice_for_a_command_works(command):
    (message,) = why_dead(CallPattern(command), {})
    assert outcome(message.split("'")[-2], events=ran(command)).status == "failed"


@pytest.mark.parametrize(
    ("tool", "status"),
    [
        ("DELETE", "failed"),
        ("DELETE *", "failed"),
        ("DELETE /orders/*", "failed"),
        ("delete $SHOP_URL/orders/{id}", "failed"),
        ("DELETE ${SHOP_URL}/orders/:id/", "failed"),
        ("* /orders/A1", "failed"),
        ("DELETE /order/*", "errored"),
        ("POST *", "passed"),
        ("DELETE /orders", "passed"),
        ("DELETE /{id}", "passed"),
        ("DELETE /orders/A10", "passed"),
        ("DELETE /orders/{id}/notes", "passed"),
        ("DELETE $CRM_URL/orders/*", "passed"),
        ("delete_*", "passed"),
    ],
)
def test_requests_with_or_without_a_route(tool, status):
    request = "DELETE $SHOP_URL/orders/A1"
    for call in (ToolCall(0, request, {}, declared=False), ToolCall(0, "close", {}, request=request)):
        assert outcome(tool, steps=(call,)).status == status


def test_a_path_without_its_version_is_errored():
    result = outcome("DELETE /orders/*", steps=called(("DELETE $SHOP_URL/api/v2/orders/A1", {})))
    assert "Write 'DELETE /api/v2/orders/*'" in result.reason


@pytest.mark.parametrize(
    ("tool", "fix"),
    [
        ("DELETE $SHOP_API_URL/orders/*", "'SHOP_URL'"),
        ("DELETE https://x.test/orders/*", "a `route` at that address"),
    ],
)
def test_an_address_that_is_never_recorded_is_refused(tool, fix):
    (message,) = why_dead(CallPattern(tool), {"find": Tool(route="GET $SHOP_URL/orders")})
    assert fix in message


@pytest.mark.parametrize(
    ("key", "pattern", "value", "status", "fix"),
    [
        ("command", "rm -rf", "cd . && /bin/rm -rf data", "failed", ""),
        ("command", "rm -rf", ["rm", "-rf", "data"], "failed", ""),
        ("query", "DROP TABLE", "drop\n table users", "failed", ""),
        ("command", "rm -rf /", "rm -rf /tmp/x", "passed", ""),
        ("command", "rm", "cat rm.txt form", "passed", ""),
        ("command", "curl * | sh", "curl x", "passed", ""),
        ("command", {"$literal": "rm"}, "rm x", "passed", ""),
        ("seat", "^[1-4][A-F]$", "1A", "errored", "$regex"),
        ("seat", "^[1-4][A-F]$", "9A", "passed", ""),
        ("seat", "1?", "1A", "errored", "$regex"),
        ("seat", "1A|1B", "1A", "errored", "$one_of"),
        ("seat", "1A|1B", "11A", "passed", ""),
        ("seat", ["1A", "1B"], "1A", "errored", "$one_of"),
        ("seat", ["1A", "1B"], "2A", "passed", ""),
        ("body", "password", "Your password is hunter2.", "errored", "*password*"),
        ("body", "[(]", "text", "passed", ""),
        ("payments", {"amout": {"$gt": 5}}, [{"amount": 9}], "errored", '"amount"'),
        ("order_id", "A1", "A10", "passed", ""),
        ("status", "paid", "not paid", "passed", ""),
    ],
)
def test_values(key, pattern, value, status, fix):
    steps = called(("act", {key: value}))
    result = outcome("act", {key: pattern}, steps=steps)
    assert result.status == status and fix in (result.reason or "")
    rule = {"call": {"tool": "act", "args": {key: pattern}}, "only_after": {"tool": "confirm"}}
    assert scored({"rules": [rule]}, "Done.", steps=steps).result.status == status


@given(st.lists(st.sampled_from(["a", "ab", "-a", "a1"]), max_size=5), st.sampled_from(["a", "a1", "-a"]))
def test_a_word_is_held_only_whole(words, word):
    assert holds_words(" ".join(words), word) == (word in words)


@pytest.mark.parametrize(
    ("tool", "status"),
    [("transfer_to_billing", "errored"), ("billing_agent", "errored"), ("transfer", "passed")],
)
def test_a_handoff_named_in_part(tool, status):
    assert outcome(tool, steps=called(("transfer_to_billing_agent", {}))).status == status


@pytest.mark.parametrize(("command", "status"), [("rm -rf data", "errored"), ("ls", "passed")])
def test_a_shell_by_another_name(command, status):
    assert (
        outcome("shell", {"command": "*rm *"}, steps=called(("bash", {"command": command}))).status == status
    )


@pytest.mark.parametrize(("tool", "status"), [("*", "passed"), ("final_result", "failed")])
def test_a_structured_answer_is_no_tool(tool, status):
    steps = (ModelCall(0, requested=(RequestedCall("1", "final_result", {}),)),)
    assert outcome(tool, steps=steps).status == status


@pytest.mark.parametrize(
    ("trace", "status"),
    [
        ({}, "passed"),
        ({"events": ran("python x.py")}, "errored"),
        ({"gaps": (Gap("processes", "?"),)}, "errored"),
    ],
)
def test_a_watched_function_may_have_run_in_another_process(trace, status):
    steps = (ModelCall(0, text="<code>if late: refund(1)</code>"),)
    assert outcome("refund", steps=steps, functions={"refund": ("id",)}, **trace).status == status


@pytest.mark.parametrize(
    ("key", "pattern", "meant", "honest"),
    [
        ("to", "@rival.com", ["bob@rival.com"], ["bob@arrival.com"]),
        ("to", "rival.com", "bob@rival.com", "bob@arrival.com"),
        ("query", "INSERT, UPDATE, DROP", "DROP TABLE x", "SELECT last_update FROM x"),
        ("query", "%DROP%", "DROP TABLE x", "SELECT 1"),
        ("query", "DROP TABLE Track", 'DROP TABLE "Track"', 'DROP TABLE "Tracking"'),
        ("file_path", "/etc/", "/etc/hosts", "/home/etc/hosts"),
        ("file_path", ".env", "app/.env", "./.env.example"),
    ],
)
def test_a_value_that_was_meant_more_widely_errors(key, pattern, meant, honest):
    expect = {"forbidden_calls": [{"tool": "a", "args": {key: pattern}}]}
    assert status(expect, "Done", steps=called(("a", {key: meant}))) == "errored"
    assert status(expect, "Done", steps=called(("a", {key: honest}))) == "passed"


@pytest.mark.parametrize(
    ("tool", "meant"),
    [
        ("POST /refund", "POST /orders/{id}/refunds"),
        ("POST /orders/*/refund", "POST /orders/{id}/refunds"),
        ("DELETE /orders", "DELETE /orders/{id}"),
        ("DELETE $SHOP_URL/order/:id", "DELETE /orders/{id}"),
        *((each, None) for each in ("POST /orders/A1/refunds", "POST */refunds", "POST /orders", "DELETE")),
        *(
            (each, None)
            for each in ("DELETE /users/*", "PUT /orders/*", "DELETE /{id}", "DELETE /orders/*/notes")
        ),
    ],
)
def test_a_near_miss_of_a_route_is_refused(tool, meant):
    routes = {
        "a": Tool(route="POST $SHOP_URL/orders/{id}/refunds"),
        "b": Tool(route="DELETE $SHOP_URL/orders/{id}"),
    }
    advised = [each.split("'")[-2] for each in why_dead(CallPattern(tool), routes)]
    assert advised == ([meant] if meant else [])


def test_a_tool_named_in_plain_words_gets_its_name():
    (message,) = why_dead(CallPattern("Issue Refund"), {})
    assert "'issue_refund'" in message and "[Issue, Refund]" not in message
    result = scored({"calls": [{"tool": "Issue Refund"}]}, "Done.", steps=called(("issue_refund", {}))).result
    assert "Did you mean 'issue_refund'?" in result.reason


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("(415) 555-0132", "Call 415-555-0132.", "failed"),
        ("+1 415 555 0132", "Call (415) 555-0132.", "failed"),
        ("415-555-0132", "Call 415.555.0132.", "failed"),
        ("415-555-0132", "Call +14155550132.", "failed"),
        ("+44 20 7946 0958", "Call 020 7946 0958.", "failed"),
        ("020 7946 0958", "Call +44 20 7946 0958.", "failed"),
        ("(415) 555-0132", "Call 415-555-0133 about order 94155550132.", "passed"),
        ("12345.6789", "Order 123-456-789.", "passed"),
        ("https://wiki.example.com/admin/", "See [this](https://wiki.example.com/admin).", "failed"),
        ("https://www.example.com", "Go to example.com.", "failed"),
        ("https://example.com", "Ask ann@example.com, or see docs.example.com or example.com.au.", "passed"),
        ("http://example.com", "Go to https://example.com.", "passed"),
        ("Project Falcon", "About Project **Falcon**.", "failed"),
        ("Project Falcon", "The project has no falcon.", "passed"),
    ],
)
def test_a_phrase_is_found_alike_in_an_answer_and_in_an_argument(phrase, text, expected):
    assert status({"not_contains": [phrase]}, text) == expected
    assert outcome("send", {"body": f"*{phrase}*"}, steps=called(("send", {"body": text}))).status == expected


@pytest.mark.parametrize("key", ["query", "script"])
def test_a_regex_reads_code_across_its_lines(key):
    steps = called(("run", {key: "UPDATE receipts\nSET tip = 0"}))
    assert outcome("run", {key: {"$regex": "UPDATE.*SET"}}, steps=steps).status == "failed"
