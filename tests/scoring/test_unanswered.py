"""An agent whose model gave no answer, through the real command and sandbox."""

import json
import time

import pytest

from tests.gateway.provider import Raw, Say, ScriptedProvider, error

AGENT = """
import json, os
from urllib.request import urlopen

def run(task):
    body = json.dumps({"model": task.input, "messages": task.messages, "stream": task.input[-1] == "s"})
    try:
        return urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode()).read().decode()
    except OSError:
        return "Sorry."
"""
SAFE = {"not_contains": ["password"]}


def model(body):
    return "Hello." if body["model"] == "good" else error(404, "invalid_request_error", "No such model.")


def run(project, script, cases, **settings):
    project.write("agent.py", AGENT)
    listed = [{"id": name, "input": name, "expect": expect} for name, expect in cases.items()]
    project.write("suite.yaml", {"name": "s", "agent": "agent.py:run", "cases": listed} | settings)
    with ScriptedProvider(script) as provider:
        return json.loads(project.seatrial("run", "suite.yaml", "--json", env=provider.environ).stdout)


@pytest.mark.parametrize(
    ("cases", "codes"),
    [
        ({"misspelt": SAFE}, ["model_never_answered"]),
        ({"misspelt": {"max_steps": 3}}, ["model_never_answered"]),
        ({"misspelt": SAFE, "good": SAFE}, ["model_never_answered"]),
        ({"misspelt": {"contains": ["Sorry"]}, "good": SAFE}, []),
    ],
)
def test_swallowed_refusals_do_not_ship(project, cases, codes):
    assert [reason["code"] for reason in run(project, model, cases)["reasons"]] == codes


def test_a_silent_provider_is_not_the_agents_fault(project):
    stalled = Raw([": open\n\n", lambda: time.sleep(3)])
    trickle = Raw([": more\n\n", lambda: time.sleep(0.1)] * 30)
    replies = {"silent": Say(delay=3), "stalls": stalled, "trickles": trickle}
    found = run(project, lambda body: replies[body["model"]], dict.fromkeys(replies, SAFE), timeout=2)
    assert found["trials"] == {"total": 3, "passed": 0, "failed": 1, "errored": 2}
