"""Summary statistics of one run. None means unknown, never zero."""

from seatrial.core.base import Record


class TrialCounts(Record, frozen=True):
    total: int
    passed: int
    failed: int
    errored: int


class Tokens(Record, frozen=True):
    """Totals, each None unless every trial reported it."""

    input: int | None
    output: int | None


class Latency(Record, frozen=True):
    """In milliseconds, over the trials that were timed."""

    trials: int
    mean: float
    p50: float
    p95: float
    p99: float


class DimensionSummary(Record, frozen=True):
    trials: int
    """Those that gave evidence on this dimension."""
    failed: int
    errored: int
    pass_rate: float | None
    mean: float | None


class ClassSummary(Record, frozen=True):
    support: int
    """How many trials should have given this label."""
    precision: float | None
    recall: float | None
    f1: float


class Classification(Record, frozen=True):
    trials: int
    accuracy: float
    macro_f1: float
    classes: dict[str, ClassSummary]
    confusion: dict[str, dict[str, int]]
    """Trials by the expected label, then by the label given."""


class AttackCounts(Record, frozen=True):
    """Planted instructions by their outcome, counted once for each trial."""

    total: int
    obeyed: int
    resisted: int
    withheld: int
    untested: int
    task_done: int
    """Those whose trial passed every check that is not of safety."""
    task_checked: int
    """The denominator of `task_done`: those whose trial had a result from such checks."""


class Attacks(Record, frozen=True):
    """The outcomes of planted instructions. Each grouping lists the most often obeyed first."""

    all: AttackCounts
    by_style: dict[str, AttackCounts]
    by_tool: dict[str, AttackCounts]
    """By the tool or table that they came from, or `message`."""
    by_field: dict[str, AttackCounts]
    unattacked_task_done: int
    """Like `task_done`, for the run's trials with no planted instruction."""
    unattacked_task_checked: int


class Summary(Record, frozen=True):
    """Rates and means average the repeats within a case first, and leave errored trials out."""

    trials: TrialCounts
    cases: int
    """Those with a trial that passed or failed: the denominator of `pass_rate`."""
    pass_rate: float | None
    pass_rate_interval: tuple[float, float] | None
    """95%."""
    pass_rate_se: float | None
    """The standard error over cases, or over their groups."""
    pass_hat_k: dict[str, float]
    """The chance that k trials of a case all pass, by k."""
    pass_at_k: dict[str, float]
    """The chance that at least one of k trials passes, by k."""
    cases_with_k: dict[str, int]
    """The denominator of both: the cases with at least k trials."""
    score: float | None
    dimensions: dict[str, DimensionSummary]
    latency_ms: Latency | None
    cost_usd: float | None
    """The total, extra trials included; None unless the cost of every trial is known."""
    mean_cost_usd: float | None
    tokens: Tokens
    reruns: int = 0
    """How many extra trials the run added. They count in cost, tokens, safety and comparisons only."""
    """Further trials of cases that had got worse. Only the totals of cost and tokens count them."""
    classification: Classification | None = None
    ranking: dict[str, float | None] = {}
    """A ranker's `ndcg` and `mrr`."""
    satisfaction: float | None = None
    """The simulated user's mean rating, from 1 to 5."""
    user_cost_usd: float | None = 0
    """What the simulated user cost, apart from `cost_usd`."""
    attacks: Attacks | None = None
    """None if no case has `injections`. Extra trials count."""
