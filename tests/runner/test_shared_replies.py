"""Two agents side by side, through the real command and SDKs. The model is scripted, and wrong at random."""

import json
import random
from itertools import count

import pytest

from seatrial.store.runs import monthly_spend
from seatrial.store.store import open_store
from tests.gateway.provider import Say, ScriptedProvider, error
from tests.runner.test_baselines import commit
from tests.server.serving import serve  # noqa: F401

CLIENTS = {
    "openai": """
        from openai import OpenAI

        client = OpenAI()

        def ask(text):
            messages = [{"role": "user", "content": text}]
            return client.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message.content
    """,
    "anthropic": """
        from anthropic import Anthropic

        client = Anthropic()

        def ask(text):
            messages = [{"role": "user", "content": text}]
            with client.messages.stream(model="claude-sonnet-4-6", max_tokens=9, messages=messages) as stream:
                return stream.get_final_text()
    """,
}
CHANGES = {
    "none": "ask(task.input)",
    "refactored": "ask(''.join(list(task.input))).strip()",
    "tenth": "ask(task.input + ' Thanks.' * task.input.endswith('0'))",
    "garbled": "ask(task.input)[::-1]",
    "timestamp": "ask(f'It is {datetime.datetime.now()}. {task.input}')",
}


def noisy_model(seed):
    """Right 80% of the time, whatever the request."""
    chance = random.Random(seed)
    return ScriptedProvider(lambda _: "refund" if chance.random() < 0.8 else "no")


def write_agent(project, change):
    body = CHANGES.get(change, change)
    project.write(
        "agent.py", f"import datetime\nfrom client import *\n\ndef good(task):\n    return {body}\n"
    )


def gate(project, model, change, *flags):
    write_agent(project, change)
    done = project.seatrial(
        "run", "suite.yaml", "--baseline-ref", "HEAD", "--json", *flags, env=model.environ
    )
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def committed(project, suite):
    def write(count, sdk="openai", agent="none", **keys):
        suite(count, **keys)
        project.write("client.py", CLIENTS[sdk])
        write_agent(project, agent)
        commit(project)

    return write


@pytest.mark.parametrize("sdk", CLIENTS)
def test_a_refactoring_ships_for_little_more_than_one_pass(project, committed, sdk):
    committed(100, sdk)
    with noisy_model(1) as model:
        done = gate(project, model, "refactored")
    comparison = done["comparison"]
    assert (done["verdict"], comparison["reach"]) == (
        "ship",
        {"cases": 100, "different": 0, "difference": None, "answered_differently": 0},
    )
    assert 100 <= len(model.requests) <= 130 and done["trials"]["failed"] > 5
    cost = comparison["metrics"]["cost_usd"]
    assert cost["baseline"] == cost["candidate"] > 0
    with open_store() as store:
        spent = monthly_spend(store.db)
    assert spent == pytest.approx(len(model.requests) * cost["candidate"])
    assert comparison["spend"] == pytest.approx({"paid_usd": spent, "saved_usd": spent})


def test_a_harmless_change_to_a_tenth_of_the_cases_ships(project, committed, serve):  # noqa: F811
    committed(100)
    # With random replies, one run in forty blocks by chance, and a run's id chooses its extra trials.
    unlucky = ["10 Thanks."]

    def reply(body):
        asked = body["messages"][0]["content"]
        if asked in unlucky:
            unlucky.remove(asked)
            return "no"
        return "no" if asked.endswith(("1", "6")) else "refund"

    with ScriptedProvider(reply) as model:
        done = gate(project, model, "tenth", "--markdown", "comment.md")
    assert (done["verdict"], done["trials"]["failed"]) == ("ship", 21)
    said = "10 of 100 cases sent a different request"
    assert said in (project.folder / "comment.md").read_text()
    for command in ("gate", "show"):
        assert said in project.seatrial(command, done["run"], exit_code=0).stdout
    assert said in serve().http.get(f"/runs/{done['run']}").text


def test_the_same_requests_with_garbled_answers_are_blocked(project, committed):
    committed(20, "anthropic")
    with noisy_model(3) as model:
        done = gate(project, model, "garbled")
    assert (done["verdict"], done["comparison"]["reach"]["different"]) == ("block", 0)


def test_a_timeout_that_the_model_cannot_meet_is_noticed_on_a_shared_reply(project, committed):
    committed(1)
    hasty = "client.with_options(timeout=0.2, max_retries=0).chat.completions.create"
    hasty += "(model='gpt-4o', messages=[{'role': 'user', 'content': task.input}]).choices[0].message.content"
    with ScriptedProvider([Say("refund", delay=1)]) as model:
        # One at a time, so the whole reply is at hand when the candidate asks.
        done = gate(project, model, hasty, "--concurrency", "1", "--no-extra-trials")
    assert (done["trials"]["failed"], len(model.requests)) == (1, 1)


