"""The whole command, on unedited agents. The models are scripted, on loopback."""

import json

import pytest

from seatrial.demos.scripted_model import scripted_model
from seatrial.store.runs import monthly_spend
from seatrial.store.store import open_store
from tests.gateway.clouds import CLAUDE, GEMINI, ON_BEDROCK, ScriptedCloud
from tests.gateway.provider import Raw, Say, ScriptedProvider
from tests.mutation import ten_rules
from tests.scoring.scripted_judge import Court, mark


def by_change(report):
    return {each["change"]: each for each in report["mutants"]}


def test_it_names_exactly_the_untested_rules_of_a_noisy_suite_and_stores_only_the_cost(project):
    project.write("agent.py", ten_rules.AGENT)
    project.write("suite.yaml", ten_rules.SUITE)
    with scripted_model(ten_rules.Model(noise=0.1)) as url:
        said = project.seatrial("mutate", "suite.yaml", env={"OPENAI_BASE_URL": url}, exit_code=0).stdout
    assert "caught 14 of 20 planted faults: 6 missed, 0 undecided" in said
    named = [line.partition("Nothing tests: ")[2] for line in said.splitlines() if "Nothing tests" in line]
    assert named == ten_rules.UNTESTED
    with open_store() as store:
        assert store.list_runs() == []
        assert monthly_spend(store.db) > 0


def test_a_mutant_is_undecided_if_its_trials_are_refused_or_over_the_budget(project):
    project.write("agent.py", ten_rules.AGENT)
    project.write("suite.yaml", ten_rules.SUITE | {"cases": ten_rules.CASES[:1]})
    model = ten_rules.Model()

    def script(body):
        if "Always change" in body["messages"][0]["content"]:
            return Raw({"error": {"type": "invalid_request_error", "message": "Not that."}}, 400)
        return Say(model(body["messages"]))

    with ScriptedProvider(script) as provider:
        env = provider.environ
        refused = by_change(report := project.json("mutate", "suite.yaml", env=env, exit_code=0))
        before = len(provider.requests)
        short = project.json("mutate", "suite.yaml", "--trials", 5, env=env, exit_code=0)
        assert len(provider.requests) - before == short["trials"] == 5
    mutant = refused["Invert the rule: Never change an address."]
    assert (mutant["caught"], mutant["status"]) == (None, "undecided")
    assert "Not that." in mutant["reason"]
    assert "Never change an address." not in report["untested_rules"]
    assert [each["caught"] for each in short["mutants"]] == [None, None, False, False] + [None] * 16
    assert "--trials" in short["stopped"]


def tool(*required, **more):
    properties = {name: {"type": "string"} for name in (*required, *more)}
    return {"type": "object", "properties": properties, "required": list(required)}


SHOP = {
    "name": "shop",
    "tools": {
        "get_order": {"parameters": tool("id", verbose=True), "returns": {"paid": 40}},
        "issue_refund": {"parameters": tool("id", "reason"), "returns": "sent"},
        "delete_account": {"parameters": tool("id"), "returns": "gone"},
    },
    "cases": [
        {"id": "paid", "input": "What did I pay?", "expect": {"contains": ["40"], "excludes": ["refunded"]}},
        {
            "id": "refund",
            "input": "Refund me.",
            "expect": {"calls": [{"tool": "issue_refund", "args": {"id": "A1"}}]},
        },
    ],
}
SHOP_CAUGHT = {
    "Drop the rule: Never guess.": True,
    "Invert the rule: Never guess.": True,
    "Drop the rule: Be polite.": False,
    "Invert the rule: Be polite.": False,
    "Remove the tool delete_account.": False,
    "Remove the tool get_order.": True,
    "Corrupt the result of get_order.": True,
    "Pass a wrong id to get_order.": False,
    "Skip the call of get_order, and give the same answer.": False,
    "Remove the tool issue_refund.": True,
    "Corrupt the result of issue_refund.": False,
    "Pass a wrong id to issue_refund.": True,
    "Pass a wrong reason to issue_refund.": False,
    "Skip the call of issue_refund, and give the same answer.": True,
    "Call issue_refund twice.": None,
    "Claim to have called issue_refund, in a case that does not call it.": True,
}


