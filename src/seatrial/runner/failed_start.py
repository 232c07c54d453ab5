"""Keep a label from standing for an older version after the run of a newer one could not start."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from seatrial.core.errors import InputError, PlatformError
from seatrial.core.run import NEVER_STARTED, AgentInfo, Run
from seatrial.runner.options import RunOptions
from seatrial.store.location import index_folder

_RUNS_SEARCHED = 50


@contextmanager
def taking_over_label(suite_file: object, options: RunOptions, store: str | Path | None) -> Iterator[None]:
    """If the block fails before it stores a run, store an empty one in place of the label's earlier run."""
    began = datetime.now(UTC)
    try:
        yield
    except (InputError, PlatformError):
        if options.label and isinstance(suite_file, str | Path):
            with suppress(InputError, PlatformError):  # The first error is the one to report.
                _store_empty_run(str(Path(suite_file).absolute()), options, store, began)
        raise


def _store_empty_run(path: str, options: RunOptions, store: str | Path | None, began: datetime) -> None:
    from seatrial.store.store import open_store

    if (inside := index_folder(store)) and not inside.parent.exists():
        return
    with open_store(store) as opened:
        listed = opened.list_runs(label=options.label, limit=_RUNS_SEARCHED)
        last = next((each.run for each in listed if each.run.suite_path == path), None)
        if last and last.started_at < began and last.status == "finished":
            run = Run(
                id=secrets.token_hex(6),
                suite=last.suite,
                agent=AgentInfo(last.agent.name, last.agent.kind, entry=last.agent.entry),
                started_at=began,
                planned=last.planned,
                status="interrupted",
                label=options.label,
                repeats=last.repeats,
                suite_path=path,
                stopped="It could not start.",
                settings={"options": msgspec.to_builtins(options), NEVER_STARTED: last.id},
            )
            opened.create_run(run, opened.cases_of(last.id), None)
