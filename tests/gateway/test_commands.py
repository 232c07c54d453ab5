"""The relay as a user meets it: a sandboxed agent under the real command."""

import pytest

from tests.gateway.provider import KEY, error

AGENT = """
import json, os
from urllib.request import urlopen

def run(task):
    body = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": task.input}]})
    reply = json.load(urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode()))
    return f"{reply['choices'][0]['message']['content']} {os.environ['OPENAI_API_KEY']}"
"""


@pytest.fixture(autouse=True)
def suite(project):
    project.write("agent.py", AGENT)
    cases = [{"id": name, "input": name} for name in "abc"]
    expect = {"contains": ["Hello", "placeholder"]}
    project.write(
        "suite.yaml", {"name": "s", "agent": "agent.py:run", "timeout": 3, "expect": expect, "cases": cases}
    )


def test_a_spent_quota_stops_the_run_and_resuming_finishes_it(project, provider):
    provider.script = ["Hello.", error(429, "insufficient_quota", f"No credit on {KEY}.")]
    stopped = project.seatrial(
        "run", "suite.yaml", "--name", "x", "--concurrency", 1, env=provider.environ, exit_code=4
    )
    assert "No credit on [redacted]" in stopped.stderr
    provider.script = ["Hello."]
    run = project.json("run", "suite.yaml", "--resume", "x", env=provider.environ, exit_code=0)
    assert (run["trials"]["passed"], run["tokens"]["input"], len(provider.requests)) == (3, 300, 4)


def test_waiting_for_the_provider_does_not_use_up_the_timeout(project, provider):
    provider.script = [error(429, "requests", headers={"retry-after": "3.2"}), "Hello."]
    assert project.json("run", "suite.yaml", env=provider.environ, exit_code=0)["trials"]["passed"] == 3


def test_a_replay_needs_no_key_and_reports_a_changed_prompt(project, provider):
    live = project.json("run", "suite.yaml", "--record", "tapes", env=provider.environ, exit_code=0)
    again = project.json("run", "suite.yaml", "--replay", "tapes", exit_code=0)
    assert all(again[key] == live[key] for key in ("trials", "tokens", "cost_usd"))
    project.write("agent.py", AGENT.replace("task.input", "task.input + '!'"))
    changed = project.json("run", "suite.yaml", "--replay", "tapes")
    assert (changed["trials"]["errored"], changed["verdict"]) == (3, "review")
    for trial in project.trials(changed["run"]):
        assert "was '{case}' and is now '{case}!'".format(**trial) in trial["reason"]
