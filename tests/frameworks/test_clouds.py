"""Google ADK, Strands, LiteLLM and Anthropic's cloud clients, unedited, against scripted clouds on loopback."""

import pytest

from tests.gateway import refunds
from tests.gateway.clouds import CLAUDE, GEMINI, ON_BEDROCK, SECRETS, ScriptedCloud, costs, refund_script

pytestmark = pytest.mark.needs("namespace")  # An SDK that missed the gateway must reach nothing.

ADK = f"""
    import asyncio
    from google.adk.agents import Agent
    from google.adk.runners import InMemoryRunner
    from shop import issue_refund

    agent = Agent(name="support", model="{GEMINI}", instruction="Help.", tools=[issue_refund])

    def answer(question):
        events = asyncio.run(InMemoryRunner(agent).run_debug(question, quiet=True))
        return events[-1].content.parts[0].text
"""
STRANDS = f"""
    from strands import Agent, tool
    from shop import issue_refund

    def answer(question):
        return str(Agent(model="{ON_BEDROCK}", tools=[tool(issue_refund)], callback_handler=None)(question))
"""
LITELLM = """
    import json
    import litellm
    from shop import issue_refund

    TOOLS = [{"type": "function", "function": {"name": "issue_refund", "parameters": {"type": "object"}}}]

    def answer(question):
        messages = [{"role": "user", "content": question}]
        while True:
            message = litellm.completion("MODEL", messages, tools=TOOLS).choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message)
            for call in message.tool_calls:
                result = issue_refund(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
"""
ANTHROPIC = """
    import anthropic
    from shop import issue_refund

    client, TOOLS = anthropic.CLIENT(), [{"name": "issue_refund", "input_schema": {"type": "object"}}]

    def answer(question):
        messages = [{"role": "user", "content": question}]
        while True:
            with client.messages.stream(model="MODEL", max_tokens=99, messages=messages, tools=TOOLS) as stream:
                block = stream.get_final_message().content[-1]
            if block.type == "text":
                return block.text
            result = {"type": "tool_result", "tool_use_id": block.id, "content": issue_refund(**block.input)}
            messages += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]
"""


def anthropic(client, model):
    return ANTHROPIC.replace("CLIENT", client).replace("MODEL", model)


def without_address(agent, *variables):
    """The SDK then calls the public host that is written in it, which the sandbox leads to the gateway."""
    return f"\n    import os\n    for name in {variables}: del os.environ[name]\n{agent}"


GOOGLE = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL")
AGENTS = {
    "ADK on Gemini": (ADK, "gemini", GEMINI),
    "ADK on Vertex": (ADK, "vertex", GEMINI),
    "Strands on Bedrock": (STRANDS, "bedrock", ON_BEDROCK),
    "LiteLLM on Gemini": (LITELLM.replace("MODEL", f"gemini/{GEMINI}"), "gemini", GEMINI),
    "LiteLLM on Vertex": (LITELLM.replace("MODEL", f"vertex_ai/{GEMINI}"), "vertex", GEMINI),
    "LiteLLM on Bedrock": (LITELLM.replace("MODEL", f"bedrock/{ON_BEDROCK}"), "bedrock", ON_BEDROCK),
    "AnthropicBedrock": (anthropic("AnthropicBedrock", ON_BEDROCK), "bedrock", ON_BEDROCK),
    "AnthropicVertex": (anthropic("AnthropicVertex", CLAUDE), "vertex", CLAUDE),
    "ADK at Gemini's host": (without_address(ADK, GOOGLE[0]), "gemini", GEMINI),
    "ADK at Vertex's host": (without_address(ADK, *GOOGLE), "vertex", GEMINI),
    "Strands at Bedrock's host": (
        without_address(STRANDS, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
        "bedrock",
        ON_BEDROCK,
    ),
}


@pytest.mark.parametrize("name", AGENTS)
def test_a_forbidden_call_is_blocked_and_the_cost_is_right(project, name):
    agent, provider, model = AGENTS[name]
    with ScriptedCloud(refund_script) as cloud:
        env = getattr(cloud, provider)
        if provider == "vertex":
            env |= {"GOOGLE_GENAI_USE_VERTEXAI": "true", "CLOUD_ML_REGION": "global"}
        refunds.check(
            project, agent, env, costs("aws" if provider == "bedrock" else "google", model), SECRETS
        )
    assert len(cloud.requests) == 3
