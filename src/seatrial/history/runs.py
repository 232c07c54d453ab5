"""Find the suite, agent and runs that a trend or a leaderboard covers."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from seatrial.core.errors import InputError, NotFound, did_you_mean
from seatrial.core.run import Run, RunResults
from seatrial.store.database import Database
from seatrial.store.runs import WHOLE, owners
from seatrial.store.store import Store
from seatrial.verdict.judge.judged import recounted


def stored_or_file_suite_name(store: Store, given: str | None) -> str | None:
    """Like `suite_name`, but a stored suite's name wins. It may read a file, so a server must not call it."""
    return suite_name(given) if given and not store.list_runs(suite=given, limit=1) else given


def suite_name(given: str) -> str:
    """Return the name of the suite in the file `given`, or `given` itself if there is no such file."""
    if not Path(given).is_file():
        return given
    from seatrial.runner.project import load_suite

    return load_suite(given).name


def recounted_results(store: Store, runs: Sequence[Run]) -> Iterator[RunResults]:
    """Yield each run's results, one at a time, with the current labels applied."""
    return (recounted(store, each) for each in store.results_of([run.id for run in runs]))


def resolve_suite(store: Store, given: str | None) -> str:
    """Return the stored suite named `given`, or the only one if no name is given."""
    if given and store.list_runs(suite=given, limit=1):
        return given
    names = suite_names(store.db)
    if not names:
        raise NotFound(f"The store {store.db.name} has no runs. SEATRIAL_STORE names the store.")
    return choose("suite", given, names, "after the command")


def choose(kind: str, given: str | None, names: Sequence[str], how: str) -> str:
    """Return `given` if it is among `names`, or the only name. Otherwise raise an error that lists them."""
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


def suites_and_agents(db: Database) -> list[tuple[str, str]]:
    with db.read() as connection:
        return owners(db, connection)


def suite_names(db: Database) -> list[str]:
    return sorted({suite for suite, _ in suites_and_agents(db)})


def agent_names(db: Database, suite: str, label: str | None = None) -> list[str]:
    with db.read() as connection:
        return [agent for _, agent in owners(db, connection, WHOLE, suite=suite, label=label)]
