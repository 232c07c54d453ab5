"""Time the server and `seatrial query` on a store that benchmarks/team_store.py filled.

    python benchmarks/team.py postgresql://postgres@127.0.0.1:PORT/DATABASE FOLDER [pages] [queries]

A cold request is the first for its figure, after all stored figures were deleted.
"""

import os
import random
import re
import resource
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx

from seatrial.interop.analytics import metrics
from seatrial.interop.analytics.query import query
from seatrial.store.schema import figures
from seatrial.store.store import open_store

REQUESTS, SUITES = 100, 20
LISTS = [
    "/api/runs",
    "/api/runs?suite=suite-{suite}&label=main&verdict=block",
    "/api/runs?agent=agent-{agent}",
    "/api/runs?agent=nobody",
    "/api/runs?status=running",
    "/api/runs?after={run}",
    "/api/suites",
    "/",
]
FIGURES = [
    "/api/trend?suite=suite-{suite}&agent=agent-{agent}",
    "/api/leaderboard?suite=suite-{suite}",
]
WARM = ["/api/leaderboard?suite=suite-0", "/trends?suite=suite-{suite}", "/leaderboard?suite=suite-{suite}"]
QUERIES = [
    "SELECT agent, count(), avg(passed), sum(cost_usd) FROM trials GROUP BY agent",
    "SELECT suite, toStartOfMonth(started_at) AS month, quantile(0.99)(latency_ms) FROM trials GROUP BY ALL",
]


@contextmanager
def server(store_url):
    command = [sys.executable, "-m", "seatrial", "serve", "--port", "0", "--rate-limit", "1000000"]
    variables = os.environ | {"SEATRIAL_STORE": store_url}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://[\w.]+:\d+", process.stdout.readline())[0]
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as http:
                yield http
        finally:
            process.terminate()


def report(name, seconds, note=""):
    ordered = sorted(1000 * each for each in seconds)
    median, p95 = ordered[len(ordered) // 2], ordered[int(0.95 * len(ordered)) - 1]
    print(f"{median:7.0f} {p95:7.0f} {ordered[-1]:7.0f}  {name}{note}", flush=True)


def timed(work, *args, **options):
    started = time.perf_counter()
    work(*args, **options)
    return time.perf_counter() - started


def time_pages(store, url):
    rng = random.Random(0)
    runs = [store.list_runs(label=f"pr-{number}", limit=1)[0].run.id for number in range(SUITES)]
    with store.db.write() as connection:
        connection.execute(figures.delete())
    print(" median     p95    most  (ms)")
    with server(url) as http:

        def get(path, suite):
            http.get(path.format(suite=suite, agent=2 * suite, run=runs[suite])).raise_for_status()

        get("/", 0)
        for path in FIGURES:
            report(path, [timed(get, path, suite) for suite in range(SUITES)], "  COLD")
        for path in LISTS + FIGURES + WARM:
            report(path, [timed(get, path, rng.randrange(SUITES)) for _ in range(REQUESTS)])


def time_queries(store, url):
    started = time.perf_counter()
    count = metrics.export(store)
    took, size = (
        time.perf_counter() - started,
        sum(about["size"] for _, about in store.artifacts.files("metrics")),
    )
    used = resource.getrusage(resource.RUSAGE_SELF)
    print(
        f"Exported {count:,} runs in {took:.0f} s ({used.ru_utime:.0f} s of CPU, {used.ru_maxrss >> 10} MB)"
    )
    print(f"{query(store, 'SELECT count() FROM trials')[1][0][0]:,} trials, {size / 1e6:.0f} MB")
    print(" median     p95    most  (ms)")
    environment = os.environ | {"SEATRIAL_STORE": url}
    for sql in QUERIES:
        command = [sys.executable, "-m", "seatrial", "query", sql, "--json"]
        options = {"env": environment, "check": True, "stdout": subprocess.DEVNULL}
        report(sql, [timed(query, store, sql) for _ in range(10)], "  (in process)")
        report(sql, [timed(subprocess.run, command, **options) for _ in range(10)], "  (whole command)")


def main(url, artifacts, *wanted):
    os.environ["SEATRIAL_ARTIFACTS"] = artifacts
    with open_store(url) as store:
        for name, work in {"pages": time_pages, "queries": time_queries}.items():
            if name in wanted or not wanted:
                work(store, url)


if __name__ == "__main__":
    main(*sys.argv[1:])
