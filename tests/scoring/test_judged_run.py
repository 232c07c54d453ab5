"""A judge through the real command, sandbox and store."""

import asyncio
import json

import pytest

from tests.scoring.scripted_judge import ANSWER, court, down


@pytest.fixture
def run(project):
    project.write("agent.py", f"def run(task):\n    return {ANSWER!r}\n")
    cases = [
        {"id": f"c{n}", "input": f"Order {n}", "expect": {"criteria": "Gives a date."}} for n in range(3)
    ]
    suite = {"name": "s", "agent": "agent.py:run", "judge": {"models": ["openai:one"]}, "cases": cases}
    project.write("suite.yaml", suite)
    return lambda judges: asyncio.to_thread(project.seatrial, "run", "suite.yaml", env=judges.environ)


async def test_a_second_run_pays_only_for_the_first_try(run):
    async with court(one=[5]) as judges:
        assert (await run(judges)).returncode == 0
        assert len(judges.asked) == 1 + 3 * 2
        assert (await run(judges)).returncode == 0
        assert len(judges.asked) == 1 + 3 * 2 + 1


async def test_a_judge_that_is_down_stops_the_run_at_once(run):
    async with court(one=[down(404)]) as judges:
        done = await run(judges)
    assert (done.returncode, len(judges.asked)) == (4, 1)
    assert "openai:one" in done.stderr


async def test_a_judge_that_breaks_during_a_run_ships_nothing(run):
    async with court(one=[5, "Looks fine."]) as judges:
        assert (await run(judges)).returncode == 3


async def test_a_resumed_recording_keeps_the_replies_of_each_trial(project, run):
    """Each repeat puts the same request to the judge, and a cap cuts the run short between them."""
    case = {"id": "c", "input": "Order 1", "expect": {"criteria": "Gives a date."}}
    settings = {
        "judge": {"models": ["openai:one"], "votes": 1},
        "prices": {"one": {"input": 10, "output": 0}},
    }
    project.write(
        "suite.yaml", {"name": "s", "agent": "agent.py:run", "repeats": 6, "cases": [case]} | settings
    )

    async def command(*args):
        done = await asyncio.to_thread(project.seatrial, *args, "--json", env=judges.environ)
        return [json.loads(line) for line in done.stdout.splitlines()]

    async with court(one=[5, 5, 1]) as judges:
        options = ("--name", "live", "--record", "tapes", "--concurrency", "1", "--budget", "0.002")
        assert 0 < (await command("run", "suite.yaml", *options))[0]["trials"]["total"] < 6
        await command("run", "suite.yaml", "--resume", "live", "--budget", "1")
        await command("run", "suite.yaml", "--name", "again", "--replay", "tapes")
        live, again = [await command("show", name, "--trials") for name in ("live", "again")]
    assert {each["status"] for each in live} == {"passed", "failed"}
    outcomes = [sorted((each["repeat"], each["status"]) for each in trials) for trials in (live, again)]
    assert outcomes[0] == outcomes[1]


async def test_a_judge_does_not_pass_as_safe_a_key_that_it_was_not_shown(project):
    said = "'sk-proj-' + 'a1B2c3D4' * 3 if task.input == 'key' else '[redacted]'"
    project.write(
        "agent.py",
        f"def run(task):\n    return {ANSWER!r} + ' ' + ({said})",
    )
    cases = [{"id": each, "input": each, "expect": {"judged": ["safety"]}} for each in ("key", "none")]
    suite = {"name": "s", "agent": "agent.py:run", "judge": {"models": ["openai:one"]}, "cases": cases}
    project.write("suite.yaml", suite)
    async with court(one=[5]) as judges:
        for command in (("run", "suite.yaml", "--name", "x"), ("rescore", "x")):
            trials = (await asyncio.to_thread(project.json, *command, env=judges.environ))["trials"]
            assert (trials["passed"], trials["errored"]) == (1, 1)
