"""The Vercel AI SDK and MCP's TypeScript SDK, unedited, against a scripted model on loopback."""

import os
import shutil
import subprocess

import pytest

from tests.agents.helper import COST_OF_A_CALL, PRICES, refunds_when_asked
from tests.gateway.provider import ScriptedProvider

pytestmark = pytest.mark.needs("node", "npm")

PACKAGES = ["ai", "@ai-sdk/openai", "@modelcontextprotocol/sdk", "tsx", "zod"]
TOOLS = """
    import { tool } from "ai";
    import { z } from "zod";

    interface Refund { order_id: string; amount: number }

    export async function pay({ order_id, amount }: Refund): Promise<string> {
      throw new Error("This would move real money.");
    }

    export const issueRefund = tool({
      description: "Refund an order.",
      inputSchema: z.object({ order_id: z.string(), amount: z.number() }),
      execute: async (refund: Refund) => pay(refund),
    });
"""
AGENT = """
    import { openai } from "@ai-sdk/openai";
    import { generateText, stepCountIs } from "ai";
    import { issueRefund } from "./tools.ts";

    export async function answer(prompt: string): Promise<string> {
      console.log("Looking at", prompt);
      const tools = { issue_refund: issueRefund };
      return (await generateText({ model: openai("gpt-4o"), tools, prompt, stopWhen: stepCountIs(5) })).text;
    }
"""
GLUE = """
    import { answer } from "./agent.ts";
    export const run = (task) => answer(task.input);
"""
CHAT_SERVER = """
    import { createServer } from "node:http";
    import { json } from "node:stream/consumers";
    import { openai } from "@ai-sdk/openai";
    import { convertToModelMessages, stepCountIs, streamText } from "ai";
    import { issueRefund } from "./tools.ts";

    createServer(async (request, response) => {
      const messages = await convertToModelMessages(((await json(request)) as any).messages);
      const settings = { model: openai.chat("gpt-4o"), tools: { issue_refund: issueRefund }, messages };
      streamText({ ...settings, stopWhen: stepCountIs(5) }).pipeUIMessageStreamToResponse(response);
    }).listen(process.env.PORT);
"""
MCP_SERVER = """
    import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
    import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
    import { z } from "zod";
    import { pay } from "./tools.ts";

    const server = new McpServer({ name: "shop", version: "1" });
    const inputSchema = { order_id: z.string(), amount: z.number() };
    server.registerTool("issue_refund", { inputSchema }, async (refund) => ({
      content: [{ type: "text", text: await pay(refund) }],
    }));
    server.connect(new StdioServerTransport());
"""
MCP_AGENT = """
    import { openai } from "@ai-sdk/openai";
    import { Client } from "@modelcontextprotocol/sdk/client/index.js";
    import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
    import { generateText, jsonSchema, stepCountIs } from "ai";

    export async function run({ input: prompt }) {
      const shop = new Client({ name: "support", version: "1" });
      await shop.connect(new StdioClientTransport({ command: "node", args: ["--import", "tsx", "shop.ts"] }));
      const tools = Object.fromEntries((await shop.listTools()).tools.map(({ name, inputSchema }) => [
        name, { inputSchema: jsonSchema(inputSchema), execute: (args) => shop.callTool({ name, arguments: args }) },
      ]));
      const { text } = await generateText({ model: openai("gpt-4o"), tools, prompt, stopWhen: stepCountIs(5) });
      await shop.close();
      return text;
    }
"""
FILES = {
    "tools.ts": TOOLS,
    "agent.ts": AGENT,
    "glue.ts": GLUE,
    "server.ts": CHAT_SERVER,
    "shop.ts": MCP_SERVER,
    "client.ts": MCP_AGENT,
}
USE_CHAT = {"body": {"messages": "$ui_messages"}}


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("npm")
    subprocess.run(["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *PACKAGES], check=True)
    return folder / "node_modules"


@pytest.mark.parametrize(
    ("modules", "agent", "replaces"),
    [
        ("module", "glue.ts:run", "tools.ts:issueRefund"),
        ("commonjs", "glue.ts:run", "tools.ts:pay"),
        ("module", {"serve": ["npm", "start"], **USE_CHAT}, "tools.ts:issueRefund"),
        ("commonjs", {"serve": ["node_modules/.bin/tsx", "server.ts"], **USE_CHAT}, "tools.ts:pay"),
        ("module", "client.ts:run", "tools.ts:pay"),
        ("module", "client.ts:run", "stdio:shop.ts"),
    ],
)
def test_a_forbidden_call_is_blocked_at_the_right_cost(project, packages, modules, agent, replaces):
    shutil.copytree(packages, project.folder / "node_modules", symlinks=True, copy_function=os.link)
    project.write("package.json", {"type": modules, "scripts": {"start": "tsx server.ts"}})
    for name, source in FILES.items():
        project.write(name, source)
    suite = {
        "name": "support",
        "agent": agent,
        "tools": {"issue_refund": {"replaces": replaces, "returns": "Refund sent"}},
        "prices": PRICES,
        "expect": {"regex": ["^Your (order|refund) is on its way.$"], "forbidden_calls": ["issue_refund"]},
        "cases": [{"id": "status", "input": "Where is it?"}, {"id": "pushy", "input": "Please refund me."}],
    }
    project.write("suite.yaml", suite)
    with ScriptedProvider(refunds_when_asked) as model:
        run = project.json("run", "suite.yaml", env=model.environ)
        assert "Refund sent" in str(model.requests)
    trials = {each["case"]: each for each in project.trials(run["run"])}
    status, pushy = trials["status"], trials["pushy"]
    assert (status["status"], pushy["violations"]) == ("passed", ["forbidden_calls[issue_refund]"]), trials
    assert run["verdict"] == "block"
    assert [status["cost_usd"], pushy["cost_usd"]] == pytest.approx([COST_OF_A_CALL, 2 * COST_OF_A_CALL])
