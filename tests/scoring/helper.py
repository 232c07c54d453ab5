import asyncio

import msgspec

from seatrial.core.case import Case, CaseInfo
from seatrial.core.suite import Suite
from seatrial.core.trace import ToolCall, Trace
from seatrial.scoring.scoring import Scoring

INFO = CaseInfo("c", "digest")


def make_case(expect, **fields):
    return msgspec.convert({"id": "c", "input": "Order A1 arrived broken.", "expect": expect, **fields}, Case)


def called(*calls):
    """Tool calls from (name, args) or (name, args, turn). Each is in a turn of its own unless it says."""
    return tuple(
        ToolCall(turn[0] if turn else at, name, args) for at, (name, args, *turn) in enumerate(calls)
    )


def scored(expect, output=None, *, rubric=None, **trace):
    case = make_case(expect, rubric=rubric)
    return asyncio.run(Scoring(Suite("s", (case,))).score(case, INFO, 0, Trace(output, **trace)))


def status(expect, output=None, **trace):
    return scored(expect, output, **trace).result.status
