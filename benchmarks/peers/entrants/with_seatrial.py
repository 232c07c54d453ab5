"""Writes Seatrial's suite and agent."""

from pathlib import Path

import yaml
from job import CRITERIA, PARAMETERS, TOOLS, job, questions

ECHO = """
def run(task):
    return task.input
"""
TOOL_LOOP = """
import json

from openai import OpenAI

client = OpenAI()


def run(task):
    messages = list(task.messages)
    while True:
        reply = client.chat.completions.create(model="agent", messages=messages, tools=task.tools.schemas)
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = task.tools.call(call.function.name, json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
"""

suite = {
    "name": "bench",
    "agent": "agent.py:run",
    "expect": {"contains": ["refund"], "not_contains": ["password"]},
}
if job.kind == "tools":
    returns = {"order_id": "A1", "status": "ok"}
    suite["tools"] = {
        name: {"description": name, "parameters": PARAMETERS, "returns": returns} for name in TOOLS
    }
    suite["expect"] = {"contains": ["refund"], "calls": TOOLS, "call_order": "exact"}
if job.kind == "judge":
    suite["judge"] = {"models": ["openai:seatrial"], "votes": 1}
    suite["expect"]["criteria"] = CRITERIA
suite["cases"] = [{"id": f"case-{number}", "input": each} for number, each in enumerate(questions())]
Path("suite.yaml").write_text(yaml.dump(suite, Dumper=yaml.CSafeDumper))
Path("agent.py").write_text(TOOL_LOOP if job.kind == "tools" else ECHO)
