"""Fuzz every operation of the API with schemathesis, on a server and store of its own. Fails on any 5xx.

    python benchmarks/server_fuzz.py [COMMAND ...]

COMMAND runs schemathesis, and defaults to `uvx schemathesis`: it cannot be installed beside Seatrial, as the
two need different versions of jsonschema-rs.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from server import server, with_store

AGENT = "def run(task):\n    return 'refund'\n"
CASE = {"input": "Help", "expect": {"contains": ["refund"]}}
SUITE = {"name": "support", "agent": "agent.py:run", "cases": [{"id": id, **CASE} for id in "abc"]}

# Random names would seldom get past a 404, so the second pass is given real ones.
REAL_NAMES = '[parameters]\nrun = "v2"\nbaseline = "v1"\nsuite = "support"\ncase = "a"\n'
CHECKS = "not_a_server_error,response_schema_conformance,status_code_conformance"


def main(command):
    with tempfile.TemporaryDirectory() as name:
        os.chdir(name)
        store = Path(name, "store")
        Path("agent.py").write_text(AGENT)
        Path("suite.json").write_text(json.dumps(SUITE))
        for label in ("v1", "v2"):
            run = [sys.executable, "-m", "seatrial", "run", "suite.json", "--name", label, "--repeats", "5"]
            subprocess.run(run, env=with_store(store), check=True, capture_output=True)
        failed = False
        with server(store, "suite.json") as http:
            fuzz = [*command, "run", str(http.base_url.join("/openapi.json")), "--checks", CHECKS]
            for settings in ("", REAL_NAMES):
                Path("schemathesis.toml").write_text(settings)
                failed |= bool(subprocess.run([*fuzz, "--max-examples", "30", "--seed", "1"]).returncode)
    sys.exit(failed)


if __name__ == "__main__":
    main(sys.argv[1:] or ["uvx", "schemathesis"])
