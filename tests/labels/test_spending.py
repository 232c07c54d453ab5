"""Commands that judge outside a run keep to the budget too."""

import json

import pytest


def with_budget(desk, **changes):
    path = desk.project.folder / "suite.yaml"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    desk.court.asked.clear()


@pytest.mark.parametrize("command", [("rescore", "a"), ("prefer", "a", "b")])
def test_a_spent_month_allows_no_call(desk, command):
    desk.run("a", [(5, 5)] * 2)
    desk.run("b", [(4, 4)] * 2)
    with_budget(desk, budget={"monthly_usd": 0.001}, expect={"criteria": "Is kind."})
    assert "monthly_usd is $0.001" in desk(*command, exit_code=4).output
    assert not desk.court.asked


@pytest.mark.parametrize("key", ["run_usd", "approval_usd"])
def test_a_rescore_stops_at_the_cap_and_keeps_the_old_scores(desk, key):
    desk.run("a", [(5, 5)] * 2)
    with_budget(desk, budget={key: 0.001}, expect={"criteria": "Is kind."})
    desk.shift = -3
    assert f"budget.{key} is $0.001" in desk("rescore", "a", exit_code=4).output
    assert len(desk.court.asked) == 1
    assert desk.gate("a") == ("ship", [])


def test_a_spent_month_leaves_fixed_checks_free(desk):
    desk.run("a", [(5, 5)] * 2)
    with_budget(desk, budget={"monthly_usd": 0.001}, judge=None, expect={"contains": ["worth"]})
    assert desk.json("rescore", "a")["verdict"] == "ship"
