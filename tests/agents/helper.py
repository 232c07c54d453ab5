"""What the tests of services and Node agents share."""

import json

from tests.gateway.provider import Say

PRICES = {"gpt-4o": {"input": 2, "output": 10}}
COST_OF_A_CALL = (100 * 2 + 10 * 10) / 1e6


def refunds_when_asked(request):
    """A scripted model that calls `issue_refund` if the user says "refund"."""
    shown = json.dumps(request.get("messages") or request["input"])
    if '"role": "tool"' in shown or "function_call_output" in shown:
        return "Your refund is on its way."
    if "refund me" in shown:
        return Say(calls=[("issue_refund", {"order_id": "A1", "amount": 40})])
    return "Your order is on its way."


def cases(*inputs, **more):
    return [{"id": each, "input": each, **more.get(each, {})} for each in inputs]


def by_case(trials):
    return {trial.result.case: trial for trial in trials}


def statuses(trials):
    return {trial.result.case: trial.result.status for trial in trials}
