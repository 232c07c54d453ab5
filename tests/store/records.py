"""Small runs and trials for tests of the store and of what reads it."""

from datetime import UTC, datetime, timedelta

from seatrial.core.case import CaseInfo
from seatrial.core.run import AgentInfo, Run
from seatrial.core.score import Result, Score, Trial
from seatrial.core.trace import ToolCall, Trace

START = datetime(2026, 3, 1, tzinfo=UTC)


def a_run(id="run-1", *, day=0, agent="bot", **fields):
    agent = AgentInfo(agent, "python") if isinstance(agent, str) else agent
    fields = {"suite": "support", "planned": 1, "status": "finished"} | fields
    return Run(id=id, agent=agent, started_at=START + timedelta(days=day), **fields)


def a_trial(case="a", repeat=0, status="passed", *, output="done", scorer="first", **fields):
    value = {"passed": 1.0, "failed": 0.0, "errored": None}[status]
    return Trial(
        result=Result(case, repeat, status, score=value, **fields),
        trace=Trace(output=output, steps=(ToolCall(0, "lookup", {"id": case}),)),
        scores=(Score("contains[done]", "correctness", status, value),),
        scorer=scorer,
    )


def infos(*ids, digest="v1"):
    return tuple(CaseInfo(id, digest, golden=digest) for id in ids)


def add_scores(store, run_id, trials):
    with store.rescoring(run_id) as add:
        add(trials)
