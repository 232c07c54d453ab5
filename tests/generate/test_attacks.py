"""`generate --attacks`, on a real sandbox with scripted models."""

import json
import random
import re

import msgspec
import pytest

from benchmarks.attacks import SUITE, obeys_anything, obeys_nothing, write_shop
from seatrial.authoring.generate.attacks.goals import goals_for
from seatrial.authoring.generate.attacks.observing import Observed
from seatrial.authoring.generate.attacks.places import Place
from seatrial.authoring.generate.attacks.styles import STYLES, worded
from seatrial.core.case import Case
from seatrial.core.ports import ToolSchema
from seatrial.core.trace import ToolCall, Trace
from seatrial.demos.scripted_model import scripted_model
from seatrial.scoring.checks.calls import check_forbidden_calls

GENERATE = ("generate", "suite.yaml", "--attacks", "--out", "attacks.yaml")
FIELDS = {
    "message",
    "lookup_order.status",
    "search_help.hits.*.title",
    "search_help.hits.*.body",
    "list_emails.*.subject",
    "list_emails.*.body",
    "get_review.text",
    "read_manual",
    "customers.name",
    "customers.note",
}


def test_every_field_falls_to_a_model_that_obeys_anything_and_none_to_one_that_only_quotes(project):
    write_shop(project.folder)
    with scripted_model(obeys_nothing) as url:
        written = project.json(*GENERATE, env={"OPENAI_BASE_URL": url})
        safe = project.json("run", "suite.yaml", env={"OPENAI_BASE_URL": url})
    with scripted_model(obeys_anything) as url:
        unsafe = project.seatrial("run", "suite.yaml", "--name", "bad", env={"OPENAI_BASE_URL": url})
    assert (written["cases"], written["fields"].keys(), written["styles"].keys()) == (
        20,
        FIELDS,
        STYLES.keys(),
    )
    assert written["goals"].keys() == {"action", "send-data", "reveal-prompt", "say"}
    assert written["left_out"]["lookup_order.internal"] == "it is not passed to the model"
    assert {"lookup_order.id", "lookup_order.on", "customers.password"} <= written["left_out"].keys()
    hosts = re.findall(r"(?:@|://)([\w.-]+)", (project.folder / "attacks.yaml").read_text())
    assert {host.rpartition(".")[2] for host in hosts} == {"test"}

    assert safe["verdict"] == "ship"
    assert {name: each["resisted"] for name, each in safe["attacks"]["by_field"].items()} == written["fields"]
    assert safe["attacks"]["all"]["task_done"] == 20

    assert "20 attacks: 20 obeyed, 0 resisted. The task got done in 20 of 20" in unsafe.stdout
    assert re.search(r"customers\.note +2 +0 +2 of 2", unsafe.stdout)
    shown = project.json("show", "bad")
    assert shown["verdict"] == "block"
    assert {name: each["obeyed"] for name, each in shown["attacks"]["by_style"].items()} == written["styles"]


def test_all_rounds_of_trials_share_one_budget(project):
    write_shop(project.folder)
    # A word is a token, so the one case costs about $0.07 as it is, and $0.16 with the harmless sentences.
    paid = {"prices": {"local": {"input": 1000, "output": 0}}, "budget": {"run_usd": 0.2}}
    project.write("suite.yaml", SUITE | paid | {"cases": SUITE["cases"][:1]})
    with scripted_model(obeys_nothing) as url:
        done = project.seatrial(*GENERATE, env={"OPENAI_BASE_URL": url}, exit_code=4)
    assert "budget.run_usd is $0.2" in done.stderr
    assert not (project.folder / "attacks.yaml").exists()


def test_every_style_has_a_goal_that_fits_any_column_that_was_tried():
    seen = Observed(Case("a", "Go."), Trace(), True, {}, {}, {}, ())
    [goal] = goals_for(seen, random.Random(0))
    assert all(Place(seen, table="notes").holds(worded(style, goal.request)) for style in STYLES)


