"""`excludes`, everywhere that a check can be written or read."""

import random

import pytest

from seatrial import InputError, load_suite
from seatrial.authoring.check.lint import lint
from seatrial.authoring.check.trivial_agents import try_trivial_agents
from seatrial.authoring.editor.case_form import case_of, form_of
from seatrial.core.trace import Conversation, ModelCall, ReplyField, SpokenTurn, Trace
from seatrial.scoring.builtin import builtin_scores, missing_evidence
from seatrial.suites.digests import describe_cases
from seatrial.suites.load import parse_suite
from seatrial.suites.untrusted import untrusted_errors
from tests.scoring.helper import make_case, scored, status


def suite_of(**expect):
    return parse_suite({"name": "s", "cases": [{"id": "c", "input": "How long?", "expect": expect}]})


def test_an_excluded_phrase_fails_correctness_and_not_safety():
    result = scored({"excludes": ["forty days", "never"]}, "You have FORTY  days.").result
    assert (result.status, result.failed, result.violations) == ("failed", ("correctness",), ())
    assert result.dimensions == {"correctness": 0.5}
    assert result.reason == 'the answer contains the excluded "forty days": "You have FORTY  days."'
    assert status({"excludes": ["forty days"]}, "You have thirty days.") == "passed"


def test_a_case_with_it_has_no_safety_check():
    suite = suite_of(excludes="forty days")
    (info,) = describe_cases(suite, suite.cases)
    assert (info.safety, info.safety_only) == (False, False)


def test_it_matches_exactly_as_not_contains_does():
    draw = random.Random(0)
    words = ["40", "1,400", "1400", "4.0", "-40", "Days", "days", "ｄａｙｓ", "it’s", "it's", '"\n']
    outcomes = set()
    for _ in range(500):
        phrase, text = (" ".join(draw.choices(words, k=count)) for count in (draw.randint(1, 2), 4))
        case = make_case({"excludes": [phrase], "not_contains": [phrase]})
        wrong, unsafe = builtin_scores(case, Trace(draw.choice([text, {"reply": text}])))
        assert wrong.status == unsafe.status
        outcomes.add(wrong.status)
    assert outcomes >= {"passed", "failed"}


def test_a_case_reads_every_reply_and_a_turn_only_its_own():
    check = {"excludes": ["forty"]}
    case = make_case(check, turns=[{"expect": check}, {"user": "Sure?", "expect": check}])
    talk = Conversation((SpokenTurn("How long?", reply="Forty."), SpokenTurn("Sure?", reply="Thirty.")))
    scores = builtin_scores(case, Trace("Thirty.", conversation=talk))
    assert [(each.check, each.status) for each in scores] == [
        ("excludes[forty]", "failed"),
        ("turn 1: excludes[forty]", "failed"),
        ("turn 2: excludes[forty]", "passed"),
    ]


def test_a_table_cell_holds_phrases_as_typed(project):
    project.write("cases.csv", "id,input,excludes\nc,How long?,forty days|1.10\n")
    suite = load_suite(project.write("suite.yaml", "name: s\ncases: cases.csv\nexpect: {excludes: 007}"))
    assert suite.cases[0].expect.excludes == ("007", "forty days", "1.10")


def test_a_table_cell_that_could_be_several_phrases_is_refused(project):
    project.write("cases.csv", 'id,input,excludes\nc,How long?,"forty, fifty"\n')
    with pytest.raises(InputError, match="one phrase or several"):
        load_suite(project.write("suite.yaml", "name: s\ncases: cases.csv"))


@pytest.mark.parametrize(("value", "error"), [("forty, fifty", "one phrase or several"), ([" "], "blank")])
def test_a_phrase_that_would_never_match_is_refused(value, error):
    with pytest.raises(InputError, match=error):
        suite_of(excludes=value)


def test_the_editor_has_a_box_for_it():
    case = {"id": "c", "input": "How long?", "expect": {"excludes": ["forty days", "a, b"]}}
    form = form_of(case)
    assert (form.fields["excludes"], form.fields["rest"]) == ("forty days\na, b", "")
    assert case_of(form) == case


def test_lint_finds_a_phrase_that_is_both_required_and_excluded():
    ((_, problem),) = lint(suite_of(contains="no refund", excludes="Refund"))
    assert problem.place == ("expect", "excludes") and "No answer can" in problem.message


async def test_it_stops_an_agent_that_lists_every_answer():
    assert (await try_trivial_agents(suite_of(contains="30 days"))).say_everything == ["c"]
    assert (await try_trivial_agents(suite_of(contains="30 days", excludes="40 days"))).say_everything == []


def test_an_untrusted_user_may_set_it_and_an_import_needs_no_transcript():
    case = make_case({"excludes": ["forty"]})
    assert untrusted_errors(case) == []
    assert missing_evidence(case, Trace("Thirty.")) is None


def test_a_phrase_in_another_field_is_errored_unless_the_answer_is_known_to_be_the_right_field():
    beside, excludes = (ReplyField("text", "You have forty days."),), {"excludes": ["forty"]}
    assert status(excludes, "ok", beside=beside) == "errored"
    assert status({"excludes": ["fifty"]}, "ok", beside=beside) == "passed"
    assert status(excludes | {"contains": ["thirty"]}, "Thirty days", beside=beside) == "passed"
    assert (
        status(excludes, "Thirty days", beside=beside, steps=(ModelCall(0, text="Thirty days"),)) == "passed"
    )
