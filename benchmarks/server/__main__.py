"""Time every route and page of a real server over loopback, as a Markdown table of first / repeated ms.

It fails if a route was not timed, answered with another status than it should, or grows faster than its job.
The routes of workers and commits need the programs of `seatrial stack` on PATH.
"""

import argparse
import gc
import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from benchmarks.server import made_up, visits
from benchmarks.server.timing import Timer, outgrowing, routes_of, table
from seatrial.server.stack.programs import Process
from seatrial.server.stack.services import Services
from seatrial.store.store import open_store
from tests.automation.helper import SECRETS, Receiver, Remote
from tests.server.serving import serving

MOST_REPEATS = 20
SECONDS_A_VISIT = 0.5
OPTIONS = {"sign_in": True, "rate_limit": 10**9}


def make(visits, timer):
    """Each visit is repeated at least once, and then while there is time."""
    for visit in visits:
        visit(timer)
        enough_at = time.monotonic() + SECONDS_A_VISIT
        for _ in range(MOST_REPEATS):
            visit(timer)
            if time.monotonic() > enough_at:
                break
    return timer.seconds


@contextmanager
def team_server(folder):
    """On PostgreSQL, Redis and MinIO, with a repository on this machine and a stand-in for its host's API."""
    folder.chmod(0o711)
    (logs := folder / "logs").mkdir()
    with ExitStack() as stack:
        services = Services(folder)
        for program in services.programs():
            process = Process(program, logs)
            stack.callback(process.wait)
            stack.callback(process.ask_to_stop)
            process.wait_until_ready()
        stack.enter_context(mock.patch.dict(os.environ, services.variables))
        remote = Remote(folder, stack.enter_context(Receiver()))
        (registry := folder / "registry.json").write_text(json.dumps({"repositories": [remote.entry()]}))
        yield stack.enter_context(serving(registry=registry, **OPTIONS)), remote


def measure(count, folder, arguments):
    clock = time.process_time if arguments.cpu else time.perf_counter
    path = made_up.write_suite(folder / "project", count)
    with open_store(folder / "store") as store:
        made_up.Filler(store, path).fill(arguments.stored)
    with serving(path, store=folder / "store", **OPTIONS) as server:
        if arguments.stored:
            return make(visits.reading(count), Timer(server, clock))
        seconds, routes = make(visits.on_a_laptop(path, count), Timer(server, clock)), routes_of(server.app)
    with team_server(folder) as (server, remote):
        seconds |= make(visits.for_a_team(path, remote), Timer(server, clock))
    if untimed := routes - {row.route for row in seconds}:
        sys.exit(f"Add these to benchmarks/server/visits.py: {', '.join(sorted(untimed))}")
    return seconds


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.server", description=__doc__)
    parser.add_argument("cases", nargs="*", type=int, default=[100, 5000, 50_000])
    parser.add_argument(
        "--stored", type=int, default=0, help="fill the store to so many trials, and only read"
    )
    parser.add_argument("--cpu", action="store_true", help="for a busy machine: CPU time, less that of runs")
    arguments, sizes = parser.parse_args(), {}
    for name in [name for name in os.environ if name.startswith(("SEATRIAL_", "AWS_"))]:
        del os.environ[name]
    gc.set_threshold(50_000, 20)  # As under the command line.
    for count in sorted(arguments.cases):
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(SECRETS, SEATRIAL_CACHE=f"{folder}/cache", no_proxy="*")
            sizes[count] = measure(count, Path(folder), arguments)
    print(*table(sizes), sep="\n")
    if flagged := list(outgrowing(sizes)):
        sys.exit("\nThese grow faster than their jobs:\n" + "\n".join(f"- {each}" for each in flagged))


main()
