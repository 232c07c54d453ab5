"""A baseline that an earlier version of the checks scored."""

import json
import os
import subprocess
import sys

import pytest

# Stands in for the first version of the checks, which read `<think>` blocks and did not fold a dotted capital I.
OLD = """
import sys
from seatrial.core.matching import reading
from seatrial.runner import scorers
from seatrial.cli import main
scorers.CHECKS_VERSION = 1
reading.without_reasoning = lambda text: text
reading.Reading.may_say = lambda self, phrase, *_: phrase.lower() in " ".join(self.texts).lower()
main()
"""


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize(
    ("expect", "old", "new", "decision"),
    [
        ({"not_contains": ["iptal"]}, "İptal", "İptal", "review"),
        ({"equals": "14"}, "<think>a</think>14", "15", "review"),
        ({"not_contains": ["password"]}, "No.", "The Password is x.", "block"),
        ({"equals": "14"}, "14", "14", "ship"),
    ],
)
def test_a_misread_baseline_decides_nothing(tmp_path, expect, old, new, decision, from_file):
    def seatrial(*arguments, start=("-m", "seatrial")):
        env = {name: value for name, value in os.environ.items() if not name.startswith("SEATRIAL_")}
        done = subprocess.run(
            [sys.executable, *start, *arguments],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
            check=False,
        )
        return done.stdout

    def run(answer, *options, **how):
        cases = [
            {"id": f"c{n}", "input": str(n), "expect": {"equals": "ok"} if n else expect} for n in range(20)
        ]
        (tmp_path / "suite.yaml").write_text(json.dumps({"name": "s", "agent": "a.py:run", "cases": cases}))
        (tmp_path / "a.py").write_text(f"def run(task): return {answer!a} if task.input == '0' else 'ok'")
        return json.loads(seatrial("run", "suite.yaml", "--json", *options, **how))

    baseline = run(old, start=("-c", OLD))["run"]
    if from_file:
        seatrial("baseline", "export", baseline, "--out", "base.json")
        (tmp_path / ".seatrial").rename(tmp_path / ".elsewhere")
    found = run(new, "--baseline", "base.json" if from_file else baseline)
    assert found["verdict"] == decision
    assert ("checks_version_changed" in json.dumps(found["reasons"])) == (decision == "review")
