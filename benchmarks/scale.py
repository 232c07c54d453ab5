"""Times each command and Python call on a small, a usual and a large suite, with the harness's peak memory.

usage: python benchmarks/scale.py [CASES ...]
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

AGENT = """
def old(task):
    return f"Done: {task.input}"

def new(task):
    return "No." if len(task.input) % 97 == 0 else old(task)
"""
STEPS = {
    "--help": "--help",
    "check": "check suite.yaml",
    "run": "run suite.yaml --name old",
    "run --reuse": "run suite.yaml --name new --reuse --agent agent.py:new",
    "run --reuse --baseline": "run suite.yaml --reuse --agent agent.py:new --baseline old",
    "show": "show new",
    "show --trials --json": "show new --trials --json",
    "show --case": "show new --case case-7",
    "compare": "compare old new",
    "gate --baseline": "gate new --baseline old",
    "rescore": "rescore new",
    "runs": "runs",
}


def write_project(folder, count):
    chance = random.Random(count)
    words = [
        "order",
        "refund",
        "parcel",
        "late",
        "broken",
        "invoice",
        "address",
        "Größe",
        "注文",
        "please",
        "42",
        "card",
    ]
    cases = [
        {
            "id": f"case-{number}",
            "input": " ".join(chance.choices(words, k=chance.randint(4, 40))),
            "tags": [chance.choice(words)],
            "expect": {"contains": ["done"], "not_contains": [f"secret {number}"]},
        }
        for number in range(count)
    ]
    suite = {"name": "scale", "agent": "agent.py:old", "cases": cases}
    (folder / "suite.yaml").write_text(yaml.dump(suite, Dumper=yaml.CSafeDumper, allow_unicode=True))
    (folder / "agent.py").write_text(AGENT)


def measure(arguments, folder):
    """Seconds, and the peak resident MB of the largest process. GNU time keeps this script's own size out of it."""
    started = time.perf_counter()
    command = ["/usr/bin/time", "-f", "%M", sys.executable, *arguments]
    variables = os.environ | {"SEATRIAL_STORE": ".seatrial"}
    done = subprocess.run(
        command, cwd=folder, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    assert done.returncode in (0, 1, 3) and "Traceback" not in done.stderr, done.stderr
    return time.perf_counter() - started, int(done.stderr.split()[-1]) / 1024


def main():
    steps = {name: ["-m", "seatrial", *words.split()] for name, words in STEPS.items()}
    steps["seatrial.run(reuse=True)"] = ["-c", "import seatrial; seatrial.run('suite.yaml', reuse=True)"]
    for count in map(int, sys.argv[1:] or (100, 5000, 50_000)):
        with tempfile.TemporaryDirectory() as scratch:
            write_project(Path(scratch), count)
            for name, arguments in steps.items():
                seconds, megabytes = measure(arguments, scratch)
                print(f"{count:>7,} cases  {name:<26}{seconds:7.2f} s {megabytes:5.0f} MB", flush=True)


main()
