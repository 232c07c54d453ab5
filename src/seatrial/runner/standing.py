"""What the store knows of a judge."""

from seatrial.core.calibration import Standing
from seatrial.core.judgement import Calibration
from seatrial.store.labels import all_labels, history_of
from seatrial.store.store import Store


def known_of(store: Store, judge: str | None) -> tuple[Standing, Calibration | None]:
    """The calibration is None until somebody gives a label: no stored score can then be out of date."""
    if judge is None:
        return Standing(), None
    history = history_of(store.db, judge)
    standing = history.standing if history else Standing()
    labels = {subject: label.score for subject, label in all_labels(store.db).items()}
    calibration = Calibration(standing.offsets, standing.screen_offsets, standing.screening, labels)
    return standing, calibration if history or labels else None
