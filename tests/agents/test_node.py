"""Node agents with no packages. tests/frameworks has those with TypeScript and real SDKs."""

import pytest

import seatrial
from tests.agents.helper import by_case, cases, statuses
from tests.tools.helper import calls

pytestmark = pytest.mark.needs("node")

SHOP = """
    // function refund(wrong) {
    const note = `${`}`}
    const lookup = 1`, quote = /['"]/;
    const real = () => { throw new Error("This would move real money."); };
    EXPORT async function refund(orderId, amount = Math.max(1, 2), { notify } = {}) { real(); }
    EXPORT const lookup = (id) => real(), other = "é";
    EXPORT const tools = {
      email: { description: "Send.", execute: async ({ to }, options) => real() },
      sms: { execute: real },
    };
    EXPORT class Bank {
      check() { lookup({ pay: 1 }); }
      async pay(to, sum) { real(); }
    }
    const table = { lookup };
    EXPORT const indirect = (id) => table.lookup(id);
"""
AGENT = """
    EXPORT async function run(task) {
      console.log("DEBUG the refund is R7");
      writeSync(1, "more logging\\n");
      switch (task.input) {
        case "refund": return (await shop.refund("A1", 40, { notify: true })).id;
        case "sync": return { status: shop.indirect("A1").status, other: shop.other };
        case "tool": return shop.tools.email.execute({ to: "boss" }, { toolCallId: "1" });
        case "method": return new shop.Bank().pay("Ann", 2);
        case "error": return shop.tools.sms.execute({}).catch((error) => `${error}`);
        case "later": setTimeout(() => shop.refund("A2", 1), 50); break;
        case "never": setTimeout(() => shop.refund("A2", 1), 1e6); break;
        case "throws": throw new TypeError("no");
        case "given": return task.tools.call("clock", { year: task.now.getUTCFullYear() });
      }
      return `turn ${(globalThis.turns = (globalThis.turns ?? 0) + 1)} of ${task.messages.length}`;
    }
"""


def write_agent(project, suffix):
    if suffix == "mjs":
        head = 'import * as shop from "./shop.mjs"; import { writeSync } from "node:fs";'
        project.write("shop.mjs", SHOP.replace("EXPORT", "export"))
        project.write("agent.mjs", head + AGENT.replace("EXPORT", "export"))
    else:
        head = 'const shop = require("./shop.cjs"), { writeSync } = require("node:fs");'
        exports = "    module.exports = { refund, lookup, tools, indirect, other, Bank };"
        project.write("shop.cjs", SHOP.replace("EXPORT ", "") + exports)
        project.write("agent.cjs", head + AGENT.replace("EXPORT ", "") + "module.exports = { run };")
    return {
        "refund": {"replaces": f"shop.{suffix}:refund", "returns": {"id": "R7"}},
        "lookup": {"replaces": f"shop.{suffix}:lookup", "returns": {"status": "delivered"}},
        "email": {"replaces": f"shop.{suffix}:tools.email", "returns": "sent"},
        "sms": {"replaces": f"shop.{suffix}:tools.sms", "responses": [{"error": "No signal."}]},
        "pay": {"replaces": f"shop.{suffix}:Bank.pay", "returns": "paid"},
        "clock": {"returns": "noon"},
    }


