"""Decide whether a run has a change to search. `explain` and the report that suggests it share these rules."""

import os
from pathlib import Path
from typing import NamedTuple

import msgspec

from seatrial.core.errors import InputError
from seatrial.core.evaluation import Evaluation
from seatrial.core.run import Run, RunResults
from seatrial.explain.symptoms import Symptoms
from seatrial.files.functions import is_object
from seatrial.runner.git.repository import git, require_trusted_owner
from seatrial.runner.options import RunOptions
from seatrial.store.store import Store
from seatrial.verdict.evaluate import baseline_of

_AGAIN = "Run the suite with --baseline-ref COMMIT, and explain that run."


class Inputs(NamedTuple):
    baseline: RunResults
    commit: str
    """The baseline's."""
    options: RunOptions
    suite_file: str


def inputs_of(store: Store, run: Run) -> Inputs:
    """Raises `InputError` if no diff leads from the run's baseline to the run."""
    if "options" not in run.settings or not run.claimed or "identity" not in run.settings:
        # The code of a run made on workers may have been submitted, and must not run here.
        raise InputError(f"Run {run.id} was imported, or made on workers or by an older Seatrial. {_AGAIN}")
    options = msgspec.convert(run.settings["options"], RunOptions)
    if run.agent.kind == "url":
        raise InputError("A `url` agent cannot be run with part of a change. Use `serve`.")
    if options.agent and is_object(options.agent.python):
        raise InputError(
            f"The agent of run {run.id} was a Python object, which no commit holds. Name its file. {_AGAIN}"
        )
    if not (baseline := baseline_of(store, run)):
        raise InputError(f"Run {run.id} has no baseline, so there is no change to search. {_AGAIN}")
    if not (commit := baseline.run.git_commit):
        raise InputError(f"The baseline of run {run.id} was not made in a git repository. {_AGAIN}")
    if not (run.suite_path and os.path.isfile(run.suite_path)):
        raise InputError(f"The suite file of run {run.id} is not on this machine. {_AGAIN}")
    if options.replay:
        raise InputError(
            f"Run {run.id} was replayed, and its recording has no replies for other versions. {_AGAIN}"
        )
    named = options.agent or baseline.run.settings.get("options", {}).get("agent")
    if options.baseline_agent or (named and run.agent.entry != baseline.run.agent.entry):
        raise InputError(
            f"Run {run.id} compares {run.agent.entry} with {baseline.run.agent.entry}, and no diff leads from one "
            f"to the other. Commit the old agent and edit it in place. {_AGAIN}"
        )
    return Inputs(baseline, _at_hand(Path(run.suite_path).parent, commit), options, run.suite_path)


def _at_hand(folder: Path, commit: str) -> str:
    if not (found := git(folder, "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}")):
        require_trusted_owner(folder)
        raise InputError(
            f"The repository at {folder} lacks the baseline's commit, as a shallow clone may. "
            f"Get it with `git fetch origin {commit}`, and try again."
        )
    return found.strip()


def can_explain(store: Store, evaluation: Evaluation) -> bool:
    """Return whether `explain` has cases and a change to search, provided that the files are still the run's."""
    if evaluation.gate_options or not evaluation.comparison:  # It searches against the run's own baseline.
        return False
    try:
        baseline = inputs_of(store, evaluation.run).baseline
    except InputError:
        return False
    is_changed = baseline.run.agent.digest != evaluation.run.agent.digest
    return is_changed and bool(Symptoms(store, evaluation, baseline).cases)
