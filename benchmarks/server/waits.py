"""Time two waits that no single request shows, on `seatrial serve` in a process of its own.

python -m benchmarks.server.waits
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
from websockets.sync.client import connect

from benchmarks.server import made_up
from benchmarks.server.timing import milliseconds, p95
from seatrial.store.store import open_store
from tests.pages.browser import chromium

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
    return delays


def time_painting():
    with tempfile.TemporaryDirectory() as name:
        with open_store(folder := Path(name, "store")) as store:
            made_up.Filler(store, made_up.write_suite(Path(name, "project"), 1)).add_long_trace(1000)
        with server(folder) as http, chromium() as browser:
            page, seconds = browser.new_page(), []
            for _ in range(20):
                started = time.perf_counter()
                page.goto(f"{http.base_url}/runs/long/trial?case=case-0")
                page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
                seconds.append(time.perf_counter() - started)
            assert page.locator(".event").count()
    return seconds


if __name__ == "__main__":
    print(f"A finished trial, live: {milliseconds(p95(time_live()))} ms at p95")
    print(f"A 10 MB trace, until Chromium has painted it: {milliseconds(p95(time_painting()))} ms at p95")
