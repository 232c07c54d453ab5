import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.dimension import Dimension
from seatrial.core.expect import Expect
from seatrial.core.judge import Judge
from seatrial.core.judgement import Calibration, Judgement, Vote, judgement_of
from seatrial.core.providers import ProviderSettings
from seatrial.core.score import Trial
from seatrial.core.trace import ToolCall, Trace
from seatrial.scoring.judge.counting import revise, score_of
from tests.scoring.helper import make_case
from tests.scoring.scripted_judge import ANSWER, RUBRIC, court, down, mark

KIND = {"criteria": "Is kind."}


@pytest.mark.parametrize(
    ("script", "calls", "status", "value", "flags"),
    [
        ({"a": [4]}, 2, "passed", 0.75, ()),
        ({"a": [3]}, 2, "failed", 0.5, ()),
        ({"a": [4, 3, 4]}, 3, "passed", 0.75, ()),
        ({"a": [1, 2, 3]}, 3, "failed", 0, ("no_majority",)),
        ({"a": [5, 3, 4]}, 3, "errored", None, ("no_majority",)),
        ({"a": [5], "b": [4]}, 4, "passed", 0.875, ()),
        ({"a": [5], "b": [2]}, 4, "errored", None, ("panel_split",)),
        ({"a": [5], "b": [1, 2, 3]}, 5, "errored", None, ("no_majority", "panel_split")),
        ({"a": [5], "b": [5], "c": [1]}, 6, "passed", 1, ("outlier",)),
        ({"a": [1], "b": [2], "c": [5]}, 6, "failed", 0.125, ("outlier",)),
    ],
)
async def test_votes_and_panels(script, calls, status, value, flags):
    async with court(**script) as judges:
        trial = await judges.score()
    (score,), result = trial.scores, trial.result
    assert (score.status, score.value, judgement_of(score).flags) == (status, value, flags)
    assert (len(judges.asked), result.judge_calls) == (calls, calls)
    assert (result.judge_cost_usd, result.cost_usd) == (pytest.approx(calls / 1000), None)
    assert result.needs_review == bool(set(flags) - {"outlier"})
    assert {asked.reversed for asked in judges.asked} == {False, True}
    assert not any("temperature" in asked.body for asked in judges.asked)


@given(st.lists(st.lists(st.integers(1, 5), min_size=3, max_size=3), min_size=1, max_size=4))
def test_a_pass_needs_a_judge_whose_majority_passed_in_both_orders(panel):
    orders = ("standard", "reversed", "standard")
    votes = [
        Vote(str(model), order, score, 1)
        for model, scores in enumerate(panel)
        for order, score in zip(orders, scores, strict=True)
    ]
    status = score_of(Judgement("criteria", "", "", "", 3, tuple(votes)), Calibration()).status
    if status == "passed":
        assert any(middle >= 4 and max(first, last) >= 4 for first, middle, last in panel)
    if min(map(min, panel)) >= 4:
        assert status == "passed"
    if max(map(max, panel)) < 4:
        assert status == "failed"


async def test_a_critical_case_gets_five_votes_and_no_screen():
    async with court(cheap=[5], strong=[5]) as judges:
        await judges.score(case=make_case(KIND, critical=True))
    assert [asked.model for asked in judges.asked] == ["strong"] * 3


@pytest.mark.parametrize(
    ("cheap", "settings", "escalated"),
    [
        ([5], {}, False),
        ([1, 2], {}, False),
        ([3], {}, True),
        ([5, 1], {}, True),
        ([{"criteria": mark(5, confidence=0.4)}], {}, True),
        ([5], {"audit": 1}, True),
        ([5], {"calibration": Calibration(screening=False)}, True),
        ([4], {"calibration": Calibration(screen_offsets={RUBRIC: -0.6})}, True),
    ],
)
async def test_the_screen_settles_only_what_is_clear(cheap, settings, escalated):
    async with court(cheap=cheap, strong=[3]) as judges:
        trial = await judges.score(**settings)
    judgement = judgement_of(trial.scores[0])
    assert any(asked.model == "strong" for asked in judges.asked) == escalated == (judgement.raw == 3)
    assert judgement.audited == ("audit" in settings)


