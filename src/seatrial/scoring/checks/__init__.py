"""The built-in checks. Each module here is found automatically, and marks its scorers with `@scores`.

To add a check, append its field to `Expect` with a `Check`, and write its scorer in a new module here.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from seatrial.core.case import Case
from seatrial.core.expect import Expect
from seatrial.core.matching.reading import Reading
from seatrial.core.score import Score
from seatrial.core.trace import Trace


class Subject(Struct, frozen=True, gc=False):
    """What a scorer is given: a whole trial or one turn of it, with what is expected of that."""

    expect: Expect
    trace: Trace
    answer: Reading
    """Where a required phrase may appear: every reply of a conversation, or else the final answer."""
    dimension: str
    """The dimension being scored. The scorer's scores are all counted under it."""
    case: Case


ScoreFunction = Callable[[Subject], Iterable[Score]]


class FieldScorer(NamedTuple):
    function: ScoreFunction
    field: str | None
    order: int
    after_turns: bool


def scores(
    field: str | None, *, order: int = 1000, after_turns: bool = False
) -> Callable[[ScoreFunction], FieldScorer]:
    """Mark a function as the scorer of a field of `Expect`. It is called only when that field is set.

    With no field, it is a safety check of every case. `order` places its scores among the others of
    their dimension; by default they come last. With `after_turns`, they follow each turn's scores.
    """
    return partial(FieldScorer, field=field, order=order, after_turns=after_turns)
