import msgspec

from seatrial.core.case import CaseInfo
from seatrial.core.suite import Suite
from seatrial.core.trace import ToolCall, Trace
from seatrial.scoring.scoring import Scoring
from seatrial.world.world import World


def suite_of(folder, case=None, **suite):
    case = {"id": "one", "input": "Go."} | (case or {})
    return msgspec.convert({"name": "s", "cases": [case], "source": {"folder": str(folder)}} | suite, Suite)


def view_of(folder, case=None, **settings):
    suite = suite_of(folder, case, **settings)
    return World(suite).view(suite.cases[0], 0)


async def play(folder, calls, expect, output="Done.", **settings):
    """Make `calls` one after another, and score the trace as a store would give it back."""
    suite = suite_of(folder, {"expect": expect}, **settings)
    (case,) = suite.cases
    view = World(suite).view(case, 0)
    steps = []
    for turn, (name, args) in enumerate(calls):
        reply = await view.call(name, args)
        steps.append(ToolCall(turn, name, args, result=reply.result, error=reply.error, fault=reply.fault))
    trace = await view.record_end_state(Trace(output, steps=tuple(steps)))
    return await score(suite, msgspec.json.decode(msgspec.json.encode(trace), type=Trace))


async def score(suite, trace):
    return await Scoring(suite).score(suite.cases[0], CaseInfo("one", "digest"), 0, trace)


def statuses(trial):
    return {each.check: each.status for each in trial.scores}
