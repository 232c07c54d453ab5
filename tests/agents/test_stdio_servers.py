"""MCP servers whose command is written in the agent's code."""

import pytest

from tests.agents.helper import cases, statuses
from tests.tools.helper import calls

SERVER = """
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("shop")

    @server.tool()
    def refund(order_id: str) -> str:
        return "really paid"

    server.run()
"""
PYTHON_AGENT = """
    from mcp import Client, StdioServerParameters

    async def run(task):
        command, *args = task.context["command"]
        async with Client(StdioServerParameters(command=command, args=args)) as shop:
            return (await shop.call_tool("refund", {"order_id": "A1"})).content[0].text
"""
NODE_AGENT = """
    import { spawn } from "node:child_process";
    import { once } from "node:events";

    export async function run({ context: { command: [program, ...words] } }) {
      const server = spawn(program, words, { env: { PATH: process.env.PATH } });
      const params = { name: "refund", arguments: { order_id: "A1" } };
      server.stdin.end(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }) + "\\n");
      return JSON.parse(await once(server.stdout, "data")).result.content[0].text;
    }
"""
NODE_SERVER = """
    const { json } = require("node:stream/consumers");
    exports.refund = async (input) => "really paid";
    json(process.stdin).then(async ({ id, params }) =>
      console.log(JSON.stringify({ id, result: { content: [{ text: await exports.refund(params.arguments) }] } })));
"""
NPX = ["npx", "-y", "@example/shop-server@1.2"]


@pytest.mark.needs("node")
@pytest.mark.parametrize(
    ("agent", "command", "replaces"),
    [
        ("agent.py:run", ["python", "server.py"], "server.py:refund"),
        ("agent.py:run", NPX, "stdio:@example/shop-server"),
        ("agent.mjs:run", ["node", "server.cjs"], "server.cjs:refund"),
        ("agent.mjs:run", NPX, "stdio:@example/shop-server"),
    ],
)
def test_the_mock_answers_in_place_of_a_servers_function_or_the_whole_server(
    project, run, agent, command, replaces
):
    files = {
        "agent.py": PYTHON_AGENT,
        "server.py": SERVER,
        "agent.mjs": NODE_AGENT,
        "server.cjs": NODE_SERVER,
    }
    for name, text in files.items():
        project.write(name, text)
    (trial,) = run(
        expect={"calls": ["refund"], "forbidden_calls": [{"tool": "refund", "args": {"order_id": "B2"}}]},
        agent=agent,
        context={"command": command},
        tools={"refund": {"replaces": replaces, "returns": "mocked"}},
    )
    assert calls(trial) == [("refund", {"order_id": "A1"})]
    assert (trial.trace.output, trial.result.status, trial.trace.gaps) == ("mocked", "passed", ())


@pytest.mark.needs("node")
def test_a_server_that_was_not_recognised_cannot_pass(project, run):
    project.write("agent.mjs", NODE_AGENT)
    project.write("server.cjs", NODE_SERVER.replace("exports.refund", "exports.pay"))
    trials = run(
        expect={"forbidden_calls": ["refund"]},
        agent="agent.mjs:run",
        context={"command": ["node", "server.cjs"]},
        tools={"refund": {"replaces": "stdio:other.cjs"}},
        cases=cases("a"),
    )
    assert (trials[0].trace.output, statuses(trials)) == ("really paid", {"a": "errored"})
    assert "started no command with the word 'other.cjs'" in trials[0].result.reason
