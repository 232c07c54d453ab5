"""Finding a stored run's cases by id."""

from seatrial.core.case import Case
from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.run import Run
from seatrial.store.store import Store


def find_case(store: Store, run: Run, case_id: str) -> Case | None:
    """The case as it was scored; None for results made elsewhere, which come without their cases."""
    if next(store.outputs(run.id, case_id), None) is None:
        tried = {case for case, _ in store.finished_trials(run.id)}
        raise InputError(f"Run {run.id} has no trial of case {case_id!r}.{did_you_mean(case_id, tried)}")
    suite = store.suite_of(run.id)
    return next((case for case in suite.cases if case.id == case_id), None) if suite else None
