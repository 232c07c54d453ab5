"""The CPU time to save a label on a large judged run, and to show the pages of labels. The run is made up.

python -m benchmarks.labels [CASES]
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.server.made_up import Filler, write_suite
from seatrial.labels.giving import settle
from tests.server.serving import serving


def cpu_seconds():
    own = os.times()
    return time.process_time() + own.children_user + own.children_system


def run_quietly(command, environment, _number):
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)


def timed(name, work, times=5):
    spent = []
    for number in range(times):
        started = cpu_seconds()
        work(number)
        spent.append(cpu_seconds() - started)
    print(f"{name}: {statistics.median(spent) * 1000:.0f} ms of CPU", flush=True)


def measure(server):
    def get(path):
        return server.http.get(path).raise_for_status().text

    def put(number):
        server.http.put(
            f"/api/runs/judged/labels/case-{2 * number + 1}", json={"label": 2}
        ).raise_for_status()

    def label_on_page(_):
        typed = dict(re.findall(r'name="(item|version)" value="(\w+)"', get("/review?run=judged")))
        assert server.http.post("/runs/judged/label", data=typed | {"score": 4}).status_code == 303

    timed("the first page, which indexes the run", lambda _: get("/review?run=judged"), 1)
    timed("a label by PUT", put)
    timed("an answer's page and its label", label_on_page)
    for path in ("/review?run=judged", "/review?run=judged&view=every", "/labels"):
        timed(path, lambda _, path=path: get(path))
    timed("/calibration after a label", lambda _: get("/calibration?run=judged"), 1)
    for options in (["--no-wait"], []):
        command = [sys.executable, "-m", "seatrial", "label", "judged", "case-1", "3", *options]
        environment = os.environ | server.store.location.variables
        timed(" ".join(command[3:]), partial(run_quietly, command, environment), 1)
    timed("the new verdict", lambda _: settle(server.store, server.store.find_run("judged")), 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, serving(store=Path(scratch, "store")) as served:
        suite = write_suite(Path(scratch, "suite"), int(sys.argv[1]) if sys.argv[1:] else 1000)
        Filler(served.store, suite).add_judged()
        measure(served)
