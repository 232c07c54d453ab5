"""From the store to a trend or a leaderboard."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from seatrial.core.errors import InputError, NotFound, did_you_mean
from seatrial.core.run import Run, RunResults
from seatrial.store.database import Database
from seatrial.store.runs import WHOLE, owners
from seatrial.store.store import Store
from seatrial.verdict.judge.judged import recounted


def stored_or_file_suite_name(store: Store, given: str | None) -> str | None:
    """For the command line alone, since it reads a file unless a stored suite has that name."""
    return suite_name(given) if given and not store.list_runs(suite=given, limit=1) else given


def suite_name(given: str) -> str:
    """People name a suite by its file as readily as by its name."""
    if not Path(given).is_file():
        return given
    from seatrial.runner.project import load_suite

    return load_suite(given).name


def recounted_results(store: Store, runs: Sequence[Run]) -> Iterator[RunResults]:
    return (recounted(store, each) for each in store.results_of([run.id for run in runs]))


def resolve_suite(store: Store, given: str | None) -> str:
    if given and store.list_runs(suite=given, limit=1):
        return given
    names = suite_names(store.db)
    if not names:
        raise NotFound(f"The store {store.db.name} has no runs. SEATRIAL_STORE names the store.")
    return choose("suite", given, names, "after the command")


def choose(kind: str, given: str | None, names: Sequence[str], how: str) -> str:
    if given is None and len(names) == 1:
        return names[0]
    if given is not None and given in names:
        return given
    problem = f"No run has the {kind} {given!r}.{did_you_mean(given, names)}" if given else f"Which {kind}?"
    kind_of_error = NotFound if given else InputError
    raise kind_of_error(f"{problem} Name one of these {how}:", *(f"  {name!r}" for name in names))


def no_complete_run(suite: str, label: str | None = None) -> InputError:
    labelled = f" labelled {label!r}" if label else ""
    return NotFound(f"Suite {suite!r} has no finished run of all its cases{labelled}. See `seatrial runs`.")


def suite_names(db: Database) -> list[str]:
    with db.read() as connection:
        return sorted({suite for suite, _ in owners(db, connection)})


def agent_names(db: Database, suite: str, label: str | None = None) -> list[str]:
    with db.read() as connection:
        return [agent for _, agent in owners(db, connection, WHOLE, suite=suite, label=label)]
