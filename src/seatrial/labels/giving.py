"""Save, withdraw and undo people's labels, and bring the run's verdict up to date.

A label is saved without waiting for any run. The run then stays pending until `settle` records its verdict.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from seatrial.core.calibration import Label
from seatrial.core.errors import InputError, NotFound, Problem, SeatrialError
from seatrial.core.evaluation import Evaluation
from seatrial.core.run import Run
from seatrial.core.text import some_of
from seatrial.files.text import capped
from seatrial.labels.answers import answers_of
from seatrial.labels.files import LabelRow
from seatrial.store import labels
from seatrial.store.store import Store
from seatrial.verdict.evaluate import evaluate, finalize_run


def give_labels(
    store: Store, run: Run, rows: Sequence[tuple[int | None, LabelRow]], by: str, file: Path | None = None
) -> int:
    """Store all the labels or none, and return their number. `by` gave those whose row names nobody."""
    answers, known, now = answers_of(store, run), labels.all_labels(store.db), datetime.now(UTC)
    given: dict[labels.Whose, Label] = {}
    problems = []
    for line, row in rows:
        try:
            answer, person = answers.of_row(row), row.by or by
            own = (each.comment for each in known.get(answer.subject, ()) if each.by == person)
            comment = next(own, "") if row.comment is None else row.comment.replace("\r\n", "\n").strip()
            label = Label(
                row.label, person, now, comment, run.id, answer.case, answer.repeat, answer.dimension
            )
            earlier = given.setdefault((answer.subject, person), label)
            if earlier.score != label.score:
                raise LookupError(
                    f"An earlier row labels this answer {earlier.score:g}, not {label.score:g}. "
                    "Keep one, or say under `by` whose each is."
                )
        except LookupError as error:
            problems.append(Problem(str(error), str(file) if file else None, line))
    if problems:
        raise capped(problems)
    labels.save_labels(store.db, [(subject, label) for (subject, _), label in given.items()], run.id)
    return len(given)


def withdraw_label(store: Store, run: Run, reference: str, by: str, *, or_only: bool = False) -> str:
    """Withdraw a person's label of an id or a case, and return whose it was.

    Somebody who never labelled the answer withdraws its nameless label, or with `or_only` its only label.
    """
    subject = answers_of(store, run).named(reference).subject
    histories = labels.histories_of(store.db, subject)
    if by not in histories:
        others = [person for person, history in histories.items() if history.label]
        if or_only and len(histories) == 1:
            [by] = histories
        elif "" in histories:
            by = ""
        elif others:
            raise InputError(f"{by} has not labelled this answer. Its labels are by {some_of(others)}.")
    labels.withdraw_label(store.db, (subject, by), run.id)
    return by


def undo_label(store: Store, run: Run, reference: str, by: str, changed_at: datetime | None = None) -> None:
    """Give a person's label back what it was before their last change, or before the one of `changed_at`."""
    subject = answers_of(store, run).named(reference).subject
    history = labels.histories_of(store.db, subject).get(by)
    if not (changed_at or (history and history.steps)):
        raise InputError(f"{by} has made no change to this answer's label, so there is none to undo.")
    labels.undo_label(store.db, (subject, by), run.id, changed_at)


def settle(store: Store, run: Run) -> Evaluation:
    """Return the run's evaluation under today's labels. It is recorded, unless the run is being worked on."""
    finalized = _finalized(store, run.id)
    return evaluate(store, store.find_run(run.id)) if finalized is None else finalized


def settle_pending(store: Store) -> None:
    """Record the verdicts that labels have left pending, for every team."""
    for team in map(store.of_team, labels.teams_with_pending_runs(store.db)):
        for run_id, stamp in labels.pending_runs(team.db).items():
            with suppress(SeatrialError):
                try:
                    _finalized(team, run_id)
                except NotFound:
                    labels.clear_pending(team.db, run_id, stamp)


def _finalized(store: Store, run_id: str) -> Evaluation | None:
    if store.find_run(run_id).status == "running":
        return None
    # Labellers take turns, so a claim that is refused belongs to other work, such as a rescoring.
    with store.db.lock(repr((store.team, "settle", run_id)), wait=True), store.claim_free([run_id]) as free:
        run = store.find_run(run_id)
        return finalize_run(store, run) if free and run.status != "running" else None
