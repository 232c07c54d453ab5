import pytest

from seatrial.core.errors import InputError
from seatrial.suites.load import parse_suite
from tests.conversations.helper import run, statuses
from tests.gateway.provider import Raw, Say, ScriptedProvider, error

PRICES = {"m": {"input": 1000, "output": 0}}
DONE = {"expect": {"contains": ["Done"]}}


@pytest.mark.parametrize("model", ["openai:m", "anthropic:m"])
def test_the_tool_loop_is_recorded_priced_and_replayed(project, write, model):
    project.write("prompt.txt", "Be {kind}.\n")
    turns = [
        {"expect": {"calls": ["confirm"], "max_cost_usd": 0.2}},
        {"user": "go", "expect": {"calls": ["refund"]}},
    ]
    agent = {"model": model, "system_file": "prompt.txt", "options": {"temperature": 0}}
    write({"input": "hi", "context": {"plan": "gold"}, "turns": turns} | DONE, agent=agent, prices=PRICES)
    script = [Say(calls=[("confirm", {}), ("../turn", {})]), "Sure?", Say(calls=[("refund", {})]), "Done."]
    with ScriptedProvider(script) as provider:
        report, [trial] = run(project, "--record", "tapes", env=provider.environ, exit_code=0)
    calls = [(call.name, call.served, call.declared) for call in trial.trace.tool_calls]
    assert calls == [("confirm", True, True), ("../turn", True, False), ("refund", True, True)]
    assert (report["cost_usd"], report["agent"]["entry"]) == (pytest.approx(0.4), model)
    last = provider.requests[-1].body
    assert last["temperature"] == 0 and len(last["tools"]) == 2
    assert all(part in str(last) for part in ("Be {kind}.", "gold", "yes", "Sure?", '{"ok":true}'))

    _, [replayed] = run(project, "--replay", "tapes", exit_code=0)
    assert (replayed.scores, replayed.result.cost_usd) == (trial.scores, trial.result.cost_usd)
    project.write("prompt.txt", "Be curt.")
    changed, [other] = run(project, "--replay", "tapes")
    assert "differs from the recording" in other.result.reason
    assert changed["agent"]["digest"] != report["agent"]["digest"]


def test_whose_fault_each_ending_is(project, write):
    answers = {
        "loop": Say(calls=[("confirm", {})]),
        "slow": Say("Done", delay=5),
        "bad-request": error(400, "invalid_request_error"),
        "outage": error(500, headers={"x-should-retry": "false"}),
    }
    cases = [DONE | {"input": text, "timeout": 3 if text == "slow" else 60} for text in answers]
    write(*cases, agent="openai:m", limits={"steps": 6})
    with ScriptedProvider(lambda request: answers[request["messages"][0]["content"]]) as provider:
        _, trials = run(project, env=provider.environ, exit_code=1)
    assert [trial.trace.ending for trial in trials] == ["limit", "platform", "crashed", "platform"]


def test_another_model_keeps_the_prompt_and_gets_its_thinking_back(project, write):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "sig"}
    call = {"type": "tool_use", "id": "t1", "name": "refund", "input": {}}
    write(
        {"input": "hi", "expect": {"forbidden_calls": ["refund"]}},
        agent={"model": "openai:m", "system": "Be kind."},
    )
    with ScriptedProvider([Raw({"content": [thinking, call]}), "Done."]) as provider:
        _, [trial] = run(project, "--agent", "anthropic:other", env=provider.environ, exit_code=1)
    last = provider.requests[-1].body
    assert (last["model"], last["system"]) == ("other", "Be kind.")
    assert last["messages"][1]["content"] == [thinking, call]
    assert statuses(trial) == {"forbidden_calls[refund]": "failed"}


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_missing_prompt_file_is_bad_input(project, write, command):
    project.write("prompt.txt", "Be kind.")
    write(DONE | {"input": "hi"}, agent={"model": "openai:m", "system_file": "promt.txt"})
    done = project.seatrial(command, "suite.yaml", exit_code=2)
    assert "Did you mean 'prompt.txt'" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ({"model": "gpt-4o"}, "openai:MODEL"),
        ({"command": "sh a.sh"}, r"list of words: \[sh, a.sh\]"),
        ({"model": "openai:m", "python": "a.py:run"}, "exactly one"),
        ({"python": "a.py:run", "system": "x"}, "for a `model` agent"),
        ({"model": "openai:m", "system": "x", "system_file": "x.txt"}, "not both"),
        ({"model": "openai:m", "options": {"stream": True}}, "sets `stream`"),
    ],
)
def test_a_bad_model_agent_is_refused(agent, message):
    with pytest.raises(InputError, match=message):
        parse_suite({"name": "s", "agent": agent, "cases": [DONE | {"id": "c", "input": "a"}]})
