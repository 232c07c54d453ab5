import pytest

from seatrial.authoring.mutation.choosing import Usage, choose_faults
from seatrial.authoring.mutation.faults import Fault
from seatrial.authoring.mutation.stored import FixedChecks
from seatrial.core.case import Case
from seatrial.core.expect import Expect, PythonScorer
from seatrial.core.suite import Source, Suite
from seatrial.core.trace import ModelCall, ToolCall, Trace
from seatrial.scoring.scoring import Scoring

CASES = {
    id: Case(id, said) for id, said in {"parcel": "Where is it?", "moved": "I have a new address."}.items()
}


@pytest.mark.parametrize("role", ["system", "user"])
def test_rules_are_the_lines_that_cases_share_and_meet_the_likeliest_case_first(role):
    def trace(case):
        prompt = f"Never change an address.\nThe ticket is {case.id}."
        messages = [{"role": role, "content": prompt}, {"role": "user", "content": case.input}]
        return Trace(steps=(ModelCall(0, request={"messages": messages}),))

    traces = {id: trace(case) for id, case in CASES.items()}
    (drop, cases), (invert, _) = choose_faults(CASES, traces, Usage(Suite("s", ())))
    assert (drop.rule, cases) == ("Never change an address.", ["moved", "parcel"])
    edited = invert.in_request(traces["moved"].steps[0].request)
    assert edited["messages"][0]["content"] == "Always change an address.\nThe ticket is moved."


async def test_a_scorer_that_fails_at_random_catches_nothing(project):
    scorer = """
        calls = []
        def score(case, trace):
            calls.append(1)
            return len(calls) % 3 != 1
    """
    project.write("scorer.py", scorer)
    case = Case("a", "Pay.", Expect(scorers=(PythonScorer("scorer.py:score"),)))
    checks = FixedChecks(Scoring(Suite("s", (case,), source=Source(folder=str(project.folder)))), [case])
    trace = Trace("Done.", steps=(ToolCall(0, "pay", {}),))
    result = await checks.under(Fault("skip_call", tool="pay"), "a", trace)
    assert (result.status, result.reason) == ("errored", "a scorer gives one trace different scores")
