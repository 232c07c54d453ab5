"""Fuzz every operation of the API with schemathesis, on a server and store of its own.

It fails on any 5xx, and if a call that edits a case or a label never succeeded.

    python -m benchmarks.server.fuzz [COMMAND ...]

The judge is scripted. COMMAND runs schemathesis, and defaults to `uvx schemathesis`: it cannot be installed
beside Seatrial, as the two need different versions of jsonschema-rs.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.server.waits import server, with_store
from tests.gateway.provider import ScriptedProvider
from tests.scoring.scripted_judge import Court, mark

AGENT = "def run(task):\n    return 'refund'\n"
CASE = {"input": "Help", "expect": {"contains": ["refund"], "criteria": "Helps."}}
SUITE = {
    "name": "support",
    "agent": "agent.py:run",
    "judge": {"models": ["openai:scripted"]},
    "cases": [{"id": id, **CASE} for id in "abc"],
}

# Random names would seldom get past a 404, so the second pass is given real ones.
REAL_NAMES = """
[parameters]
run = "v2"
baseline = "v1"
suite = "support"
case = "a"
item = "a"
id = "a"
reference = "golden@1"
since = "golden@1"
"""
WRITES = (
    "PUT /api/case",
    "DELETE /api/case",
    "POST /api/case/restore",
    "POST /api/case/from-trial",
    "POST /api/goldens/reviews",
    "POST /api/datasets",
    "POST /api/runs/{run}/labels",
    "DELETE /api/runs/{run}/labels/{item}",
)
HOOKS = Path(__file__).resolve().with_name("fuzz_hooks.py")
CHECKS = "not_a_server_error,response_schema_conformance,status_code_conformance"


def main(command):
    court = Court({"scripted": lambda asked: dict.fromkeys(asked.names, mark(5, ["refund"]))})
    with tempfile.TemporaryDirectory() as name, ScriptedProvider(court.answer) as provider:
        os.environ.update(provider.environ)
        os.chdir(name)
        store = Path(name, "store")
        Path("agent.py").write_text(AGENT)
        Path("suite.json").write_text(json.dumps(SUITE))
        for label in ("v1", "v2"):
            run = [sys.executable, "-m", "seatrial", "run", "suite.json", "--name", label, "--repeats", "5"]
            subprocess.run(run, env=with_store(store), check=True, capture_output=True)
        Path("failing.py").write_text(AGENT.replace("refund", "no"))
        failing = [
            sys.executable,
            "-m",
            "seatrial",
            "run",
            "suite.json",
            "--agent",
            "failing.py:run",
            "--name",
            "bad",
        ]
        subprocess.run(failing, env=with_store(store), capture_output=True)
        failed = False
        with server(store, "suite.json") as http:
            http.post(
                "/api/datasets", json={"suite": "support", "name": "golden", "owner": "qa"}
            ).raise_for_status()
            fuzz = [*command, "run", str(http.base_url.join("/openapi.json")), "--checks", CHECKS]
            for settings in ("", REAL_NAMES):
                os.environ["SCHEMATHESIS_HOOKS"] = str(HOOKS) if settings else ""
                Path("schemathesis.toml").write_text(settings)
                failed |= bool(subprocess.run([*fuzz, "--max-examples", "30", "--seed", "1"]).returncode)
        failed |= not writes_reached(Path("accepted.txt"))
    sys.exit(failed)


def writes_reached(log):
    accepted = Counter(log.read_text().splitlines())
    for operation in WRITES:
        print(f"{accepted[operation]:5} accepted  {operation}")
    return all(accepted[operation] for operation in WRITES)


if __name__ == "__main__":
    main(sys.argv[1:] or ["uvx", "schemathesis"])
