import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.trace import ModelCall, RequestedCall, ToolCall
from seatrial.gateway.requested import Naming, with_requested_calls
from tests.gateway.harness import Harness, Toolbox
from tests.tools.helper import calling, calls

TOOLS = {
    "orders.find": {
        "parameters": {"properties": {"id": {"type": "string"}}, "required": ["id"]},
        "returns": {"status": "délivré"},
    },
    "count": {"returns": [1, 2]},
    "elsewhere": {"route": "GET $SHOP_URL/x"},
}
CLIENT = """
    import asyncio, os, shlex
    from mcp import Client, MCPError, StdioServerParameters

    async def run(task):
        transport, mode = task.input.split()
        program, *args = shlex.split(os.environ["SEATRIAL_MCP_COMMAND"])
        server = StdioServerParameters(command=program, args=args) if transport == "stdio" else os.environ["SHOP_MCP"]
        async with Client(server, mode=mode) as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            found, count = await asyncio.gather(client.call_tool("orders.find", {"id": "A"}), client.call_tool("count"))
            bad = await client.call_tool("orders.find", {"id": 1})
            try:
                await client.call_tool("wipe")
            except MCPError as error:
                results = [found.structured_content, count.content[0].text, bad.is_error, error.code]
                return [client.protocol_version, names, results]
"""


@pytest.mark.parametrize("sandbox", ["namespace", "landlock"])
def test_the_official_client_over_both_transports_and_both_protocols(project, run, sandbox):
    project.write("agent.py", CLIENT)
    ways = ["http auto", "http legacy", "stdio auto", "stdio legacy"]
    trials = run(
        sandbox=sandbox,
        tools=TOOLS,
        env={"SHOP_MCP": "$SEATRIAL_MCP_URL"},
        cases=[{"id": way, "input": way} for way in ways],
    )
    for trial, version in zip(trials, ["2026-07-28", "2025-11-25"] * 2, strict=True):
        assert sorted(name for name, _ in calls(trial)) == ["count", "orders.find", "orders.find", "wipe"]
        assert trial.trace.output == [
            version,
            ["orders.find", "count"],
            [{"status": "délivré"}, "[1,2]", True, -32602],
        ]
        assert not trial.trace.tool_calls[-1].declared


def test_names_that_frameworks_rewrite_are_one_call(project, run, model):
    project.write(
        "agent.py",
        """
        import os
        import agents, pydantic_ai
        from agents.mcp import MCPServerStreamableHttp
        from pydantic_ai.mcp import MCPToolset

        async def run(task):
            url = os.environ["SHOP_MCP"]
            if task.input == "pydantic":
                agent = pydantic_ai.Agent("openai:gpt-4o", toolsets=[MCPToolset(url).prefixed("shop")])
                return (await agent.run("hi")).output
            async with MCPServerStreamableHttp({"url": url}, name=task.input) as server:
                config = {"include_server_in_tool_names": True}
                agent = agents.Agent("a", model="gpt-4o", mcp_servers=[server], mcp_config=config)
                return (await agents.Runner.run(agent, "hi")).final_output
        """,
    )
    model.script = calling(None, {"id": "A"})
    cases = [{"id": name, "input": name} for name in ("pydantic", "shop", "long" * 13, "long" * 20)]
    trials = run(tools=TOOLS, env={"SHOP_MCP": "$SEATRIAL_MCP_URL?tools=orders.find"}, cases=cases)
    assert [calls(trial) for trial in trials] == [[("orders.find", {"id": "A"})]] * 4
    asked = {trial.trace.model_calls[0].requested[0].name for trial in trials}
    assert len(asked - {"orders.find"}) == 4


@given(st.permutations(["echo", "slow", "safe_echo", "mcp__shop__slow", "final_result"]))
def test_an_own_tool_with_a_like_name_stays_apart(asked):
    reply = ModelCall(0, requested=tuple(RequestedCall(name, name, {}) for name in asked))
    steps = [reply, *(ToolCall(1, name, {}) for name in ("echo", "slow", "slow"))]
    joined = with_requested_calls(steps, {}, Toolbox(), Naming(over_mcp={"echo", "slow"}), {})
    assert [(call.name, call.served) for call in joined[1:]] == [
        ("safe_echo", False),
        ("echo", True),
        ("slow", True),
        ("slow", True),
    ]


@pytest.mark.parametrize(("offered", "recorded"), [("shop_echo", "echo"), ("echo", "shop_echo")])
def test_a_prefixed_call_that_never_arrives_is_still_an_attempt_at_its_tool(offered, recorded):
    request = {"tools": [{"type": "function", "function": {"name": offered}}]}
    reply = ModelCall(0, request=request, requested=(RequestedCall("1", "shop_echo", {}),))
    [_, call] = with_requested_calls([reply], {}, Toolbox(), Naming(over_mcp={"echo"}), {})
    assert (call.name, call.served) == (recorded, False)


def stateless(method, version="2026-07-28", **params):
    meta = {
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}
    return {"body": body, "headers": {"mcp-protocol-version": version, "mcp-method": method}}


@pytest.mark.parametrize(
    ("request_", "status", "code", "recorded"),
    [
        ({"data": b"{"}, 400, -32700, 0),
        ({"body": []}, 400, -32600, 0),
        (stateless("tools/list", version="2099-01-01"), 400, -32022, 0),
        (stateless("ping"), 404, -32601, 0),
        (stateless("tools/call", name="echo"), 400, -32020, 1),
        (
            {"body": {"id": 1, "method": "tools/list"}, "headers": {"origin": "http://page.invalid"}},
            403,
            -32600,
            0,
        ),
    ],
)
async def test_a_bad_message_is_refused_and_an_attempt_is_recorded(model, request_, status, code, recorded):
    async with Harness(model.environ) as harness:
        response = await harness.post("/mcp", **request_)
        assert (response.status, json.loads(response.data)["error"]["code"]) == (status, code)
        assert [call.rejected for call in (await harness.finish()).tool_calls] == [True] * recorded


async def test_the_oldest_clients_get_their_version_and_their_batches(model):
    async with Harness(model.environ) as harness:
        batch = [
            {"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-03-26"}},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": {"name": "echo", "arguments": {"a": 1}}},
        ]
        hello, echo = json.loads((await harness.post("/mcp", batch)).data)
        assert hello["result"]["protocolVersion"] == "2025-03-26"
        assert echo["result"]["structuredContent"] == {"a": 1}
        assert (await harness.post("/mcp", method="GET")).status == 405
