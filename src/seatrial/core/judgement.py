"""The judges' votes on a trial, stored in full so that they can be audited and counted again."""

from typing import Literal

import msgspec

from seatrial.core.base import Record
from seatrial.core.score import Score

PASS_MARK = 4

Side = Literal["a", "b", "tie"]
Order = Literal["standard", "reversed"]
Flag = Literal["no_majority", "order", "panel_split", "outlier", "invented_evidence", "judge_fault"]
NEEDS_REVIEW: frozenset[Flag] = frozenset({"no_majority", "order", "panel_split", "invented_evidence"})


class Vote(Record, frozen=True):
    """One reply's score for one dimension. Its quotations were found in the trace."""

    model: str
    order: Order
    score: int
    confidence: float
    reasoning: str = ""
    quotes: tuple[str, ...] = ()


class Rejection(Record, frozen=True):
    """An attempt that gave no vote."""

    model: str
    kind: Literal["outage", "refusal", "cut", "malformed", "invented_evidence"]
    reason: str
    reply: str = ""


class Judgement(Record, frozen=True, tag="judgement"):
    """The `details` of a judged score. Scores here run from 1 to 5."""

    name: str
    """`criteria`, or the name of a dimension."""
    subject: str
    """The digest of the question and of the agent's work. Labels are keyed by it."""
    judge: str
    """`Judge.digest`."""
    rubric: str
    """The digest of this dimension's wording and examples, which identifies the question."""
    votes_allowed: int
    votes: tuple[Vote, ...] = ()
    """The panel's. Empty if the screen settled the score."""
    screen_votes: tuple[Vote, ...] = ()
    audited: bool = False
    """The screen would have settled it, but it was drawn at random for the panel."""
    rejections: tuple[Rejection, ...] = ()
    fault: str = ""
    """Why a member of the panel gave no usable answer."""
    answer_length: int = 0
    """In characters."""
    shortened: bool = False
    weights: dict[str, float] | None = None
    """The case's rubric, so that a label can revise the composite score. None for the default one."""

    # Derived from the fields above and a `Calibration`.
    raw: float | None = None
    corrected: float | None = None
    label: float | None = None
    agreement: float | None = None
    """From 0 to 1, between the panel's models; None for a lone judge."""
    dropped: tuple[str, ...] = ()
    flags: tuple[Flag, ...] = ()

    turn: int = 0
    """The turn of a conversation that was judged, counted from 1. 0 is the whole trial."""

    @property
    def needs_review(self) -> bool:
        return self.label is None and not NEEDS_REVIEW.isdisjoint(self.flags)


def judgement_of(score: Score) -> Judgement | None:
    """Return the judgement in a score's details, or None if it was not judged."""
    judged = isinstance(score.details, dict) and score.details.get("type") == "judgement"
    return msgspec.convert(score.details, Judgement) if judged else None


class Calibration(Record, frozen=True):
    """Corrections to one judge (by `Judge.digest`), learned from human labels."""

    offsets: dict[str, float] = {}
    """Added to the panel's score, by `Judgement.rubric`: -0.3 for a panel that is 0.3 too kind."""
    screen_offsets: dict[str, float] = {}
    screening: bool = True
    labels: dict[str, float] = {}
    """A person's score from 1 to 5, by `Judgement.subject`. It overrules the judges."""


class PairVote(Record, frozen=True):
    """One model's choice between two trials, in one order of presentation."""

    model: str
    order: Order
    winner: Side
    """Names the trial, whichever was shown first."""
    reasoning: str = ""
    quotes: tuple[str, ...] = ()


class Preference(Record, frozen=True):
    """Which of two trials of one case the judges prefer."""

    winner: Side | None
    """None is errored, and is no tie."""
    reason: str = ""
    votes: tuple[PairVote, ...] = ()
    flags: tuple[Flag, ...] = ()
    cost_usd: float | None = 0


class Preferences(Record, frozen=True, omit_defaults=False):
    """Two runs, judged side by side."""

    a: str
    b: str
    a_wins: int
    b_wins: int
    ties: int
    errored: int
    left_out: int
    """Cases that only one run tried, or whose task has changed."""
    b_share_interval: tuple[float, float] | None
    """95%, for B's share of the cases that had a winner."""
    judge_cost_usd: float | None
    cases: dict[str, Preference]
