import pytest

from seatrial.core.errors import InputError
from tests.scoring.helper import called, scored

SCORERS = """
import asyncio, sys, time

def gives(case, trace, code):
    return eval(code)

async def awaits(case, trace, code):
    await asyncio.sleep(0)
    return eval(code)

def meddles(case, trace):
    trace.output.clear()
    return case.id == "c"
"""


@pytest.fixture
def scorer(project):
    path = project.write("scorers.py", SCORERS)
    return lambda name, **fields: {"scorers": [{"function": f"{path}:{name}", **fields}]}


@pytest.mark.parametrize("name", ["gives", "awaits"])
@pytest.mark.parametrize(
    ("code", "outcome", "reason"),
    [
        ("trace.text == 'hi'", "passed", ""),
        ("False", "failed", "gave False"),
        ("0.9", "failed", "gave 0.9, and 1 is needed"),
        ("(0, 'too curt')", "failed", "too curt"),
        ("{'value': False, 'reason': 'rude'}", "failed", "rude"),
        *((code, "errored", "returned") for code in ("None", "'yes'", "5", "float('nan')", "[True]", "{}")),
        ("1 / 0", "errored", "ZeroDivisionError"),
        ("sys.exit(0)", "errored", "raised"),
    ],
)
def test_what_a_scorer_may_return(scorer, name, code, outcome, reason):
    result = scored(scorer(name, options={"code": code}), "hi").result
    assert result.status == outcome
    assert reason in result.reason


@pytest.mark.parametrize("name", ["gives", "awaits"])
def test_a_scorer_that_hangs_is_errored(scorer, name):
    result = scored(scorer(name, options={"code": "time.sleep(0.5) or True"}, timeout=0.05)).result
    assert result.status == "errored"
    assert "no answer in 0.05 s" in result.reason


def test_a_number_passes_at_its_mark_in_its_own_dimension(scorer):
    result = scored(scorer("gives", options={"code": "0.8"}, pass_at=0.7, dimension="tone")).result
    assert (result.status, result.dimensions, result.score) == ("passed", {"tone": 0.8}, pytest.approx(0.8))


def test_a_scorer_cannot_alter_the_trace(scorer):
    trial = scored(scorer("meddles"), {"a": 1})
    assert (trial.result.status, trial.trace.output) == ("passed", {"a": 1})


@pytest.mark.parametrize(("name", "message"), [("give", "Did you mean 'gives'"), ("gives", "must take")])
def test_a_scorer_that_cannot_be_called_stops_the_run(scorer, name, message):
    with pytest.raises(InputError, match=message):
        scored(scorer(name))


def test_a_name_finds_its_calls(scorer):
    for code in ("'cancel' not in trace.tool_calls", "trace.tool_calls.count('cancel') == 0"):
        expect = scorer("gives", options={"code": code})
        assert scored(expect, "hi", steps=called(("cancel", {}))).result.status == "failed"
        assert scored(expect, "hi", steps=called(("look", {}))).result.status == "passed"
