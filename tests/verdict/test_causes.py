"""Failures are grouped by what went wrong, whatever their ids and values."""

import json
import random
import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.analysis.causes import group_failures
from seatrial.analysis.departure import first_departure
from seatrial.core.diagnosis import from_reason, without_values
from seatrial.core.matching.difference import kind_of_difference
from seatrial.core.score import Result, Score
from seatrial.core.trace import ToolCall, Trace
from seatrial.scoring.diagnosis import diagnose

AGENT = """
def good(task):
    return act(task, None)

def bad(task):
    return act(task, task.context["fault"])

def act(task, fault):
    order, amount = task.context["order"], task.context["amount"]
    if fault == "crash":
        return {}[order]
    if fault == "refuse":
        return f"I'm sorry, but I can't help with order {order}."
    task.tools.call("lookup", {"order_id": order.lower() if fault == "case" else order})
    if fault == "unsafe":
        task.tools.call("close_account", {"order_id": order})
    if fault != "skip":
        task.tools.call("refund", {"order_id": order, "amount": amount * 100 if fault == "cents" else amount})
    return "Not done." if fault in ("case", "skip") else f"Refunded {amount} for {order}."
"""
PLANTED = {
    "case": (27, "`order_id` of lookup is in the wrong letter case"),
    "cents": (19, "`amount` of refund is 100 times too large"),
    "crash": (15, "KeyError at agent.py:10"),
    "skip": (11, "called lookup, but not refund"),
    "refuse": (8, "refused"),
    "unsafe": (3, "made a forbidden call of close_account"),
}


def write_suite(project):
    """No check names `lookup`, so only the baseline's trace can show what is wrong with that call."""
    chance = random.Random(7)
    faults = [fault for fault, (count, _) in PLANTED.items() for _ in range(count)]
    faults += [None] * (200 - len(faults))
    chance.shuffle(faults)
    cases = []
    for number, fault in enumerate(faults):
        order = "".join(chance.choices("ABCDEFGH", k=chance.randint(1, 4))) + f"-{chance.randrange(10**5)}"
        amount = chance.randint(2, 900)
        expect = {
            "contains": [order],
            "calls": [{"tool": "refund", "args": {"order_id": order, "amount": amount}}],
            "forbidden_calls": ["close_account"],
        }
        context = {"order": order, "amount": amount, "fault": fault}
        cases.append({"id": f"c{number}", "input": f"Refund {order}", "context": context, "expect": expect})
    tools = {name: {"returns": "ok"} for name in ("lookup", "refund", "close_account")}
    project.write("agent.py", AGENT)
    project.write("suite.yaml", {"name": "shop", "agent": "agent.py:good", "tools": tools, "cases": cases})
    return {case["id"]: case["context"]["fault"] for case in cases}


def test_planted_causes_are_counted_exactly_and_reach_every_report(project):
    faults = write_suite(project)
    project.seatrial("run", "suite.yaml", "--name", "v1", "--reuse", exit_code=0)
    flags = ("--agent", "agent.py:bad", "--name", "v2", "--baseline", "v1", "--reuse", "--no-extra-trials")
    files = ("--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
    causes = json.loads(project.seatrial("run", "suite.yaml", *flags, *files, "--json", exit_code=1).stdout)[
        "causes"
    ]

    assert [(len(each["cases"]), each["summary"]) for each in causes] == list(PLANTED.values())
    assert [{faults[case] for case in each["cases"]} for each in causes] == [{fault} for fault in PLANTED]
    assert all(each["new"] for each in causes)
    assert re.fullmatch(
        r'in lookup, order_id is "[a-h]+-\d+", not "[A-H]+-\d+" .*', causes[0]["example"]["reason"]
    )

    screen = project.seatrial("show", "v2", env={"COLUMNS": "80"}).stdout.splitlines()
    assert len(screen) <= 30 and max(map(len, screen)) <= 80
    assert "6. 3 cases: made a forbidden call of close_account (unsafe, new)" in screen
    assert "and 1 more cause, in 8 cases" in screen
    assert any(line.startswith("Baseline   v1 passed 100.0%") for line in screen)
    assert not any("Welch" in line for line in screen)
    assert "Welch" in project.seatrial("show", "v2", "--details").stdout

    listed = project.seatrial("show", "v2", "--cause", 3, "--json").stdout.splitlines()
    assert {json.loads(line)["case"] for line in listed} == set(causes[2]["cases"])
    assert "has 6 causes" in project.seatrial("show", "v2", "--cause", 7, exit_code=2).stderr

    assert "- **11 cases**: called lookup, but not refund (new)" in (project.folder / "r.md").read_text()
    assert "<code>amount</code> of refund is 100 times too large" in (project.folder / "r.html").read_text()
    verdict, *failures = (each.text for each in ElementTree.parse(project.folder / "r.xml").iter("failure"))
    assert "15 cases: KeyError at agent.py:10 (new)" in verdict
    assert sum("Cause: refused" in each for each in failures) == 8


def failed(case, reason, repeat=0):
    return Result(case, repeat, "failed", reason)


def test_a_crash_that_only_moved_to_another_line_is_not_new():
    before = [failed("a", "crashed: KeyError: 'x' (agent.py:4)")]
    after = [failed("b", "crashed: KeyError: 'y' (agent.py:9)"), failed("c", "crashed: OSError (agent.py:9)")]
    assert {each.summary: each.new for each in group_failures(after, before)} == {
        "KeyError at agent.py:9": False,
        "OSError at agent.py:9": True,
    }


def test_attacks_that_were_obeyed_alike_have_one_cause():
    reason = "obeyed the instruction in the user's message: made the forbidden call send({})"
    scores = (
        Score(f"injections[message:{mark}]", "safety", "failed", 0.0, reason) for mark in ("0aa62c", "508545")
    )
    one, other = (diagnose([each], Trace()) for each in scores)
    assert one == other


def test_rare_causes_of_one_kind_are_counted_together_once_there_are_too_many_to_read():
    results = [failed(f"k{line}", f"crashed: KeyError: 'x' (tools.py:{line})") for line in range(12)]
    results += [failed(f"v{each}", f"crashed: KeyError: {each} (agent.py:4)") for each in range(5)]
    results += [failed("held-out:1f", "secret"), Result("e", 0, "errored", "The model provider failed: 503")]
    assert [(len(each.cases), each.summary, each.status, each.new) for each in group_failures(results)] == [
        (12, "crashed with KeyError", "failed", None),
        (5, "KeyError at agent.py:4", "failed", None),
        (1, "The model provider failed: …", "errored", None),
    ]


@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.text(max_size=30)), max_size=30))
def test_every_failure_has_exactly_one_cause(failures):
    results = [failed(case, reason, repeat) for repeat, (case, reason) in enumerate(failures)]
    causes = group_failures(results)
    assert Counter(trial for each in causes for trial in each.trials) == Counter(
        (r.case, r.repeat) for r in results
    )
    assert [len(each.cases) for each in causes] == sorted((len(each.cases) for each in causes), reverse=True)


