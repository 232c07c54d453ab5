"""Time runs with no flags against scripted servers that take many calls at once, 20 a second, or one at a time.

python benchmarks/concurrency.py [SCENARIO ...]
"""

import asyncio
import json
import os
import random
import sys
import tempfile
import time
from collections import deque
from contextlib import nullcontext
from pathlib import Path

from aiohttp import web

AGENT = """
import time
from openai import OpenAI
client = OpenAI()
def run(task):
    for step in "12":
        message = {"role": "user", "content": task.input + step}
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=[message])
    started = time.process_time()
    while time.process_time() - started < CPU_SECONDS:
        pass
    return reply.choices[0].message.content
"""
SCENARIOS = {
    "hosted": {"cases": 600, "flags": ["", "--concurrency 256"]},
    "varied": {"cases": 600, "spread": 0.6, "flags": ["", "--concurrency 256"]},
    "limited": {"cases": 300, "per_second": 20},
    "serial": {"cases": 40, "seconds": 0.5, "at_once": 1, "suite": {"timeout": 5}, "latency": 1500},
    "four": {"cases": 120, "seconds": 0.5, "at_once": 4, "suite": {"timeout": 3}, "latency": 1500},
    "busy": {"cases": 60, "seconds": 0.1, "cpu": 0.4, "latency": 1500},
    "gate": {"cases": 100, "wrong": 0.1, "gated": True},
}


class Server:
    def __init__(self, scenario):
        self.scenario, self.chance = scenario, random.Random(0)
        self.room = asyncio.Semaphore(scenario["at_once"]) if "at_once" in scenario else nullcontext()
        self.recent = deque()
        self.calls = self.refused = self.under_way = self.peak = 0

    async def complete(self, request):
        await request.read()
        scenario, now = self.scenario, time.monotonic()
        while self.recent and self.recent[0] < now - 1:
            self.recent.popleft()
        if len(self.recent) >= scenario.get("per_second", 1e9):
            self.refused += 1
            error = {"error": {"message": "Rate limit reached", "code": "rate_limit_exceeded"}}
            return web.json_response(error, status=429, headers={"retry-after": "1"})
        self.recent.append(now)
        self.calls += 1
        self.under_way += 1
        self.peak = max(self.peak, self.under_way)
        async with self.room:
            await asyncio.sleep(
                scenario.get("seconds", 1) * self.chance.lognormvariate(0, scenario.get("spread", 0))
            )
        self.under_way -= 1
        text = "no" if self.chance.random() < scenario.get("wrong", 0) else "yes"
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 50, "completion_tokens": 10, "total_tokens": 60}
        return web.json_response({"id": "1", "model": "gpt-4o-mini", "choices": [choice], "usage": usage})


async def measure(name, scenario, flags):
    server, app = Server(scenario), web.Application()
    app.router.add_post("/v1/chat/completions", server.complete)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    address = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        source = AGENT.replace("CPU_SECONDS", str(scenario.get("cpu", 0)))
        (folder / "agent.py").write_text(source)
        (folder / "other.py").write_text(source.replace('"12"', '"34"'))
        expect = {"equals": "yes"} | (
            {"max_latency_ms": scenario["latency"]} if "latency" in scenario else {}
        )
        cases = [{"id": f"c{n}", "input": f"{n}.", "expect": expect} for n in range(scenario["cases"])]
        suite = {"name": name, "agent": "agent.py:run", "cases": cases} | scenario.get("suite", {})
        (folder / "suite.yaml").write_text(json.dumps(suite))
        command = ["run", "suite.yaml"]
        if scenario.get("gated"):
            command = ["ab", "suite.yaml", "agent.py:run", "other.py:run"]
        started = time.perf_counter()
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "seatrial", *command, "--json", *flags.split()),
            cwd=folder,
            env=os.environ | {"OPENAI_BASE_URL": address, "OPENAI_API_KEY": "scripted"},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        printed, errors = await process.communicate()
        seconds = time.perf_counter() - started
    await runner.cleanup()
    if not printed:
        print(f"{name:<8} {flags or 'no flags':<18} {seconds:6.1f} s, stopped: {errors.decode()[-300:]}")
        return
    found = json.loads(printed)
    trials, latency = found["trials"], found["latency_ms"] or {"p50": 0, "p95": 0}
    print(
        f"{name:<8} {flags or 'no flags':<18} {seconds:6.1f} s, {found['verdict']}: {trials['passed']} passed,"
        f" {trials['failed']} failed, {trials['errored']} errored; latency {latency['p50']:.0f} ms, p95"
        f" {latency['p95']:.0f}; {server.calls} calls, {server.refused} refused, at most {server.peak} at once",
        flush=True,
    )


async def main(names):
    for name in names:
        for flags in SCENARIOS[name].get("flags", ["", "--concurrency 16"]):
            await measure(name, SCENARIOS[name], flags)


asyncio.run(main(sys.argv[1:] or SCENARIOS))
