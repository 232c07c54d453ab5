"""The time to compare two large runs: the whole `seatrial compare` process, and the analysis alone.

python benchmarks/compare.py [CASES]
"""

import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from seatrial.core.case import CaseInfo
from seatrial.core.run import AgentInfo, Run, RunResults
from seatrial.core.score import Result


def made_up_run(name, size):
    """Two dimensions, a score, latency, cost, two tags and a difficulty; a fifth of the trials fail."""
    rng = random.Random(name)
    cases = tuple(
        CaseInfo(f"case-{n}", f"{n:024x}", tags=(f"a{n % 7}", f"b{n % 40}"), difficulty="easy", safety=True)
        for n in range(size)
    )
    results = []
    for case in cases:
        passed = rng.random() < 0.8
        right = 1.0 if passed else rng.random()
        results.append(
            Result(
                case.id,
                0,
                "passed" if passed else "failed",
                score=0.4 + 0.6 * right,
                dimensions={"correctness": right, "safety": 1.0},
                failed=() if passed else ("correctness",),
                latency_ms=rng.expovariate(1 / 900),
                cost_usd=rng.random() / 50,
            )
        )
    run = Run(name, "large", AgentInfo("agent", "python"), datetime.now(UTC), size, "finished")
    return RunResults(run, cases, results)


def timed(name, work):
    started = time.process_time()
    work()
    print(f"{name}: {time.process_time() - started:.2f} s of CPU")


def analysis(baseline, candidate):
    from seatrial.analysis.gate import assess, decide
    from seatrial.analysis.summary import summarize

    def compare():
        from seatrial.analysis.compare import compare

        compare(baseline, candidate)

    timed("summary", lambda: summarize(candidate))
    timed("gate with no baseline", lambda: decide(candidate))
    timed("comparison, with the import of numpy", compare)
    timed("summary, comparison and gate", lambda: assess(candidate, baseline))


def whole_process(runs):
    with tempfile.TemporaryDirectory() as folder:

        def seatrial(*args):
            command, env = [sys.executable, "-m", "seatrial", *args], os.environ | {"SEATRIAL_STORE": folder}
            done = subprocess.run(command, env=env, capture_output=True, text=True)
            assert done.returncode in (0, 1, 3), done.stderr

        for each in runs:
            keys = ("case", "score", "latency_ms", "cost_usd")
            rows = (
                {"passed": r.status == "passed", **{k: getattr(r, k) for k in keys}} for r in each.results
            )
            path = Path(folder, "results.jsonl")
            path.write_text("\n".join(map(json.dumps, rows)))
            seatrial("import", "results", str(path), "--suite", "large", "--name", each.run.id)
        for _ in range(3):
            before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
            seatrial("compare", "old", "new", "--json")
            wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
            cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            print(f"seatrial compare: {wall:.2f} s, {cpu:.2f} s of CPU")


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000
    runs = made_up_run("old", size), made_up_run("new", size)
    analysis(*runs)
    whole_process(runs)
