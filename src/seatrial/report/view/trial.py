"""All that the view of one trial shows."""

from dataclasses import dataclass
from typing import NamedTuple

from seatrial.core.case import Case
from seatrial.core.score import Score, Trial
from seatrial.core.trace import Step
from seatrial.report.view.blame import expected_answer, mark_evidence
from seatrial.report.view.events import Event, events_of


class Place(NamedTuple):
    """Where a step lies on the time bar, in percent of the trial's length."""

    left: float
    width: float


@dataclass(kw_only=True)
class TrialView:
    trial: Trial
    case: Case | None
    prefix: str = "event"
    """Starts the ids of its events, so that a page can hold several trials."""
    blind: bool = False
    """Whether to hide what checks and judges made of it, as from a person who labels it."""

    def __post_init__(self) -> None:
        trace = self.trial.trace
        self.events = events_of(trace, self.case)
        self.length_ms = max((step.at_ms + step.duration_ms for step in trace.steps), default=0)
        if self.length_ms:
            self.length_ms = max(self.length_ms, trace.latency_ms or 0)
        if not self.blind:
            mark_evidence(self.events, self.trial.scores, self.case)
        self._blamed: dict[int, list[Event]] = {}
        for event in self.events:
            for score in event.failed_checks:
                self._blamed.setdefault(id(score), []).append(event)

    @property
    def failing(self) -> list[Event]:
        return [event for event in self.events if event.is_failing]

    def around_failures(self, most: int) -> list[Event]:
        """Return the `most` events that are nearest to the start or to a failure, in order."""
        failing = sorted(self.failing, key=lambda event: not event.failed_checks)
        marks = [0, *(event.number for event in failing[:20])]
        nearest = sorted(self.events, key=lambda event: min(abs(event.number - mark) for mark in marks))
        return sorted(nearest[:most], key=lambda event: event.number)

    def up_to(self, turn: int) -> list[Event]:
        """Return the events until the end of a turn. 0 is the whole trial."""
        last = max(
            (each.number for each in self.events if turn and each.turn == turn), default=len(self.events)
        )
        return self.events[: last + 1]

    def blamed_by(self, score: Score) -> list[Event]:
        return self._blamed.get(id(score), [])

    def against_expected(self, score: Score) -> tuple[object, object] | None:
        """Return the expected answer and the one given, if `score` compared the two."""
        wanted, blamed = expected_answer(score, self.case), self.blamed_by(score)
        if wanted is None or not blamed:
            return None
        given = blamed[0].parts[""] if score.check.startswith("turn ") else self.trial.trace.output
        return (wanted, given) if type(wanted) is type(given) else None

    def place(self, step: Step | None) -> Place | None:
        if not (step and step.duration_ms and self.length_ms):
            return None
        return Place(*(round(100 * each / self.length_ms, 2) for each in (step.at_ms, step.duration_ms)))

    def address(self, event: int) -> str:
        return f"#{self.prefix}-{event}"

    def whole(self, event: int, part: str, **options: object) -> str | None:
        """Return the URL of a value in full. A report file has none."""
        return None