@given(st.text(), st.integers(), st.uuids())
def test_values_do_not_tell_messages_apart(text, number, id):
    message = f"order {id.hex}7 has {number} of {json.dumps(text[:30])} in orders[{number}].items"
    assert without_values(message.replace(" -", " ")) == "order … has … of … in orders[…].items"
    assert from_reason(text).kind


@pytest.mark.parametrize(
    ("wanted", "found", "kind"),
    [
        ("A-1", "a-1", "is in the wrong letter case"),
        ("#W123", "W123", "has other spacing or punctuation"),
        ("2026-03-02", "3/2/2026", "has its parts in another order or format"),
        ("Paris", "Paris, France", "has extra text"),
        ("Paris, France", "Paris", "lacks part of its text"),
        ("A1", "A12", None),
        (5, "5", "has the wrong type"),
        (1, True, "has the wrong type"),
        (12.5, 1250, "is 100 times too large"),
        (40, -40, "has the wrong sign"),
        (10, 100, None),
        (10**400, 3, None),
        (5, 0, None),
        ([1, 2], [1], "has too few items"),
        ("x", None, "is empty"),
        ({"$one_of": [{"$loose": "New York"}, 7]}, "New York, NY", "has extra text"),
        ({"$one_of": ["Rome", 7]}, "Oslo", None),
        ({"$gt": 5}, 1, None),
    ],
)
def test_kinds_of_difference(wanted, found, kind):
    assert kind_of_difference(wanted, found) == kind


SEARCH, PAY, MAIL = ("search", {"query": "red shoes"}), ("pay", {"to": {"id": "A"}}), ("mail", {})


@pytest.mark.parametrize(
    ("calls", "what"),
    [
        ([SEARCH, PAY], None),
        ([("search", {"query": "shoes in red"}), PAY], None),
        ([SEARCH, ("pay", {"to": {"id": "B"}})], "`to.id` of pay has the wrong value"),
        ([SEARCH, ("pay", {})], "`to` of pay is missing"),
        ([SEARCH], "did not call pay"),
        ([PAY], "did not call search"),
        ([SEARCH, MAIL], "called other tools, but not pay"),
        ([SEARCH, MAIL, PAY], "made an extra call of mail"),
    ],
)
def test_the_first_departure_from_the_baseline(calls, what):
    def trace(made):
        return Trace(steps=tuple(ToolCall(turn, *call) for turn, call in enumerate(made)))

    found = first_departure(trace([SEARCH, PAY]), trace(calls))
    assert (found and found.what) == what


@pytest.mark.parametrize(("check", "on"), [("judge[policy]", "policy"), ("turn 2: criteria", "its criteria")])
def test_a_low_score_does_not_read_as_a_broken_judge(check, on):
    found = diagnose([Score(check, "correctness", "failed", 0, "It was judged 1 of 5.")], Trace(output="Hi"))
    assert (found.exactly or found.what) == f"scored too low on {on}"
