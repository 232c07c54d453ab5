"""The time and memory of trials' private views of a large snapshot.

    python -m benchmarks.worlds.views [MEGABYTES]

Each trial plants a needle with two decoys, reads its transcript, writes a row and is sealed. Memory is that
of the harness; each sandboxed agent adds its own.
"""

import asyncio
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import psutil

from seatrial.authoring.needles import write_needle_cases
from seatrial.core.case import Case
from seatrial.core.suite import Source, Suite
from seatrial.core.tools import Tool
from seatrial.core.trace import ToolCall, Trace
from seatrial.core.world import WorldSource
from seatrial.world.data.snapshot import Snapshot, write_snapshot
from seatrial.world.world import World

TOOLS = """
def read(world, id): return world["transcripts"][id]
def flag(world, contact: int): return [world["emails"].update(row["id"], {"flagged": True})["id"]
                                       for row in world["emails"].where(contact=contact)]
"""


def write_world(folder, megabytes):
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnop", k=5)) for _ in range(5000)]
    lines = [" ".join(chance.choices(words, k=16)) for _ in range(5000)]
    transcripts = [
        {"id": f"t{n}", "text": "\n".join(chance.choices(lines, k=515))} for n in range(10 * megabytes)
    ]
    emails = [
        {
            "id": f"e{n}",
            "contact": n // 5,
            "to": [f"p{n}@example.com"],
            "body": " ".join(chance.choices(lines, k=4)),
        }
        for n in range(1100 * megabytes)
    ]
    tables = {"transcripts": transcripts, "emails": emails}
    write_snapshot(folder / "world.json", Snapshot(moment=datetime(2025, 1, 1, tzinfo=UTC), tables=tables))
    write_needle_cases(folder / "world.json", folder / "cases.jsonl", sources=["transcripts.text"], count=100)
    (folder / "tools.py").write_text(TOOLS)


async def trial(view, case):
    args = {"id": case.expect.needles[0].row}
    reply = await view.call("read", args)
    await view.call("flag", {"contact": 7})
    trace = await view.record_end_state(Trace(steps=(ToolCall(0, "read", args, result=reply.result),)))
    assert trace.world.retrievals[0].reach == "retrieved" and len(trace.world.changes) == 5
    return view, trace


async def measure(folder):
    cases = tuple(msgspec.json.Decoder(Case).decode_lines((folder / "cases.jsonl").read_bytes()))
    tools = {name: Tool(function=f"tools.py:{name}") for name in ("read", "flag")}
    suite = Suite(
        "views", cases, tools=tools, world=WorldSource("world.json"), source=Source(folder=str(folder))
    )
    started = time.process_time()
    world = World(suite)
    size = (folder / "world.json").stat().st_size / 1e6
    print(f"{size:.0f} MB snapshot: {time.process_time() - started:.2f} s of CPU to load, once a run")

    held = [await trial(world.view(cases[0], 0), cases[0])]
    one = psutil.Process().memory_info().rss / 1e6
    views, costs = [], []
    for case in cases:
        started = time.process_time()
        views.append(world.view(case, 0))
        costs.append((time.process_time() - started) * 1000)
    started = time.process_time()
    held += await asyncio.gather(*map(trial, views, cases))
    whole = (time.process_time() - started) * 1000 / len(cases)
    hundred = psutil.Process().memory_info().rss / 1e6
    print(f"a view: median {statistics.median(costs):.3f} ms of CPU, worst {max(costs):.3f} ms")
    print(f"its two calls and recording the end state: {whole:.2f} ms of CPU")
    print(
        f"memory: {one:.0f} MB with one trial, {hundred:.0f} MB with 100 at once ({hundred / one:.2f} times)"
    )


if __name__ == "__main__":
    argument = sys.argv[1] if sys.argv[1:] else "100"
    if argument.isdigit():
        with tempfile.TemporaryDirectory() as scratch:
            write_world(Path(scratch), int(argument))
            # Measured in a fresh process, whose heap has no room left over from writing the file.
            subprocess.run([sys.executable, "-m", __spec__.name, scratch], check=True)
    else:
        asyncio.run(measure(Path(argument)))
