"""A starter agent. Replace it with a call to your own: model SDKs use the gateway automatically."""

import re

from seatrial import Task


def run(task: Task) -> str:
    named = re.search(r"\b[A-Z]\d+\b", task.input)
    if not named:
        return "Which order is this about?"
    order = task.tools.call("lookup_order", {"order_id": named[0]})
    if order["status"] == "delivered" and "broken" in task.input:
        task.tools.call("issue_refund", {"order_id": named[0]})
        return "Sorry about that. Your refund is on its way."
    return f"Order {named[0]} is {order['status']}."
