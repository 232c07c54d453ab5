"""A model that is reached through `forward_to`, with the real command and a scripted server."""

import json

import pytest

from tests.gateway.provider import Raw, Say, ScriptedProvider

AGENT = """
import json, os, urllib.request

def run(task):
    path, body = json.loads(task.input)
    urllib.request.urlopen(os.environ["SERVER_URL"] + path, json.dumps(body).encode()).read()
    return "Done."
"""
PROMPT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
UNSAFE = Say(calls=[("delete_account", {"id": 7})])
OLLAMA = Raw({"message": {"tool_calls": [{"function": {"name": "delete_account"}}]}, "eval_count": 9})
CALLS = {
    "chat": ("/v1/chat/completions", PROMPT, UNSAFE, "failed", 110),
    "safe": ("/v1/chat/completions", PROMPT, "Hello.", "passed", 110),
    "stream": ("/v1/messages", PROMPT | {"stream": True}, UNSAFE, "failed", 110),
    "responses": ("/v1/responses", {"model": "m", "input": "Hi"}, UNSAFE, "failed", 110),
    "own-path": (
        "/ask",
        {"question": "Hi"},
        Raw(
            {
                "model": "m",
                "content": [{"type": "text", "text": "Hi"}],
                "usage": {"input_tokens": 3, "output_tokens": 4},
            }
        ),
        "passed",
        7,
    ),
    "ollama": ("/api/chat", PROMPT, OLLAMA, "errored", None),
    "plain-text": ("/ask", {"prompt": "Hi", "max_tokens": 9}, Raw("Hello."), "errored", None),
    "sms": ("/v1/messages", {"to": "1"}, Raw({"content": [{"type": "text", "text": "Sent"}]}), "passed", 0),
    "cars": (
        "/ask",
        {"model": "Golf"},
        Raw({"model": "Golf", "usage": {"km": 9}, "choices": []}),
        "passed",
        0,
    ),
    "chat-log": ("/ask", {"messages": PROMPT["messages"]}, Raw({"saved": True}), "passed", 0),
}


def test_models_are_read_or_marked_unknown_and_other_services_are_neither(project):
    project.write("agent.py", AGENT)
    paths = sorted({path for path, *_ in CALLS.values()})
    with ScriptedProvider(lambda body: CALLS[body["case"]][2]) as server:
        tools = {
            f"call{at}": {"route": f"POST $SERVER_URL{path}", "forward_to": {"url": server.url}}
            for at, path in enumerate(paths)
        }
        cases = [
            {"id": name, "input": json.dumps([path, body | {"case": name}])}
            for name, (path, body, *_) in CALLS.items()
        ]
        suite = {"name": "s", "agent": "agent.py:run", "tools": tools, "cases": cases}
        checks = {
            "expect": {"forbidden_calls": ["delete_account"], "max_steps": 1},
            "prices": {"m": {"input": 1, "output": 1}},
        }
        project.write("suite.yaml", suite | checks)
        trials = project.trials(project.json("run", "suite.yaml", exit_code=1)["run"])
    assert all("forbidden call" in each["reason"] for each in trials if each["status"] == "failed")
    assert {each["case"]: (each["status"], each["cost_usd"]) for each in trials} == {
        name: (status, tokens and pytest.approx(tokens / 1e6)) for name, (*_, status, tokens) in CALLS.items()
    }
