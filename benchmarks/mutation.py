"""Measure how often `mutate` names exactly the three untested rules of ten, and run muteval on the same suite.

    python -m benchmarks.mutation [--seeds 30] [--muteval VENV]

The model is a script that follows a rule if it is in the prompt. Noise makes it do the other thing, both ways.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from seatrial.authoring.mutation.search import Search
from seatrial.demos.scripted_model import scripted_model
from tests.mutation import ten_rules

MUTEVAL_GLUE = """\
import json
from muteval import MutEvalConfig, checks
from agent import PROMPT, answer
cases = [{"input": c["input"], "word": c["expect"]["contains"][0]} for c in json.load(open("suite.yaml"))["cases"]]
run = lambda prompt, case: answer(prompt, case["input"])
config = MutEvalConfig(prompt=PROMPT, cases=cases, run=run, evals=[checks.contains_case("word")], runs_per_mutant=RUNS)
"""
MUTEVAL_RUN = """
import json, runpy
from muteval import run_mutation_testing
result = run_mutation_testing(runpy.run_path("config.py")["config"])
survivors = [(each.mutant.operator, each.mutant.description) for each in result.survivors]
print(json.dumps({"mutants": len(result.outcomes), "survivors": survivors}))
"""

Found = tuple[list[str] | None, int]
"""The rules named as untested, or None if the tool gave no result, and the number of mutants."""


def output_of(command: list[str], folder: str, url: str) -> dict:
    env = {"PATH": os.environ["PATH"], "HOME": folder, "OPENAI_BASE_URL": url}
    return json.loads(subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True).stdout)


def seatrial(folder: str, url: str) -> Found:
    report = output_of([sys.executable, "-m", "seatrial", "mutate", "suite.yaml", "--json"], folder, url)
    return report["untested_rules"], len(report["mutants"])


def muteval(venv: str, runs: int, folder: str, url: str) -> Found:
    """It lists survivors and not rules, so a rule counts as named if the mutant that drops its line survives."""
    Path(folder, "config.py").write_text(MUTEVAL_GLUE.replace("RUNS", str(runs)))
    result = output_of([f"{venv}/bin/python", "-c", MUTEVAL_RUN], folder, url)
    dropped = " ".join(said for operator, said in result["survivors"] if operator == "drop_instruction_lines")
    return [rule for rule in ten_rules.RULES if rule in dropped] if result["mutants"] else None, result[
        "mutants"
    ]


def measure(name: str, tool: Callable[[str, str], Found], noise: float, seeds: int) -> None:
    outcomes, calls, mutants = Counter(), [], 0
    for seed in range(seeds):
        model = ten_rules.Model(noise, seed)
        with tempfile.TemporaryDirectory() as folder, scripted_model(model) as url:
            Path(folder, "agent.py").write_text(ten_rules.AGENT)
            Path(folder, "suite.yaml").write_text(json.dumps(ten_rules.SUITE))
            named, count = tool(folder, url)
        outcomes["no result" if named is None else "exact" if named == ten_rules.UNTESTED else "wrong"] += 1
        if named is not None:
            calls.append(model.calls)
            mutants = count
    print(
        f"{name}, noise {noise:.0%}: {dict(outcomes)}, {mutants} mutants, {median(calls or [0]):g} model calls"
    )


def simulate(noise: float, seeds: int = 1000) -> None:
    """Run only the choice of trials and the test, with coin tosses for trials."""
    cases, exact, trials, statuses = list("abcdefg"), 0, [], Counter()
    tested_by = [rule for rule in (*cases, None, None, None) for _ in ("drop", "invert")]
    for seed in range(seeds):
        chance, search, made = random.Random(seed), Search(), 0
        for number in range(len(tested_by)):
            search.add_mutant(cases, f"rule {number // 2}")
        while wanted := search.next_round(min(64, 2000 - made)):
            made += len(wanted)
            broken = [mutant is not None and tested_by[mutant] == case for mutant, case in wanted]
            passed = [(chance.random() < noise) == each for each in broken]
            search.record(list(zip(wanted, passed, strict=True)))
        found = [search.status(mutant) for mutant in range(len(tested_by))]
        named = [found[at] == found[at + 1] == "missed" for at in range(0, len(found), 2)]
        exact += named == [False] * 7 + [True] * 3
        trials.append(made)
        statuses.update(
            f"{'real' if rule else 'inert'} {each}" for rule, each in zip(tested_by, found, strict=True)
        )
    print(
        f"Simulated, noise {noise:.0%}: {exact} of {seeds} exact, {median(trials):g} trials, {dict(statuses)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30, help="Whole runs with noise, for each tool.")
    parser.add_argument("--muteval", metavar="VENV", help="A virtual environment that has muteval.")
    options = parser.parse_args()
    for noise in (0.1, 0.2, 0.3):
        simulate(noise)
    tools = {"Seatrial": seatrial}
    for runs in (1, 3, 5) if options.muteval else ():
        tools[f"muteval, runs_per_mutant={runs}"] = partial(muteval, os.path.abspath(options.muteval), runs)
    for name, tool in tools.items():
        measure(name, tool, 0, 1)
        measure(name, tool, 0.1, options.seeds)


if __name__ == "__main__":
    main()
