"""Whoever follows a run as it goes."""

from collections.abc import Sequence

from seatrial.core.run import Run
from seatrial.core.score import Trial


class ProgressListener:
    """Ignores everything and approves nothing. Subclass it to do more."""

    def started(self, run: Run, done: int) -> None:
        """`done` of its trials are stored already."""

    def committed(self, run: Run, trials: Sequence[Trial]) -> None:
        """These trials are now safe in the store."""

    def note(self, message: str) -> None:
        """Something that a person should hear before the run ends."""

    def approves(self, message: str) -> bool:
        return False
