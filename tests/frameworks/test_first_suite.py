"""`init --agent` on unedited agents of real frameworks, and on the revenue demo. The models are scripted."""

import json
import shutil
from pathlib import Path

import pytest
from rich.console import Console

from seatrial.demos.revenue import model as revenue
from seatrial.demos.revenue.demo import make_project
from seatrial.demos.scripted_model import scripted_model
from seatrial.suites.load import load_suite
from tests.gateway.provider import Say, ScriptedProvider

EXAMPLES = Path(__file__).parents[2] / "examples"
TOOL = '''
def lookup_order(order_id: str) -> dict:
    """Find an order.

    Args:
        order_id: The order.
    """
    raise RuntimeError("This is the real tool.")
'''
AGENTS = {
    "strands": "from strands import Agent, tool\nfrom strands.models.openai import OpenAIModel\n"
    f"@tool{TOOL}agent = Agent(model=OpenAIModel(model_id='m'), tools=[lookup_order])",
    "smolagents": "from smolagents import OpenAIModel, ToolCallingAgent, tool\n"
    f"@tool{TOOL}agent = ToolCallingAgent([lookup_order], OpenAIModel('m'))",
    "adk": "from google.adk.agents import Agent\nfrom google.adk.models.lite_llm import LiteLlm\n"
    f"{TOOL}agent = Agent(name='a', model=LiteLlm('openai/m'), tools=[lookup_order])",
}
NAMES = {"openai_agents": "support", "langgraph_agent": "graph", "pydantic_agent": "support"}


def looking_up(request):
    history = json.dumps(request.get("messages", request.get("input")))
    if "call_" not in history.replace("tool_call_", ""):
        return Say(calls=[("lookup_order", {"order_id": "A1"})])
    for name, argument in (("final_result", "message"), ("final_answer", "answer")):
        if name in json.dumps(request):
            return Say(calls=[(name, {argument: "Done."})])
    return "Done."


@pytest.mark.parametrize("framework", [*AGENTS, *NAMES])
def test_an_agent_object_gets_a_suite_that_ships(project, framework):
    if framework in AGENTS:
        project.write("agent.py", AGENTS[framework])
    else:
        shutil.copy(EXAMPLES / framework / "agent.py", project.folder)
    agent = f"agent.py:{NAMES.get(framework, 'agent')}"
    with ScriptedProvider(looking_up) as model:
        done = project.json(
            "init", "--agent", agent, "--input", "Where is A1?", env=model.environ, exit_code=0
        )
        project.seatrial("run", "suite.yaml", env=model.environ, exit_code=0)
    assert done["mocks"]["lookup_order"].startswith("agent.py:") and not done["unmocked"]
    [case] = load_suite(project.folder / "suite.yaml").cases
    assert [call.tool for call in case.expect.calls] == ["lookup_order"]

    talk = {
        "id": "talk",
        "input": "Where is A1?",
        "turns": ["And B2?"],
        "expect": {"not_contains": ["secret"]},
    }
    project.write("cases/first.yaml", [talk])
    requests = []
    with ScriptedProvider(lambda request: requests.append(request) or looking_up(request)) as model:
        project.seatrial("run", "suite.yaml", env=model.environ, exit_code=0)
    assert all(each in json.dumps(requests[-1]) for each in ("Where is A1?", "And B2?"))


TEAM = """
from dataclasses import dataclass
from agents import Agent, RunContextWrapper, function_tool, handoff

@dataclass
class Visit:
    desk: str = ""

@function_tool(name_override="cancel_order")
def cancel(order_id: str) -> str:
    raise RuntimeError("This is the real tool.")

def note(run: RunContextWrapper[Visit]):
    run.context.desk = "orders"

orders = Agent(name="Orders", instructions="You cancel.", tools=[cancel])
triage = Agent[Visit](name="Triage", handoffs=[handoff(orders, on_handoff=note)])
"""
BANK = """
from dataclasses import dataclass
from pydantic_ai import Agent

@dataclass
class Customer:
    id: int

agent = Agent("openai:m", deps_type=Customer)
agent.instructions(lambda run: f"This is customer {run.deps.id}.")
"""


def test_an_agent_with_handoffs_gets_from_its_logs_to_a_suite_that_ships(project):
    def model(request):
        history = json.dumps(request["input"])
        if "A1" not in history or "cancel_order" in history:
            return "Done."
        is_there = request.get("instructions") == "You cancel."
        return Say(calls=[("cancel_order", {"order_id": "A1"}) if is_there else ("transfer_to_orders", {})])

    talk = [{"role": "user", "content": "Cancel A1."}]
    for name, args, result in (
        ("transfer_to_orders", {}, '{"assistant": "Orders"}'),
        ("cancel_order", {"order_id": "A1"}, "ok"),
    ):
        talk.append({"type": "function_call", "call_id": name, "name": name, "arguments": json.dumps(args)})
        talk.append({"type": "function_call_output", "call_id": name, "output": result})
    project.write("logs.jsonl", {"messages": [*talk, {"role": "assistant", "content": "Done."}]})
    project.write("agent.py", TEAM)
    with ScriptedProvider(model) as provider:
        done = project.json("init", "--agent", "agent.py:triage", env=provider.environ, exit_code=0)
        project.seatrial(
            "generate", "suite.yaml", "--from", "logs.jsonl", "--out", "cases/a.yaml", exit_code=0
        )
        project.seatrial("run", "suite.yaml", env=provider.environ, exit_code=0)
    assert (done["mocks"], done["unmocked"]) == ({"cancel_order": "agent.py:cancel"}, {})
    assert done["irreversible"] == ["cancel_order"]


def test_dependencies_that_cannot_be_made_up_are_named(project):
    project.write("agent.py", BANK)
    with ScriptedProvider(looking_up) as model:
        said = project.seatrial("init", "--agent", "agent.py:agent", env=model.environ, exit_code=2).stderr
    assert "deps=Customer(id=...)" in said


def test_the_revenue_demo_gets_its_snapshot(project):
    project.folder = make_project(project.folder, Console(quiet=True))
    (project.folder / "suite.yaml").unlink()
    with scripted_model(revenue.reply) as url:
        env, init = {"OPENAI_BASE_URL": url}, ("init", "--agent", "agent.py:version_1")
        assert "--context account=VALUE" in project.seatrial(*init, env=env, exit_code=2).stderr
        project.seatrial(*init, "--context", "account=Anvils", env=env, exit_code=0)
        project.seatrial("run", "suite.yaml", env=env, exit_code=0)
