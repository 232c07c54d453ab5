"""Time `seatrial serve` over loopback, on a store that benchmarks/server_store.py made.

    python benchmarks/server.py FOLDER [PATH ...]

Given paths, such as pages, it times those instead. `{small}` in one is another small run's id each time.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
from websockets.sync.client import connect

from seatrial.runner.results.figures import report_of
from seatrial.runner.results.history import leaderboard_of, trend_of
from seatrial.server.warming import warm
from seatrial.store.schema import figures
from seatrial.store.store import open_store

REQUESTS = 40
PATHS = [
    "/api/runs",
    "/api/runs?limit=500",
    "/api/runs?after={small}",
    "/api/runs?suite=small-{suite}&label=main&verdict=block",
    "/api/runs?agent=nobody",
    "/api/suites",
    "/api/baselines",
    "/api/quarantine",
    "/api/runs/{small}",
    "/api/runs/{small}/trials",
    "/api/runs/{small}/trial?case=case-7",
    "/api/runs/{small}/comparison?baseline=small-0",
    "/api/runs/repeated/flaky",
    "/api/trend?suite=small-{suite}",
    "/api/leaderboard?suite=small-{suite}",
    "/api/runs/large-{large}",
    "/api/runs/large-{large}/gate",
    "/api/runs/large-{large}/breakdown",
    "/api/runs/large-1/comparison?baseline=large-0",
    "/api/runs/large-{large}/trials?after={case}",
    "/api/runs/large-{large}/trials?status=errored",
    "/api/runs/large-{large}/trials?case=case-{case}",
    "/api/runs/large-{large}/trial?case=case-{case}",
    "/api/trend?suite=large",
    "/api/leaderboard?suite=large",
    "/api/runs/long-trace/trial?case=case-0",
]

AGENT = """
import time

def run(task):
    time.sleep(0.05)
    return str(time.time())
"""


@contextmanager
def server(folder, *suites):
    command = [sys.executable, "-m", "seatrial", "serve", *suites, "--port", "0", "--rate-limit", "1000000"]
    with subprocess.Popen(command, env=with_store(folder), stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[4].rstrip(",")
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as http:
                yield http
        finally:
            process.terminate()


def with_store(folder):
    return os.environ | {"SEATRIAL_STORE": str(folder)}


def report(name, seconds, note=""):
    ordered = sorted(1000 * each for each in seconds)
    median, p95 = ordered[len(ordered) // 2], ordered[int(0.95 * len(ordered)) - 1]
    print(f"{median:7.0f} {p95:7.0f} {ordered[-1]:7.0f}  {name}{note}", flush=True)


def time_paths(http, store, paths):
    rng = random.Random(0)
    small = [each.run.id for each in store.list_runs(limit=10**6) if each.run.id.startswith("small-")]
    large = len(store.list_runs(suite="large"))
    for path in paths:
        seconds = []
        for _ in range(REQUESTS):
            chosen = {
                "suite": rng.randrange(20),
                "large": rng.randrange(large),
                "case": rng.randrange(50_000),
            }
            started = time.perf_counter()
            answer = http.get(path.format(small=rng.choice(small), **chosen)).raise_for_status()
            seconds.append(time.perf_counter() - started)
        report(path, seconds, f"  ({len(answer.content) / 1000:,.0f} kB)")


def time_live():
    """From the agent's last line, in another process, to the WebSocket's message."""
    with tempfile.TemporaryDirectory() as name, server(store := Path(name) / "store") as http:
        cases = [{"id": f"c{number}", "input": "?", "expect": {"contains": ["."]}} for number in range(100)]
        Path(name, "agent.py").write_text(AGENT)
        Path(name, "suite.json").write_text(
            json.dumps({"name": "live", "agent": "agent.py:run", "cases": cases})
        )
        command = [sys.executable, "-m", "seatrial", "run", "suite.json", "--concurrency", "1"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=name, env=with_store(store), **quiet) as running:
            while not (runs := http.get("/api/runs").json()["items"]):
                assert running.poll() is None, "The run did not start."
                time.sleep(0.05)
            address = f"ws://{http.base_url.netloc.decode()}/api/runs/{runs[0]['run']['id']}/live"
            with connect(address, proxy=None) as socket:
                delays = [
                    time.time() - float(row["output"])
                    for text in socket
                    for row in json.loads(text)["trials"]
                ]
    report("a finished trial, live", delays)


def time_first_making(store):
    """What the server's side process does unasked, and what a request waits for if it comes sooner."""
    with store.db.write() as connection:
        connection.execute(figures.delete())
    for name, work in {
        "the report of a large run with a baseline": lambda: report_of(store, store.find_run("large-1")),
        "the large runs' trend": lambda: trend_of(store, "large"),
        "their leaderboard": lambda: leaderboard_of(store, "large"),
        "all their other figures": lambda: warm(store),
    }.items():
        started = time.process_time()
        work()
        print(f"First making {name}: {time.process_time() - started:.1f} s of CPU")


def main(folder, *paths):
    with open_store(folder) as store:
        time_first_making(store)
        print(" median     p95    most  (ms)")
        with server(folder) as http:
            time_paths(http, store, paths or PATHS)
    if not paths:
        time_live()


if __name__ == "__main__":
    main(*sys.argv[1:])
