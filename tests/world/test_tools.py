import asyncio
import socket

import pytest

from seatrial.core.errors import InputError, PlatformError
from tests.world.helper import view_of

ORDER = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
FUNCTIONS = '''
    from __future__ import annotations
    import datetime, sys, threading
    from seatrial.core.tool_error import ToolError

    everyone = threading.Barrier(40, timeout=60)

    def weekday(day: datetime.date, offset: int = 0):
        """Name the day."""
        return (day + datetime.timedelta(offset)).strftime("%A")
    async def refuse(): raise ToolError("No such order.")
    def meet(): return everyone.wait()
    def spoil(items): items.clear()
    def broken(): return {}["x"]
    def leave(): sys.exit(0)
    def exhausted(): next(iter([]))
    def not_json(): return object()
    not_a_function = 3
'''


@pytest.fixture
def function(project):
    project.write("tools.py", FUNCTIONS)
    return lambda name, **more: view_of(project.folder, tools={"t": {"function": f"tools.py:{name}", **more}})


async def test_the_first_matching_response_wins_and_returns_is_the_rest(tmp_path):
    responses = [{"args": {"id": "A"}, "returns": 1}, {"args": {"id": "*"}, "error": "Gone."}]
    view = view_of(tmp_path, tools={"t": {"responses": responses, "returns": 2}})
    replies = [await view.call("t", args) for args in ({"id": "A"}, {"id": "B"}, {})]
    assert [(reply.result, reply.error) for reply in replies] == [(1, None), (None, "Gone."), (2, None)]


async def test_no_matching_response_is_an_error_and_not_a_null(tmp_path):
    view = view_of(tmp_path, tools={"t": {"responses": [{"args": {"id": "A"}, "returns": 1}]}})
    assert "Nothing was found" in (await view.call("t", {"id": "B"})).error


async def test_a_case_replaces_and_adds_tools(tmp_path):
    own = {"tools": {"a": {"returns": "case"}, "c": {}}}
    view = view_of(tmp_path, own, tools={"a": {"returns": "suite"}, "b": {}})
    assert [schema.name for schema in view.schemas] == ["a", "b", "c"]
    assert (await view.call("a", {})).result == "case"


@pytest.mark.parametrize("args", [{}, {"id": 7}, "id=7", None])
async def test_arguments_that_break_the_schema_are_rejected(tmp_path, args):
    reply = await view_of(tmp_path, tools={"t": {"parameters": ORDER, "returns": 1}}).call("t", args)
    assert reply.rejected and reply.result is None and reply.error.startswith("Invalid arguments")


async def test_an_undeclared_tool_is_an_error_with_the_nearest_name(tmp_path):
    reply = await view_of(tmp_path, tools={"lookup": {}}).call("look_up", {})
    assert not reply.declared and "'lookup'" in reply.error


def test_a_bad_schema_in_a_case_is_found_at_load(tmp_path):
    with pytest.raises(InputError, match=r"Case 'one'.*'t'.*strng"):
        view_of(tmp_path, {"tools": {"t": {"parameters": {"type": "strng"}}}})


async def test_a_remote_reference_is_never_fetched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        schema = {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"}
        with pytest.raises((InputError, PlatformError), match=r"schema\.json"):
            await view_of(tmp_path, tools={"t": {"parameters": schema}}).call("t", {})
        with pytest.raises(BlockingIOError):
            listener.accept()


async def test_a_function_gives_its_own_schema_and_gets_typed_arguments(function):
    view = function("weekday")
    (schema,) = view.schemas
    assert (schema.description, schema.parameters["required"]) == ("Name the day.", ["day"])
    assert (await view.call("t", {"day": "2024-01-01", "offset": 1.0})).result == "Tuesday"


@pytest.mark.parametrize("parameters", [None, {"type": "object"}])
@pytest.mark.parametrize("args", [{}, {"day": "soon"}, {"day": "2024-01-01", "other": 1}])
async def test_arguments_that_a_function_cannot_take_are_the_agents_fault(function, parameters, args):
    assert (await function("weekday", parameters=parameters).call("t", args)).rejected


async def test_a_function_can_tell_the_agent_an_error(function):
    reply = await function("refuse").call("t", {})
    assert (reply.error, reply.rejected) == ("No such order.", False)


@pytest.mark.parametrize("name", ["broken", "leave", "exhausted", "not_json"])
async def test_a_broken_function_is_not_the_agents_fault(function, name):
    with pytest.raises(PlatformError, match=name):
        await function(name).call("t", {})


async def test_blocking_functions_do_not_wait_for_each_other(function):
    view = function("meet")
    replies = await asyncio.gather(*(view.call("t", {}) for _ in range(40)))
    assert sorted(reply.result for reply in replies) == list(range(40))


@pytest.mark.parametrize("in_a_turn", [False, True])
def test_an_argument_that_a_function_lacks_cannot_be_forbidden(project, in_a_turn):
    project.write("pay.py", "def pay(amount: int): ...")
    case = {"expect": {"forbidden_calls": [{"tool": "pay", "args": {"sum": 5}}]}}
    with pytest.raises(InputError, match="pay has no parameter 'sum'"):
        view_of(
            project.folder,
            {"turns": [case]} if in_a_turn else case,
            tools={"pay": {"function": "pay.py:pay"}},
        )


async def test_a_function_whose_own_work_is_cancelled_is_a_broken_mock_and_no_hang(project):
    project.write("gone.py", "import asyncio\ndef gone(): raise asyncio.CancelledError")
    view = view_of(project.folder, tools={"t": {"function": "gone.py:gone"}})
    with pytest.raises(PlatformError, match="CancelledError"):
        await asyncio.wait_for(view.call("t", {}), 10)


async def test_a_function_cannot_change_the_recorded_arguments(function):
    args = {"items": [1]}
    await function("spoil").call("t", args)
    assert args == {"items": [1]}


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("weekdy", None, "Did you mean 'weekday'"),
        ("not_a_function", None, "cannot be a tool"),
        ("weekday", ORDER, "declares 'id'"),
        ("weekday", {"properties": {"offset": {}}}, "needs 'day'"),
    ],
)
def test_a_function_that_cannot_work_is_found_at_load(function, name, parameters, message):
    with pytest.raises(InputError, match=message):
        function(name, parameters=parameters)
