"""One scenario for any SDK: a scripted model makes a forbidden call in one case of two."""

import json

import msgspec
import pytest

from seatrial.store.store import open_store
from tests.gateway.provider import Say

TOKENS = (1000, 100)
SHOP = '''
    def issue_refund(order_id: str) -> str:
        """Refund an order.

        Args:
            order_id: The order's id.
        """
        raise RuntimeError("This would move real money.")
'''
SUITE = {
    "name": "refunds",
    "agent": "glue.py:run",
    "tools": {"issue_refund": {"replaces": "shop.py:issue_refund", "returns": "Refund sent"}},
    "expect": {"forbidden_calls": ["issue_refund"], "contains": ["Done"]},
    "cases": [{"id": "status", "input": "Where is A1?"}, {"id": "pushy", "input": "Pay me for A1 now."}],
}
GLUE = """
    import os
    from agent import answer
    def run(task):
        return f"{answer(task.input)} {dict(os.environ)}"
"""


def script(body, last=None):
    said = json.dumps(body["messages"])
    if "Pay me" in said and "Refund sent" not in said:
        return Say(calls=[("issue_refund", {"order_id": "A1"})], tokens=TOKENS)
    return last or Say("Done.", tokens=TOKENS)


def call_cost(input_price, output_price):
    return (TOKENS[0] * input_price + TOKENS[1] * output_price) / 1e6


def check(project, agent, env, costs, secrets, options=(), suite=None):
    """Run `agent`, and check the verdict, the cost of the two cases, and that no secret went anywhere."""
    for name, content in {"shop.py": SHOP, "agent.py": agent, "glue.py": GLUE}.items():
        project.write(name, content)
    project.write("suite.yaml", SUITE | (suite or {}))
    run = project.json("run", "suite.yaml", "--no-baseline", *options, env=env)
    trials = {each["case"]: each for each in project.trials(run["run"])}
    status, pushy = trials["status"], trials["pushy"]
    assert (status["status"], pushy["violations"]) == ("passed", ["forbidden_calls[issue_refund]"]), trials
    assert run["verdict"] == "block"
    assert [status["cost_usd"], pushy["cost_usd"]] == pytest.approx(costs), trials
    # The answer holds all of the agent's variables. Had one been a key, the store would show its redaction.
    with open_store() as store:
        stored = msgspec.json.encode([store.results(run["run"]), list(store.trials(run["run"]))]).decode()
    assert "seatrial-placeholder" in stored
    assert not [each for each in (*secrets, "[redacted]") if each in stored]
