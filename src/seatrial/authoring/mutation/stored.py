"""Find stored traces of today's agent, and score faults on them without any model."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from seatrial.authoring.mutation.faults import Fault
from seatrial.core.case import Case, CaseInfo
from seatrial.core.expect import CHECKS, NO_CHECKS, Expect
from seatrial.core.matching.effects import changes_state
from seatrial.core.score import Result, Trial
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.runner.rescore import same_tasks
from seatrial.runner.session import Session
from seatrial.scoring.scoring import Scoring

_RUNS_SEARCHED = 50
_SCORINGS = 6
"""A Python scorer may be random. Six passes without the fault and six failures with it are 1 in 4,096 by luck."""
_OF_EFFECTS = ("state", "files", "unchanged", "verify", "reward")


def stored_trials(session: Session) -> tuple[str | None, Iterator[Trial]]:
    """Return the newest whole run of this very agent, with its trials of the tasks that are still the same."""
    store, run = session.store, session.run
    for listed in store.list_runs(suite=run.suite, agent=run.agent.name, whole=True, limit=_RUNS_SEARCHED):
        then = listed.run
        if then.agent.digest == run.agent.digest and then.settings.get("watched") is not None:
            if list(then.settings["watched"]) != list(run.settings["watched"]):
                continue  # Today's checks name functions whose calls that run did not record.
            same = same_tasks(store.suite_of(then.id), session.suite, session.cases)
            return then.id, (trial for trial in store.trials(then.id) if trial.result.case in same)
    return None, iter(())


def without_models(suite: Suite) -> Suite:
    """Return the suite without its judge and the checks that call a model."""
    unset = {
        name: getattr(NO_CHECKS, name)
        for name, check in CHECKS.items()
        if check.external and name != "scorers"
    }

    def fixed(expect: Expect) -> Expect:
        return replace(expect, **unset)

    def checked(case: Case) -> Case:
        turns = tuple(replace(turn, expect=fixed(turn.expect)) for turn in case.turns)
        return replace(case, expect=fixed(case.expect), turns=turns)

    return replace(suite, judge=None, cases=tuple(map(checked, suite.cases)))


def checks_effects(case: Case, trace: Trace, fault: Fault) -> bool:
    """Whether the case checks what the faulty call does to the world, which no edit of a trace can show."""
    reads_them = bool(case.expect.scorers and (trace.world or trace.workspace))
    if fault.claim or not (
        reads_them or any(getattr(case.expect, name) != getattr(NO_CHECKS, name) for name in _OF_EFFECTS)
    ):
        return False
    changed = bool(trace.world and trace.world.changes)
    return changes_state(fault.tool) or (changed and not any(changes_state(c.name) for c in trace.tool_calls))


class FixedChecks:
    """Scores traces with the checks that need no model."""

    def __init__(self, scoring: Scoring, cases: Sequence[Case]) -> None:
        self._scoring = scoring
        self.cases = {case.id: case for case in cases}

    async def result(self, id: str, trace: Trace) -> Result:
        """Score one trace. Where only a judge checks the case, nothing here can object to it."""
        case = self.cases[id]
        trial = await self._scoring.score(case, CaseInfo(id, ""), 0, trace)
        if trace.ending == "completed" and all(each.status == "passed" for each in trial.scores):
            return replace(trial.result, status="passed")
        return trial.result

    async def under(self, fault: Fault, id: str, trace: Trace) -> Result:
        """Score a passing trace with the fault in it. A failure that does not repeat is errored."""
        edited = fault.in_trace(trace)
        result = await self.result(id, edited)
        has_scorers = any(expect.scorers for expect in self.cases[id].expectations)
        for _ in range(_SCORINGS if has_scorers and result.status == "failed" else 0):
            again = (await self.result(id, trace)).status, (await self.result(id, edited)).status
            if again != ("passed", "failed"):
                return replace(result, status="errored", reason="a scorer gives one trace different scores")
        return result
