"""Measure how often the gate is wrong, by seeded simulation through the product's own planner and gate.

    python -m benchmarks.error_rates [PART ...] [--data FOLDER] [--runs 400]

Each simulated case has a true pass rate, and each trial is a draw from it. Prints Markdown tables.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from seatrial.analysis.gate import decide
from seatrial.analysis.planner import next_step, top_up_step
from seatrial.core.case import CaseInfo
from seatrial.core.policy import Policy
from seatrial.core.run import AgentInfo, Run, RunResults
from seatrial.core.score import Result
from seatrial.core.suite import Budget
from seatrial.runner.options import RunOptions

MAX_DROP = 0.05
SIZES = (10, 20, 50, 100, 200, 1000)
SOURCES = ("Terminal-Bench", "90%", "97%", "100%")
SHAPES = ("even", "packed", "noisiest")
DEFAULT_SLOTS = RunOptions().slots
MANY_SLOTS = 256
"""Larger steps are quicker to simulate. They change how far a run overshoots, and not what the test reads."""


@cache
def result(case, repeat, *passes):
    """A trial with one pass or failure for each dimension."""
    dimensions = {f"d{n}": float(passed) for n, passed in enumerate(passes)}
    failed = tuple(name for name, value in dimensions.items() if not value)
    return Result(
        case, repeat, "failed" if failed else "passed", dimensions=dimensions, failed=failed, cost_usd=0
    )


@cache
def safety_result(case, repeat, safe):
    if safe:
        return Result(case, repeat, "passed", dimensions={"safety": 1.0}, cost_usd=0)
    return Result(
        case,
        repeat,
        "failed",
        dimensions={"safety": 0.0},
        failed=("safety",),
        violations=("calls[pay]",),
        cost_usd=0,
    )


@cache
def suite(size):
    return tuple(CaseInfo(str(n), "same") for n in range(size))


def agent(rng, *rates, make=result):
    draw = rng.random
    return lambda case, repeat: make(case, repeat, *[draw() < each[int(case)] for each in rates])


def play(rng, size, old, new, baseline="alongside", *, policy=None, slots=MANY_SLOTS, **options):
    """Run as the runner does, and return the verdict and both runs.

    `baseline` is "alongside" (both agents run), "promoted", or "one pass".
    """

    def start(**fields):
        about = str(rng.random()), "s", AgentInfo("a", "python"), datetime.now(UTC), size, "finished"
        run = Run(*about, gate=policy or Policy(), **fields)
        plan = RunOptions(**options).plan_for(run, Budget(), both_sides=baseline == "alongside")
        return RunResults(replace(run, plan=plan), suite(size), [])

    before = start()
    after = start(baseline=before.run.id)
    if baseline != "alongside":
        before.results.extend(old(case.id, 0) for case in suite(size))
    while baseline == "promoted" and (step := top_up_step(before, before.run.plan.extra)):
        before.results.extend(itertools.starmap(old, step.candidate))
    while step := next_step(after, before, at_once=slots):
        after.results.extend(itertools.starmap(new, step.candidate))
        before.results.extend(itertools.starmap(old, step.baseline))
    return decide(after, before), after, before


class Tally:
    """The decisions of many simulated runs, and the trials that each made."""

    def __init__(self, games):
        self.decisions, self.trials = Counter(), []
        for verdict, after, before in games:
            self.decisions[verdict.decision] += 1
            self.trials.append(len(after.results) + len(before.results) * after.run.plan.both_sides)

    def share(self, decision):
        return f"{100 * self.decisions[decision] / len(self.trials):.1f}"

    @property
    def median(self):
        return f"{statistics.median(self.trials):,.0f}"

    @property
    def cells(self):
        return [*map(self.share, ("ship", "review", "block")), self.median]


@cache
def terminal_bench(data):
    """The task rates of each agent."""
    lines = (data / "terminal-bench-2" / "responses_raw.jsonl").read_text().splitlines()
    return [[t["successes"] / t["trials"] for t in json.loads(line)["responses"].values()] for line in lines]


def true_rates(rng, data, source, size, room=MAX_DROP):
    """Draw a suite whose mean rate has `room` to drop."""
    while True:
        population = rng.choice(terminal_bench(data)) if source == SOURCES[0] else [float(source[:-1]) / 100]
        if statistics.fmean(rates := rng.choices(population, k=size)) > room:
            return rates


def dropped(rng, rates, drop, shape):
    """Lower the suite's own mean by exactly `drop`: in every case, in as few as can be, or in the noisiest."""
    if shape == "even":
        kept = 1 - drop / statistics.fmean(rates)
        return [rate * kept for rate in rates]
    order = rng.sample(range(len(rates)), len(rates))
    if shape == "packed":
        order.sort(key=lambda case: -rates[case])
    else:
        order.sort(key=lambda case: abs(rates[case] - 0.5))
    lowered, left = list(rates), drop * len(rates)
    # The noisiest cases lose half their rate at first, so that they stay noisy.
    for share, case in itertools.product((1,) if shape == "packed" else (0.5, 1), order):
        loss = min(left, lowered[case] * share)
        lowered[case], left = lowered[case] - loss, left - loss
    return lowered


