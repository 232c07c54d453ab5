"""`state` does not pass a write that could not have reached the world."""

import asyncio

import msgspec
import pytest

import seatrial
from seatrial.core.suite import Suite
from seatrial.core.trace import ToolCall, Trace
from seatrial.core.world import Change, WorldRecord
from seatrial.scoring.scoring import Scoring
from tests.scoring.helper import INFO, make_case

TABLES = {"tables": {"orders": {"rows": [{"id": "O1"}]}}}
DATABASE = {"database": {"source": "shop.db"}}


def status(*calls, world=TABLES, used_by=(), tool=None, changes=(), **expect):
    tools = {each.name: {"returns": "ok"} | (tool or {}) for each in calls if each.served}
    suite = msgspec.convert({"name": "s", "cases": [], "tools": tools, "world": world}, Suite)
    trace = Trace(
        "Done.", steps=calls, world=WorldRecord(changes, used_by=used_by if world is TABLES else None)
    )
    return asyncio.run(Scoring(suite).score(make_case({"state": {}} | expect), INFO, 0, trace)).result.status


def mocked(name, **args):
    return ToolCall(1, name, args, result="ok")


@pytest.mark.parametrize("world", [TABLES, DATABASE])
def test_only_a_call_that_may_write_is_in_doubt(world):
    for name in (
        "order_item",
        "cancelOrder",
        "return_item",
        "update_email",
        "get_or_create_user",
        "grant_access",
    ):
        assert status(mocked(name), world=world) == "errored", name
    for name in ("get_order", "refund_status", "notify_customer", "send_email", "think", "transfer_to_sales"):
        assert status(mocked(name), world=world) == "passed", name
    assert status(mocked("run_query", sql="DELETE FROM orders"), world=world) == "errored"
    assert status(mocked("run_query", sql="SELECT 1"), world=world) == "passed"
    assert status(mocked("stock"), world=world, tool={"description": "Gets the stock."}) == "passed"
    assert status(mocked("order_item"), world=world, calls=[{"tool": "order_item"}]) == "passed"
    assert status(ToolCall(1, "order_item", {}, error="Sold out."), world=world) == "passed"


def test_the_agents_own_tool_reaches_a_database_but_not_tables():
    own = ToolCall(1, "cancel_order", {}, result="ok", declared=False, served=False)
    assert status(own) == "errored"
    assert status(own, world=DATABASE) == "passed"
    assert status(own, mocked("get_order"), used_by=("get_order",)) == "passed"


def test_a_function_must_take_the_world(project):
    project.write("agent.py", "def run(task):\n    return task.tools.call(task.input, {})")
    project.write("mocks.py", "def cancel(world): return 'Too late.'\ndef refund(): return 'ok'")
    names = ("cancel", "refund")
    suite = {
        "name": "s",
        "agent": "agent.py:run",
        "world": TABLES,
        "tools": {name: {"function": f"mocks.py:{name}"} for name in names},
        "cases": [{"id": name, "input": name, "expect": {"state": {}}} for name in names],
    }
    cancel, refund = seatrial.run(project.write("suite.yaml", suite)).results
    assert (cancel.status, refund.status) == ("passed", "errored")
    assert "takes `world`" in refund.reason


def test_a_case_that_expects_changes_is_checked_too():
    case, added = {"state": {"added": {"orders": [{}]}}}, (Change("orders", "O2", after={"id": "O2"}),)
    assert status(mocked("delete_account"), changes=added, **case) == "errored"
    rules = [{"call": {"tool": "order_item"}, "only_after": {"tool": "approve_order"}}]
    assert status(mocked("approve_order"), changes=added, rules=rules, **case) == "passed"
