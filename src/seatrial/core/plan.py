"""How a run may stop early or add trials."""

from seatrial.core.base import Record


class Plan(Record, frozen=True):
    """Fixed before the first trial and stored, since it sets what each look at the results may risk."""

    max_repeats: int
    """Above the run's repeats, more are added until it is decided. A trial with a repeat number from
    this one up is a rerun of a case that got worse."""
    early_stop: bool = False
    both_sides: bool = False
    """Whether the baseline's agent is at hand, so that its run grows with the candidate's."""


class Step(Record, frozen=True):
    """The trials to run next, as (case, repeat), in order."""

    candidate: list[tuple[str, int]] = []
    baseline: list[tuple[str, int]] = []
    stopped_early: bool = False
    """There are none because a block is certain, though the run is not whole."""

    def __bool__(self) -> bool:
        return bool(self.candidate or self.baseline)
