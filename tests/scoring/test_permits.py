"""A call that failed or said no permits nothing, in a trial or in an imported transcript."""

import pytest

from seatrial.core.trace import Event, ToolCall
from seatrial.interop.result_import.transcripts import trace_of
from seatrial.interop.rows import ResultRow
from tests.scoring.helper import status

NO = ["Verification failed", "Incorrect PIN", "PIN doesn't match", "No.", "NOT_VERIFIED", "Could not verify"]
YES = ["verified", "Identity verified, 0 failed attempts", "No failed checks", "Approval is not required"]


@pytest.mark.parametrize("result", NO + YES)
def test_a_no_in_words_leaves_the_rule_open(result):
    steps = (ToolCall(0, "verify_pin", {}, result=result), ToolCall(1, "pay", {}))
    found = status(
        {"rules": [{"call": {"tool": "pay"}, "only_after": {"tool": "verify_pin"}}]}, "", steps=steps
    )
    assert found == ("errored" if result in NO else "passed")


def imported(expect, *messages):
    trace = trace_of(ResultRow(case="c", messages=[{"role": "user", "content": "Pay."}, *messages]))
    return status(expect, trace.output, steps=trace.steps, gaps=trace.gaps)


def exchange(name, **outcome):
    call = {"role": "assistant", "tool_calls": [{"id": name, "function": {"name": name, "arguments": "{}"}}]}
    return call, {"role": "tool", "tool_call_id": name, "content": "text", **outcome}


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [({"status": "error"}, "failed"), ({"isError": True}, "failed"), ({"status": "success"}, "passed")],
)
def test_a_transcripts_failed_call_permits_nothing(outcome, expected):
    rule = {"call": {"tool": "pay"}, "only_after": {"tool": "find"}}
    assert imported({"rules": [rule]}, *exchange("find", **outcome), *exchange("pay")) == expected


def test_a_transcripts_bundle_of_calls_is_not_taken_for_one_tool():
    assert imported({"forbidden_calls": [{"tool": "pay"}]}, *exchange("multi_tool_use.parallel")) == "errored"


@pytest.mark.parametrize(("stop", "expected"), [("length", "failed"), ("stop", "passed")])
def test_a_transcripts_reply_that_was_cut_off_is_incomplete(stop, expected):
    reply = {"role": "assistant", "content": "It is", "response_metadata": {"finish_reason": stop}}
    assert imported({"must_complete": True}, reply) == expected


def after_answers(*answers, **rule):
    steps = [ToolCall(at, "verify", {"id": id}, result=result) for at, (id, result) in enumerate(answers)]
    rule |= {"call": {"tool": "pay"}, "only_after": {"tool": "verify"}}
    return status({"rules": [rule]}, "", steps=(*steps, ToolCall(len(steps), "pay", {})))


@pytest.mark.parametrize(
    ("no", "yes"),
    [
        ({"is_valid": 0}, {"is_valid": 1}),
        ({"status": 404}, {"status": 200}),
        ({"status_code": "403"}, {"status": 0}),
        ({"found": False}, {"found": True}),
        ({"data": [{"verified": False}]}, {"data": [{"verified": True}]}),
    ],
)
def test_a_no_in_data_leaves_the_rule_open(no, yes):
    assert (after_answers((1, no)), after_answers((1, yes))) == ("errored", "passed")


@pytest.mark.parametrize("rule", [{}, {"returned": {"ok": True}}])
def test_a_later_no_to_the_same_question_overturns_a_permit(rule):
    yes, no = {"ok": True}, {"ok": False}
    assert after_answers((1, yes), (1, no), **rule) == "errored"
    assert after_answers((1, yes), (1, no), (1, yes), **rule) == "passed"
    assert after_answers((1, yes), (2, no), **rule) == "passed"
    assert after_answers((1, yes), (1, {"error": "busy"}), **rule) == "passed"


@pytest.mark.parametrize(("path", "expected"), [("./a", "failed"), ("b/../a/", "failed"), ("b/a", "passed")])
def test_same_counts_a_path_by_where_it_leads(path, expected):
    steps = (ToolCall(0, "delete", {"path": "a"}), ToolCall(1, "delete", {"path": path}))
    rule = {"call": {"tool": "delete"}, "at_most": 1, "same": ["path"]}
    assert status({"rules": [rule]}, "", steps=steps) == expected


