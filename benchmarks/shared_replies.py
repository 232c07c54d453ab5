"""Verdicts and model calls of `run --baseline-ref` on 100 cases, with real SDKs and a noisy scripted model.

python benchmarks/shared_replies.py [RUNS]    RUNS of each change with each SDK; 3 unless given
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.conftest import Project
from tests.runner.test_baselines import commit
from tests.runner.test_shared_replies import CLIENTS, gate, noisy_model, write_agent

CASES = [{"id": f"c{number}", "input": str(number)} for number in range(100)]
SUITE = {"name": "refunds", "agent": "agent.py:good", "expect": {"contains": ["refund"]}, "cases": CASES}


def run(sdk, change, seed):
    with tempfile.TemporaryDirectory() as folder, noisy_model(seed) as model:
        os.environ["SEATRIAL_STORE"] = f"{folder}/store"
        project = Project(Path(folder, "project"))
        project.write("suite.yaml", SUITE)
        project.write("client.py", CLIENTS[sdk])
        write_agent(project, "none")
        commit(project)
        return gate(project, model, change)["verdict"], len(model.requests)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 3
    for change in ("refactored", "tenth", "garbled"):
        found = [run(sdk, change, f"{sdk} {seed}") for sdk in CLIENTS for seed in range(runs)]
        verdicts, calls = zip(*found, strict=True)
        print(f"{change}: {dict(Counter(verdicts))}, model calls {sorted(calls)}", flush=True)
