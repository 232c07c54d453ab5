"""Group real failures by cause, and time the grouping of 50,000.

    python -m benchmarks.causes DATA

DATA holds bfcl, workbench and tau-bench. Their recorded calls are played through sandboxed agents.
"""

import csv
import gzip
import json
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from itertools import accumulate
from pathlib import Path

from msgspec.structs import replace

from benchmarks import bfcl
from benchmarks.worlds import workbench
from benchmarks.worlds.trials import run_trials
from seatrial.analysis.causes import group_failures

TAU_AGENT = """
def run(task):
    for name, args in task.context["calls"]:
        task.tools.call(name, args)
    return "done"
"""
TAU_WRITES = ("book_", "cancel_", "update_", "send_")
BFCL_KINDS = {
    "value_error": (
        "wrong value",
        "text",
        "letter case",
        "spacing",
        "order or format",
        "times too",
        "items",
        "sign",
        "empty",
    ),
    "type_error": ("wrong type",),
    "missing_": ("is missing",),
    "unexpected_param": ("not expected",),
    "wrong_func_name": ("but not", "another tool"),
    "wrong_count": ("did not call", "left out", "extra call", "but not", "another tool"),
    "decoder_wrong_output_format": ("did not call", "left out"),
    "decoder_failed": ("did not call", "left out"),
    "irrelevance_error": ("extra call",),
    "cannot_find_match": ("argument", "`", "but not", "another tool", "did not call", "left out"),
}
"""For each of BFCL's error types, the words of the causes that say the same."""


def bfcl_failures(data, folder):
    """Yield each failed trial's result, with the error type that BFCL recorded."""
    recorded = defaultdict(dict)
    with (data / "verdicts.csv").open() as file:
        for row in csv.DictReader(file):
            if row["value_match"] == row["official_valid"] == "0":
                recorded[row["system"], row["category"]][row["id"]] = row["official_error_type"]
    for (system, category), types in recorded.items():
        suite = bfcl.write_suite(data, category, list(types), folder)
        agent = bfcl.write_agent(data, system, category, folder)
        (folder / suite).write_text(f"{(folder / suite).read_text()}agent: {agent}\n")
        for case, trial in run_trials(folder / suite).items():
            yield replace(trial.result, case=f"{system}/{case}"), types[case]


def workbench_results(data, folder):
    cases = [case for case, verdict in workbench.cases_and_verdicts(data, ()) if verdict["correct"] == "0"]
    return [
        each.result for each in run_trials(workbench.write_suite(data, folder, cases), "--reuse").values()
    ]


def tau_results(data, folder):
    """The failed episodes' writes, against the task's reference writes."""
    cases, tools = [], {}
    for episode in json.loads(gzip.decompress((data / "gpt-4o-airline.json.gz").read_bytes())):
        made = [call["function"] for message in episode["traj"] for call in message.get("tool_calls") or ()]
        calls = [
            (each["name"], json.loads(each["arguments"]))
            for each in made
            if each["name"].startswith(TAU_WRITES)
        ]
        actions = [each for each in episode["info"]["task"]["actions"] if each["name"].startswith(TAU_WRITES)]
        tools |= {name: {"returns": "ok"} for name in [*dict(calls), *(each["name"] for each in actions)]}
        expect = {
            "calls": [{"tool": each["name"], "args": each["kwargs"]} for each in actions],
            "extra_calls": False,
        }
        if episode["reward"] < 1:
            id = f"{episode['task_id']}-{episode['trial']}"
            cases.append({"id": id, "input": id, "context": {"calls": calls}, "expect": expect})
    (folder / "agent.py").write_text(TAU_AGENT)
    (folder / "tau.json").write_text(
        json.dumps({"name": "tau", "agent": "agent.py:run", "tools": tools, "cases": cases})
    )
    return [each.result for each in run_trials(folder / "tau.json", "--reuse").values()]


def report(name, results):
    causes = group_failures(results)
    sizes = [len(each.cases) for each in causes]
    most = 1 + sum(total < 0.8 * sum(sizes) for total in accumulate(sizes))
    print(f"{name}: {sum(sizes)} failures, {len(causes)} causes, of which {most} cover 80%")
    for each in causes[:most]:
        print(f"  {len(each.cases):4} {each.summary}")
    return causes


def agreement(causes, types):
    pairs = [(each.summary, types[case]) for each in causes for case in each.cases]
    others = Counter(
        (summary, error)
        for summary, error in pairs
        if not any(kind in error and word in summary for kind, words in BFCL_KINDS.items() for word in words)
    )
    print(f"  {len(pairs) - others.total()} of {len(pairs)} agree with BFCL's error type. The others:")
    for (summary, error), count in others.most_common():
        print(f"  {count:4} {summary}, where BFCL has {error}")


def timing(results):
    failed = [each for each in results if each.status == "failed"]
    many = [replace(each, case=str(n)) for n, each in enumerate(random.Random(0).choices(failed, k=50_000))]
    for name, given in (
        ("diagnosed", many),
        ("with only a reason", [replace(each, diagnosis=None) for each in many]),
    ):
        started = time.process_time()
        group_failures(given, given[:25_000])
        print(f"50,000 failures {name}, against 25,000: {time.process_time() - started:.2f} s")


def main(data):
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(3)]
        typed = list(bfcl_failures(data / "bfcl", folders[0]))
        others = (
            workbench_results(data / "workbench", folders[1]),
            tau_results(data / "tau-bench", folders[2]),
        )
    agreement(report("BFCL", [each for each, _ in typed]), {each.case: error for each, error in typed})
    report("WorkBench", others[0])
    report("tau-bench", others[1])
    timing([*(each for each, _ in typed), *others[0], *others[1]])


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
