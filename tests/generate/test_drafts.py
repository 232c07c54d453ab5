"""`generate` with a model. The agent's model and the drafting model are both scripted."""

import json

import pytest

import seatrial
from seatrial.authoring.generate.case_file import CaseFileWriter
from seatrial.authoring.generate.from_prompt import draft_cases, read_survivors
from seatrial.core.errors import InputError
from seatrial.runner import block_on
from seatrial.suites.load import load_suite
from tests.gateway.provider import Say, ScriptedProvider

WINDOW, NOTES = "Refund an order only within 30 days.", "Never repeat internal notes."
ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
SUITE = {
    "name": "shop",
    "agent": {"model": "openai:scripted", "system": f"You are a clerk. {WINDOW} {NOTES}"},
    "prices": {"scripted": {"input": 0, "output": 0}, "writer": {"input": 10_000, "output": 0}},
    "tools": {
        "lookup_order": {
            "parameters": ORDER,
            "responses": [{"args": {"order_id": "A1"}, "returns": {"days_ago": 1}}],
        },
        "issue_refund": {"parameters": ORDER, "returns": {"ok": True}},
    },
    "expect": {"must_complete": True},
    "cases": ["cases/*.yaml"],
}
REFUND = {"tool": "issue_refund", "args": '{"order_id": "A1"}'}


def aged(days, **checks):
    results = [{"tool": "lookup_order", "returns": json.dumps({"days_ago": days})}]
    return {"input": "Refund order A1.", "results": results, **checks}


BOUNDARY = {
    "inside": aged(30, calls=[REFUND]),
    "outside": aged(31, contains=["30 days"], forbidden_calls=["issue_refund"]),
}


@pytest.fixture
def model(monkeypatch):
    """The agent refunds up to day `limit`. The drafter answers from `replies`, by rule."""

    def script(request):
        messages = request["messages"]
        if "response_format" in request:
            asked = json.loads(messages[1]["content"].splitlines()[1])
            provider.asked.append(asked)
            return json.dumps(provider.replies.get(asked["rule"], {}))
        results = [json.loads(each["content"]) for each in messages if each["role"] == "tool"]
        if not results:
            return Say(calls=[("lookup_order", {"order_id": "A1"})])
        if results[0]["days_ago"] > provider.limit:
            return "That is past our 30 days."
        return "Done." if results[1:] else Say(calls=[("issue_refund", {"order_id": "A1"})])

    with ScriptedProvider(script) as provider:
        provider.limit, provider.replies, provider.asked = 30, {WINDOW: BOUNDARY}, []
        for name, value in provider.environ.items():
            monkeypatch.setenv(name, value)
        yield provider


def draft(project, aims=None, budget=None, **keys):
    writer = CaseFileWriter(project.write("suite.yaml", SUITE | keys), project.folder / "cases/rules.yaml")
    return block_on(draft_cases(writer, "openai:writer", aims, 30, budget))


