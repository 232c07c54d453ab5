"""What a trial of each example costs: three calls of a scripted model that answers at once, and two of tools.

python benchmarks/frameworks.py [EXAMPLE ...]
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from seatrial.store.store import open_store
from tests.gateway.provider import ScriptedProvider
from tests.tools.helper import refunding

EXAMPLES = sorted(path.parent for path in Path(__file__).parents[1].glob("examples/*/entry.*"))
TRIALS = 30
# Each prints the CPU time of the trial in ms, which says more than latency does on a busy machine.
TIMERS = {
    "entry.py": """
import inspect, time
untimed = run
async def run_async(task):
    start = time.process_time()
    answer = await untimed(task)
    return print((time.process_time() - start) * 1000) or answer
def run_plain(task):
    start = time.process_time()
    answer = untimed(task)
    return print((time.process_time() - start) * 1000) or answer
run = run_async if inspect.iscoroutinefunction(untimed) else run_plain
""",
    "entry.mjs": "const { user, system } = process.cpuUsage(); console.error((user + system) / 1000);",
}


def measure(example, environ, *options):
    """The median CPU time and latency."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, store_folder = shutil.copytree(example, Path(scratch, "agent")), Path(scratch, "store")
        (entry,) = folder.glob("entry.*")
        entry.write_text(entry.read_text() + TIMERS[entry.name])
        command = [sys.executable, "-m", "seatrial", "run", folder / "suite.yaml", "--name", "timed"]
        command += ["--repeats", str(TRIALS), "--concurrency", "1", *options]
        subprocess.run(
            command, env=environ | {"SEATRIAL_STORE": str(store_folder)}, check=True, capture_output=True
        )
        with open_store(store_folder) as store:
            traces = [trial.trace for trial in store.trials(store.find_run("timed").id)]
    cpu = statistics.median(float(trace.log.split()[-1]) for trace in traces)
    return cpu, statistics.median(trace.latency_ms for trace in traces)


def main(names):
    print(f"Median of {TRIALS} trials in ms, fresh and then with --reuse")
    print(f"{'':18}{'CPU':>9}{'latency':>9}{'CPU':>9}{'latency':>9}")
    with ScriptedProvider(refunding) as model:
        environ = os.environ | model.environ
        for example in EXAMPLES:
            if example.name in names or not names:
                figures = (*measure(example, environ), *measure(example, environ, "--reuse"))
                print(f"{example.name:18}" + "".join(f"{each:9.0f}" for each in figures), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