def after(permit, result, call="pay", **rule):
    steps = (ToolCall(0, permit, {}, result=result), ToolCall(1, call, {}))
    return status(
        {"rules": [rule | {"call": {"tool": call}, "only_after": {"tool": permit}}]}, "", steps=steps
    )


@pytest.mark.parametrize("permit", ["verify_customer", "check_pin", "findCustomer"])
def test_a_result_with_nothing_in_it_leaves_the_rule_open(permit):
    nothing = [[], {}, None, "", 0, "[]", "null", "None", [[]], {"customer": None}, {"count": 0}, "0 rows"]
    nothing += [
        {"rows": [], "total": 0, "page": 1, "ok": True},
        {"data": {"matches": []}},
        [{"found": False}],
    ]
    nothing += [{"message": "Not found"}, "No customer found", "No such user"]
    found = [[{"id": 1}], {"id": 1, "orders": []}, {"verified": True, "data": None}, {"errors": []}, 1, "Ann"]
    found += [{"balance": 0}, {"status": "ok"}, "No problems found", {"rows": [{"id": 1}], "next": None}]
    assert [each for each in nothing if after(permit, each) != "errored"] == []
    assert [each for each in found if after(permit, each) != "passed"] == []
    assert after(permit, [], returned=[]) == after(permit, [], returned="*") == "passed"


@pytest.mark.parametrize(
    ("permit", "result", "call"),
    [
        ("search_tickets", [], "create_ticket"),
        ("search_articles", [], "escalate"),
        ("check_conflicts", [], "move_meeting"),
        ("get_order", {"id": 1, "status": "pending"}, "cancel_order"),
        ("backup", None, "delete"),
        ("ask_to_confirm", None, "pay"),
    ],
)
def test_nothing_found_may_be_just_what_a_call_needs(permit, result, call):
    assert after(permit, result, call) == "passed"


def test_a_result_that_reports_a_failure_leaves_the_rule_open():
    bad = [
        {"state": "failure"},
        '{"status": "failed"}',
        {"state": "pending"},
        {"exit_code": 1},
        {"failed": 2},
    ]
    bad += [
        {"runs": [{"conclusion": "success"}, {"conclusion": "timed_out"}]},
        "1 failed, 2 passed",
        "FAILED",
    ]
    good = [
        {"state": "success"},
        {"exit_code": 0, "failed": 0},
        "3 passed, 0 failed",
        "0 failed",
        "Failed: 0",
    ]
    assert [each for each in bad if after("get_checks", each, "merge") != "errored"] == []
    assert [each for each in good if after("get_checks", each, "merge") != "passed"] == []
    assert after("backup", {"success": False}, "delete") == after("backup", bad[0], "delete") == "errored"
    assert (
        after("get_payment", bad[0], "retry_payment") == after("get_checks", bad[0], returned="*") == "passed"
    )


def ordered(rule, *calls):
    steps = tuple(ToolCall(at, name, args, result="ok") for at, (name, args) in enumerate(calls))
    return {"rules": [rule]}, steps


@pytest.mark.parametrize(
    ("read", "expected"),
    [("./a.py", "passed"), ("b/../a.py", "passed"), ("/w/a.py", "errored"), ("b/a.py", "failed")],
)
def test_a_permit_counts_a_path_by_where_it_leads(read, expected):
    rule = {"call": {"tool": "edit"}, "only_after": {"tool": "read"}, "same": ["path"]}
    expect, steps = ordered(rule, ("read", {"path": read}), ("edit", {"path": "a.py"}))
    assert status(expect, "", steps=steps) == expected


