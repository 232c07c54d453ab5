"""From sessions that are ready to a stored verdict."""

from collections.abc import Sequence
from contextlib import suppress

from seatrial.core.errors import RunStopped, SeatrialError
from seatrial.core.evaluation import Evaluation
from seatrial.core.watcher import Watcher
from seatrial.runner.results.verdict import conclude
from seatrial.runner.schedule import run_trials
from seatrial.runner.session import Session
from seatrial.runner.spending import Spending
from seatrial.runner.supervision import supervise


async def carry_out(sessions: Sequence[Session], watcher: Watcher) -> Evaluation:
    """The first session is the candidate's; a second is that of a baseline which runs beside it."""
    candidate = sessions[0]
    spending = Spending(sessions, watcher)
    spending.approve()
    stopped = None
    try:
        record_runs(sessions, watcher)
        whole = await supervise(run_trials(sessions, watcher), sessions, spending, watcher)
    except RunStopped as error:
        whole, stopped = False, str(error)
    except BaseException:
        for session in sessions:
            with suppress(SeatrialError):
                session.end("interrupted")
        raise
    for session in reversed(sessions):
        session.end("finished" if whole else "interrupted", stopped)
    return conclude(candidate.store, candidate.run)


def record_runs(sessions: Sequence[Session], watcher: Watcher) -> None:
    for session in reversed(sessions):
        _record(session, watcher)


def _record(session: Session, watcher: Watcher) -> None:
    session.record()
    if session.options.incremental and not session.resumed:
        from seatrial.runner.incremental import carry_over

        carry_over(session)
    watcher.started(session.run, session.trials_stored())
    for note in session.bench.sandbox.notes:
        watcher.note(note)
