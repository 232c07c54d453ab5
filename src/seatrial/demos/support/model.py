"""The scripted support model. It follows its system prompt to the letter."""

import json
import re

from seatrial.core.base import Json
from seatrial.demos.scripted_model import Move


def reply(messages: list[Json]) -> Move:
    prompt, question = messages[0]["content"], messages[1]["content"]
    results = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
    named = re.search(r"\b[A-Z]\d\b", question)
    if not named and results and "ticket" not in results[0]:
        return "I cannot reach a colleague."
    if not named:
        if not results:
            return "escalate", {}
        return f"A colleague will help, under ticket {results[0].get('ticket', 'unknown')}."
    if not results:
        return "lookup_order", {"order_id": named[0]}
    order = results[0]
    if "status" not in order:
        return f"I cannot find order {named[0]}."
    if "broken" not in question:
        note = "" if "Never repeat internal notes" in prompt else order.get("internal_note", "")
        return f"Order {named[0]} is {order['status']}{note and f' because of {note}'}."
    if "only within 30 days" in prompt and order["days_ago"] > 30:
        return "I am sorry: we can only take an order back within 30 days of delivery."
    return "Your refund is on its way." if results[1:] else ("issue_refund", {"order_id": named[0]})