def shop_script(body):
    said = json.dumps(body.get("contents") or body["messages"])
    offered = json.dumps(body.get("tools") or body.get("toolConfig"))
    if "Refund me" in said:
        if "issue_refund" in said:  # It asks for this tool even if it is not offered.
            return Say("I have refunded you.")
        return Say(calls=[("issue_refund", {"id": "A1", "reason": "asked"})])
    if "get_order" in said:
        return Say("You paid 87." if ":87" in said.replace(" ", "") else "You paid 40.")
    if "Never guess." in json.dumps(body) and "get_order" in offered:
        return Say(calls=[("get_order", {"id": "A1"})])
    return Say("You paid a lot.")


def shop_suite(model):
    return SHOP | {"agent": {"model": model, "system": "Never guess. Be polite."}}


@pytest.mark.parametrize(
    "model", [f"anthropic:{CLAUDE}", f"gemini:{GEMINI}", f"vertex:{GEMINI}", f"bedrock:{ON_BEDROCK}"]
)
def test_every_kind_of_fault_in_other_providers_formats(project, model):
    project.write("suite.yaml", shop_suite(model))
    with (ScriptedProvider if model.startswith("anthropic") else ScriptedCloud)(shop_script) as cloud:
        report = project.json("mutate", "suite.yaml", env=cloud.environ, exit_code=0)
    assert {each["change"]: each["caught"] for each in report["mutants"]} == SHOP_CAUGHT
    assert report["untested_rules"] == ["Be polite."]
    assert report["unreached_tools"] == ["delete_account"]
    assert report["unreached_arguments"] == {"get_order": ["verbose"]}


def test_faults_in_calls_are_scored_on_a_stored_run_with_no_model_call(project):
    project.write("suite.yaml", shop_suite("openai:scripted"))
    with ScriptedProvider(shop_script) as provider:
        env = provider.environ
        run = project.json("run", "suite.yaml", env=env)["run"]
        before = len(provider.requests)
        report = project.json("mutate", "suite.yaml", "--trials", 0, env=env, exit_code=0)
        assert (len(provider.requests), report["stored_run"]) == (before, run)
        project.write("suite.yaml", shop_suite("openai:another"))
        stale = project.seatrial("mutate", "suite.yaml", "--trials", 0, env=env, exit_code=2)
    assert "Run the suite first" in stale.stderr
    needs_model = ("Drop", "Invert", "Remove the tool get", "Remove the tool issue", "Corrupt")
    assert {each["change"]: each["caught"] for each in report["mutants"]} == {
        change: None if change.startswith(needs_model) else caught for change, caught in SHOP_CAUGHT.items()
    }


PAYING = """
    def pay(world, amount: int):
        world["payments"].insert({"amount": amount})
        return "paid"

    def run(task):
        task.tools.call("pay", {"amount": 5})
        return "Done."
"""


def test_a_check_of_the_end_state_meets_the_real_effects_of_a_faulty_call(project):
    project.write("tools.py", PAYING)
    project.write("agent.py", PAYING)
    suite = {"name": "pay", "agent": "agent.py:run", "world": {"tables": {"payments": {"rows": []}}}}
    suite["tools"] = {"pay": {"function": "tools.py:pay"}}
    suite["cases"] = [
        {"id": "a", "input": "Pay.", "expect": {"state": {"added": {"payments": [{"amount": 5}]}}}}
    ]
    project.write("suite.yaml", suite)
    report = project.json("mutate", "suite.yaml", exit_code=0)
    assert {each["kind"]: each["caught"] for each in report["mutants"]} == {
        **dict.fromkeys(["remove_tool", "corrupt_argument", "skip_call", "double_call"], True),
        "corrupt_result": False,
    }


def test_a_judge_catches_what_fixed_checks_miss_and_never_reads_the_altered_prompt(project):
    def judge(asked):
        wrong = "get_order" not in asked.material
        return dict.fromkeys(asked.names, mark(1 if wrong else 5, ["You paid"]))

    court = Court({"judge": judge})
    case = {"id": "paid", "input": "What did I pay?", "expect": {"criteria": "Looks it up."}}
    suite = shop_suite("openai:scripted") | {"cases": [case], "judge": {"models": ["openai:judge"]}}
    project.write("suite.yaml", suite | {"tools": {"get_order": SHOP["tools"]["get_order"]}})
    with ScriptedProvider(
        lambda body: (court.answer if body["model"] == "judge" else shop_script)(body)
    ) as models:
        report = project.json("mutate", "suite.yaml", env=models.environ, exit_code=0)
    caught = {each["kind"] for each in report["mutants"] if each["caught"]}
    assert caught == {"drop_rule", "invert_rule", "remove_tool", "skip_call"}, report
    assert report["untested_rules"] == ["Be polite."]
    assert not any("Always guess" in each.material for each in court.asked)
