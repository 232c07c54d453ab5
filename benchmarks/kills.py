"""Kills one run with SIGKILL at random moments and resumes it each time, checking that no trial is lost or doubled.

usage: python benchmarks/kills.py [KILLS] [SEED]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import seatrial

CASES = 12_000
# Each answer is different, so a trial that was made again cannot pass for the one that was stored.
AGENT = "import time, uuid\ndef run(task):\n    time.sleep(0.02)\n    return f'ok {uuid.uuid4()}'\n"


def stored(folder):
    with seatrial.open_store(folder / ".seatrial") as store:
        runs = store.list_runs()
        assert len(runs) <= 1
        if not runs:
            return None, {}
        run = runs[0].run.id
        trials = [((each.result.case, each.result.repeat), each.trace.output) for each in store.trials(run)]
        assert len(trials) == len(dict(trials)) == runs[0].totals.total, "a trial is counted twice"
        return run, dict(trials)


def main(kills=20, seed=0):
    moments = random.Random(seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        cases = [{"id": str(number), "input": "go"} for number in range(CASES)]
        suite = {"name": "kills", "agent": "agent.py:run", "expect": {"contains": "ok"}, "cases": cases}
        (folder / "suite.json").write_text(json.dumps(suite))
        (folder / "agent.py").write_text(AGENT)
        run, before, midway = None, {}, 0
        for attempt in range(kills + 1):
            command = [
                sys.executable,
                "-m",
                "seatrial",
                "run",
                "suite.json",
                *(["--resume", run] if run else []),
            ]
            with subprocess.Popen(
                command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as process:
                if attempt < kills:
                    time.sleep(moments.uniform(0.1, 2))
                    process.kill()
            run, after = stored(folder)
            assert before.items() <= after.items(), "a finished trial was lost or replaced"
            midway += attempt < kills and len(before) < len(after) < CASES
            before = after
        assert (process.returncode, len(before)) == (0, CASES)
    print(
        f"{kills} kills, {midway} of them while trials were being stored: {CASES:,} trials, none lost or doubled"
    )


main(*map(int, sys.argv[1:]))
