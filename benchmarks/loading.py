"""The CPU time and peak memory of loading and validating a suite, each in a fresh process.

python benchmarks/loading.py
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

MEASURE = """
import re, sys, time
from seatrial.suites.digests import describe_cases
from seatrial.suites.load import load_suite
start = time.process_time()
suite = load_suite(sys.argv[1])
loaded = time.process_time()
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
describe_cases(suite, suite.cases)
each = (time.process_time() - loaded) / len(suite.cases)
print(f"{loaded - start:6.2f} s {peak / 1024:5.0f} MB {each * 1e6:5.1f} us a digest")
"""


def write(folder, kind, count):
    """The kind `regex` is a YAML suite in which each case also has a pattern of its own."""
    cases = [
        {
            "id": f"case-{n}",
            "input": f"Order A{n} arrived broken.",
            "expect": {"contains": [f"A{n}"], "not_contains": ["password"]}
            | ({"regex": [rf"Order A{n}\b"]} if kind == "regex" else {}),
        }
        for n in range(count)
    ]
    path = folder / f"cases.{kind}"
    if kind == "jsonl":
        path.write_text("".join(json.dumps(case) + "\n" for case in cases))
    elif kind == "csv":
        with path.open("w", newline="") as file:
            rows = ([case["id"], case["input"], case["expect"]["contains"][0], "password"] for case in cases)
            csv.writer(file).writerows([["id", "input", "contains", "not_contains"], *rows])
    suite = {"name": "load", "cases": cases if kind in ("yaml", "json", "regex") else [path.name]}
    path = folder / ("suite.json" if kind == "json" else "suite.yaml")
    path.write_text(json.dumps(suite) if kind == "json" else yaml.dump(suite, Dumper=yaml.CSafeDumper))
    return path


if __name__ == "__main__":
    for count in (10_000, 50_000):
        for kind in ("yaml", "json", "jsonl", "csv", "regex"):
            with tempfile.TemporaryDirectory() as folder:
                path = write(Path(folder), kind, count)
                figures = subprocess.check_output([sys.executable, "-c", MEASURE, path], text=True)
            print(f"{count:6,} {kind:5} {figures}", end="", flush=True)
