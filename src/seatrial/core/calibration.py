"""Human labels, and measures of a judge's agreement with them. Scores here run from 1 to 5."""

from datetime import datetime
from typing import Literal

from seatrial.core.base import Record
from seatrial.core.judgement import Side

Skill = Literal["unknown", "above_chance", "chance"]


class Label(Record, frozen=True):
    """A person's score for one judged question."""

    score: float
    by: str
    at: datetime


class Rated(Record, frozen=True):
    """One judged score before any correction, beside a person's."""

    subject: str
    name: str
    label: float | None = None
    panel: float | None = None
    """None if the panel was not asked, or did not settle it."""
    screen: float | None = None
    screened: bool = False
    """Whether the screen was sure enough to settle the trial alone."""
    order_gap: float | None = None
    """The score in the standard order of presentation, less that in the reverse."""
    length: int | None = None
    own: bool | None = None
    """Whether a judge's own model wrote the answer."""


class RatedPair(Record, frozen=True):
    """A judge's choice between two answers in each order, beside a person's."""

    label: Side
    choices: tuple[Side | None, ...]
    """With `a` shown first, then with `b` first. None where the judge named no winner."""
    longer: Side | None = None
    own: Side | None = None


class Sample(Record, frozen=True):
    """The labelled scores from one pass of a judge over one run."""

    source: str
    random: tuple[Rated, ...]
    picked: tuple[Rated, ...]
    """Those that somebody chose to label, and which may be unlike the rest."""


class Estimate(Record, frozen=True):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float
    n: int

    @property
    def is_clear_of_zero(self) -> bool:
        return self.low > 0 or self.high < 0


class Biases(Record, frozen=True, omit_defaults=False):
    """A judge's estimated biases. Each is None where it could not be measured."""

    position: Estimate | None
    length: Estimate | None
    self_preference: Estimate | None


class ScoreFindings(Record, frozen=True, omit_defaults=False):
    """How a judge compares with people on one dimension."""

    name: str
    labels: int
    unscored: int
    """Labelled, but the judge gave no score."""
    agreement: float | None
    """On pass or fail, as is `kappa`."""
    kappa: float | None
    pearson: float | None
    spearman: float | None
    confusion: list[list[int]]
    """A row for each score of people's, and a column for each of the judge's."""
    offset: Estimate | None
    """People's score less the judge's."""
    biases: Biases
    skill: Skill


class PairFindings(Record, frozen=True, omit_defaults=False):
    """How a judge compares with people on choices between two answers."""

    pairs: int
    accuracy: float
    """The mean over the orders. A reply with no winner is wrong."""
    order_agreement: float | None
    kappa: list[float | None]
    """For each order."""
    confusion: dict[str, dict[str, int]]
    """By people's choice, then the judge's, over both orders."""
    biases: Biases
    skill: Skill


class JudgeCalibration(Record, frozen=True, omit_defaults=False):
    """All that labels have shown about one `Judge.digest`."""

    dimensions: tuple[ScoreFindings, ...] = ()
    picked: tuple[str, ...] = ()
    """The dimensions whose findings rest on labels that were not drawn at random."""
    offsets: dict[str, float] = {}
    screen_offsets: dict[str, float] = {}
    screening: bool = True
    screening_loss: Estimate | None = None
    """The share of agreement with people that the screen costs."""
    drift: tuple[str, ...] = ()
    """How the newest sample differs from those before it, which then no longer count."""


class RunMean(Record, frozen=True):
    """An estimate of the human scores for one dimension, had the whole run been labelled."""

    name: str
    trials: int
    mean: Estimate
    pass_rate: Estimate
