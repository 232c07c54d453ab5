"""The time that the analysis of two large runs takes, apart from reading them.

python benchmarks/compare.py [CASES]
"""

import random
import sys
import time
from datetime import UTC, datetime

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
        from seatrial.analysis.gate import compare

        compare(baseline, candidate)

    timed("summary", lambda: summarize(candidate))
    timed("gate with no baseline", lambda: decide(candidate))
    timed("comparison, with the import of numpy and scipy", compare)
    timed("summary, comparison and gate", lambda: assess(candidate, baseline))


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000
    analysis(made_up_run("old", size), made_up_run("new", size))
