"""The CPU time that scoring one trial takes.

python benchmarks/checks.py
"""

import asyncio
from time import process_time

from seatrial.core.case import Case, CaseInfo
from seatrial.core.expect import Expect, Number
from seatrial.core.suite import Suite
from seatrial.core.tools import CallPattern
from seatrial.core.trace import ToolCall, Trace
from seatrial.scoring.scoring import Scoring

ANSWER = "Your refund of $1,200.50 for order A1 is on its way. "
TEXT = Expect(contains=("refund",), not_contains=("password",))
DIGITS = Expect(contains=("200",), number=Number(7))


def calls(count):
    patterns = tuple(CallPattern("lookup", {"id": n}) for n in range(count))
    steps = tuple(ToolCall(n, "lookup", {"id": n}) for n in range(count))
    expect = Expect(calls=patterns, call_order="in_order", forbidden_calls=(CallPattern("wipe"),))
    return expect, Trace(ANSWER, steps=steps)


WORKLOADS = {
    "two text checks": (TEXT, Trace(ANSWER)),
    "two text checks, 1 MB answer": (TEXT, Trace(ANSWER * 20_000)),
    "two numbers not found, 100 kB answer": (DIGITS, Trace(ANSWER * 2_000)),
    "two numbers not found, 1 MB answer": (DIGITS, Trace(ANSWER * 20_000)),
    **{f"{count} calls in order": calls(count) for count in (2, 20, 200)},
}


async def microseconds(expect, trace):
    case, info = Case("case", "input", expect), CaseInfo("case", "digest")
    scoring = Scoring(Suite("benchmark", (case,)))
    start, trials = process_time(), 0
    while process_time() - start < 0.3:
        for _ in range(batch := trials + 1):
            await scoring.score(case, info, 0, trace)
        trials += batch
    return (process_time() - start) / trials * 1e6


if __name__ == "__main__":
    for name, workload in WORKLOADS.items():
        print(f"{name:40}{asyncio.run(microseconds(*workload)):12,.1f} µs")
