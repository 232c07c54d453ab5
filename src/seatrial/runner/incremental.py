"""Reuse the trials of an earlier run when nothing that could change them is different."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from seatrial.core.base import batched, digest
from seatrial.core.score import Trial
from seatrial.core.suite import Suite
from seatrial.files.survey import survey
from seatrial.runner.identity import installed_files, project_folders
from seatrial.runner.session import Session
from seatrial.runner.trial.environment import storable
from seatrial.suites.references import code_files

_RUNS_SEARCHED = 50
_BATCH = 500


def _fingerprint(session: Session) -> str:
    """Digest the agent's identity with all else that shapes a trial."""
    options = session.options
    recording = options.replay and sorted(
        each.content for each in survey(Path(options.replay)).files.values()
    )
    how = [session.trial_runner.sandbox.kind, options.reuse, recording, session.suite.prices]
    how += filter(None, [session.trial_runner.services_digest, _variables_of_code(session.suite)])
    runner = session.trial_runner
    return digest([session.identity, installed_files(runner.config), project_folders(runner), how])


def _variables_of_code(suite: Suite) -> dict[str, str]:
    """Return the variables that scorers and mock functions name, since that code runs in our environment."""
    sources = (file.read_text(errors="replace") for file in code_files(suite) if file.is_file())
    names = {name for text in sources for name in re.findall(r"""["']([A-Za-z_]\w*)["']""", text)}
    return storable({name: os.environ[name] for name in sorted(names & os.environ.keys())})


def carry_over(session: Session) -> None:
    """Copy in the matching trials of the newest run with the same fingerprint. Errored ones run again."""
    session.update(settings=session.run.settings | {"fingerprint": _fingerprint(session)})
    store, run = session.store, session.run
    for listed in store.list_runs(suite=run.suite, agent=run.agent.name, limit=_RUNS_SEARCHED):
        if listed.totals.total and listed.run.settings.get("fingerprint") == run.settings["fingerprint"]:
            batches = batched(_unchanged(session, listed.run.id), _BATCH)
            if count := sum(store.add_trials(run.id, batch) for batch in batches):
                session.update(reused=count, reused_from=listed.run.id)
            return


def _unchanged(session: Session, earlier: str) -> Iterator[Trial]:
    store, infos = session.store, session.infos
    same = {
        then.id
        for then in store.cases_of(earlier)
        if (now := infos.get(then.id))
        and (now.digest, now.rubric, now.judge) == (then.digest, then.rubric, then.judge)
    }
    for trial in store.trials(earlier):
        result = trial.result
        wanted = result.case in same and result.repeat < session.run.repeats and not result.errored
        if wanted and trial.scorer == session.trial_runner.scoring.digest(infos[result.case]):
            yield trial
