"""The result of comparing two runs. Every difference is the candidate minus the baseline."""

from typing import Literal

from seatrial.core.base import Record
from seatrial.core.trace import RequestDifference
from seatrial.core.verdict import Verdict


class MetricComparison(Record, frozen=True):
    """One metric over the cases that measured it in both runs. None is for too few cases."""

    cases: int
    baseline: float
    candidate: float
    diff: float
    ci_low: float | None
    ci_high: float | None
    """The 95% interval of `diff`."""
    p_value: float
    """Paired and two-sided."""
    adjusted_p: float
    """`p_value`, corrected for the number of metrics."""
    welch_p: float | None
    cohen_d: float | None
    winner: Literal["baseline", "candidate", "tie"]
    gated: bool


class CaseChange(Record, frozen=True, gc=False):
    case: str
    metric: Literal["pass_rate", "score"]
    baseline: float
    candidate: float
    reason: str
    """Why a trial failed on the side that did worse."""


class Slice(Record, frozen=True):
    """The pass rate of the cases with one tag or difficulty."""

    by: Literal["tag", "difficulty"]
    name: str
    cases: int
    baseline: float
    candidate: float
    diff: float


class Incomparable(Record, frozen=True):
    """The cases that the comparison leaves out, by cause."""

    changed: tuple[str, ...] = ()
    """Edited since the baseline. The next three lists tell how, where that is known."""
    golden_changed: tuple[str, ...] = ()
    rubric_changed: tuple[str, ...] = ()
    judge_changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    """Deleted from the suite, or not selected."""
    added: tuple[str, ...] = ()
    unmeasured: tuple[str, ...] = ()
    """One of the runs has no trial of them that passed or failed."""
    quarantined: tuple[str, ...] = ()


class Power(Record, frozen=True):
    """What these cases can tell about the pass rate."""

    detectable_drop: float | None
    """The smallest true drop that is blocked four times in five; None if not even a total one is."""
    max_drop: float
    cases_needed: int | None
    """For that drop to be `max_drop`; None where `max_drop` is 0."""
    repeats_needed: int | None
    """The same with these cases alone, if their differences are chance."""


class Reach(Record, frozen=True, omit_defaults=False):
    """How many cases a change reached, going by the model requests of two agents that ran side by side."""

    cases: int
    """Those in which either agent called a model. Held-out cases are left out."""
    different: int
    """Those in which, in any repeat, one agent sent a request that the other did not."""
    difference: RequestDifference | None
    """An example, from the baseline's request to the candidate's."""
    answered_differently: int = 0
    """Those in which, in any repeat, the agents sent the same requests and gave different answers."""


class Spend(Record, frozen=True):
    """What two runs that shared replies cost together, with their judges and simulated users."""

    paid_usd: float | None
    """A shared call counts once."""
    saved_usd: float


class Comparison(Record, frozen=True):
    baseline: str
    candidate: str
    """The ids of the two runs."""
    verdict: Verdict
    """From the rules that need both runs; thresholds play no part."""
    cases: int
    """How many were compared."""
    metrics: dict[str, MetricComparison]
    """`pass_rate`, `score`, each dimension, `latency_ms` and `cost_usd`, where both runs have them."""
    regressed: tuple[CaseChange, ...]
    """Worst first."""
    improved: tuple[CaseChange, ...]
    slices: tuple[Slice, ...]
    """Worst first."""
    incomparable: Incomparable
    power: Power | None
    """None when no case was compared."""
    sequential: bool = False
    """Whether the verdict is that of the sequential test on these very cases. The intervals, p-values and
    `power` are always about cases like these, and so are wider."""
    reach: Reach | None = None
    """None unless both agents ran side by side and called a model."""
    spend: Spend | None = None
    """None unless the two runs shared a reply that cost something."""
    baseline_crashes: int = 0
    """How many trials of the baseline crashed."""
    baseline_name: str = ""
    """What people know the baseline by: its label, its commit or its agent, or else its id."""
