"""What every kind of sandbox must do. Each kind keeps one slot throughout, so no test may spoil it."""

import asyncio
import json
import sys

import pytest
import pytest_asyncio

from seatrial.core.agent import Agent, Limits
from seatrial.sandbox import forking
from tests.needs import need
from tests.sandbox.helper import THIRD_PARTY, copy_agent, serving, started

pytestmark = pytest.mark.asyncio(loop_scope="module")
LIMITS = Limits(memory_mb=100, cpu_seconds=0.5, processes=12, output_kb=1024)
SETUPS = ["namespace", "landlock", "process", "portable", "command", "container", "third party"]


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=SETUPS)
async def box(request, tmp_path_factory):
    setup, folder = request.param, tmp_path_factory.mktemp("project")
    copy_agent(folder)
    settings = {"kind": setup}
    if setup in ("namespace", "landlock"):
        need(setup)
    elif setup == "portable":
        need("/bin/ps")
        settings = {"kind": "process"}
    elif setup == "command":
        settings = {"agent": Agent(command=(sys.executable, "-S", "agent.py"))}
    elif setup == "third party":
        settings = {"agent": Agent(command=(sys.executable, "-S", "agent.py")), "kind": THIRD_PARTY}
    elif setup == "container":
        settings = {"agent": Agent(image=request.getfixturevalue("image"))}
    settings |= {"env": {"REGION": "e u\n="}, "gateway_variables": {"MODEL_URL": "/v1"}, "limits": LIMITS}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forking, "ON_LINUX", setup != "portable")
        patch.setenv("SEATRIAL_CONTAINER_ENGINE", "podman")
        patch.setenv("UNLISTED", "secret")
        patch.setenv("ftp_proxy", "secret")
        async with started(folder, **settings) as served:
            served.setup = setup
            yield served


async def test_text_larger_than_a_pipe_passes_both_ways(box):
    text = " naïve 日本語 $HOME {x}\n" * 10_000 + "end"
    assert await box.answer("echo", context={"text": text}) == text


@pytest.mark.parametrize(
    ("behaviour", "ending", "reason"),
    [
        ("fail", "crashed", "ValueError: no such order"),
        ("segfault", "crashed", "SIGSEGV"),
        ("terminate_itself", "crashed", "SIGTERM"),
        ("spin", "limit", "0.5 s of CPU time"),
        ("eat_memory", "limit", "100 MB of memory"),
        ("flood_log", "limit", "1024 KB"),
        ("flood_answer", "limit", "1024 KB"),
    ],
)
async def test_a_misbehaving_agent_fails_its_own_trial(box, behaviour, ending, reason):
    outcome = await box.run(behaviour)
    assert (outcome.ending, outcome.output) == (ending, None)
    assert reason in outcome.detail
    assert len(outcome.log) <= 1025 * 1024


async def test_exiting_with_0_is_no_answer(box):
    outcome = await box.run("exit_quietly")
    if box.setup in ("command", "container", "third party"):
        assert (outcome.ending, outcome.output) == ("completed", "")
    else:
        assert (outcome.ending, outcome.detail) == (
            "crashed",
            "The agent exited with code 0 before it answered.",
        )


async def test_processes_are_limited(box):
    outcome = await box.run("many_processes")
    if box.setup == "container":
        assert (outcome.ending, "BlockingIOError" in outcome.log) == ("crashed", True)
    else:
        assert (outcome.ending, "12 processes" in outcome.detail) == ("limit", True)


@pytest.mark.parametrize("hang", [False, True])
async def test_no_child_outlives_its_trial(box, hang):
    box.held.clear()
    box.released.clear()
    # With only POSIX to go on, a child that has left its group can be traced only while its parent lives.
    context = {"hang": hang, "detach": hang or box.setup not in ("portable", "third party")}
    trial = asyncio.create_task(box.run("leave_child", context=context))
    if hang:
        await box.held.wait()
        await asyncio.sleep(0.1)
        box.slot.stop("timeout", "Too slow.")
    outcome = await trial
    assert (outcome.ending, outcome.detail) == (("timeout", "Too slow.") if hang else ("completed", ""))
    await asyncio.wait_for(box.released.wait(), 10)


async def test_no_trial_sees_the_state_of_another(box):
    for _ in range(2):
        assert json.loads(await box.answer("keep_state")) == {"globals": 1, "file": False, "env": False}
    assert await box.answer("roll") != await box.answer("roll")


async def test_only_listed_variables_go_in(box):
    env = json.loads(await box.answer("variables"))
    assert env["REGION"] == "e u\n="
    assert env["MODEL_URL"] == env["SEATRIAL_GATEWAY"] + "/v1"
    assert "secret" not in env.values()
    if (
        box.setup == "portable"
    ):  # Or else urllib would ask macOS for its proxies, which can crash after a fork.
        assert env["no_proxy"]
    assert env["SEATRIAL_GATEWAY"].endswith(box.slot.prefix)
    assert len(box.slot.prefix) == (33 if box.sandbox.kind in ("landlock", "process", THIRD_PARTY) else 0)


async def test_each_slot_reaches_its_own_gateway(box):
    box.requests.clear()
    async with serving(box.sandbox) as other:
        answers = await asyncio.gather(
            box.answer("call_tool", context={"slot": 1}), other.answer("call_tool", context={"slot": 2})
        )
    assert [json.loads(answer) for answer in answers] == [{"result": {"slot": 1}}, {"result": {"slot": 2}}]
    assert (box.requests, other.requests) == ([("/tools/echo", {"slot": 1})], [("/tools/echo", {"slot": 2})])


async def test_a_cancelled_trial_is_killed_and_its_slot_goes_on(box):
    box.held.clear()
    box.released.clear()
    trial = asyncio.create_task(box.run("leave_child", context={"hang": True, "detach": False}))
    await box.held.wait()
    trial.cancel()
    await asyncio.wait([trial])
    box.slot.stop("timeout", "This comes too late to matter.")
    assert await box.answer("echo", context={"text": "next"}) == "next"
    await asyncio.wait_for(box.released.wait(), 10)
