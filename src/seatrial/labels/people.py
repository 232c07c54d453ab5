"""List the labels that people gave, and measure how well they agree with each other."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean

from msgspec.structs import asdict, replace
from rich.console import Console

from seatrial.core.base import Record
from seatrial.core.calibration import Label
from seatrial.core.judgement import PASS_MARK
from seatrial.core.run import Run
from seatrial.labels.answers import answers_of, id_of
from seatrial.labels.files import write_sheet
from seatrial.report.terminal import print_more, print_rows
from seatrial.store.labels import all_labels
from seatrial.store.store import Store

_MOST_SHOWN = 50


class ListedLabel(Label, frozen=True, omit_defaults=False, kw_only=True):
    id: str
    """The answer's id, as the review queue gives it."""
    disputed: bool
    """Whether one person passed this answer and another failed it."""


class PeopleAgreement(Record, frozen=True, omit_defaults=False):
    """How two people compare on the answers that both labelled."""

    people: tuple[str, str]
    answers: int
    agreement: float
    """On pass or fail, as is `kappa`."""
    kappa: float | None
    gap: float
    """The mean of the first person's score less the second's."""


def is_disputed(given: Sequence[Label]) -> bool:
    return len({each.score >= PASS_MARK for each in given if each.by}) > 1


def list_labels(store: Store, run: Run | None = None, by: str | None = None) -> list[ListedLabel]:
    """Return the labels on one run's answers, or else all the team's, newest first."""
    answers = answers_of(store, run).by_id if run else {}
    listed = []
    for subject, given in all_labels(store.db).items():
        answer = answers.get(id_of(subject))
        if run and not answer:
            continue
        for label in (each for each in given if by in (None, each.by)):
            found = ListedLabel(**asdict(label), id=id_of(subject), disputed=is_disputed(given))
            if run and answer:
                place = {"case": answer.case, "repeat": answer.repeat, "dimension": answer.dimension}
                found = replace(found, run=run.id, **place)
            listed.append(found)
    return sorted(listed, key=lambda each: each.at, reverse=True)


def agreement_between(labelled: Iterable[Sequence[Label]]) -> tuple[PeopleAgreement, ...]:
    """Compare each two people who labelled the same answers. Those with the most in common come first."""
    shared: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for given in labelled:
        for one, other in combinations(sorted((each.by, each.score) for each in given if each.by), 2):
            shared[one[0], other[0]].append((one[1], other[1]))
    found = (_compared(people, scores) for people, scores in shared.items())
    return tuple(sorted(found, key=lambda each: (-each.answers, each.people)))


def _compared(people: tuple[str, str], scores: Sequence[tuple[float, float]]) -> PeopleAgreement:
    from seatrial.stats.agreement import kappa  # It loads numpy and scipy.

    first, second = ([score >= PASS_MARK for score in side] for side in zip(*scores, strict=True))
    agreement = fmean(one == other for one, other in zip(first, second, strict=True))
    gap = fmean(one - other for one, other in scores)
    return PeopleAgreement(people, len(scores), agreement, kappa(first, second), gap)


def write_labels(path: Path, listed: Sequence[ListedLabel]) -> None:
    """Write the labels as a spreadsheet that `read_labels` reads."""
    header = ("id", "label", "by", "comment", "case", "repeat", "dimension", "run", "at")
    rows = (
        (it.id, it.score, it.by, it.comment, it.case, it.repeat, it.dimension, it.run, it.at.isoformat())
        for it in listed
    )
    write_sheet(path, header, rows)


def print_labels(console: Console, listed: Sequence[ListedLabel]) -> None:
    if not listed:
        console.print("No such label has been given.")
        return
    rows = (
        [each.id, each.case or "-", f"{'! ' * each.disputed}{each.score:g}", each.by or "-", each.comment]
        for each in listed[:_MOST_SHOWN]
    )
    print_rows(console, ["Id", "Case", ">Label", "By", "Comment"], rows)
    print_more(console, len(listed) - _MOST_SHOWN, "--out labels.csv writes them all")
    if any(each.disputed for each in listed[:_MOST_SHOWN]):
        console.print("\n! one person passed this answer and another failed it")
