"""From sessions that are ready to stored trials."""

from collections.abc import Sequence
from contextlib import suppress

from seatrial.core.errors import RunStopped, SeatrialError
from seatrial.core.evaluation import ProgressListener
from seatrial.core.run import Run
from seatrial.runner.schedule import run_trials
from seatrial.runner.session import Session
from seatrial.runner.spending import Spending
from seatrial.runner.supervision import supervise


async def execute(sessions: Sequence[Session], watcher: ProgressListener) -> Run:
    """Returns the run of the first session, the candidate's. A second is that of a baseline beside it."""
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
    return sessions[0].run


def record_runs(sessions: Sequence[Session], watcher: ProgressListener) -> None:
    for session in reversed(sessions):
        _record(session, watcher)


def _record(session: Session, watcher: ProgressListener) -> None:
    session.record()
    if session.options.incremental and not session.resumed:
        from seatrial.runner.incremental import carry_over

        carry_over(session)
    watcher.started(session.run, session.trials_stored())
    for note in session.trial_runner.sandbox.notes:
        watcher.note(note)
