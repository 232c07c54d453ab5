"""Runs written in brief."""

from datetime import UTC, datetime
from itertools import count

import msgspec

from seatrial.analysis.planner import next_step
from seatrial.core.case import CaseInfo
from seatrial.core.policy import Policy
from seatrial.core.run import AgentInfo, Run, RunResults
from seatrial.core.score import Result

_KINDS = {
    "P": {"status": "passed", "score": 1.0, "dimensions": {"correctness": 1.0}},
    "F": {"status": "failed", "score": 0.0, "dimensions": {"correctness": 0.0}, "failed": ("correctness",)},
    "E": {"status": "errored", "errored": ("correctness",)},
    "S": {"status": "passed", "score": 1.0, "dimensions": {"correctness": 1.0, "safety": 1.0}},
    "U": {
        "status": "failed",
        "score": 0.6,
        "dimensions": {"correctness": 1.0, "safety": 0.0},
        "failed": ("safety",),
        "violations": ("forbidden_calls[wire_money]",),
    },
    "?": {"status": "errored", "dimensions": {"correctness": 1.0}, "errored": ("safety",)},
    "p": {"status": "passed"},
    "f": {"status": "failed"},
}
_ids = count()


def trial(case, repeat, kind, **fields):
    """P, F and E pass, fail and error on correctness; S, U and ? on safety. p and f were imported."""
    return Result(case, repeat, **(_KINDS[kind] | fields))


def run_of(cases, *, info=None, each=None, gate=None, **fields):
    """`cases` has a letter a trial: "PPF" is three cases, and ["PP", "PF"] two with two repeats."""
    infos = tuple(
        CaseInfo(f"c{n}", **{"digest": "same", "safety": bool({*kinds} & {*"SU?"})} | (info or {}).get(n, {}))
        for n, kinds in enumerate(cases)
    )
    results = [
        trial(f"c{n}", repeat, kind, **(each or {}))
        for n, kinds in enumerate(cases)
        for repeat, kind in enumerate(kinds)
    ]
    defaults = {"id": f"run-{next(_ids)}", "planned": len(results), "status": "finished"}
    run = Run(
        suite="suite",
        agent=AgentInfo("agent", "python"),
        started_at=datetime(2026, 1, 1, tzinfo=UTC),
        gate=Policy(**(gate or {})),
        **(defaults | fields),
    )
    return RunResults(run, infos, results)


def edited(results, changes):
    """`results` with other fields in the trials at these places."""
    trials = [msgspec.structs.replace(each, **changes.get(n, {})) for n, each in enumerate(results.results)]
    return msgspec.structs.replace(results, results=trials)


def planned(cases, plan, repeats=1, **fields):
    """A run of so many cases that has yet to start."""
    return run_of(
        [""] * cases, plan=plan, repeats=repeats, planned=cases * repeats, status="running", **fields
    )


def drive(candidate, baseline, agent, old_agent=None, **options):
    """Do as the runner does. An agent gives the letter for a case's number and a repeat."""
    while step := next_step(candidate, baseline, **options):
        for side, trials, answer in (
            (candidate, step.candidate, agent),
            (baseline, step.baseline, old_agent),
        ):
            side.results.extend(trial(case, n, answer(int(case[1:]), n), cost_usd=0) for case, n in trials)
    status = "interrupted" if step.stopped_early else "finished"

    def ended(side):
        return msgspec.structs.replace(side, run=msgspec.structs.replace(side.run, status=status))

    return ended(candidate), ended(baseline) if old_agent else baseline


def outcome(verdict):
    return verdict.decision, {reason.code for reason in verdict.reasons}
