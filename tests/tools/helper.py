"""Scripts for the scripted model, and the calls of a trial."""

import json

from tests.gateway.provider import Say

REFUND = [("lookup_order", {"order_id": "A1"}), ("issue_refund", {"order_id": "A1", "amount": 40})]


def refunding(request):
    """For the examples. It goes by the results that it is shown, since some clients send only the latest."""
    shown = json.dumps(request)
    if "refunded" not in shown:
        return Say(calls=[REFUND["delivered" in shown]])
    if "final_result" in shown:
        return Say(calls=[("final_result", {"message": "Your refund is on its way."})])
    return "Your refund is on its way."


def calling(name, args):
    """One call, of `name` or else the first tool on offer, and then an answer."""

    def script(request):
        if any(mark in json.dumps(request) for mark in ('"role": "tool"', "function_call_output")):
            return "Done."
        return Say(calls=[(name or request["tools"][0]["name"], args)])

    return script


def calls(trial):
    assert trial.trace.ending == "completed", trial.trace.detail + trial.trace.log
    return [(call.name, call.args) for call in trial.trace.tool_calls]
