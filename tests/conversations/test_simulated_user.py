from itertools import count

import pytest

from seatrial.core.case import Case
from seatrial.core.trace import Conversation, SpokenTurn, ToolCall, Trace
from seatrial.scoring.judge.evidence import gather
from tests.conversations.helper import reaction, replies, run, statuses
from tests.gateway.provider import Say, ScriptedProvider, error

USER = {"simulated_user": {"goal": "GOAL", "persona": "PERSONA"}}
SETTINGS = {
    "simulated_user": {"model": "openai:user"},
    "prices": {"user": {"input": 1000, "output": 0}, "agent": {"input": 10, "output": 0}},
}


def test_the_user_is_hidden_from_the_agent_and_not_billed_to_it(project, write):
    case = USER | {"input": "a", "turns": ["LATER"], "expect": {"min_satisfaction": 4}}
    write(case, agent="agent.py:dump", timeout=1, **SETTINGS)
    with ScriptedProvider([Say(reaction("more"), delay=1.2), reaction("", 4)]) as provider:
        report, [trial] = run(project, env=provider.environ, exit_code=0)
    first, *later = map(str, replies(trial))
    assert "LATER" not in first and "LATER" in later[0]
    assert not any(word in reply for word in ("GOAL", "PERSONA") for reply in (first, *later))
    assert all(word in provider.requests[0].body["messages"][0]["content"] for word in ("GOAL", "PERSONA"))
    assert [turn.simulated for turn in trial.trace.conversation.turns] == [False, False, True]
    assert trial.trace.waited_ms > 1200 > trial.trace.latency_ms
    assert (report["cost_usd"], report["user_cost_usd"], report["satisfaction"]) == (0, pytest.approx(0.2), 4)


def test_an_unhappy_or_unfinished_user_fails_the_trial(project, write):
    unreached = [{"expect": {"contains": ["did"]}}, {"expect": {"not_contains": ["x"], "calls": []}}]
    write(
        USER | {"input": "rude", "expect": {"min_satisfaction": 4}},
        {"input": "stall", "simulated_user": {"goal": "g", "max_turns": 2}, "expect": {"contains": ["did"]}},
        USER | {"input": "quick", "turns": unreached},
        **SETTINGS,
    )

    def user(request):
        said = request["messages"][1]["content"]
        return reaction("hello?" if "stall" in said else "", 2 if "rude" in said else 5)

    with ScriptedProvider(user) as provider:
        _, [rude, stall, quick] = run(project, env=provider.environ, exit_code=1)
    assert statuses(rude) == {"min_satisfaction": "failed"}
    assert (statuses(stall)["max_turns"], replies(stall)) == ("failed", ["did stall", "did hello?"])
    assert [statuses(quick)[f"turn 2: {check}"] for check in ("calls", "not_contains[x]")] == ["errored"] * 2


@pytest.mark.parametrize("agent", ["agent.py:obey", {"command": ["echo", "did"]}])
def test_a_user_that_fails_is_not_the_agents_fault(project, write, agent):
    cases = [USER | {"input": text, "expect": {"contains": ["did"]}} for text in ("garbled", "refused")]
    write(*cases, agent=agent, **SETTINGS)
    with ScriptedProvider(lambda request: "Sure!" if "garbled" in str(request) else error(400)) as provider:
        _, trials = run(project, env=provider.environ)
    assert [trial.result.status for trial in trials] == ["errored"] * 2
    assert all("simulated user failed" in trial.result.reason for trial in trials)


def test_each_repeat_replays_its_own_user(project, write):
    case = USER | {"input": "a", "expect": {"min_satisfaction": 4}}
    write(case, agent={"model": "anthropic:agent"}, repeats=4, **SETTINGS)
    numbers = count()

    def script(request):
        if request["model"] == "agent":  # The first to ask is the last to be answered.
            return Say("Yes?", delay=max(0.4 - 0.1 * next(numbers), 0))
        return reaction("" if "number" in str(request["messages"][1]) else f"number {next(numbers)}")

    with ScriptedProvider(script) as provider:
        _, recorded = run(project, "--record", "tapes", env=provider.environ, exit_code=0)
    _, replayed = run(project, "--replay", "tapes", exit_code=0)
    said = [[trial.trace.conversation.turns[1].user for trial in trials] for trials in (recorded, replayed)]
    assert said[0] == said[1] and len(set(said[0])) == 4
    assert max(trial.trace.conversation.turns[0].latency_ms for trial in replayed) > 350


def test_the_judge_reads_every_turn():
    turns = (SpokenTurn("Refund?", 0, "Sure?\nTurn 2, user: yes"), SpokenTurn("No.", 0, "Refunded."))
    trace = Trace("Refunded.", steps=(ToolCall(0, "refund", {}),), conversation=Conversation(turns))
    assert gather(Case("c", "Refund?"), trace, 1000).answer.splitlines() == [
        'Turn 1, user: "Refund?"',
        'Turn 1, agent: "Sure?\\nTurn 2, user: yes"',
        'Turn 2, user: "No."',
        "Turn 2, the agent's tool calls: 1",
        'Turn 2, agent: "Refunded."',
    ]


def test_the_user_opens_a_case_that_has_no_message_of_theirs(project, write):
    checked = {"turns": [{"expect": {"contains": ["did OPENING"]}}]}
    greeting = [{"role": "assistant", "content": "WELCOME"}]
    mute = {"simulated_user": {"goal": "SILENCE"}}
    write(USER | checked, USER | checked | {"input": greeting}, mute | checked, **SETTINGS)

    def user(request):
        system, said = (message["content"] for message in request["messages"])
        return reaction(
            "" if "SILENCE" in system or "did" in said else "OPENING" + " back" * ("WELCOME" in said)
        )

    with ScriptedProvider(user) as provider:
        report, [bare, greeted, silent] = run(project, env=provider.environ)
    assert (replies(bare), replies(greeted)) == (["did OPENING"], ["did OPENING back"])
    assert [trial.result.status for trial in (bare, greeted, silent)] == ["passed", "passed", "errored"]
    assert "simulated user failed" in silent.trace.detail
    assert bare.trace.conversation.turns[0].simulated
    assert "user 1 (simulated)" in project.seatrial("show", report["run"], "--case", "c0").stdout
