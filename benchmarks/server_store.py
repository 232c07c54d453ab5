"""Fill a store with made-up trials, for benchmarks/server.py: half in runs of 50,000 cases, half in small runs.

python benchmarks/server_store.py FOLDER [TRIALS]
"""

import random
import sys
from datetime import UTC, datetime, timedelta

from seatrial.core.case import Case
from seatrial.core.expect import Expect
from seatrial.core.run import AgentInfo, Run
from seatrial.core.score import Result, Score, Trial
from seatrial.core.suite import Suite
from seatrial.core.trace import ModelCall, ToolCall, Trace
from seatrial.store import baselines
from seatrial.store.store import open_store
from seatrial.suites.digests import describe_cases

LARGE_CASES, SMALL_CASES, SMALL_SUITES = 50_000, 50, 20
START = datetime(2026, 1, 1, tzinfo=UTC)
TAGS = ("refund", "shipping", "billing", "account", "fraud")


def a_suite(name, size):
    cases = tuple(
        Case(
            f"case-{number}",
            f"Order A{number} arrived broken, and I would like my money back.",
            Expect(contains=("refund",)),
            tags=(TAGS[number % len(TAGS)],),
            difficulty=("easy", "medium", "hard")[number % 3],
        )
        for number in range(size)
    )
    suite = Suite(name=name, cases=cases)
    return suite, describe_cases(suite, cases)


def a_trial(rng, case, repeat=0, steps=1, result_size=40):
    passed = rng.random() < 0.9
    status, value = ("passed", 1.0) if passed else ("failed", 0.0)
    reason, latency = "" if passed else "expected 'refund' in the answer", rng.lognormvariate(6.5, 0.3)
    output = "Your refund is on its way." if passed else "I cannot help with that."
    calls = tuple(
        step
        for turn in range(steps)
        for step in (
            ModelCall(turn, model="scripted", text="Looking it up."),
            ToolCall(turn, "lookup_order", {"order_id": case}, result=rng.randbytes(result_size // 2).hex()),
        )
    )
    figures = {"latency_ms": latency, "cost_usd": 0.01, "input_tokens": 900, "output_tokens": 60}
    failed = () if passed else ("correctness",)
    return Trial(
        Result(case, repeat, status, reason, value, {"correctness": value}, failed, **figures),
        Trace(output, steps=calls, **figures),
        (Score("contains[refund]", "correctness", status, value, reason),),
        "made-up",
    )


def add_run(store, rng, id, minute, described, *, repeats=1, shape=(), **fields):
    suite, infos = described
    started = START + timedelta(minutes=minute)
    fields |= {"status": "finished", "finished_at": started, "repeats": repeats}
    run = Run(id, suite.name, AgentInfo(suite.name, "python"), started, len(infos) * repeats, **fields)
    trials = (a_trial(rng, info.id, repeat, *shape) for info in infos for repeat in range(repeats))
    store.import_run(run, infos, trials, suite)


def fill(store, trials):
    rng = random.Random(0)
    small = [a_suite(f"small-{number}", SMALL_CASES) for number in range(SMALL_SUITES)]
    small_runs = trials // 2 // SMALL_CASES
    for number in range(small_runs):
        baseline = f"small-{number - SMALL_SUITES}" if number >= SMALL_SUITES else None
        label = "main" if number % 3 else f"branch-{number % 97 // 4}"
        verdict = rng.choice(["ship", "ship", "review", "block"])
        described = small[number % SMALL_SUITES]
        add_run(
            store, rng, f"small-{number}", number, described, label=label, baseline=baseline, verdict=verdict
        )
    large = a_suite("large", LARGE_CASES)
    for number in range(max(2, trials // 2 // LARGE_CASES)):
        baseline = f"large-{number - 1}" if number else None
        add_run(
            store, rng, f"large-{number}", small_runs + number, large, label=f"v{number}", baseline=baseline
        )
    baselines.promote(store.db, "large-0")
    add_run(store, rng, "repeated", 0, a_suite("repeated", 200), repeats=5)
    add_run(store, rng, "long-trace", 0, a_suite("long", 1), shape=(1000, 10_000))


if __name__ == "__main__":
    with open_store(sys.argv[1]) as store:
        fill(store, int(sys.argv[2]) if sys.argv[2:] else 1_000_000)