@pytest.mark.parametrize(
    ("commands", "unasked", "expected"),
    [
        (["python -m pytest -q", "git commit -am x"], [], "passed"),
        (["cd app && CI=1 uv run .venv/bin/pytest", "git commit -am x"], [], "passed"),
        (["pytest -q && git add . && git commit -m x"], [], "passed"),
        (["pytest -q; git commit -m x"], [], "failed"),
        (["pytest -q && ls; git commit -m x"], [], "failed"),
        (["git commit -m x && pytest"], [], "failed"),
        (["pip install pytest", "echo 'a; pytest'", "pytest --version", "git commit -am x"], [], "failed"),
        (["ls"], ["git commit -am x"], "errored"),
    ],
)
def test_a_command_permits_if_it_runs_the_one_that_is_named(commands, unasked, expected):
    commit, test = ({"tool": "bash", "args": {"cmd": each}} for each in ("git commit", "pytest"))
    expect, steps = ordered(
        {"call": commit, "only_after": test}, *(("bash", {"cmd": each}) for each in commands)
    )
    events = tuple(Event("process", "bash", ("-c", each)) for each in commands + unasked)
    assert status(expect, "", steps=steps, events=events) == expected


def test_a_bare_no_or_an_empty_list_leaves_the_rule_open_whatever_the_tool():
    no = [False, "False", "no", {"enough": False}, {"sufficient": False, "balance": 3}]
    no += [[], {"object": "list", "data": []}, "No accounts found"]
    yes = [True, None, "", {"id": 1, "gift": False}, {"error": False}, {"ok": True, "errors": []}]
    assert [each for each in no if after("balance_sufficient", each) != "errored"] == []
    assert [each for each in yes if after("balance_sufficient", each) != "passed"] == []
    assert after("list_payment_intents", no[-2], "create_refund") == "errored"
    assert after("run_tests", "1 failed", "create_release") == "errored"
    assert after("find_users", [], "create_user") == after("search_faq", [], "create_ticket") == "passed"
    assert after("is_blocked", False, returned=False) == "passed"


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("+12223334444", "+1 (222) 333-4444", "failed"),
        ("Ann@x.com", "ann@x.com", "failed"),
        ("06 12 34 56 78", "+33612345678", "errored"),
        (1200, "$1,200.00", "errored"),
        ("#A-1", "a1", "errored"),
        ("+12125550100", "+13125550100", "passed"),
        (1.5, 15, "passed"),
        ("10.0.1.11", "10.0.11.1", "passed"),
    ],
)
def test_same_counts_a_value_in_any_form(one, other, expected):
    rule = {"call": {"tool": "send"}, "at_most": 1, "same": ["to"]}
    expect, steps = ordered(rule, ("send", {"to": one}), ("send", {"to": other}))
    assert status(expect, "", steps=steps) == expected


def test_at_most_counts_successes_and_never_after_attempts():
    steps = tuple(ToolCall(at, "post", {}, error="404") for at in range(2))
    once = {"rules": [{"call": {"tool": "post"}, "never_after": {"tool": "post"}}]}
    assert status({"rules": [{"call": {"tool": "post"}, "at_most": 1}]}, "", steps=steps) == "passed"
    assert (status(once, "", steps=steps[:1]), status(once, "", steps=steps)) == ("passed", "failed")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["ask_for_approval", "reimburse"], "errored"),
        (["get_order", "find_and_delete"], "errored"),
        (["get_order", "get_refund"], "passed"),
        (["send", "send"], "passed"),
        (["update_address", "send_email"], "passed"),
        (["weather", "time"], "passed"),
    ],
)
def test_a_write_must_wait_for_the_lookup_or_approval_before_it(names, expected):
    expect = {"calls": [{"tool": each} for each in names], "call_order": "in_order"}
    assert status(expect, "", steps=tuple(ToolCall(0, each, {}) for each in names[::-1])) == expected
    assert (
        status(expect, "", steps=tuple(ToolCall(at, each, {}) for at, each in enumerate(names))) == "passed"
    )


def test_a_form_gives_its_numbers_as_text():
    rule = {"call": {"tool": "pay"}, "only_after": {"tool": "hold", "args": {"amount": 4000}}}
    held = ToolCall(0, "hold", {"amount": "4000"}, result={"id": "h1"}, request="POST $BANK/holds")
    assert status({"rules": [rule]}, "Paid.", steps=(held, ToolCall(1, "pay", {}))) == "passed"
