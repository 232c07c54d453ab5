"""Time trials that change one file in a workspace of 10,000, and a container that does nothing.

    python benchmarks/workspaces.py

A trial's time is the median gap between the starts of trials that `seatrial run` makes one after another. So it
includes making the workspace ready, the agent's process, the diff and the scoring.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from seatrial.sandbox.containers.image import ulimits
from seatrial.sandbox.workspace.area import Area, Base
from seatrial.store.store import open_store
from tests.sandbox.conftest import imported_image

FILES, TRIALS = 10_000, 200
AGENT = """
import os, time

def run(task):
    began = time.time()
    if os.path.isdir("d0"):
        with open("d0/f0.py", "a") as file:
            file.write("changed")
    return began
"""


def trial_ms(folder, kind, workspace):
    """Also return the seconds from the command's start to the first trial's."""
    expect = {"files": {"d0/f0.py": {"regex": ["\nchanged$"]}}} if workspace else {"regex": ["."]}
    suite = {"name": "s", "agent": "agent.py:run", "cases": [{"id": "a", "input": "a", "expect": expect}]}
    (folder / "suite.yaml").write_text(json.dumps(suite | {"workspace": workspace, "repeats": TRIALS}))
    command = ["run", "suite.yaml", "--sandbox", kind, "--concurrency=1", "--no-baseline", "--json"]
    began = time.time()
    done = subprocess.run([sys.executable, "-m", "seatrial", *command], cwd=folder, stdout=subprocess.PIPE)
    report = json.loads(done.stdout)
    assert report["trials"]["passed"] == TRIALS, report
    with open_store() as store:
        starts = sorted(trial.trace.output for trial in store.trials(report["run"]))
    return statistics.median(b - a for a, b in pairwise(starts)) * 1000, starts[0] - began


def restore_ms(files, private):
    """Without an overlay, a slot keeps a copy, in which the last trial's changes are undone."""
    (private / "workspace").mkdir(parents=True)
    area, base, times = Area(private, overlays=False), Base(files), []
    for _ in range(21):
        times.append(timed(area.reset, base))
        (private / "workspace/d0/f0.py").write_text("changed")
        area.changes(100)
    return statistics.median(times)


def timed(work, *args):
    began = time.perf_counter()
    work(*args)
    return (time.perf_counter() - began) * 1000


def main(scratch):
    os.environ["SEATRIAL_STORE"] = str(scratch / "store")
    (folder := scratch / "project").mkdir()
    (folder / "agent.py").write_text(AGENT)
    plain = {kind: trial_ms(folder, kind, None)[0] for kind in ("namespace", "landlock", "process")}
    for number in range(FILES):
        (path := folder / f"files/d{number // 50}/f{number % 50}.py").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text(f"value = {number}\n" * 150)
    for kind, without in plain.items():
        each, first = trial_ms(folder, kind, "files")
        print(
            f"{kind}: {each:.1f} ms a trial, {without:.1f} ms with no workspace, the first after {first:.1f} s"
        )
    print(
        f"restoring a copy, as landlock and process do: {restore_ms(folder / 'files', scratch / 'slot'):.1f} ms"
    )
    with imported_image(scratch / "image.tar", with_shell=True) as image:
        start = ["podman", "run", "--rm", "--network=none", *ulimits(), image]
        times = [timed(subprocess.check_call, [*start, "/bin/sh", "-c", ":"]) for _ in range(15)]
    print(f"a container with no workspace that runs nothing: {statistics.median(times):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
