"""What a trial of each example costs: three calls of a scripted model that answers at once, and two of tools.

python benchmarks/frameworks.py [EXAMPLE ...]
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from seatrial.store.store import open_store
from tests.gateway.provider import ScriptedProvider
from tests.tools.helper import refunding

ROOT = Path(__file__).parents[1]
TRIALS = 30


def latencies(example, environ, *options):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "seatrial", "run", example / "suite.yaml", "--name", "timed"]
        command += ["--repeats", str(TRIALS), "--concurrency", "1", *options]
        subprocess.run(command, env=environ | {"SEATRIAL_STORE": folder}, check=True, capture_output=True)
        with open_store(folder) as store:
            return [trial.trace.latency_ms for trial in store.trials(store.find_run("timed").id)]


def main(names):
    print(f"Median of {TRIALS} trials, in ms\n{'':18}{'fresh':>8}{'--reuse':>10}")
    with ScriptedProvider(refunding) as model:
        for example in sorted(path.parent for path in ROOT.glob("examples/*/entry.*")):
            if example.name in names or not names:
                environ = os.environ | model.environ
                fresh, reused = (
                    statistics.median(latencies(example, environ, *each)) for each in ([], ["--reuse"])
                )
                print(f"{example.name:18}{fresh:8.0f}{reused:10.0f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
