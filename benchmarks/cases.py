"""Times the case, golden and dataset routes of a real server on a large suite.

python benchmarks/cases.py [CASES] [--cpu]

--cpu gives the CPU time of server and client together, for a machine that is busy.
"""

import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).parents[1]))

from seatrial.core.run import AgentInfo, Run
from seatrial.runner.loading import load_suite
from seatrial.suites.digests import describe_cases
from tests.server.serving import serving

CLOCK = time.process_time if "--cpu" in sys.argv else time.perf_counter
CASE = """\
  - id: case-{0}
    input: Order {0} arrived broken. What now?
    tags: [refund, batch-{1}]
    expect: {{contains: [refund, order {0}], forbidden_calls: [delete_account]}}
"""
URLS = """
/cases?suite=big /cases?suite=big&search=batch-7 /cases/edit?suite=big&id=case-7 /cases/history?suite=big&id=case-7
/goldens?suite=big /datasets /dataset?version=big /dataset/diff?version=big@2&since=big@1
/api/cases?suite=big&after=900 /api/cases?suite=big&search=broken /api/goldens?suite=big&owner=qa /api/datasets
/api/datasets/big/cases /api/datasets/big/diff?since=big@1
"""


def timed(http: httpx.Client, method: str, url: str, body: object = None) -> float:
    start = CLOCK()
    http.request(method, url, json=body).raise_for_status()
    return (CLOCK() - start) * 1000


def main(count: int, folder: Path) -> None:
    path = folder / "suite.yaml"
    path.write_text("name: big\nowner: qa\ncases:\n" + "".join(CASE.format(n, n % 50) for n in range(count)))
    with serving(path, store=folder / "store") as server:
        http, suite = server.http, load_suite(path)
        old = Run("old", "big", AgentInfo("agent", "python"), datetime.now(UTC) - timedelta(days=100), count)
        server.store.create_run(old, describe_cases(suite, suite.cases), None)
        del suite
        publication = {"name": "big", "suite": "big"}
        print(f"publish: {timed(http, 'POST', '/api/datasets', publication):.0f} ms")
        found = http.get("/api/case?suite=big&id=case-7").json()
        change = {"case": found["case"] | {"input": "Changed."}, "version": found["version"]}
        print(f"save: {timed(http, 'PUT', '/api/case?suite=big', change):.0f} ms")
        timed(http, "POST", "/api/datasets", publication)
        print("first    p95 (ms, of 20 more)")
        for url in URLS.split():
            first, *rest = (timed(http, "GET", url) for _ in range(21))
            print(f"{first:5.0f} {sorted(rest)[18]:6.0f}  {url}")
        path.write_text(path.read_text() + "# edited\n")
        print(f"first list after the file is edited: {timed(http, 'GET', '/api/cases?suite=big'):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(next(filter(str.isdigit, sys.argv), 50_000)), Path(scratch))
