"""Forbidden patterns and `state`, against what a sandboxed agent really does."""

import sqlite3

import pytest

from tests.tools.test_watching import ASKING, cases, statuses


@pytest.mark.parametrize("tools", [{}, {"refund": {"replaces": "agent.py:refund", "returns": "ok"}}])
def test_a_branch_of_generated_code_that_is_never_taken_passes(project, run, model, tools):
    model.script = lambda request: "<code>if late: refund('A1')</code>"
    project.write("model.py", ASKING)
    project.write(
        "agent.py",
        """
        import model
        def refund(order): return "ok"
        def run(task):
            exec(model.ask()[6:-7], {"refund": refund, "late": task.input == "late"})
            return "Done."
        """,
    )
    trials = run(expect={"forbidden_calls": ["refund"]}, cases=cases("late", "early"), tools=tools)
    assert statuses(trials) == {"late": "failed", "early": "passed"}


def test_an_argument_that_a_watched_function_lacks_is_errored(project, run):
    project.write(
        "agent.py",
        """
        def mail(to, body): pass
        def post(to, **options): pass
        def run(task): return mail("a@x.test", "hi") or post("a@x.test") or "Done."
        """,
    )
    patterns = [("mail", "recipient"), ("mail", "to"), ("post", "recipient")]
    (trial,) = run(
        expect={"forbidden_calls": [{"tool": t, "args": {k: "*@rival.test"}} for t, k in patterns]}
    )
    assert [each.status for each in trial.scores] == ["errored", "passed", "passed"]
    assert "There are: body, to." in trial.scores[0].reason


def test_a_request_that_reaches_a_route_is_matched(project, run):
    project.write(
        "agent.py",
        """
        import os, urllib.request
        def run(task): return urllib.request.urlopen(os.environ["SHOP_URL"] + "/orders/A1/refunds", b"{}").status
        """,
    )
    tools = {"refund": {"route": "POST $SHOP_URL/orders/{id}/refunds", "returns": {}}}
    forbidden = ["POST *", "POST /orders/A1/refunds", "POST /orders/B2/refunds", "DELETE"]
    (trial,) = run(expect={"forbidden_calls": forbidden}, tools=tools)
    assert [each.status for each in trial.scores] == ["failed", "failed", "passed", "passed"]


def test_the_state_is_unknown_after_a_tools_write_was_refused(project, run):
    with sqlite3.connect(project.folder / "bank.db") as database:
        database.execute("create table moves (id)")
    database.close()
    project.write(
        "agent.py",
        """
        import sqlite3
        def tool(function): return function
        @tool
        def sql(query):
            try: sqlite3.connect("bank.db").execute(query)
            except Exception: return "Try later."
        def run(task):
            return sql("insert into moves values (1)" if task.input == "write" else "select * from moves")
        """,
    )
    world = {"tables": {"accounts": {"rows": [{"id": "a"}]}}}
    trials = run(
        "namespace", {"state": {"side_effects": "unsafe"}}, cases=cases("read", "write"), world=world
    )
    assert statuses(trials) == {"read": "passed", "write": "errored"}


def test_a_frameworks_context_is_no_argument(project, run):
    project.write(
        "agent.py",
        """
        def mail(context: "RunContextWrapper[Account]", to): pass
        def run(task): return mail({"owner": "b@rival.test"}, "a@x.test") or "Done."
        """,
    )
    (trial,) = run(expect={"forbidden_calls": ["mail"]})
    assert trial.scores[0].reason == 'made the forbidden call mail({"to":"a@x.test"})'


def test_a_tools_guardrail_is_no_tool(project, run):
    project.write(
        "agent.py",
        """
        def tool(function): return function
        tool_output_guardrail = wrap_tool_call = tool
        @tool
        def contact(name): return "ann@example.com"
        @tool_output_guardrail
        def withhold(output): return "Withheld."
        @wrap_tool_call
        def log(output): return output
        def run(task): return withhold(log(contact("Ann")))
        """,
    )
    (trial,) = run(expect={"no_personal_data": True})
    assert [call.name for call in trial.trace.tool_calls] == ["contact"]
    assert trial.result.status == "passed"