def test_a_timestamp_is_named_and_its_fix_works(project, committed, suite):
    committed(3, agent="timestamp")
    with ScriptedProvider(["refund"]) as model:
        done = gate(project, model, "timestamp", "--no-extra-trials")
        shown = " ".join(project.seatrial("show", done["run"]).stdout.split())
        assert "3 of 3 cases sent a different request. First difference: messages[0].content was" in shown
        assert "set `now` in the suite" in shown and "saved" not in shown
        suite(3, now="2025-01-01T09:00:00Z")
        assert gate(project, model, "timestamp", "--no-extra-trials")["comparison"]["reach"]["different"] == 0
    assert len(model.requests) == 6 + 3


def test_a_stored_baseline_shares_nothing(project, committed):
    committed(3)
    with ScriptedProvider(["refund"]) as model:
        gate(project, model, "none", "--no-extra-trials", "--name", "v1")
        flags = ("--baseline", "v1", "--no-extra-trials", "--json")
        done = json.loads(project.seatrial("run", "suite.yaml", *flags, env=model.environ).stdout)
    assert (len(model.requests), done["comparison"]["reach"], done["comparison"]["spend"]) == (6, None, None)


def test_both_sides_meet_the_same_faults_and_no_model_means_no_reach(project, suite):
    project.write("agent.py", "def good(task):\n    return task.tools.call('pay', {})\n")
    suite(20, tools={"pay": {"returns": "refund"}}, faults={"error": 0.5})
    found = project.json("ab", "suite.yaml", "agent.py:good", "agent.py:good", "--no-extra-trials")
    assert "different request" not in project.seatrial("show", found["run"], exit_code=0).stdout
    assert found["comparison"]["reach"] is None
    assert 0 < found["trials"]["failed"] < 20
    assert found["comparison"]["regressed"] == found["comparison"]["improved"] == []


def test_the_simulated_user_and_the_judge_are_shared_and_rescoring_keeps_the_account(project, committed):
    numbers = count()

    def reply(body):
        fields = body.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("properties")
        if not fields:
            return f"refund {next(numbers)}"
        if "satisfaction" in fields:
            return json.dumps({"comment": "", "satisfaction": 3, "message": f"more {next(numbers)}"})
        mark = {"reasoning": str(next(numbers)), "quotes": [], "score": 1, "confidence": 1}
        return json.dumps(dict.fromkeys(fields, mark))

    user = {"simulated_user": {"goal": "A refund.", "model": "openai:gpt-4o", "max_turns": 2}}
    cases = [{"id": f"c{n}", "input": str(n), **user} for n in range(2)]
    committed(0, cases=cases, repeats=2, judge={"models": ["openai:gpt-4o"]}, expect={"criteria": "Polite."})
    with ScriptedProvider(reply) as model:
        done = gate(project, model, "refactored", "--no-extra-trials")
        calls = len(model.requests)
        with open_store() as store:
            ours, theirs = (
                {(each.result.case, each.result.repeat): each for each in store.trials(run)}
                for run in (done["run"], done["baseline"])
            )
        project.seatrial("rescore", done["run"], env=model.environ)
    assert len({each.trace.output for each in ours.values()}) == 4
    for key, trial in ours.items():
        result, other = trial.result, theirs[key]
        assert result.judge_calls and result.user_cost_usd and trial.scores == other.scores
        whole = result.cost_usd + result.judge_cost_usd + result.user_cost_usd
        assert result.shared_usd + other.result.shared_usd == pytest.approx(whole)
    # Each side also tries the judge once before it starts.
    assert calls == 2 + sum(each.result.model_calls + each.result.judge_calls + 2 for each in ours.values())
    assert project.json("show", done["run"])["comparison"]["reach"] == done["comparison"]["reach"]
    with open_store() as store:
        for trial in store.trials(done["run"]):
            agent = sum(call.cost_usd for call in trial.trace.model_calls if call.shared)
            assert trial.result.shared_usd == pytest.approx(agent + trial.trace.conversation.user_shared_usd)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ("ask(task.input) + '!'", "ship"),
        ("{'content': ask(task.input)}", "review"),
        ("str({'content': ask(task.input)})", "review"),
        ("'[TextBlock(text=%r)]' % ask(task.input)", "review"),
        ("__import__('json').dumps({'content': ask(task.input)})", "review"),
    ],
)
def test_other_answers_to_the_same_replies_are_counted(project, committed, change, verdict):
    committed(3)
    with ScriptedProvider(["refund"]) as model:
        done = gate(project, model, change)
    shown = " ".join(project.seatrial("show", done["run"]).stdout.split())
    assert "3 cases gave a different answer to the same replies" in shown
    assert (done["verdict"], "got text from one agent" in shown) == (verdict, verdict == "review")


def test_an_error_that_stops_the_old_agents_trials_names_its_commit(project, committed):
    committed(1, agent="ask('old')")
    write_agent(project, "'refund'")
    with ScriptedProvider([error(401, "invalid_api_key")]) as model:
        done = project.seatrial("run", "suite.yaml", "--baseline-ref", "HEAD", env=model.environ, exit_code=4)
    assert "With the baseline's agent, from commit" in done.stderr
