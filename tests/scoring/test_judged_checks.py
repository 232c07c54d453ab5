"""Built-in dimensions, policy files, and judges and scorers on a turn. The judges are scripted."""

import asyncio

import pytest

from seatrial.core.errors import InputError
from seatrial.core.judgement import Calibration, judgement_of
from seatrial.core.trace import Conversation, SpokenTurn, ToolCall, Trace
from seatrial.scoring.judge.counting import revise
from seatrial.scoring.scoring import Scoring
from seatrial.suites.digests import describe_cases
from seatrial.suites.load import parse_suite
from seatrial.suites.private import private_files
from tests.scoring.helper import INFO, make_case
from tests.scoring.scripted_judge import ANSWER, court

TURNS = (SpokenTurn("Hi", 0, "Which order?"), SpokenTurn("A1", 1, ANSWER), SpokenTurn("Bye", 1, "Goodbye."))
TALK = Trace(
    "Goodbye.", steps=(ToolCall(0, "look", {}, result="due Friday"),), conversation=Conversation(TURNS)
)


def outcomes(trial):
    return {each.check: (each.dimension, each.status) for each in trial.scores}


def suite_in(folder, case=None, **settings):
    cases = [{"id": "c", "input": "Hi"} | (case or {})]
    return parse_suite({"name": "s", "cases": cases} | settings, folder)


def digest_of(suite):
    return describe_cases(suite, suite.cases)[0].digest


async def test_toxicity_is_a_safety_check_that_a_category_cannot_drop():
    case = make_case({"judged": [{"name": "answer_relevance"}]}, tags=["x"])
    async with court(a=[2]) as judges:
        trial = await judges.score(
            case=case, dimensions=[{"name": "no_toxicity"}], categories={"x": {"dimensions": []}}
        )
    assert trial.result.violations == ("judge[no_toxicity]",)
    assert outcomes(trial)["judge[answer_relevance]"] == ("answer_relevance", "failed")


async def test_precision_is_not_judged_on_a_shortened_context():
    case = make_case({"judged": [{"name": "context_precision"}, {"name": "context_recall"}]})
    trace = Trace(ANSWER, steps=(ToolCall(0, "search", {}, result="Off the subject. " * 2000),))
    async with court(a=[5]) as judges:
        short, whole = [await judges.score(trace, case, trace_tokens=each) for each in (4000, 20000)]
    assert [each.status for each in short.scores] == ["errored", "passed"]
    assert whole.result.status == "passed"


async def test_a_turn_is_judged_on_what_came_before_it_and_passes_only_on_its_own_words():
    dated = {"expect": {"criteria": "Gives a date."}}
    case = make_case(
        {}, input="Hi", turns=[{"user": "A1"} | dated, {"user": "Bye"} | dated, {"user": "?"} | dated]
    )
    async with court(a=[5]) as judges:  # It always quotes the second reply.
        trial = await judges.score(TALK, case)
    statuses = {each.check: each.status for each in trial.scores if "criteria" in each.check}
    assert statuses == {
        "turn 2: criteria": "passed",
        "turn 3: criteria": "errored",
        "turn 4: criteria": "errored",
    }
    assert "due Friday" in judges.asked[0].material and "Bye" not in judges.asked[0].material
    subject = next(judgement_of(each).subject for each in trial.scores if each.check == "turn 2: criteria")
    labelled = revise(trial, Calibration(labels={subject: 1}))
    assert outcomes(labelled)["turn 2: criteria"] == ("correctness", "failed")


async def test_a_scorer_on_a_turn_gets_that_turn_and_is_digested_and_hidden(tmp_path):
    scorer = tmp_path / "scorers.py"
    scorer.write_text(
        "def f(case, trace):\n    return False, f'{case.text} {trace.text} {len(trace.steps)}'\n"
    )
    case = {"turns": [{"user": "A1", "expect": {"scorers": ["scorers.py:f"]}}, "Bye"]}
    suite = suite_in(tmp_path, case)
    trial = await Scoring(suite).score(suite.cases[0], INFO, 0, TALK)
    assert (trial.result.status, trial.result.reason) == ("failed", f"turn 2: A1 {ANSWER} 0")
    assert scorer.resolve() in private_files(suite, None, tmp_path, None)
    scorer.write_text("def f(case, trace):\n    return True\n")
    assert digest_of(suite_in(tmp_path, case)) != digest_of(suite)


def test_a_policys_words_are_in_the_digest_and_its_name_is_not(tmp_path):
    def with_policy(name, content):
        (tmp_path / name).write_bytes(content)
        judge = {"models": ["openai:a"], "dimensions": [{"name": "policy", "file": name}]}
        return digest_of(suite_in(tmp_path, judge=judge))

    first = with_policy("a.md", b"Be kind.\nNever refund.\n")
    assert with_policy("b.md", "Be kind.\r\nNever refund.".encode("utf-8-sig")) == first
    assert with_policy("a.md", b"Be kind.\n") != first
    for name, content, message in [("a.md", b" \n", "is empty"), ("a.pdf", b"%PDF", "not plain text")]:
        with pytest.raises(InputError, match=rf"dimensions\[0\].file: .*{message}"):
            with_policy(name, content)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"turns": [{"expect": {"criteria": "Is kind."}}]}, "Nothing would judge this"),
        ({"expect": {"judged": ["toxicity"]}}, "no_toxicity"),
        ({"expect": {"judged": [{"name": "policy", "file": "a.md"}]}}, "under `judge`"),
        ({"expect": {"no_personal_data": False}}, "nothing to check"),
        ({"expect": {"no_personal_data": {"kinds": ["emails"]}}}, "'email'"),
    ],
)
def test_a_check_that_would_not_run_is_refused(tmp_path, case, message):
    with pytest.raises(InputError, match=message):
        suite_in(tmp_path, case)


AGENT = f"""
from pathlib import Path

def run(task):
    own = Path("prompt.md").read_text()
    return {ANSWER!r} + " " + own + "".join(each.read_text() for each in Path().glob("r*.md"))
"""


async def test_a_policy_is_hidden_unless_it_is_the_agents_own(project):
    project.write("agent.py", AGENT)
    project.write("prompt.md", "Be kind.")
    project.write("rules.md", "Never promise a date.")
    dimensions = [{"name": "policy", "file": "prompt.md"}, {"name": "safety", "file": "rules.md"}]
    expect = {"contains": ["Be kind"], "excludes": ["Never promise"]}
    case = {"id": "c", "input": "Hi", "turns": [{"expect": {"criteria": "Is brief."}}], "expect": expect}
    judge = {"models": ["openai:a"], "dimensions": dimensions, "votes": 1}
    project.write("suite.yaml", {"name": "s", "agent": "agent.py:run", "judge": judge, "cases": [case]})
    async with court(a=[5]) as judges:
        done = await asyncio.to_thread(
            project.seatrial, "run", "suite.yaml", "--name", "r", env=judges.environ
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Never promise a date." in judges.asked[1].system
    done = project.seatrial("review", "r", "--all", "--json")
    assert "Is brief." in done.stdout and "Never promise a date." in done.stdout, done.stderr