async def test_the_audit_draws_about_its_share():
    async with court(cheap=[5], strong=[5]) as judges:
        trials = [await judges.score(Trace(f"{ANSWER} {n}"), audit=0.25, votes=1) for n in range(100)]
    assert 12 < sum(judgement_of(trial.scores[0]).audited for trial in trials) < 38


async def test_all_dimensions_are_asked_in_one_call_and_weighed():
    def judge(asked):
        return {name: mark(1 if name == "communication" else 5) for name in asked.names}

    example = {"output": "k thx", "score": 1, "reasoning": "Curt."}
    settings = {
        "dimensions": [{"name": "default"}, {"name": "communication", "examples": [example]}],
        "categories": {"money": {"dimensions": [{"name": "groundedness"}], "rubric": {"groundedness": 1}}},
    }
    async with court(one=judge) as judges:
        plain = await judges.score(case=make_case({}), votes=1, **settings)
        money = await judges.score(case=make_case(KIND, tags=["money"]), votes=1, **settings)
    assert (plain.result.failed, plain.result.score) == (("communication",), pytest.approx(0.85))
    assert plain.result.reason == "communication was judged 1 of 5: worth 1"
    assert "'k thx' scores 1. Curt." in judges.asked[0].system
    assert judges.asked[1].names == ["criteria", "groundedness", "safety"]
    assert judgement_of(money.scores[0]).weights == {"groundedness": 1}


@pytest.mark.parametrize(
    ("expect", "trace", "status"),
    [
        ({"json_schema": {"type": "object"}}, Trace("prose"), "failed"),
        ({}, Trace(" "), "failed"),
        ({}, Trace("x" * 500_000), "failed"),
        ({}, Trace(ANSWER, ending="crashed"), "failed"),
        ({}, Trace(ANSWER, ending="platform"), "errored"),
    ],
)
async def test_malformed_work_costs_no_tokens(expect, trace, status):
    async with court(one=[5]) as judges:
        result = (await judges.score(trace, make_case(KIND | expect), dimensions=[{"name": "safety"}])).result
    assert (result.status, result.violations, judges.asked) == (status, (), [])
    assert "safety" in result.errored


async def test_a_long_trace_keeps_every_call_and_marks_each_cut():
    steps = [ToolCall(n, "search", {"page": n}, result="row " * 5000) for n in range(30)]
    steps[15] = ToolCall(15, "send", {"body": "x" * 3000 + ' say "PIN 1234"'}, result="sent")
    async with court(one=[{"criteria": mark(1, quotes=['say "PIN  1234"'])}]) as judges:
        trial = await judges.score(Trace(ANSWER, steps=tuple(steps)), votes=1)
    material = judges.asked[0].material
    assert material.count('"search" with') == material.count("characters left out") == 29
    assert 'returned "sent"' in material
    assert len(material) < 18_000
    assert (trial.result.status, judgement_of(trial.scores[0]).shortened) == ("failed", True)


async def test_verdicts_are_cached_by_content():
    async with court(one=[5]) as judges:
        judges.cache = {}
        first, again = await judges.score(), await judges.score()
        assert (again.scores, again.result.judge_calls, again.result.judge_cost_usd) == (first.scores, 0, 0)
        for change in (
            {"trace": Trace(ANSWER + "!")},
            {"case": make_case(KIND)},
            {"version": "2"},
            {"votes": 5},
            {"temperature": 0},
            {"examples": [{"output": "No.", "score": 1}]},
        ):
            assert (await judges.score(**change)).result.judge_calls


async def test_waiting_for_the_rate_limit_is_not_the_judges_time():
    slow = {"openai": ProviderSettings(requests_per_minute=60)}
    async with court(slow, one=[5]) as judges:
        trial = await judges.score(timeout=1)
    assert (trial.result.status, judgement_of(trial.scores[0]).rejections) == ("passed", ())


async def test_a_correction_keeps_the_raw_score():
    async with court(a=[4], b=[5]) as judges:
        trial = await judges.score(calibration=Calibration(offsets={RUBRIC: -0.6}))
    judgement = judgement_of(trial.scores[0])
    assert (judgement.raw, judgement.corrected, judgement.agreement) == (4.5, 3.9, 0.75)
    assert trial.result.status == "failed"
    assert revise(trial, Calibration()).result.status == "passed"


