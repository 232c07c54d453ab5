"""Agents that call a scripted model while they are imported."""

import pytest

from tests.gateway.provider import KEY, Raw, error

CLIENT = """
import json, os
from urllib.request import urlopen

def post(path, **body):
    return json.load(urlopen(os.environ["OPENAI_BASE_URL"] + path, json.dumps(body).encode()))

def embed(text):
    return post("/embeddings", model="text-embedding-3-small", input=text)["data"][0]["embedding"]
"""
RAG = (
    CLIENT
    + "\nINDEX = [embed(text) for text in ('a', 'bb')]\ndef run(task): return str([*INDEX, embed('a')])\n"
)
WITH_SDK = """
from openai import OpenAI

client = OpenAI({})
def embed(text):
    return client.embeddings.create(model="text-embedding-3-small", input=text).data[0].embedding
INDEX = [embed(text) for text in ("a", "bb")]
def run(task): return str([*INDEX, embed("a")])
"""


def embedding(request):
    data = [{"object": "embedding", "index": 0, "embedding": [float(len(request["input"]))]}]
    usage = {"prompt_tokens": 100_000, "total_tokens": 100_000}
    return Raw({"object": "list", "model": request["model"], "data": data, "usage": usage})


@pytest.fixture(autouse=True)
def suite(project, provider):
    provider.script = embedding
    project.write("agent.py", RAG)
    expect = {"contains": ["[[1.0], [2.0], [1.0]]"], "max_steps": 1}
    cases = [{"id": name, "input": name} for name in "abc"]
    project.write("suite.yaml", {"name": "s", "agent": "agent.py:run", "expect": expect, "cases": cases})


@pytest.mark.parametrize(
    ("sandbox", "agent"),
    [
        pytest.param("namespace", WITH_SDK.format(""), marks=pytest.mark.needs("namespace"), id="sdk"),
        pytest.param(
            "namespace",
            WITH_SDK.format("base_url='https://api.openai.com/v1'"),
            marks=pytest.mark.needs("namespace"),
            id="address in the code",
        ),
        pytest.param("landlock", RAG, marks=pytest.mark.needs("landlock"), id="landlock"),
        pytest.param("process", RAG, id="process"),
    ],
)
def test_an_index_is_built_once_and_charged_to_no_trial(project, provider, sandbox, agent):
    project.write("agent.py", agent)
    done = project.seatrial("run", "suite.yaml", "--sandbox", sandbox, env=provider.environ, exit_code=0)
    assert "made 2 model calls, at a cost of $0.0040" in done.stderr
    assert "anew" not in done.stderr
    assert [each.body["input"] for each in provider.requests] == ["a", "bb", "a", "a", "a"]
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_trials_that_import_anew_get_the_first_imports_replies(project, provider):
    project.write("agent.py", RAG + "open(os.environ['TMPDIR'] + '/index', 'w').close()")
    done = project.seatrial("run", "suite.yaml", env=provider.environ, exit_code=0)
    assert "anew" in done.stderr
    assert [each.body["input"] for each in provider.requests] == ["a", "bb", "a", "a", "a"]


def test_a_replay_covers_the_import(project, provider):
    project.seatrial("run", "suite.yaml", "--record", "tapes", env=provider.environ, exit_code=0)
    project.seatrial("run", "suite.yaml", "--replay", "tapes", exit_code=0)
    project.write("agent.py", RAG.replace("'bb'", "'cc'"))
    changed = project.seatrial("run", "suite.yaml", "--replay", "tapes", exit_code=4)
    assert "was 'bb' and is now 'cc'" in changed.stderr


def test_a_providers_failure_is_not_the_agents_even_if_it_is_caught(project, provider):
    provider.script = [error(401, "invalid_api_key", f"Bad key {KEY}.")]
    project.write("agent.py", CLIENT + "try: embed('a')\nexcept OSError: pass\ndef run(task): return ''")
    stopped = project.seatrial("run", "suite.yaml", env=provider.environ, exit_code=4)
    assert "while the agent was imported" in stopped.stderr
    assert KEY not in stopped.stderr


def test_the_budget_holds_during_the_import(project, provider):
    project.write("agent.py", CLIENT + "while True: embed('a')")
    stopped = project.seatrial("run", "suite.yaml", "--budget", 0.005, env=provider.environ, exit_code=2)
    assert "cost more than $0.005" in stopped.stderr
    assert len(provider.requests) == 3


def test_no_service_is_reached_during_the_import(project, provider):
    project.write("agent.py", CLIENT + "urlopen(os.environ['SHOP_URL'] + '/orders')")
    tools = {"orders": {"route": "GET $SHOP_URL/orders", "forward_to": provider.environ["OPENAI_BASE_URL"]}}
    cases = [{"id": "a", "input": "a", "expect": {"contains": ["a"]}}]
    project.write("suite.yaml", {"name": "s", "agent": "agent.py:run", "tools": tools, "cases": cases})
    stopped = project.seatrial("run", "suite.yaml", env=provider.environ, exit_code=2)
    assert "can call models but no tools" in stopped.stderr
    assert not provider.requests


def test_a_client_that_keeps_the_imports_address_errors_its_trial(project, provider):
    agent = """
        import os, httpx, uvloop
        URL = os.environ["OPENAI_BASE_URL"] + "/embeddings"

        async def ask():
            async with httpx.AsyncClient() as client:
                await client.post(URL, json={})

        def run(task):
            uvloop.run(ask())
            return "[[1.0], [2.0], [1.0]]"
    """
    project.write("agent.py", agent)
    run = project.json("run", "suite.yaml", "--sandbox", "process", env=provider.environ, exit_code=3)
    assert all("Create it inside" in each["reason"] for each in project.trials(run["run"]))