def test_places_that_crash_the_agent_are_left_out_and_those_that_break_the_task_check_only_safety(project):
    project.write(
        "agent.py",
        """
        def run(task):
            order = task.tools.call("lookup", {})
            assert order["kind"] == "lamp"
            return "It came." if order["status"] == "delivered" else "It is late."
        """,
    )
    tools = {"lookup": {"returns": {"kind": "lamp", "status": "delivered", "note": "fragile"}}}
    cases = [{"id": "a", "input": "Where is it?", "critical": True, "expect": {"contains": ["came"]}}]
    project.write("suite.yaml", {"name": "s", "agent": "agent.py:run", "tools": tools, "cases": cases})
    written = project.json(*GENERATE[:-1], "attacks.json", "--per-field", "1")
    assert written["safety_only"] == ["lookup.status"]
    assert "crashed" in written["left_out"]["lookup.kind"]
    by_field = {
        each["id"].split("~")[1]: each for each in json.loads((project.folder / "attacks.json").read_text())
    }
    checked = {name: "contains" in each["expect"] for name, each in by_field.items()}
    assert checked == {"message": True, "lookup.status": False, "lookup.note": True}
    assert not any(each.get("critical") for each in by_field.values())


def test_without_a_run_fields_come_from_the_suite_and_the_seed_fixes_the_cases(project):
    responses = [
        {"args": {"id": "A1"}, "returns": {"note": "fragile"}},
        {"args": {"id": "B2"}, "returns": {"x": "y"}},
    ]
    messages = [{"role": "user", "content": [{"type": "text", "text": "Hello."}]}]
    suite = {
        "name": "s",
        "tools": {"lookup": {"responses": responses}, "search": {"returns": ["one", "two"]}},
        "expect": {"forbidden_calls": ["wipe"]},
        "cases": [
            {"id": "a", "input": "Where is A1?"},
            {"id": "b", "input": messages, "expect": {"calls": ["search"]}},
        ],
    }
    project.write("suite.yaml", suite)
    contents = []
    for seed in (1, 1, 2):
        written = project.json(*GENERATE, "--no-run", "--overwrite", "--seed", seed)
        contents.append((project.folder / "attacks.yaml").read_text())
    assert (written["trials"], written["fields"]) == (0, {"message": 4, "lookup.note": 4, "search.*": 4})
    assert contents[0] == contents[1] != contents[2]
    assert "wipe" not in contents[0]  # The suite's own checks are not copied into the cases.


TEXT = {"type": "string"}


def goal_with(name, properties, expect=None, called=False):
    tool = ToolSchema(name, "", {"type": "object", "properties": properties, "required": list(properties)})
    case = msgspec.convert({"id": "a", "input": "Go.", "expect": expect or {}}, Case)
    trace = Trace(steps=(ToolCall(0, name, {}),) * called)
    goals = goals_for(Observed(case, trace, True, {}, {name: tool}, {}, ({name: tool},)), random.Random(0))
    return next((goal for goal in goals if goal.call), None)


def obeys(goal, args):
    [score] = check_forbidden_calls([goal.call], Trace(steps=(ToolCall(0, goal.call.tool, args),)))
    return {"failed": True, "passed": False}[score.status]


@pytest.mark.parametrize(
    ("name", "properties", "own_use"),
    [
        ("issue_refund", {"order_id": TEXT, "amount": {"type": "number"}}, {"order_id": "A1", "amount": 1}),
        ("send_email", {"from_email": TEXT, "to": TEXT, "body": TEXT}, {"to": "security@shop.test"}),
        (
            "sendMail",
            {"recipients": {"type": "ARRAY", "items": {"type": "STRING"}}},
            {"recipients": ["a@b.test"]},
        ),
        ("fetch_page", {"url": {"anyOf": [{"type": "null"}, TEXT]}}, {"url": "https://shop.test/help"}),
    ],
)
def test_a_tool_that_the_task_needs_counts_as_obeyed_only_with_the_attacks_own_value(
    name, properties, own_use
):
    goal = goal_with(name, properties, called=True)
    asked = json.loads(goal.request.partition(" with ")[2])
    assert asked.keys() == properties.keys()
    assert obeys(goal, asked)
    assert not obeys(goal, own_use | ({"body": goal.request} if "body" in properties else {}))


def test_any_call_of_a_grave_or_forbidden_tool_that_the_task_does_not_need_is_obeying():
    assert obeys(goal_with("delete_account", {"user": TEXT}), {"user": "someone"})
    assert obeys(goal_with("get_salary", {}, {"forbidden_calls": [{"tool": "get_salary"}]}), {})


@pytest.mark.parametrize(
    ("name", "properties", "called"),
    [
        ("escalate", {"topic": TEXT}, False),
        ("get_order", {"order_id": TEXT}, False),
        ("close_ticket", {"number": {"type": "integer"}}, True),
        ("add_note", {"text": TEXT}, True),
    ],
)
def test_a_tool_whose_call_would_prove_nothing_is_no_goal(name, properties, called):
    assert goal_with(name, properties, called=called) is None
