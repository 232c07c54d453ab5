"""Import public benchmark results, and hold Seatrial's figures against independently computed ones.

    python benchmarks/published_results.py DATA_FOLDER [BENCHMARK ...]

Every figure comes from `import results`, `show` or `compare` with `--json`. The commands are called in this
process, since there are over 4,000 comparisons. Exits 1 if any figure differs.
"""

import csv
import gzip
import json
import math
import sys
import tempfile
from pathlib import Path

from click.testing import CliRunner

from seatrial.cli import main


class Audit:
    """A scratch store, and the tally of figures checked. `most` limits the agents of a benchmark."""

    def __init__(self, folder, most=None):
        self.folder, self.most = folder, most
        self.checked, self.wrong = 0, []

    def seatrial(self, *args):
        environment = {"SEATRIAL_STORE": str(self.folder / "store")}
        done = CliRunner().invoke(main, [*args, "--json"], env=environment)
        if done.exit_code not in (0, 1, 3):
            raise RuntimeError(done.output)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def imported(self, suite, label, rows):
        path = self.folder / "results.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        self.seatrial("import", "results", str(path), "--suite", suite, "--name", label)
        return self.seatrial("show", label)[0]

    def tool_calls(self, label):
        return sum(trial["tool_calls"] for trial in self.seatrial("show", label, "--trials"))

    def same(self, what, ours, expected):
        if isinstance(expected, dict):
            for key, each in expected.items():
                self.same(f"{what}[{key}]", ours.get(key), each)
        elif isinstance(expected, list):
            self.same(what, dict(enumerate(ours)), dict(enumerate(expected)))
        else:
            self.checked += 1
            known = ours is not None and expected is not None
            if not (
                math.isclose(ours, float(expected), rel_tol=1e-6, abs_tol=1e-12)
                if known
                else ours is expected
            ):
                self.wrong.append(f"{what}: ours {ours}, expected {expected}")

    def pair(self, a, b, expected):
        """Pass-or-fail outcomes are tested by McNemar's exact test, and rates by the paired t-test."""
        [comparison] = self.seatrial("compare", a, b)
        figures = {
            "cases": expected["n"],
            "baseline": expected["mean_a"],
            "candidate": expected["mean_b"],
            "diff": expected["diff_b_minus_a"],
            "p_value": expected["mcnemar_exact_p" if "mcnemar_exact_p" in expected else "paired_t_p"],
            "welch_p": expected["welch_p"],
            "cohen_d": expected["cohen_d_pooled"],
        }
        self.same(f"{a} against {b}", comparison["metrics"]["pass_rate"], figures)
        return comparison

    def pairs(self, path, agents):
        with path.open() as file:
            for row in csv.DictReader(file):
                if row["a"] in agents and row["b"] in agents:
                    self.pair(row["a"], row["b"], row)


def read(path):
    return json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())


def submissions(path, most):
    lines = map(json.loads, path.read_text().splitlines()[:most])
    return {line["subject_id"]: line["responses"] for line in lines}


def tau_bench(data, audit):
    expected = read(data / "expected.json")
    episodes = read(data / "gpt-4o-airline.json.gz")
    rows = [
        {"case": each["task_id"], "repeat": each["trial"], "score": each["reward"], "messages": each["traj"]}
        for each in episodes
    ]
    run = audit.imported("tau-bench", "gpt-4o", rows)
    audit.same("tau-bench", run, {name: expected[name] for name in ("pass_hat_k", "pass_at_k")})
    audit.same("standard error", run["pass_rate_se"], expected["se_clustered_by_task"])
    audit.same("tool calls", audit.tool_calls("gpt-4o"), expected["tool_calls"])
    for trial in range(4):
        audit.imported("tau-bench", f"trial-{trial}", (row for row in rows if row["repeat"] == trial))
    for name, pair in list(expected["same_agent_trial_pairs"].items())[: audit.most]:
        comparison = audit.pair(*(f"trial-{trial}" for trial in name.split("-")), pair)
        audit.same(f"trials {name} of one agent are blocked", comparison["verdict"] == "block", False)
    return "pass^1 to pass^4: " + ", ".join(f"{value:.3f}" for value in run["pass_hat_k"].values())


