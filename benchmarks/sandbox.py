"""The sandbox alone, without gateway, scoring or store; but `crowd` runs the whole command.

python benchmarks/sandbox.py [start] [fresh] [reuse] [openai] [crowd] [container]
"""

import asyncio
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import uvloop

sys.path.insert(0, str(Path(__file__).parents[1]))

from seatrial.core.agent import Agent
from seatrial.core.ports import TaskInput
from tests.sandbox.conftest import imported_image
from tests.sandbox.helper import started

ECHO = "def run(task): return task.input"
SLEEP = "import time\ndef run(task): return time.sleep(20) or task.input"
SDK = """
import openai
client = openai.OpenAI()
def run(task):
    for _ in range(3):
        client.chat.completions.create(model="scripted", messages=task.messages)
"""
SDK_SETTINGS = {"env": {"OPENAI_API_KEY": "none"}, "gateway_variables": {"OPENAI_BASE_URL": "/v1"}}


def sandbox_for(folder, source, **settings):
    (folder / "agent.py").write_text(source)
    return started(folder, uses_tools=False, **settings)


async def run_on(slots, each):
    async def work(slot):
        for _ in range(each):
            outcome = await slot.run(TaskInput("hello"))
            assert outcome.ending == "completed", outcome

    await asyncio.gather(*map(work, slots))


async def open_slots(box, count):
    return [box.slot, *await asyncio.gather(*(box.sandbox.open_slot() for _ in range(count - 1)))]


async def timed(work):
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1000


async def start(folder):
    async def one_trial():
        async with sandbox_for(folder, ECHO) as box:
            await box.answer()

    print(
        f"start, one trial and close: {statistics.median([await timed(one_trial()) for _ in range(9)]):.0f} ms"
    )


async def fresh(folder, reuse=False):
    for kind in ("namespace", "landlock", "process"):
        async with sandbox_for(folder, ECHO, kind=kind, reuse=reuse) as box:
            slots, cpu = await open_slots(box, 8), time.process_time()
            wall = await timed(run_on(slots, 1250))
            harness = (time.process_time() - cpu) * 100
        print(
            f"{kind}, reuse={reuse}: 10,000 trials in {wall / 1000:.2f} s, {harness:.0f} us of harness CPU each"
        )


async def reuse(folder):
    await fresh(folder, reuse=True)


async def openai(folder):
    inside = SDK.replace("def run(task):", "def run(task):\n    client = openai.OpenAI()")
    for where, source in (("at import", SDK), ("in the trial", inside)):
        async with sandbox_for(folder, source, **SDK_SETTINGS) as box:
            times = [await timed(box.answer("hello")) for _ in range(100)]
        print(f"three openai SDK calls, client made {where}: {statistics.median(times):.1f} ms a trial")


async def crowd(folder):
    cases = [{"id": f"c{n}", "input": "hello", "expect": {"contains": ["hello"]}} for n in range(500)]
    (folder / "suite.yaml").write_text(json.dumps({"name": "crowd", "agent": "agent.py:run", "cases": cases}))
    command = ["-m", "seatrial", "run", "suite.yaml", "--concurrency", "500", "--json"]
    for name, source in (("plain", SLEEP), ("openai SDK imported", f"import openai\n{SLEEP}")):
        (folder / "agent.py").write_text(source)
        env = os.environ | {"SEATRIAL_STORE": str(folder / ".seatrial")}
        began = time.perf_counter()
        with psutil.Popen([sys.executable, *command], cwd=folder, env=env, stdout=subprocess.PIPE) as harness:
            while len(family := harness.children(recursive=True)) < 1002:
                assert harness.poll() is None, "the trials never all ran at once"
                await asyncio.sleep(2)
            # Reading every process would take long enough to disturb the run.
            each = statistics.mean(map(megabytes, random.sample(family, 100))) * len(family) / 500
            own = megabytes(harness)
            assert json.load(harness.stdout)["trials"]["passed"] == 500
        wall = time.perf_counter() - began
        print(
            f"500 trials of 20 s at once, {name}: {wall:.1f} s, {500 / wall * 3600:,.0f} an hour, "
            f"{each:.1f} MB a trial, {own:.0f} MB for the harness"
        )


def megabytes(process):
    page_tables = Path(f"/proc/{process.pid}/status").read_text().partition("VmPTE:")[2].split()[0]
    return (process.memory_full_info().pss + int(page_tables) * 1024) / 2**20


async def container(folder):
    """Times are to the agent's first request, so they include starting Python in the container."""

    async def until_it_calls(box):
        box.held.clear()
        trial = asyncio.create_task(box.run("leave_child", context={"hang": False, "detach": False}))
        await box.held.wait()
        called = time.perf_counter()
        await trial
        return called

    with imported_image(folder / "image.tar", with_shell=True) as image:
        began, warm = time.perf_counter(), []
        async with started(folder, Agent(image=image)) as box:
            cold = await until_it_calls(box) - began
            for _ in range(9):
                await asyncio.sleep(1)
                began = time.perf_counter()
                warm.append(await until_it_calls(box) - began)
            busy = await timed(run_echoes(box)) / 10
    print(
        f"container: {cold:.2f} s cold, {statistics.median(warm) * 1000:.0f} ms warm, {busy:.0f} ms back to back"
    )


async def run_echoes(box):
    for _ in range(10):
        await box.answer("echo", context={"text": "hello"})


if __name__ == "__main__":
    figures = {each.__name__: each for each in (start, fresh, reuse, openai, crowd, container)}
    for figure in sys.argv[1:] or figures:
        with tempfile.TemporaryDirectory() as scratch:
            uvloop.run(figures[figure](Path(scratch)))
