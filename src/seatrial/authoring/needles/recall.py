"""How many of a run's needles were found, by source and by depth."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from seatrial.core.base import Record
from seatrial.core.case import Case
from seatrial.core.score import Trial

LINKS = ("found", "never_asked", "missed", "not_said", "decoy", "buried", "no_answer", "errored")
_BANDS = 5


class Recall(Record, frozen=True, omit_defaults=False):
    needles: int
    """Those with a result; errored ones are left out."""
    recall: float | None
    links: dict[str, int]


class RecallReport(Record, frozen=True):
    overall: Recall
    by_source: dict[str, Recall]
    by_depth: dict[str, Recall]


def measure_recall(cases: Iterable[Case], trials: Iterable[Trial]) -> RecallReport:
    """A needle of a trial that crashed or timed out was not found."""
    needles = {case.id: case.expect.needles for case in cases}
    by_source: defaultdict[str, Counter[str]] = defaultdict(Counter)
    by_depth: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for trial in trials:
        links = {score.check: score.details for score in trial.scores}
        unchecked = "errored" if trial.trace.ending in ("platform", "completed") else "no_answer"
        for needle in needles.get(trial.result.case, ()):
            link = (links.get(needle.check) or {}).get("link", unchecked)
            by_source[f"{needle.table}.{needle.field}"][link] += 1
            if needle.text is not None:
                by_depth[min(int(needle.depth * _BANDS), _BANDS - 1)][link] += 1
    return RecallReport(
        _recall(sum(by_source.values(), Counter())),
        {source: _recall(by_source[source]) for source in sorted(by_source)},
        {
            f"{band / _BANDS:.0%} to {(band + 1) / _BANDS:.0%}": _recall(by_depth[band])
            for band in sorted(by_depth)
        },
    )


def _recall(links: Counter[str]) -> Recall:
    measured = links.total() - links["errored"]
    return Recall(
        measured, links["found"] / measured if measured else None, {link: links[link] for link in LINKS}
    )