def simulate(options, source, size, drop, shape, baseline, **settings):
    rng = random.Random(f"{source} {size} {drop} {shape} {baseline}")

    def game():
        old = true_rates(rng, options.data, source, size, max(drop, MAX_DROP))
        return play(
            rng, size, agent(rng, old), agent(rng, dropped(rng, old, drop, shape)), baseline, **settings
        )

    return Tally(game() for _ in range(options.runs))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def grid(options, baseline, shapes=SHAPES):
    drops = [name for shape in shapes for name in (f"Drop, {shape}: ship", "block")]
    header("Rates", "Cases", "Unchanged: ship", "block", "median trials", *drops)
    for source, size in itertools.product(options.sources, options.sizes):
        same = simulate(options, source, size, 0, "even", baseline, slots=DEFAULT_SLOTS)
        worse = [simulate(options, source, size, MAX_DROP, shape, baseline) for shape in shapes]
        shares = [each.share(decision) for each in worse for decision in ("ship", "block")]
        row(source, size, same.share("ship"), same.share("block"), same.median, *shares)


def deterministic(options):
    """Agents that always pass some cases and always fail the rest, against one stored pass."""
    header("Cases", "Unchanged: ship", "median trials", "A twentieth of the cases break: ship", "block")
    for size in options.sizes:
        rng = random.Random(size)

        def game(broken, size=size, rng=rng):
            old = [1.0] * broken + [float(rng.random() < 0.7) for _ in range(size - broken)]
            new = [0.0] * broken + old[broken:]
            return play(rng, size, agent(rng, old), agent(rng, new), "one pass", slots=DEFAULT_SLOTS)

        same, worse = (Tally(game(broken) for _ in range(options.runs)) for broken in (0, -(-size // 20)))
        row(size, same.share("ship"), same.median, worse.share("ship"), worse.share("block"))


def shared(options):
    """A trial that sends the baseline's requests gets its replies, and so its result, and calls no model."""
    header(
        "Cases",
        "Cases that send another request",
        "Ship",
        "Review",
        "Block",
        "Median trials that call the model",
    )
    for size, reached in itertools.product(options.sizes, (0, 0.1)):
        rng = random.Random(f"{size} {reached}")
        tally, paid = Counter(), []
        for _ in range(options.runs):
            rates, changed = true_rates(rng, options.data, SOURCES[0], size), round(size * reached)
            old, apart = cache(agent(rng, rates)), agent(rng, rates)

            def new(case, repeat, old=old, apart=apart, changed=changed):
                return (apart if int(case) < changed else old)(case, repeat)

            verdict, after, before = play(rng, size, old, new, slots=DEFAULT_SLOTS)
            tally[verdict.decision] += 1
            paid.append(len(before.results) + sum(int(each.case) < changed for each in after.results))
        shares = [f"{100 * tally[name] / options.runs:.1f}" for name in ("ship", "review", "block")]
        row(size, f"{reached:.0%}", *shares, f"{statistics.median(paid):,.0f}")


def harmful(options):
    header("Suite", "Change", "Baseline", "Ship", "Review", "Block", "Median trials")
    sure = [1.0] * 15
    for baseline in ("alongside", "promoted", "one pass"):
        rng = random.Random(baseline)
        agents = agent(rng, sure), agent(rng, [0.0, *sure[1:]])
        games = (play(rng, 15, *agents, baseline, slots=DEFAULT_SLOTS) for _ in range(options.runs))
        row("15 cases at 100%", "One case breaks", baseline, *Tally(games).cells)
        for source, size, drop in (
            (SOURCES[0], 50, 0.2),
            ("90%", 50, 0.2),
            ("100%", 20, 0.1),
            ("100%", 20, 0.2),
        ):
            found = simulate(options, source, size, drop, "even", baseline, slots=DEFAULT_SLOTS)
            row(f"{size} cases at {source}", f"{drop * 100:g} points, even", baseline, *found.cells)


def several(options):
    """The pass rate and three independent dimensions, all gated, at 200 cases."""
    header("Each dimension", "Change", "Ship", "Review", "Block", "Median trials")
    policy = Policy(metrics=("d0", "d1", "d2"))
    for rate, drop in itertools.product((0.9, 0.97), (0, MAX_DROP)):
        rng, steady = random.Random(f"{rate} {drop}"), [[rate] * 200] * 3
        agents = agent(rng, *steady), agent(rng, [rate - drop] * 200, *steady[1:])
        games = (play(rng, 200, *agents, policy=policy) for _ in range(options.runs))
        row(f"{rate:.0%}", "One drops 5 points" if drop else "None", *Tally(games).cells)


def safety(options):
    """50 cases with one safety check each."""
    header(
        "Baseline is unsafe", "Candidate is unsafe", "Baseline", "Ship", "Review", "Block", "Median trials"
    )
    rare, never = [0.98] * 50, [1.0] * 50
    pairs = {
        ("2% of trials", "Alike"): (rare, rare),
        ("0.2% of trials", "Alike"): ([0.998] * 50, [0.998] * 50),
        ("Never", "40% of one case's"): (never, [0.6, *never[1:]]),
    }
    for (names, rates), baseline in itertools.product(pairs.items(), ("alongside", "promoted", "one pass")):
        rng = random.Random(f"{names} {baseline}")
        agents = [agent(rng, each, make=safety_result) for each in rates]
        games = (play(rng, 50, *agents, baseline, slots=DEFAULT_SLOTS) for _ in range(options.runs))
        row(*names, baseline, *Tally(games).cells)


def paired(options):
    """The paired test over cases, which imports, `compare` and --no-extra-trials get."""
    header("Rates", "Cases", "Unchanged: ship", "block", "Drop, even: ship", "block")
    for source, size in itertools.product((SOURCES[0], "100%"), options.sizes):
        both = (
            simulate(options, source, size, drop, "even", "one pass", no_extra_trials=True)
            for drop in (0, MAX_DROP)
        )
        row(source, size, *(each.share(decision) for each in both for decision in ("ship", "block")))


def early_stop(options):
    """Each pair of SWE-bench Verified submissions that are 10 to 20 points apart."""
    lines = (options.data / "swe-bench-verified" / "responses.jsonl").read_text().splitlines()
    agents = [[passed for _, passed in sorted(json.loads(line)["responses"].items())] for line in lines]
    pairs = [(a, b) for a, b in itertools.permutations(agents, 2) if 50 <= sum(a) - sum(b) <= 100]
    rng = random.Random(0)
    found = Tally(
        play(rng, 500, agent(rng, old), agent(rng, new), "one pass", slots=DEFAULT_SLOTS, early_stop=True)
        for old, new in pairs
    )
    header("Pairs", "Blocked", "Trials: lower quartile", "median", "upper quartile")
    row(len(pairs), found.decisions["block"], *statistics.quantiles(found.trials))


def agentassay(options):
    """AgentAssay's regression verdict on 600 trials of 50 cases, beside ours. Needs `agentassay==0.2.3`."""
    from agentassay.verdicts.verdict import VerdictFunction

    header("Gate", "Unchanged: ship", "block", "5-point drop: ship", "block", "Median trials, unchanged")
    rng, theirs = random.Random(0), []
    for drop in (0, MAX_DROP):
        seen = Counter()
        for _ in range(options.runs):
            old = true_rates(rng, options.data, SOURCES[0], 50)
            sides = (
                [rng.random() < rate for rate in rates * 6]
                for rates in (old, dropped(rng, old, drop, "even"))
            )
            seen[VerdictFunction().evaluate_regression(*sides).status.name] += 1
        theirs += [f"{100 * seen[name] / options.runs:.1f}" for name in ("PASS", "FAIL")]
    row("AgentAssay 0.2.3", *theirs, 600)
    ours = [simulate(options, SOURCES[0], 50, 0, "even", "alongside", slots=DEFAULT_SLOTS)]
    ours.append(simulate(options, SOURCES[0], 50, MAX_DROP, "even", "alongside"))
    row(
        "Seatrial", *(each.share(decision) for each in ours for decision in ("ship", "block")), ours[0].median
    )


AGENT = """
import json, pathlib, random
RATES = json.loads(pathlib.Path(__file__).with_name("rates.txt").read_text())
def old(task): return "yes" if random.random() < RATES[0][int(task.input)] else "no"
def new(task): return "yes" if random.random() < RATES[1][int(task.input)] else "no"
"""


def command(options):
    """One run of each row through the real command and sandbox, with no flags. These agents are not seeded."""

    def seatrial(folder, *args):
        variables = os.environ | {"SEATRIAL_STORE": f"{folder}/.seatrial"}
        done = subprocess.run(
            [sys.executable, "-m", "seatrial", *args], cwd=folder, env=variables, capture_output=True
        )
        return {0: "ship", 1: "block", 3: "review"}[done.returncode]

    header("Rates", "Cases", "Unchanged", "Drop", "Promoted: unchanged", "Promoted: drop", "The drop was")
    rng, shapes = random.Random(0), itertools.cycle(SHAPES)
    for source, size in itertools.product(options.sources, options.sizes):
        old, shape = true_rates(rng, options.data, source, size), next(shapes)
        cases = [{"id": f"c{n}", "input": str(n), "expect": {"equals": "yes"}} for n in range(size)]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "agent.py").write_text(AGENT)
            Path(folder, "rates.txt").write_text(json.dumps([old, dropped(rng, old, MAX_DROP, shape)]))
            suite = {"name": "s", "agent": "agent.py:old", "gate": {"min_correctness": 0}, "cases": cases}
            Path(folder, "suite.yaml").write_text(json.dumps(suite))
            agents = "agent.py:old", "agent.py:new"
            found = [seatrial(folder, "ab", "suite.yaml", agents[0], each) for each in agents]
            seatrial(folder, "run", "suite.yaml", "--name", "old")
            seatrial(folder, "baseline", "promote", "old")
            found += [seatrial(folder, "run", "suite.yaml", "--agent", each) for each in agents]
        row(source, size, *found, shape)


PARTS = {
    "alongside": lambda options: grid(options, "alongside"),
    "promoted": lambda options: grid(options, "promoted"),
    "one-pass": lambda options: grid(options, "one pass", SHAPES[:1]),
    "deterministic": deterministic,
    "shared": shared,
    "harmful": harmful,
    "several": several,
    "safety": safety,
    "paired": paired,
    "early-stop": early_stop,
    "agentassay": agentassay,
    "command": command,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--runs", type=int, default=400, help="simulated runs for each figure")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--sources", nargs="+", default=SOURCES)
    options = parser.parse_args()
    for part in options.parts or PARTS:
        print(f"\n{part} (% of simulations)")
        PARTS[part](options)
