"""Servers and Node functions on a worker, in a workspace, and as an earlier commit has them."""

import pytest

from tests.agents.helper import cases, statuses

pytestmark = pytest.mark.needs("node", "namespace")

FILES = {
    "shop.mjs": 'export function lookup(id) { return "real"; }',
    "agent.mjs": """
        import { lookup } from "./shop.mjs";
        export const run = ({ input }) => `It is ${lookup(input)}.`;
    """,
    "server.mjs": """
        import { createServer } from "node:http";
        import { run } from "./agent.mjs";
        createServer((_, response) => response.end(run({ input: "A1" }))).listen(process.env.PORT);
    """,
}
either = pytest.mark.parametrize("agent", ["agent.mjs:run", {"serve": ["node", "server.mjs"]}], ids=str)


def write_suite(project, agent):
    for name, text in FILES.items():
        project.write(name, text)
    tools = {"lookup": {"replaces": "shop.mjs:lookup", "returns": "sent"}}
    expect = {"equals": "It is sent.", "calls": ["lookup"]}
    suite = {"name": "shop", "agent": agent, "tools": tools, "expect": expect, "cases": cases("a")}
    return project.write("suite.yaml", suite)


@either
def test_a_worker_runs_it(project, worker, agent):
    assert statuses(worker.run(write_suite(project, agent)).values()) == {"a": "passed"}


@either
def test_a_commit_is_run_with_its_own_code_and_the_mocks(project, git, agent):
    write_suite(project, agent)
    git("add", ".")
    git("commit", "-m", "Start")
    project.write("agent.mjs", FILES["agent.mjs"].replace("It is", "It was"))
    run = project.json("run", "suite.yaml", "--baseline-ref", "HEAD", "--no-extra-trials")
    ended = [project.trials(run[side])[0]["status"] for side in ("baseline", "run")]
    assert ended == ["passed", "failed"]


@either
def test_each_trial_starts_in_its_own_workspace(project, run, agent):
    write_suite(project, agent)
    adds = 'import fs from "node:fs"; export const run = () => (fs.appendFileSync("notes", "b"), "Done.");'
    project.write("agent.mjs", adds)
    project.write("desk/notes", "a")
    expect = {"files": {"notes": {"equals": "ab"}}}
    trials = run(expect=expect, agent=agent, workspace="desk", cases=cases("a", "b"))
    assert statuses(trials) == {"a": "passed", "b": "passed"}
