"""Measure judges against people from a file of their recorded outputs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from seatrial.core.base import Record
from seatrial.core.calibration import PairFindings, Rated, RatedPair, ScoreFindings
from seatrial.core.judgement import Side
from seatrial.core.providers import same_model
from seatrial.labels.label_files import PairRow, ScoreRow, read_recorded
from seatrial.verdict.judge.agreement import pair_findings, score_findings

_SIDES: dict[str | None, Side] = {"a": "a", "1": "a", "b": "b", "2": "b", "tie": "tie"}


class RecordedReport(Record, frozen=True, omit_defaults=False):
    """One judge of a file of recorded outputs."""

    judge: str
    dimensions: tuple[ScoreFindings, ...] = ()
    pairwise: PairFindings | None = None


def calibrate_recorded(path: Path, columns: Mapping[str, str]) -> list[RecordedReport]:
    """A report for each judge in the file. Nothing is stored: these are not the judges of any suite."""
    scores: dict[str, dict[str, list[Rated]]] = defaultdict(lambda: defaultdict(list))
    pairs: dict[str, list[PairRow]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for row in read_recorded(path, columns):
        judge = spellings.setdefault(row.judge.casefold(), row.judge)
        if isinstance(row, ScoreRow):
            scores[judge][row.dimension.casefold()].append(_rated(row))
        else:
            pairs[judge].append(row)
    return [
        *(
            RecordedReport(
                judge, tuple(score_findings(name, ratings) for name, ratings in dimensions.items())
            )
            for judge, dimensions in scores.items()
        ),
        *(RecordedReport(judge, pairwise=pair_findings(_rated_pairs(rows))) for judge, rows in pairs.items()),
    ]


def _rated(row: ScoreRow) -> Rated:
    score, swapped = (each if each and 1 <= each <= 5 else None for each in (row.score, row.swapped_score))
    return Rated(
        subject="",
        name=row.dimension,
        label=row.label,
        panel=score,
        order_gap=score - swapped if score and swapped else None,
        length=row.length,
        own=same_model(row.judge, row.author) if row.author else None,
    )


def _rated_pairs(rows: Sequence[PairRow]) -> list[RatedPair]:
    orders = 2 if any(row.swapped_winner for row in rows) else 1
    return [
        RatedPair(
            label=_SIDES[row.label],
            choices=(_SIDES.get(row.winner), _SIDES.get(row.swapped_winner))[:orders],
            longer=_greater(row.length_a, row.length_b),
            own=_greater(*(same_model(row.judge, author or "") for author in (row.author_a, row.author_b))),
        )
        for row in rows
    ]


def _greater(a: int | None, b: int | None) -> Side | None:
    return None if a is None or b is None or a == b else "a" if a > b else "b"