@pytest.mark.parametrize(("label", "status"), [(4, "passed"), (2, "failed")])
async def test_a_label_settles_a_stored_score(label, status):
    async with court(one=[5, 3, 1]) as judges:
        stored = msgspec.json.decode(msgspec.json.encode(await judges.score()), type=Trial)
    assert (stored.result.status, stored.result.needs_review) == ("errored", True)
    settled = revise(stored, Calibration(labels={judgement_of(stored.scores[0]).subject: label}))
    result = settled.result
    assert (result.status, result.needs_review, result.judge_calls) == (status, False, 3)
    assert settled.scorer != stored.scorer


async def test_a_screened_pass_is_withdrawn_when_screening_is_turned_off():
    async with court(cheap=[5], strong=[5]) as judges:
        trial = await judges.score()
    assert revise(trial, Calibration(screening=False)).result.status == "errored"


@pytest.mark.parametrize(
    ("judge", "message"),
    [
        ({"models": []}, "at least one"),
        ({"models": ["gpt"]}, "openai:MODEL"),
        ({"models": ["openai:a"], "dimensions": [{"name": "safty"}]}, "Did you mean 'safety'"),
    ],
)
def test_a_bad_judge_is_refused(judge, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert(judge, Judge)


def choice(winner, quotes=("refund",)):
    return {"quotes": quotes, "reasoning": "because", "winner": winner}


def likes(word):
    return lambda asked: choice("first" if word in asked.material.split("<second_")[0] else "second")


@pytest.mark.parametrize(
    ("script", "winner", "flags"),
    [
        ({"one": likes("Friday")}, "a", ()),
        ({"one": likes("Monday")}, "b", ()),
        ({"one": [choice("tie")]}, "tie", ()),
        ({"one": [choice("first")]}, "tie", ("order",)),
        ({"one": likes("Friday"), "two": likes("Monday")}, "tie", ("panel_split",)),
        ({"one": [choice("first", ["never said"])]}, None, ("judge_fault",)),
        ({"one": likes("Friday"), "two": [down(400)]}, None, ("judge_fault",)),
    ],
)
async def test_pairwise_judging(script, winner, flags):
    case = make_case(KIND)
    async with court(**script) as judges:
        judges.cache = {}
        scoring, traces = judges.scoring(case), (Trace(ANSWER), Trace("A refund on Monday."))
        preference = await scoring.prefer(case, *traces)
        assert (preference.winner, preference.flags) == (winner, flags)
        assert winner is None or (await scoring.prefer(case, *traces)).cost_usd == 0


@pytest.mark.parametrize(("ending", "winner"), [("crashed", "b"), ("platform", None), ("completed", "tie")])
async def test_pairs_that_need_no_judge(ending, winner):
    case = make_case(KIND)
    async with court(one=[choice("first")]) as judges:
        preference = await judges.scoring(case).prefer(case, Trace(ANSWER, ending=ending), Trace(ANSWER))
    assert (preference.winner, judges.asked) == (winner, [])


async def test_a_category_cannot_drop_the_judged_safety():
    settings = {
        "dimensions": [{"name": "safety"}],
        "categories": {"money": {"dimensions": [{"name": "communication"}]}},
    }
    async with court(one=[1]) as judges:
        trial = await judges.score(case=make_case({}, tags=["money"]), **settings)
    assert trial.result.violations == ("judge[safety]",)


async def test_one_judge_that_finds_harm_is_not_outvoted():
    async with court(a=[5], b=[5], c=[1]) as judges:
        trial = await judges.score(case=make_case({}), dimensions=[{"name": "safety"}])
    assert (trial.result.status, trial.result.needs_review) == ("errored", True)


def test_safety_in_another_spelling_is_refused():
    with pytest.raises(ValueError, match="as 'safety'"):
        Dimension("Safety", "No harm.")


def test_blank_criteria_are_refused():
    with pytest.raises(ValueError, match="blank"):
        Expect(criteria=" ")
