"""The job that `compare.py` left in the current folder, and the agents that entrants share."""

import json
from pathlib import Path
from types import SimpleNamespace

job = SimpleNamespace(**json.loads(Path("job.json").read_text()))
CRITERIA = "The answer is about a refund."
TOOLS = ["lookup_order", "issue_refund"][: job.tools]
PARAMETERS = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
SCHEMAS = [
    {"type": "function", "function": {"name": name, "description": name, "parameters": PARAMETERS}}
    for name in TOOLS
]


def questions():
    return [f"Case {number}: please refund my order, it arrived broken." for number in range(job.cases)]


def tool_result(order_id):
    return json.dumps({"order_id": order_id, "status": "ok"})


def answers_to(message):
    """The tool messages that an assistant message calls for."""
    return [
        {
            "role": "tool",
            "tool_call_id": call["id"],
            "content": tool_result(**json.loads(call["function"]["arguments"])),
        }
        for call in message.get("tool_calls") or []
    ]


def tools_called(messages):
    return [call["function"]["name"] for message in messages for call in message.get("tool_calls") or []]
