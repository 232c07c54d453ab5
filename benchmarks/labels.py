"""The time to save one label on a judged run with a baseline, and to list its review queue. The judge is scripted.

python -m benchmarks.labels [TRIALS]
"""

import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from seatrial.interop.result_import.importing import ImportOptions, import_results
from seatrial.labels.files import LabelRow
from seatrial.labels.giving import give_labels
from seatrial.labels.review import review_items
from seatrial.store.store import open_store
from seatrial.verdict.evaluate import with_baseline
from tests.gateway.provider import ScriptedProvider
from tests.scoring.scripted_judge import ANSWER, Court


def judged_runs(store, folder, size):
    """An earlier run and a later one, with other answers."""
    cases = [{"id": f"c{n}", "input": f"Order {n} is broken."} for n in range(size)]
    suite = {
        "name": "s",
        "cases": cases,
        "judge": {"models": ["openai:one"]},
        "expect": {"criteria": "Helps."},
    }
    (folder / "suite.json").write_text(json.dumps(suite))
    with ScriptedProvider(Court({"one": [5]}).answer) as provider:
        os.environ.update(provider.environ)
        for name in ("old", "new"):
            rows = [{"case": case["id"], "output": f"{ANSWER} ({name})"} for case in cases]
            (folder / "answers.json").write_text(json.dumps(rows))
            options = ImportOptions(str(folder / "suite.json"), name)
            yield asyncio.run(import_results(store, folder / "answers.json", options))[0]


def timed(name, work):
    times = []
    for number in range(9):
        started = time.process_time()
        work(number)
        times.append(time.process_time() - started)
    print(f"{name}: {statistics.median(times) * 1000:.0f} ms of CPU")


def measure(store, old, new):
    def label(run):
        return lambda number: give_labels(store, run, [(None, LabelRow(4, id=f"c{number}"))], "")

    timed("a label", label(old))
    timed("a label, with a baseline", label(with_baseline(store, new, old.id)))
    timed("every question", lambda _: review_items(store, new, view="every"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, open_store(Path(scratch, "store")) as opened:
        measure(opened, *judged_runs(opened, Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 1000))
