import json
import shutil

import pytest

from seatrial.core.agent import Agent
from seatrial.core.errors import InputError
from seatrial.core.ports import ToolSchema
from tests.sandbox.helper import FORKING, started


@pytest.mark.parametrize("kind", FORKING)
@pytest.mark.needs("node")
async def test_a_node_agent_calls_a_tool(project, kind):
    project.write(
        "agent.mjs",
        """
        import { json } from "node:stream/consumers";
        const task = await json(process.stdin);
        const url = `${process.env.SEATRIAL_GATEWAY}/tools/${task.tools[0].function.name}`;
        const reply = await fetch(url, { method: "POST", body: JSON.stringify(task.messages) });
        console.error("called");
        console.log(JSON.stringify((await reply.json()).result));
        """,
    )
    async with started(project.folder, Agent(command=("node", "agent.mjs")), kind=kind) as box:
        outcome = await box.run("hi", tools=[ToolSchema("echo", "", {})])
    assert (json.loads(outcome.output), outcome.log) == ([{"role": "user", "content": "hi"}], "called\n")


async def test_a_scripts_interpreter_is_shown_wherever_it_lies(project, monkeypatch):
    project.write("tools/lib/greeting", "hello")
    (project.folder / "tools/bin").mkdir()
    shutil.copy("/bin/sh", project.folder / "tools/bin/own-shell")
    monkeypatch.setenv("PATH", f"{project.folder}/tools/bin:/usr/bin:/bin")
    script = project.write("app/agent", "#!/usr/bin/env own-shell\ncat ../tools/lib/greeting > /dev/stdout")
    script.chmod(0o755)
    async with started(script.parent, Agent(command=("./agent",))) as box:
        assert await box.answer("never read " * 50_000) == "hello"


async def test_an_exit_code_fails_the_trial_whatever_was_printed(tmp_path):
    async with started(tmp_path, Agent(command=("sh", "-c", "echo yes; echo broken >&2; exit 3"))) as box:
        outcome = await box.run()
    assert (outcome.ending, outcome.output) == ("crashed", None)
    assert outcome.detail == "The agent exited with code 3. It last printed: broken"


async def test_a_missing_program_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="'no-such-program' is not an executable file on the PATH"):
        async with started(tmp_path, Agent(command=("no-such-program",))):
            pass
