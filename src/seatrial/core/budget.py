"""How much money and time a run may use."""

from seatrial.core.base import NonNegative, Positive, Spec


class Budget(Spec, frozen=True):
    """A run that reaches one of these stops, unfinished, and can be resumed. Judges' calls count too."""

    run_usd: Positive | None = None
    """The most that one run may spend, in US dollars."""
    monthly_usd: Positive | None = None
    """For all the runs in the store, by calendar month in UTC. Runs warn from 80% of it."""
    approval_usd: NonNegative = 50
    """With no `run_usd`, a run needs approval to spend more than this."""
    run_seconds: Positive | None = None
    """The longest that a run may take. Each resume gets this time again."""
    stall_seconds: Positive = 300
    """A run warns each time that no trial has finished for this long."""
