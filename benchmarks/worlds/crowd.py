"""The memory of a whole `seatrial run` on a large snapshot, with its sandboxed agents.

    python -m benchmarks.worlds.crowd [MEGABYTES]

Each agent reads the transcript that holds its needle, writes five rows, and then waits in a tool until all have
come that far. Memory is then summed over every process of the run, as Pss and page tables. Linux only.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.sandbox import megabytes
from benchmarks.worlds.views import write_world

AGENT = """
def run(task):
    text = task.tools.call("read", {"id": task.context["row"]})["text"]
    task.tools.call("flag", {"contact": 7})
    task.tools.call("wait", {})
    return next(line for line in text.splitlines() if task.context["answer"] in line)
"""
WAIT = """
import asyncio, pathlib
folder = pathlib.Path(__file__).parent
async def wait():
    with (folder / "arrived").open("a") as file:
        file.write(".")
    while not (folder / "measured").exists():
        await asyncio.sleep(0.5)
"""


def write_suite(folder, count):
    cases = [json.loads(line) for line in (folder / "cases.jsonl").read_text().splitlines()[:count]]
    for case in cases:
        [needle] = case["expect"]["needles"]
        case["context"] = {"row": needle["row"], "answer": needle["answer"][0]}
    tools = {name: {"function": f"tools.py:{name}"} for name in ("read", "flag")}
    tools["wait"] = {"function": "waiting.py:wait"}
    suite = {"name": "crowd", "agent": "agent.py:run", "world": "world.json", "timeout": 300}
    (folder / "suite.json").write_text(json.dumps(suite | {"tools": tools, "cases": cases}))


def measure(folder, count):
    """Megabytes of the harness and of all its sandboxes, with `count` trials under way."""
    write_suite(folder, count)
    (folder / "arrived").write_text("")
    (folder / "measured").unlink(missing_ok=True)
    command = [sys.executable, "-m", "seatrial", "run", "suite.json", "--concurrency", str(count)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as run:
        try:
            while (folder / "arrived").stat().st_size < count:
                if run.poll() is not None:
                    raise RuntimeError("The run ended before every agent was waiting.")
                time.sleep(0.2)
            harness = psutil.Process(run.pid)
            used = megabytes(harness), sum(map(megabytes, harness.children(recursive=True)))
        finally:
            (folder / "measured").touch()
    if run.returncode:
        raise RuntimeError(f"The run exited with {run.returncode}.")
    return [each * 2**20 / 1e6 for each in used]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_world(folder, int(sys.argv[1]) if sys.argv[1:] else 100)
        (folder / "agent.py").write_text(AGENT)
        (folder / "waiting.py").write_text(WAIT)
        totals = []
        for count in (1, 100):
            harness, sandboxes = measure(folder, count)
            totals.append(harness + sandboxes)
            print(
                f"{count} at once: harness {harness:.0f} MB, sandboxes {sandboxes:.0f} MB, {totals[-1]:.0f} MB in all"
            )
        print(f"{totals[1] / totals[0]:.2f} times")
