"""What a change did to its own suite."""

from seatrial.core.base import Record


class Edits(Record, frozen=True):
    """Against an earlier commit. Its agent runs on today's suite, so no comparison of the runs shows these."""

    cases: int
    """How many cases the same run would have had at that commit."""
    changed: tuple[str, ...] = ()
    """Those of them that were edited, deleted, or relabelled out of the run's selection."""
    protected: tuple[str, ...] = ()
    """The commit's critical and safety cases, selected or not, that were edited, deleted or demoted."""
    added: tuple[str, ...] = ()
    rejudged: bool = False
    """Whether a case that was judged then has another judge now."""
    loosened: tuple[str, ...] = ()
    """Each rule that asks less now, in words."""
    is_new: bool = False
    """Whether the commit has no such suite."""
    removed: tuple[str, ...] = ()
    """If so, the commit's suite files that are gone, or that this one may stand in for."""
