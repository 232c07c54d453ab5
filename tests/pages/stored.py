"""Made-up runs, put straight into a store."""

from datetime import UTC, datetime, timedelta

from seatrial.core.case import CaseInfo
from seatrial.core.run import AgentInfo, Run
from seatrial.core.score import Trial
from seatrial.core.trace import Trace
from seatrial.scoring.scores import build_result, decided


def a_trial(case="c", trace=None, fault=None, repeat=0, scores=None):
    trace, scores = trace or Trace("Hello"), scores or [decided("contains", fault)]
    return Trial(build_result(case, repeat, trace, scores, None), trace, tuple(scores), "made-up")


def add_run(store, id, trials, *, day=0, golden="", tags=(), suite="s", **fields):
    ids = dict.fromkeys(each.result.case for each in trials)
    cases = [CaseInfo(case, case + golden, golden, tags=tags) for case in ids]
    started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)
    run = Run(id, suite, AgentInfo(suite, "python"), started, len(trials), **{"status": "finished"} | fields)
    store.import_run(run, cases, trials)
