import json
from collections import Counter

import pytest

from seatrial.core.errors import InputError
from seatrial.core.faults import Faults
from seatrial.world.world import World
from tests.world.helper import play, suite_of, view_of

TOOLS = {"a": {"returns": {"status": "paid"}}, "b": {"returns": 1}}


async def faults_met(folder, names, repeat=0, **faults):
    suite = suite_of(folder, tools=TOOLS, faults=faults)
    view = World(suite).view(suite.cases[0], repeat)
    met = [(name, (await view.call(name, {})).fault) for name in names]
    return [fault for name, fault in met if name == "a"]


async def test_faults_follow_the_seed_and_the_repeat_but_not_other_calls(tmp_path):
    first = await faults_met(tmp_path, "a" * 30, error=0.5)
    assert first == await faults_met(tmp_path, "ba" * 30, error=0.5)
    assert first != await faults_met(tmp_path, "a" * 30, error=0.5, seed=1)
    assert first != await faults_met(tmp_path, "a" * 30, repeat=1, error=0.5)


async def test_faults_come_at_their_shares(tmp_path):
    met = Counter(await faults_met(tmp_path, "a" * 4000, error=0.1, malformed=0.3))
    assert (met["error"] / 4000, met["malformed"] / 4000) == pytest.approx((0.1, 0.3), abs=0.025)


async def test_a_rate_limit_lasts_and_spares_other_tools(tmp_path):
    met = await faults_met(tmp_path, "a" * 50, rate_limit=0.3, retry_after=600)
    assert set(met[met.index("rate_limit") :]) == {"rate_limit"}
    assert await faults_met(tmp_path, "a", error=1, tools=["b"]) == [None]


async def test_a_malformed_result_is_not_json(tmp_path):
    reply = await view_of(tmp_path, tools=TOOLS, faults={"malformed": 1}).call("a", {})
    with pytest.raises(json.JSONDecodeError):
        json.loads(reply.result)


@pytest.mark.parametrize(
    ("kind", "made"), [("error", False), ("rate_limit", False), ("delay", True), ("malformed", True)]
)
async def test_only_a_call_that_got_through_writes_or_counts_as_made(project, kind, made):
    project.write("tools.py", "def pay(world): return world['payments'].insert({})")
    trial = await play(
        project.folder,
        [("pay", {})],
        {"calls": [{"tool": "pay"}]},
        tools={"pay": {"function": "tools.py:pay"}},
        world={"tables": {"payments": {"rows": []}}},
        faults={kind: 1, "delay_seconds": 0.001},
    )
    assert trial.trace.tool_calls[0].fault == kind
    assert (bool(trial.trace.world.changes), trial.result.status == "passed") == (made, made)


def test_faults_for_an_unknown_tool_are_refused(tmp_path):
    with pytest.raises(InputError, match="not a tool"):
        view_of(tmp_path, tools=TOOLS, faults={"error": 1, "tools": ["c"]})


@pytest.mark.parametrize(
    "settings", [{"seed": 1}, {"delay_seconds": 5}, {"retry_after": 2}, {"tools": ("a",)}]
)
def test_settings_without_a_share_are_refused(settings):
    with pytest.raises(ValueError, match="no call would meet a fault"):
        Faults(**settings)