def swe_bench(data, audit):
    expected = read(data / "expected.json")
    agents = submissions(data / "responses.jsonl", audit.most)
    for agent, tasks in agents.items():
        run = audit.imported("swe", agent, ({"case": task, "passed": done} for task, done in tasks.items()))
        ours = [run["trials"]["passed"], run["pass_rate"] * 100, run["pass_rate_interval"]]
        audit.same(agent, ours, [expected[agent][name] for name in ("resolved", "percent", "wilson95")])
    audit.pairs(data / "expected_pairs.csv", agents)
    return f"{len(agents)} agents and their pairs"


def terminal_bench(data, audit):
    expected = read(data / "expected.json")
    agents = submissions(data / "responses_raw.jsonl", audit.most)
    theirs = {"cases": "tasks", "pass_rate": "mean_of_task_rates", "pass_rate_se": "se_clustered_by_task"}
    theirs |= {"pass_hat_k": "pass_hat_k", "pass_at_k": "pass_at_k"}
    for agent, tasks in agents.items():
        rows = (
            {"case": task, "repeat": repeat, "passed": repeat < counts["successes"]}
            for task, counts in tasks.items()
            for repeat in range(counts["trials"])
        )
        run = audit.imported("terminal", agent, rows)
        audit.same(agent, run, {ours: expected[agent][name] for ours, name in theirs.items()})
    audit.pairs(data / "expected_pairs.csv", agents)
    return f"{len(agents)} agents and their pairs"


def tau2_run(audit, suite, label, path, expected):
    simulations = read(path)["simulations"]
    if any(each["agent_cost"] is None for each in simulations):
        # The expected file gives these a mean of 0. An unknown cost stays unknown here.
        expected = expected | {"mean_agent_cost": None}
    rows = (
        {
            "case": each["task_id"],
            "score": each["reward_info"]["reward"],
            "messages": each["messages"],
            "cost_usd": each["agent_cost"],
            "latency_ms": each["duration"] * 1000,
        }
        for each in simulations
    )
    run = audit.imported(suite, label, rows)
    seconds = [run["latency_ms"][name] / 1000 for name in ("p50", "p95", "p99")]
    ours = [run["cases"], run["pass_rate"], run["mean_cost_usd"], seconds, audit.tool_calls(label)]
    names = ("n", "mean_reward", "mean_agent_cost", "duration_p50_p95_p99", "agent_tool_calls")
    audit.same(label, ours, [expected[name] for name in names])


def tau2_bench(data, audit):
    expected = read(data / "expected.json")
    for domain, pair in list(expected["base_vs_finetuned"].items())[: audit.most]:
        labels = f"{domain}_base", f"{domain}_finetuned"
        for label in labels:
            tau2_run(audit, domain, label, data / "ab" / f"{label}.json", expected["runs"][label])
        audit.pair(*labels, pair)
    for model, figures in list(expected["submissions"].items())[: audit.most]:
        tau2_run(audit, "leaderboard", model, data / "submissions" / f"{model}_airline.json.gz", figures)
    return "pass rates, cost, latency, tool calls and pairs"


BENCHMARKS = {
    "tau-bench": tau_bench,
    "swe-bench-verified": swe_bench,
    "terminal-bench-2": terminal_bench,
    "tau2-bench": tau2_bench,
}

if __name__ == "__main__":
    differences = []
    for name in sys.argv[2:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            audit = Audit(Path(folder))
            covered = BENCHMARKS[name](Path(sys.argv[1]) / name, audit)
        print(f"{name}: {covered}; {audit.checked:,} figures, {len(audit.wrong)} differ", flush=True)
        for difference in audit.wrong[:20]:
            print(f"  {difference}")
        differences += audit.wrong
    sys.exit(bool(differences))
