"""What happens to trials when the harness, or a part of the sandbox, is signalled."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.sandbox.helper import FORKING, copy_agent, started

HARNESS = """
import asyncio, signal, sys
from pathlib import Path
from seatrial.core.agent import Agent
from seatrial.sandbox import forking
from tests.sandbox.helper import started

async def main(folder, kind, image):
    forking.ON_LINUX = kind != "portable"
    agent = Agent(image=image) if image else Agent("agent.py:run")
    async with started(Path(folder), agent, kind=kind.replace("portable", "process")) as box:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, loop.call_later, 0.2, box.slot.stop, "platform", "Ctrl-C")
        trial = asyncio.create_task(box.run("leave_child", context={"hang": True, "detach": True}))
        await box.held.wait()
        await asyncio.sleep(0.1)
        print("running", flush=True)
        print((await trial).detail)

asyncio.run(main(*sys.argv[1:]))
"""


def start_harness(folder, kind, image=""):
    copy_agent(folder)
    (folder / "tmp").mkdir()
    harness = subprocess.Popen(
        [sys.executable, "-c", HARNESS, folder, kind, image],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(folder / "tmp")},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    assert harness.stdout.readline() == "running\n"
    return harness


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    "kind", [*FORKING, pytest.param("portable", marks=pytest.mark.needs("/bin/ps")), "container"]
)
def test_nothing_outlives_a_killed_harness(tmp_path_factory, request, kind):
    folder = tmp_path_factory.mktemp("k")
    image = request.getfixturevalue("image") if kind == "container" else ""
    with start_harness(folder, kind, image) as harness:
        family = psutil.Process(harness.pid).children(recursive=True)
        harness.kill()
    assert len(family) >= 3
    wait_until(lambda: not any(map(is_alive, family)))
    assert not list((folder / "tmp").glob("seatrial-*"))
    if image:
        assert not subprocess.check_output(["podman", "ps", "-aq", "--filter", f"ancestor={image}"])


def test_a_terminals_interrupt_reaches_only_the_harness(tmp_path):
    with start_harness(tmp_path, "process") as harness:
        os.killpg(harness.pid, signal.SIGINT)
        assert harness.stdout.read() == "Ctrl-C\n"


@pytest.mark.parametrize("kind", FORKING)
async def test_a_lost_slot_is_our_fault_and_is_replaced(tmp_path, kind):
    copy_agent(tmp_path)
    others = set(psutil.Process().children(recursive=True))
    async with started(tmp_path, kind=kind) as box:
        trial = asyncio.create_task(box.run("leave_child", context={"hang": True, "detach": False}))
        await box.held.wait()
        family = set(psutil.Process().children(recursive=True)) - others
        (slot,) = (process for process in family if process.parents()[2].pid == os.getpid())
        slot.kill()
        assert (await trial).ending == "platform"
        assert await box.answer("call_tool", context={"a": 1}) == '{"result": {"a": 1}}'


@pytest.mark.needs("namespace")
async def test_a_trial_cannot_disturb_its_slot(project):
    project.write(
        "agent.py",
        """
        import os, signal
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
        def run(task):
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGSTOP, signal.SIGKILL):
                os.kill(os.getppid(), number)
            status = dict(line.split(":", 1) for line in open("/proc/self/status"))
            return [status["SigBlk"].strip(), status["CapPrm"].strip()]
        """,
    )
    async with started(project.folder, kind="namespace") as box:
        assert [await box.answer(), await box.answer()] == [["0" * 16] * 2] * 2
