"""Runs a suite with the real command, and reads its trials back."""

import json
import os
import subprocess
import sys

from seatrial.store.store import open_store


def run_trials(suite, *flags):
    """Each case's trial, by id."""
    store = suite.parent / ".seatrial"
    command = [sys.executable, "-m", "seatrial", "run", suite.name, "--json", *flags]
    env = os.environ | {"SEATRIAL_STORE": str(store)}
    done = subprocess.run(command, cwd=suite.parent, env=env, capture_output=True, text=True)
    if not done.stdout:
        raise RuntimeError(done.stderr)
    with open_store(store) as opened:
        return {trial.result.case: trial for trial in opened.trials(json.loads(done.stdout)["run"])}