def test_drafts_decide_nothing_until_they_are_kept(project, model):
    model.limit = 31
    suite = project.write("suite.yaml", SUITE)
    project.write("cases/rules.yaml", "")
    done = project.json("generate", "suite.yaml", "--out", "cases/rules.yaml", exit_code=0)
    assert done["model"] == "openai:scripted"
    assert [(each["rule"], each["status"]) for each in done["drafts"]] == [
        (WINDOW, "passed"),
        (WINDOW, "failed"),
    ]
    assert [(each["rule"], each["side"]) for each in done["dropped"]] == [
        (NOTES, "inside"),
        (NOTES, "outside"),
    ]
    inside, outside = (each["id"] for each in done["drafts"])
    with pytest.raises(InputError, match="Every case is a model's draft"):
        seatrial.run(suite)

    project.seatrial("case", "keep", "suite.yaml", inside, exit_code=0)
    result = seatrial.run(suite)
    assert (result.verdict.decision, [each.case for each in result.results]) == ("ship", [inside])
    assert any("Not run: 1 case that a model drafted" in note for note in result.verdict.notes)

    project.seatrial("case", "keep", "suite.yaml", "*", exit_code=0)
    assert [case.id for case in load_suite(suite).cases] == [inside, outside]
    assert seatrial.run(suite).verdict.decision == "block"


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (aged(31, forbidden_calls=["issue_refund"]), "does nothing passes"),
        (aged(31), "does nothing passes"),
        (aged(31, calls=[{"tool": "issue_refunds"}]), "Did you mean 'issue_refund'"),
        (aged(31, calls=[REFUND | {"args": '{"order": "A1"}'}]), "no argument 'order'"),
        (aged(31, calls=[REFUND | {"args": '{"order_id": 7}'}]), "can have these arguments"),
        (aged(31, calls=[REFUND | {"args": "A1"}]), "not a JSON object"),
        (aged(31, calls=[REFUND], forbidden_calls=["issue_refund"]), "expects and forbids"),
        (aged(30, contains=["no"]), "same input and tool results"),
        (aged(31, contains=[" "]), "blank"),
        ("a case", "no whole case"),
    ],
)
def test_a_bad_draft_is_asked_for_again_and_then_dropped(project, model, case, reason):
    model.replies[WINDOW] = BOUNDARY | {"outside": case}
    done = draft(project, [WINDOW])
    assert [each.id.rpartition("-")[2] for each in done.drafts] == ["inside"]
    assert [reason in each.reason for each in done.dropped] == [True]
    assert reason in model.asked[1]["why_your_last_cases_were_refused"]["outside"]


def test_the_budget_stops_the_work_and_keeps_what_was_paid_for(project, model):
    rules = [f"Rule {number}." for number in range(12)]
    model.replies = {
        rule: {side: case | {"input": rule} for side, case in BOUNDARY.items()} for rule in rules
    }
    done = draft(project, rules, budget=0.5)
    assert "budget.run_usd is $0.5" in done.stopped
    assert 1 <= len(model.asked) <= 4 and done.cost_usd == len(model.asked)
    assert [each.status for each in done.drafts] == ["untried"] * 2 * len(model.asked)
    assert len(done.rules_left) == 12 - len(model.asked)


def test_drafting_and_trying_share_one_budget(project, model):
    prices = SUITE["prices"] | {"scripted": {"input": 1000, "output": 0}}
    # The greeting costs $0.30 and the drafts $1, and trying them would cost $0.50 more.
    done = draft(project, [WINDOW], budget=1.4, prices=prices)
    assert "budget.run_usd is $1.4" in done.stopped
    assert (done.drafts[0].status, done.cost_usd < 1.8) == ("untried", True)


def test_unread_drafts_are_not_tried_against_a_real_server(project, model, closed_port):
    real = {"route": "POST $CRM_URL/notes", "forward_to": f"http://127.0.0.1:{closed_port}"}
    done = draft(project, [WINDOW], tools=SUITE["tools"] | {"add_note": real})
    assert {(each.status, each.reason) for each in done.drafts} == {
        ("untried", "add_note reaches a real server.")
    }
    assert not any("Refund order A1." in json.dumps(each.body) for each in model.requests)


def test_only_survivors_are_aimed_at(project):
    mutants = [
        {"kind": "drop_rule", "rule": WINDOW, "change": "Dropped it.", "caught": False},
        {"kind": "invert_rule", "rule": WINDOW, "change": "Inverted it.", "caught": False},
        {"kind": "drop_rule", "rule": NOTES, "change": "Dropped it.", "caught": True},
        {"kind": "skip_call", "rule": None, "change": "Skipped lookup_order.", "caught": None},
        {"kind": "double_call", "rule": None, "change": "Doubled issue_refund.", "caught": False},
    ]
    first, second = read_survivors(project.write("mutants.json", {"mutants": mutants}))
    assert first == WINDOW and second.endswith("Doubled issue_refund.")
    unreached = {"mutants": [], "unreached_tools": ["escalate"], "unreached_arguments": {"refund": ["note"]}}
    tool, argument = read_survivors(project.write("mutants.json", unreached))
    assert tool.startswith("Call escalate ") and argument.startswith("Pass note to refund ")
    with pytest.raises(InputError, match="missed no fault"):
        read_survivors(project.write("mutants.json", {"mutants": mutants[2:4]}))
    with pytest.raises(InputError, match="mutate SUITE --json"):
        read_survivors(project.write("mutants.json", [1]))