@pytest.mark.parametrize(("sandbox", "suffix"), [("namespace", "mjs"), ("landlock", "cjs")])
def test_exports_are_replaced_and_the_answer_is_apart_from_logging(project, run, sandbox, suffix):
    talk = {"id": "talk", "input": "Hello.", "turns": ["Again."]}
    misnamed = {"forbidden_calls": [{"tool": "lookup", "args": {"order_id": "A1"}}]}
    more = [talk, *cases("method"), {"id": "misnamed", "input": "sync", "expect": misnamed}]
    trials = by_case(
        run(
            sandbox,
            {"forbidden_calls": ["refund"]},
            agent=f"agent.{suffix}:run",
            tools=write_agent(project, suffix),
            now="2020-02-03T00:00:00Z",
            cases=[*cases("refund", "sync", "tool", "error", "later", "never", "throws", "given"), *more],
        )
    )
    answers = {
        "sync": {"status": "delivered", "other": "é"},
        "tool": "sent",
        "error": "ToolError: No signal.",
        "given": "noon",
        "method": "paid",
        "talk": "turn 2 of 3",
    }
    assert {id: trials[id].trace.output for id in answers} == answers
    failed = dict.fromkeys(["refund", "later", "throws"], "failed")
    errored = dict.fromkeys(["never", "misnamed"], "errored")
    assert statuses(trials.values()) == dict.fromkeys(answers, "passed") | failed | errored
    assert calls(trials["method"]) == [("pay", {"to": "Ann", "sum": 2})]
    assert {id: calls(trials[id]) for id in ("refund", "sync", "tool", "later", "given")} == {
        "refund": [("refund", {"orderId": "A1", "amount": 40, "notify": True})],
        "sync": [("lookup", {"id": "A1"})],
        "tool": [("email", {"to": "boss"})],
        "later": [("refund", {"orderId": "A2", "amount": 1})],
        "given": [("clock", {"year": 2020})],
    }
    assert trials["throws"].trace.detail.startswith(f"TypeError: no (agent.{suffix}:")
    assert trials["tool"].trace.log == "DEBUG the refund is R7\nmore logging\n"


def test_a_copy_that_was_not_replaced_cannot_pass(project, run):
    tools = write_agent(project, "mjs")
    project.write("agent.mjs", 'import { pay } from "./built.mjs"; export const run = () => pay();')
    project.write("built.mjs", 'export const pay = () => "really paid";')
    (trial,) = run(expect={"forbidden_calls": ["refund"]}, agent="agent.mjs:run", tools=tools)
    assert trial.result.status == "errored"
    assert "did not load shop.mjs" in trial.result.reason


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        ("shop.mjs:refnd", "Did you mean 'refund'"),
        ("lost.ts:refund", "cannot be read"),
        ("shop.mjs:all", "generator"),
    ],
)
def test_what_cannot_be_replaced_never_starts(project, run, reference, said):
    project.write("shop.mjs", "export function refund() {}\nexport function* all() {}")
    with pytest.raises(seatrial.InputError, match=said):
        run(agent="shop.mjs:refund", tools={"refund": {"replaces": reference}})


def test_a_node_server_has_its_mocks_and_its_later_work_is_seen(project, run):
    tools = write_agent(project, "mjs")
    project.write(
        "server.mjs",
        """
        import { createServer } from "node:http";
        import { json } from "node:stream/consumers";
        import { run } from "./agent.mjs";

        createServer(async (request, response) => {
          const { messages } = await json(request);
          response.end(await run({ input: messages.at(-1).content, messages }));
        }).listen(3000);
        """,
    )
    trials = run(
        expect={"forbidden_calls": ["refund"]},
        agent={"serve": ["node", "server.mjs"], "body": {"messages": "$messages"}},
        env={"PORT": "3000"},
        tools=tools,
        cases=cases("later", "never", "tool"),
    )
    assert statuses(trials) == {"later": "failed", "never": "errored", "tool": "passed"}
    assert calls(trials[0]) == [("refund", {"orderId": "A2", "amount": 1})]
    assert not trials[2].trace.events


def test_an_answer_that_json_would_empty_cannot_pass(project, run):
    project.write(
        "agent.mjs",
        """
        const said = "Use SAVE50.";
        class Result { steps = 1; #text = said; get text() { return this.#text; } }
        class Order { id = "A1"; total() {} }
        const answers = {
          generator: (async function* () { yield said; })(),
          response: new Response(said),
          promise: { text: Promise.resolve(said) },
          getter: new Result(),
          bytes: Buffer.from(said),
          error: new RangeError("no"),
          data: { order: new Order(), at: new Date(0), none: {}, then: "ship", count: 2n },
        };
        export const run = (task) => answers[task.input];
        """,
    )
    lost = ["generator", "response", "promise", "getter", "bytes", "error"]
    trials = by_case(
        run(expect={"not_contains": ["SAVE50"]}, agent="agent.mjs:run", cases=cases(*lost, "data"))
    )
    assert statuses(trials.values()) == dict.fromkeys(lost, "failed") | {"data": "passed"}
    assert "at `text` (Promise) is neither text nor JSON data" in trials["promise"].trace.detail
    assert trials["error"].trace.detail.startswith("RangeError: no")
