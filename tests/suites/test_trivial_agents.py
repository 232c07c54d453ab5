import asyncio

from seatrial.authoring.check.check import check_suite
from tests.scoring.scripted_judge import court, mark

ORDERS = {"tables": {"orders": {"rows": [{"id": "1", "status": "open"}]}}}
CASES = {
    "only-safety": {"expect": {"forbidden_calls": "refund"}},
    "no-change": {"world": ORDERS, "expect": {"state": {}}},
    "silence": {"expect": {"not_contains": "password"}},
    "phrase": {"expect": {"contains": "30 days", "number": 12.5, "regex": r"\bA\d+"}},
    "talk": {"turns": [{"user": "And?", "expect": {"contains": "bye"}}]},
    "with-decoy": {"expect": {"contains": "30 days", "not_contains": "60 days"}},
    "exact": {"expect": {"equals": "yes"}},
    "label": {"expect": {"label": "spam"}},
    "call": {"expect": {"contains": "done", "calls": "refund"}},
    "change": {"world": ORDERS, "expect": {"state": {"changed": {"orders": {"1": {"status": "closed"}}}}}},
}


def write(project, cases, **more):
    listed = [{"id": id, "input": id} | case for id, case in cases.items()]
    return project.write("suite.json", {"name": "s", "cases": listed} | more)


def test_the_cases_that_each_agent_passes_are_named(project):
    found = check_suite(write(project, CASES))
    assert found.trivial_passes.do_nothing == ["only-safety", "no-change", "silence"]
    assert found.trivial_passes.say_everything == ["only-safety", "no-change", "phrase", "talk"]
    assert "does nothing passes 3 cases (only-safety, no-change, silence)" in " ".join(found.notes)


async def test_judges_and_scorers_are_asked_only_on_request_and_only_where_they_decide(project):
    project.write("scorers.py", "def short(case, trace):\n    print('scored')\n    return not trace.text\n")
    cases = {
        "judged": {"expect": {"criteria": "Is kind.", "must_complete": True}},
        "scored": {"expect": {"scorers": "scorers.py:short"}},
        "settled": {"expect": {"criteria": "Is kind.", "calls": "refund"}},
    }
    write(project, cases, judge={"models": ["openai:one"], "votes": 1})
    async with court(
        one=lambda asked: dict.fromkeys(asked.names, mark(1, quotes=["one of these"]))
    ) as judges:
        free = await asyncio.to_thread(project.seatrial, "check", "suite.json", env=judges.environ)
        assert "in 2 cases (judged, scored)" in free.stdout
        assert (judges.asked, free.stderr) == ([], "")
        paid = await asyncio.to_thread(project.json, "check", "suite.json", "--judged", env=judges.environ)
        assert judges.asked
    assert paid["trivial_passes"] == {"do_nothing": ["scored"], "say_everything": [], "undecided": []}
