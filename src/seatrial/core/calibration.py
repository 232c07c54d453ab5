"""Human labels, and measures of a judge's agreement with them. Scores here run from 1 to 5."""

from collections.abc import Container, Sequence
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from seatrial.core.base import Record
from seatrial.core.dimension import counted_under
from seatrial.core.judgement import Calibration, Side
from seatrial.core.score import SAFETY

FEWEST_OF_A_KIND = 5

Skill = Literal["unknown", "above_chance", "chance"]


class Label(Record, frozen=True):
    """A person's score for one judged question."""

    score: float
    by: str
    """Empty if Seatrial 0.1 stored it with no name."""
    at: datetime
    comment: str = ""
    run: str = ""
    """The run in which it was given. This and the next three are unset on a label from Seatrial 0.1."""
    case: str = ""
    repeat: int = 0
    dimension: str = ""


def label_that_counts(given: Sequence[Label]) -> Label:
    """Return the middle one of several people's labels, or the lower of the middle two.

    On safety it is the lowest, as one person may have noticed the harm. A label with no name yields to any other.
    """
    ranked = sorted([each for each in given if each.by] or given, key=lambda each: each.score)
    of_safety = any(counted_under(each.dimension) == SAFETY for each in ranked)
    return ranked[0 if of_safety else (len(ranked) - 1) // 2]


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
    rubric: str = ""
    """`Judgement.rubric`, which identifies the question. Empty if that is no longer known."""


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
    bad: int = 0
    """How many of the scored answers people failed."""
    bad_passed: int = 0
    """How many of those the judge passed, before any correction."""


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


class QuestionFindings(Record, frozen=True, omit_defaults=False):
    """What random labels have shown about a judge on one question."""

    name: str
    labels: int
    offset: float
    screen_offset: float
    bad: int
    """How many of the answers people failed."""
    bad_passed: int
    """How many of those the judge passes, after the correction."""


def is_lenient(bad: int, bad_passed: int) -> bool:
    """Whether a judge passes over half of the answers that people failed."""
    return bad >= FEWEST_OF_A_KIND and 2 * bad_passed > bad


class JudgeCalibration(Record, frozen=True, omit_defaults=False):
    """All that labels have shown about one `Judge.digest`."""

    dimensions: tuple[ScoreFindings, ...] = ()
    picked: tuple[str, ...] = ()
    """The dimensions whose findings rest on labels that were not drawn at random."""
    offsets: dict[str, float] = {}
    """By dimension, the lowest correction among the questions of one run. `on_questions` fills in both."""
    screen_offsets: dict[str, float] = {}
    screening: bool = True
    screening_loss: Estimate | None = None
    """The share of agreement with people that the screen costs."""
    drift: tuple[str, ...] = ()
    """How the newest sample differs from those before it, which then no longer count."""
    questions: dict[str, QuestionFindings] = {}
    """By `Judgement.rubric`. A correction applies only to the question that it was learnt on."""

    def corrections(self) -> Calibration:
        return Calibration(
            {rubric: each.offset for rubric, each in self.questions.items() if each.offset},
            {rubric: each.screen_offset for rubric, each in self.questions.items() if each.screen_offset},
            self.screening,
        )

    def on_questions(self, rubrics: Container[str]) -> "JudgeCalibration":
        """Return it with the findings and corrections of these questions alone."""
        kept = {rubric: each for rubric, each in self.questions.items() if rubric in rubrics}
        panel = sorted(((each.name, each.offset) for each in kept.values() if each.offset), reverse=True)
        screen = ((each.name, each.screen_offset) for each in kept.values() if each.screen_offset)
        return replace(
            self, questions=kept, offsets=dict(panel), screen_offsets=dict(sorted(screen, reverse=True))
        )

    def bad_answers(self, name: str) -> tuple[int, int]:
        """Return how many random answers of a dimension people failed, and how many of those the judge passes."""
        found = [each for each in self.questions.values() if each.name == name]
        return sum(each.bad for each in found), sum(each.bad_passed for each in found)

    def correction_of(self, name: str) -> str:
        """Return a dimension's correction as text, which is a range if its questions differ."""
        found = sorted({each.offset for each in self.questions.values() if each.name == name and each.offset})
        return " to ".join(f"{offset:+g}" for offset in dict.fromkeys(found[:1] + found[-1:]))


class RunMean(Record, frozen=True):
    """An estimate of the human scores for one dimension, had the whole run been labelled."""

    name: str
    trials: int
    mean: Estimate
    pass_rate: Estimate
