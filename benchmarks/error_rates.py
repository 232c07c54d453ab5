"""How often the gate is wrong, by seeded simulation through the product's own planner and gate.

    python benchmarks/error_rates.py [PART ...] [--data FOLDER] [--scale 1.0]

Each simulated case has a true pass rate, and each trial is a draw from it. Prints Markdown tables.
"""

import argparse
import itertools
import json
import random
import statistics
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import numpy as np

from seatrial.analysis.gate import decide
from seatrial.analysis.planner import next_step
from seatrial.core.case import CaseInfo
from seatrial.core.policy import Policy
from seatrial.core.run import AgentInfo, Plan, Run, RunResults
from seatrial.core.score import Result
from seatrial.stats.paired import welch_and_cohen

MAX_DROP = 0.05
PLANS = {
    "default": Plan(1),
    "early stop": Plan(1, early_stop=True),
    "until decided": Plan(3, both_sides=True),
    "both": Plan(3, early_stop=True, both_sides=True),
    "both, stored baseline": Plan(3, early_stop=True),
}
SIMULATIONS = {20: 1000, 100: 1000, 200: 1000, 1000: 400}


@cache
def result(case, repeat, *passes):
    """One pass or failure for each dimension."""
    dimensions = {f"d{n}": float(passed) for n, passed in enumerate(passes)}
    failed = tuple(name for name, value in dimensions.items() if not value)
    return Result(case, repeat, "failed" if failed else "passed", dimensions=dimensions, failed=failed)


@cache
def suite(size):
    return tuple(CaseInfo(str(n), "same") for n in range(size))


def play(rng, size, old_agent, new_agent, plan, policy=None, at_once=10):
    """The decision and the two runs, once the planner asks for no more trials."""

    def start(plan, status):
        run = Run(
            str(rng.random()),
            "s",
            AgentInfo("a", "python"),
            datetime.now(UTC),
            size,
            status,
            plan=plan,
            gate=policy or Policy(),
        )
        return RunResults(run, suite(size), [])

    candidate = start(plan, "finished")  # The gate still sees any trials that are missing.
    baseline = start(plan if plan.both_sides else None, "finished")
    if not plan.both_sides:
        baseline.results.extend(old_agent(case.id, 0) for case in suite(size))
    while step := next_step(candidate, baseline, at_once=at_once):
        candidate.results.extend(itertools.starmap(new_agent, step.candidate))
        baseline.results.extend(itertools.starmap(old_agent, step.baseline))
    return decide(candidate, baseline).decision, candidate, baseline


def welch_blocks(candidate, baseline):
    """The usual gate: block if the mean is lower with a two-sided p under 0.05, else ship."""
    old, new = (
        np.array([each.status == "passed" for each in side.results if not each.repeat], float)
        for side in (baseline, candidate)
    )
    return new.mean() < old.mean() and welch_and_cohen(old, new)[0] < 0.05


def agent(rng, *rates):
    draw = rng.random
    return lambda case, repeat: result(case, repeat, *[draw() < each[int(case)] for each in rates])


@cache
def terminal_bench(data):
    """The task rates of each agent that has room to drop."""
    lines = (data / "terminal-bench-2" / "responses_raw.jsonl").read_text().splitlines()
    agents = [
        [t["successes"] / t["trials"] for t in json.loads(line)["responses"].values()] for line in lines
    ]
    return [rates for rates in agents if statistics.fmean(rates) > MAX_DROP]


def true_rates(rng, data, source, size, drop):
    """Cases are drawn from a population in which the drop is exactly `drop`."""
    population = (
        rng.choice(terminal_bench(data)) if source == "Terminal-Bench" else [float(source[:-1]) / 100]
    )
    old = rng.choices(population, k=size)
    kept = 1 - drop / statistics.fmean(population)
    return old, [rate * kept for rate in old]


