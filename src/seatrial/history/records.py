"""Many runs of one suite: over time, and side by side."""

from datetime import datetime
from typing import Literal

from seatrial.core.base import Json, Record

Metric = Literal["pass_rate", "safety", "latency_ms", "cost_usd"]


class Slowdown(Record, frozen=True):
    """Where the extra milliseconds of the mean trial went. The three add up to the whole."""

    cause: Literal["provider", "tools", "agent"]
    provider_ms: float
    """Model calls of the same length took longer."""
    tools_ms: float
    agent_ms: float
    """More calls, longer replies, or the agent's own code."""


class Alarm(Record, frozen=True):
    """A metric got worse, on the cases that all the runs concerned share unchanged."""

    kind: Literal["sudden", "drift"]
    metric: Metric
    runs: int
    """For `sudden`, the earlier runs that set the expectation; for `drift`, all that were searched."""
    cases: int
    before: float
    """The mean of the earlier runs, or the start of the fitted line."""
    after: float
    limit: float | None
    """For `sudden`, the end of the prediction interval that was crossed."""
    slowdown: Slowdown | None


class SettingChange(Record, frozen=True):
    setting: str
    before: Json
    after: Json


class CaseChanges(Record, frozen=True):
    """Counts of cases. Figures on the two sides of any of these are not like for like."""

    goldens: int
    edited: int
    """Changed in something other than their expectations."""
    added: int
    removed: int


class TrendPoint(Record, frozen=True):
    """One run. Its changes are from the run before, and its figures are means over its own cases."""

    run: str
    label: str | None
    started_at: datetime
    cases: int
    """Those with a trial that passed or failed."""
    errored: int
    metrics: dict[Metric, float | None]
    compared_with: int
    """How many earlier runs it was held against; 0 if too few share its cases."""
    alarms: tuple[Alarm, ...]
    case_changes: CaseChanges | None
    changes: tuple[SettingChange, ...]


class Trend(Record, frozen=True):
    suite: str
    agent: str
    points: tuple[TrendPoint, ...]
    """Oldest first."""
    drift_runs: int
    """How many runs were searched for drift; 0 if too few share their cases."""
    alarms: tuple[Alarm, ...]
    """Those that stand now: the newest run's, and any drift."""


class Entry(Record, frozen=True):
    name: str
    run: str
    rank: int
    """One more than the number of entries that are significantly better."""
    worst_rank: int
    tied_with: tuple[str, ...]
    """The runs that the evidence cannot tell from this one."""
    cases: int
    errored: int
    unsafe: int
    """Trials that failed a safety check."""
    pass_rate: float
    ci_low: float
    ci_high: float
    latency_ms: float | None
    cost_usd: float | None
    """Like the latency, the mean of a trial."""
    accuracy_per_dollar: float | None
    """Passed trials a dollar. None where the cost is unknown or nothing."""
    frontier: bool | None
    """Whether no other entry is at least as accurate and as cheap, and better in one of the two."""


class Unranked(Record, frozen=True):
    name: str
    run: str
    cases: int
    """The leaderboard's cases on which it has evidence."""


class Leaderboard(Record, frozen=True):
    suite: str
    cases: int
    entries: tuple[Entry, ...]
    unranked: tuple[Unranked, ...]
