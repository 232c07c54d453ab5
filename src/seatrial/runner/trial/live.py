"""Print a trial on standard error as it happens."""

from collections.abc import Iterator
from contextlib import contextmanager

from seatrial.core.ports import Slot
from seatrial.core.score import Trial
from seatrial.core.trace import Step
from seatrial.gateway.recorder import TrialRecorder
from seatrial.report.trace import LiveTrace


class LiveTrial:
    """Prints one trial. All that it shows is scrubbed of secrets, as the stored trace will be."""

    @contextmanager
    def following(self, slot: Slot, recorder: TrialRecorder) -> Iterator[None]:
        self._scrubber, self._unshown = recorder.store_scrubber, b""
        self._display = LiveTrace(self._scrubber.data(recorder.case), recorder.repeat)
        slot.on_log, recorder.on_step = self._printed, self._stepped
        try:
            yield
        finally:
            slot.on_log = None  # Its next trial may be a held-out one.
        self._show(self._unshown)

    def scored(self, trial: Trial) -> None:
        self._display.ended(self._scrubber.data(trial))

    def _stepped(self, step: Step) -> None:
        self._display.stepped(self._scrubber.data(step))

    def _printed(self, chunk: bytes) -> None:
        """Show whole lines only, since a secret or a character may arrive in two parts."""
        self._unshown += chunk
        lines = self._unshown[: self._unshown.rfind(b"\n") + 1]
        if not self._scrubber.ends_inside_secret(lines):
            self._unshown = self._unshown[len(lines) :]
            self._show(lines)

    def _show(self, lines: bytes) -> None:
        if lines:
            self._display.printed(self._scrubber.raw(lines).decode(errors="replace"))