def simulate(options, source, size, drop, plan):
    rng = random.Random(f"{source} {size} {drop} {plan}")
    count = round(SIMULATIONS[size] * options.scale)
    seen = Counter()
    for _ in range(count):
        old, new = true_rates(rng, options.data, source, size, drop)
        decision, *runs = play(rng, size, agent(rng, old), agent(rng, new), PLANS[plan])
        seen[decision] += 1
        seen["welch"] += plan == "default" and welch_blocks(*runs)
    return {name: f"{100 * seen[name] / count:.1f}" for name in ("ship", "review", "block", "welch")}


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def grid(options, plan, sizes=tuple(SIMULATIONS)):
    welch = ["Welch: unchanged blocked", "Welch: drop ships"] if plan == "default" else []
    header("Rates", "Cases", "Unchanged: ship", "block", "5-point drop: ship", "block", *welch)
    for source, size in itertools.product(("Terminal-Bench", "97%", "100%"), sizes):
        same, worse = (simulate(options, source, size, drop, plan) for drop in (0, MAX_DROP))
        usual = [same["welch"], f"{100 - float(worse['welch']):.1f}"] if welch else []
        row(source, size, same["ship"], same["block"], worse["ship"], worse["block"], *usual)


def at_200(options):
    header("Plan", "Unchanged: ship", "block", "5-point drop: ship", "block")
    for plan in PLANS:
        same, worse = (simulate(options, "Terminal-Bench", 200, drop, plan) for drop in (0, MAX_DROP))
        row(plan, same["ship"], same["block"], worse["ship"], worse["block"])


def shares(decisions):
    seen = Counter(decisions)
    return [f"{100 * seen[name] / seen.total():.1f}" for name in ("ship", "review", "block")]


def small(options):
    header("Suite", "Candidate", "Ship", "Review", "Block")
    steady = [0.95] * 15
    for name, old, change, new in (
        ("15 cases at 95%", steady, "unchanged", steady),
        ("15 cases at 95%", steady, "one case broken", [0.0, *steady[1:]]),
        ("15 cases at 95%", steady, "every case at 80%", [0.8] * 15),
        ("20 cases at 10%", [0.1] * 20, "unchanged", [0.1] * 20),
    ):
        for plan in (Plan(1), Plan(1, both_sides=True)):
            rng = random.Random(f"{name} {change} {plan}")
            games = range(round(2000 * options.scale))
            decisions = (play(rng, len(old), agent(rng, old), agent(rng, new), plan)[0] for _ in games)
            row(name + (", baseline rerun too" if plan.both_sides else ""), change, *shares(decisions))


def several(options):
    """Pass rate and three independent dimensions at 90%, all gated."""
    header("Plan", "Candidate", "Ship", "Review", "Block")
    policy, steady = Policy(metrics=("d0", "d1", "d2")), [[0.9] * 200] * 3
    for plan in ("default", "both"):
        for change, new in (("unchanged", steady), ("one drops 5 points", [[0.85] * 200, *steady[1:]])):
            rng = random.Random(f"{plan} {change}")
            agents = agent(rng, *steady), agent(rng, *new)
            games = range(round(1000 * options.scale))
            row(plan, change, *shares(play(rng, 200, *agents, PLANS[plan], policy)[0] for _ in games))


def swe_bench(options):
    lines = (options.data / "swe-bench-verified" / "responses.jsonl").read_text().splitlines()
    agents = [[passed for _, passed in sorted(json.loads(line)["responses"].items())] for line in lines]
    pairs = [(a, b) for a, b in itertools.permutations(agents, 2) if 50 <= sum(a) - sum(b) <= 100]
    rng = random.Random(0)
    plan, concurrency = PLANS["early stop"], 16
    games = [
        play(rng, 500, agent(rng, old), agent(rng, new), plan, at_once=concurrency) for old, new in pairs
    ]
    used = [len(candidate.results) for _, candidate, _ in games]
    header("Pairs", "Blocked", "Cases run: quartile", "median", "quartile")
    row(len(pairs), sum(decision == "block" for decision, *_ in games), *statistics.quantiles(used))


PARTS = {
    "default": lambda options: grid(options, "default"),
    "sequential": lambda options: grid(options, "both"),
    "stored": lambda options: grid(options, "both, stored baseline", (20, 100)),
    "200": at_200,
    "small": small,
    "several": several,
    "swe-bench": swe_bench,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of simulations")
    options = parser.parse_args()
    for part in options.parts or PARTS:
        print(f"\n{part} (% of simulations)")
        PARTS[part](options)
