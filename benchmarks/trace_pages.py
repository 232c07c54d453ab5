"""Time the pages of single trials: real transcripts, a trace of 2,000 steps, and results of 5 MB.

    python -m benchmarks.trace_pages DATA

DATA holds tau2-bench. Prints the median and the slowest time of a request over loopback, and the median CPU time of the
client and the server together.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from seatrial.core.judgement import Judgement, Vote
from seatrial.core.score import Score
from seatrial.core.trace import ModelCall, ToolCall, Trace
from seatrial.interop.result_import.transcripts import trace_of
from seatrial.interop.rows import ResultRow
from seatrial.report import links
from tests.pages.stored import a_trial, add_run
from tests.server.serving import serving


def transcripts(data, side):
    for domain in ("airline", "retail", "telecom"):
        for each in json.loads((data / "tau2-bench/ab" / f"{domain}_{side}.json").read_text())["simulations"]:
            case = f"{domain}-{each['task_id']}"
            yield a_trial(case, trace_of(ResultRow(case=case, messages=each["messages"])))


def large_trials(ending):
    """The results differ from the other run's in their last words, which a judge quotes."""
    rows = [{"id": number, "note": f"Order {number} is on its way.\nThank you."} for number in range(80_000)]
    steps = []
    for turn in range(1000):
        request = {"messages": [{"role": "user", "content": "Go"}, {"role": "tool", "content": "x" * 500}]}
        steps.append(ModelCall(turn, turn * 10, 8, "openai-chat", "m", request))
        steps.append(ToolCall(turn, "read", {"page": turn}, turn * 10 + 8, 1, rows[turn : turn + 10]))
    yield a_trial("2,000 steps", Trace(ending, steps=tuple(steps)))
    vote = Vote("judge", "standard", 1, 1, quotes=(ending,))
    judged = [
        Score("criteria", "correctness", "failed", 0, "", Judgement("criteria", "", "", "", 1, (vote,)))
    ]
    for case, result in (
        ("5 MB of JSON", [*rows, ending]),
        ("5 MB of text", "A line of a log.\n" * 300_000 + ending),
    ):
        yield a_trial(case, Trace("Done", steps=(ToolCall(0, "read", {}, result=result),)), scores=judged)


def measure(server, name, paths):
    server.http.get(paths[0])
    walls, cpus, sizes = [], [], []
    for path in paths:
        wall, cpu = time.perf_counter(), time.process_time()
        sizes.append(len(server.http.get(path).raise_for_status().content))
        walls.append(1000 * (time.perf_counter() - wall))
        cpus.append(1000 * (time.process_time() - cpu))
    times = f"{median(walls):5.0f} ms, at most {max(walls):5.0f}; CPU {median(cpus):5.0f} ms, at most {max(cpus):5.0f}"
    print(f"{name:<32}{times}; {median(sizes) / 1000:,.0f} kB")


def main(data):
    with tempfile.TemporaryDirectory() as folder, serving(store=folder, rate_limit=10**6) as server:
        for run, side, ending in (("old", "base", "It was kept."), ("new", "finetuned", "It was lost.")):
            real, large = list(transcripts(data, side)), list(large_trials(ending))
            add_run(server.store, run, real)
            for number, trial in enumerate(large):
                add_run(server.store, f"{run}-{number}", [trial])
        cases = [each.result.case for each in real]
        measure(server, f"{len(cases)} transcripts", [links.trial("new", case) for case in cases])
        measure(server, "  side by side", [links.side_by_side("old", "new", case) for case in cases])
        for number, case in enumerate(each.result.case for each in large):
            old, new = f"old-{number}", f"new-{number}"
            measure(server, case, [links.trial(new, case)] * 5)
            measure(server, "  side by side", [links.side_by_side(old, new, case)] * 5)
            if "MB" in case:
                whole = links.run(new, "body", case=case, repeat=0, event=0, part="Result", view="whole")
                measure(server, "  opened whole", [whole] * 3)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
