"""CPU time of a conversation's turn in the harness, and of exporting and importing it as spans.

python benchmarks/conversations.py [CASES]
"""

import asyncio
import json
import os
import resource
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import seatrial
from seatrial.interop.otel.export import export_spans
from seatrial.interop.result_import.importing import ImportOptions, import_results
from seatrial.store.store import open_store

TURNS = 5
AGENT = "def run(task):\n    return task.tools.call('lookup', {'text': task.input})\n"


@contextmanager
def timed(what, count):
    started = time.process_time()
    yield
    milliseconds = (time.process_time() - started) * 1000 / count
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{what}: {milliseconds:.2f} ms of CPU; peak memory so far {peak} MB")


def main(count):
    turns = [{"user": f"message {number}", "expect": {"calls": ["lookup"]}} for number in range(1, TURNS)]
    cases = [{"id": f"c{number}", "input": f"case {number}", "turns": turns} for number in range(count)]
    suite = {"name": "talk", "agent": "agent.py:run", "tools": {"lookup": {"returns": "ok"}}, "cases": cases}
    Path("agent.py").write_text(AGENT)
    Path("suite.json").write_text(json.dumps(suite))
    with timed("A turn with one tool call", count * TURNS):
        run = seatrial.run("suite.json").run
    with open_store() as store:
        with timed("Exporting a trial", count):
            export_spans(store, run.id, Path("spans.jsonl"), content=True)
        with timed("Importing and scoring a trial", count):
            imported, _ = asyncio.run(import_results(store, Path("spans.jsonl"), ImportOptions("suite.json")))
        assert store.totals(run.id).passed == store.totals(imported.id).passed == count


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["SEATRIAL_STORE"] = ".seatrial"
        main(int(sys.argv[1]) if sys.argv[1:] else 1000)
