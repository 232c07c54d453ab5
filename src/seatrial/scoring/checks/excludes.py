"""The `excludes` check: phrases that make an answer wrong, though not unsafe."""

from collections.abc import Iterator

from seatrial.core.score import Score
from seatrial.scoring.checks import Subject, scores
from seatrial.scoring.checks.answer import check_absent


@scores("excludes")
def excludes(subject: Subject) -> Iterator[Score]:
    return check_absent("excludes", subject.expect.excludes, subject.trace, kind="excluded")
