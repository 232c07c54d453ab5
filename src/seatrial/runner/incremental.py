"""Reuse the trials of an earlier run when nothing that could change them is different."""

import hashlib
import importlib.metadata
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from seatrial.core.base import batched, digest
from seatrial.core.errors import InputError
from seatrial.core.score import Trial
from seatrial.runner.project import walk
from seatrial.runner.session import Session

_RUNS_SEARCHED = 50
_BATCH = 500


def _fingerprint(session: Session) -> str:
    """Hash all that the agent can read. This covers far more than the agent's digest, and is slower."""
    trial_runner = session.trial_runner
    agent, folder = trial_runner.config.agent, trial_runner.config.folder
    if agent.image and "sha256:" not in agent.image:
        raise InputError(
            f"--incremental cannot tell whether image {agent.image!r} changed. Name it by its sha256."
        )
    installed = tuple(map(os.path.realpath, (sys.prefix, sys.base_prefix)))
    editable = [Path(entry) for entry in sys.path[1:] if not os.path.realpath(entry).startswith(installed)]
    roots = [trial_runner.config.project, *editable, *(folder / source for source in agent.mounts.values())]
    fingerprint = [
        session.run.agent.digest,
        [_contents(root, trial_runner.config.hidden) for root in roots if root.exists()],
        sorted(f"{each.name} {each.version}" for each in importlib.metadata.distributions()),
        {name: [each.endpoint.url(), each.settings.api] for name, each in trial_runner.providers.items()},
        [
            sys.version,
            trial_runner.sandbox.kind,
            session.options.reuse,
            session.options.replay,
            session.suite.prices,
        ],
    ]
    return digest(fingerprint)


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


def _contents(root: Path, hidden: tuple[Path, ...]) -> dict[str, str]:
    own_output = [os.fstat(descriptor) for descriptor in (1, 2)]
    found = {}
    for name in walk(root, hidden, skipped=(".git", "__pycache__")) if root.is_dir() else [""]:
        path = root / name
        if (
            path.is_file()
            and os.access(path, os.R_OK)
            and not any(os.path.samestat(path.stat(), each) for each in own_output)
        ):
            with path.open("rb") as file:
                found[ascii(name)] = hashlib.file_digest(file, "sha256").hexdigest()
    return found
