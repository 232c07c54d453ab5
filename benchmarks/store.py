"""What the store costs: `python benchmarks/store.py [TRIALS] [TRIALS_A_COMMIT]`."""

import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from seatrial.core.base import digest
from seatrial.core.case import CaseInfo
from seatrial.core.run import AgentInfo, Run
from seatrial.core.score import Result, Score, Trial
from seatrial.core.trace import ToolCall, Trace
from seatrial.store.store import open_store


def small_trial(number: int) -> Trial:
    call = ToolCall(0, "lookup_order", {"order_id": f"A{number}"}, result={"status": "delivered"})
    latency = 1 + number / 7919
    return Trial(
        Result(f"case-{number}", 0, "passed", score=1, dimensions={"correctness": 1}, latency_ms=latency),
        Trace(f"Order A{number} was delivered.", steps=(call,), latency_ms=latency),
        (Score("contains[delivered]", "correctness", "passed", 1),),
        digest("scorer"),
    )


def main(count: int = 50_000, group: int = 250) -> None:
    @contextmanager
    def measured(name: str) -> Iterator[None]:
        started = time.process_time()
        yield
        report(name, time.process_time() - started)

    def report(name: str, seconds: float) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{name:8} {seconds:7.3f} s of CPU {seconds / count * 1e6:7.1f} us a trial   peak {peak:.0f} MB"
        )

    run = Run("run", "suite", AgentInfo("agent", "python"), datetime.now(UTC), count)
    cases = [CaseInfo(f"case-{number}", digest(number), digest(-number)) for number in range(count)]
    with tempfile.TemporaryDirectory() as folder, open_store(folder, artifacts=f"{folder}/traces") as store:
        with measured("create"):
            store.create_run(run, cases, None)
        writing = 0.0
        for start in range(0, count, group):
            batch = [small_trial(number) for number in range(start, min(count, start + group))]
            started = time.process_time()
            store.add_trials(run.id, batch)
            writing += time.process_time() - started
        report("write", writing)
        started = time.perf_counter()
        store.end_run(run)
        print(f"flush    {time.perf_counter() - started:7.3f} s of waiting")
        with measured("trials"):
            assert sum(1 for _ in store.trials(run.id)) == count
        with measured("outputs"):
            assert sum(1 for _ in store.outputs(run.id)) == count
        with measured("rescore"), store.rescoring(run.id) as add:
            for start in range(0, count, group):
                add([small_trial(number) for number in range(start, min(count, start + group))])
        with measured("results"):
            assert len(store.results(run.id).results) == count


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
