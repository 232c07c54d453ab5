"""Define a trend and its alarms, and describe them in words and in a terminal."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

from rich.console import Console
from rich.text import Text

from seatrial.core.base import Json, Record, as_text
from seatrial.core.text import counted, some_of
from seatrial.report.format import dollars, duration, percent, printable
from seatrial.report.terminal import plain, table

Metric = Literal["pass_rate", "safety", "latency_ms", "cost_usd"]


class Slowdown(Record, frozen=True):
    """The causes of a rise in mean latency, in milliseconds. The three parts add up to the rise."""

    cause: Literal["provider", "tools", "agent"]
    provider_ms: float
    """The extra time that model calls of the same length took."""
    tools_ms: float
    agent_ms: float
    """The extra time from more calls, longer replies, or the agent's own code."""


class Beginning(Record, frozen=True):
    """The first run of a lasting drop or a drift."""

    run: str
    label: str | None
    started_at: datetime


class Alarm(Record, frozen=True):
    """A metric got worse, on the cases that all the runs concerned share unchanged."""

    kind: Literal["sudden", "lasting", "drift"]
    metric: Metric
    runs: int
    """For `sudden`, the earlier runs that set the expectation; otherwise the runs from `began` on."""
    cases: int
    before: float
    """The mean of the earlier runs."""
    after: float
    """The newest run's figure."""
    limit: float | None
    """For `sudden`, the end of the prediction interval that was crossed."""
    slowdown: Slowdown | None
    began: Beginning | None = None
    since: float | None = None
    """The mean of the runs from `began` on."""


class SettingChange(Record, frozen=True):
    setting: str
    before: Json
    after: Json


class CaseChanges(Record, frozen=True):
    """How many cases changed since the previous run. Metrics across such a change are not comparable."""

    goldens: int
    edited: int
    """Cases that changed in something other than their expectations."""
    added: int
    removed: int


class TrendPoint(Record, frozen=True):
    """One run, with its means over its own cases and its changes since the previous run."""

    run: str
    label: str | None
    started_at: datetime
    cases: int
    """How many cases have a trial that passed or failed."""
    errored: int
    metrics: dict[Metric, float | None]
    compared_with: int
    """How many earlier runs it was compared with; 0 if too few share its cases."""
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
    """The current alarms: the newest run's, and any lasting drop or drift."""


METRICS: dict[Metric, tuple[str, Callable[[float], str]]] = {
    "pass_rate": ("Pass rate", percent),
    "safety": ("Safety", percent),
    "latency_ms": ("Latency", duration),
    "cost_usd": ("Cost", dollars),
}
_CAUSES = {"provider": "The model provider", "tools": "The tools", "agent": "The agent itself"}
_WORDS = {"git_dirty": "uncommitted changes", "agent.entry": "agent's file"}
_DIGESTS = {"agent.digest": "agent's code or inputs", "judge": "judge"}


def print_trend(console: Console, trend: Trend) -> None:
    agent = f", agent {trend.agent}" if trend.agent != trend.suite else ""
    console.print(plain(f"{trend.suite}{agent}: {counted(len(trend.points), 'run')}", "bold"))
    for alarm in trend.alarms:
        console.print(plain(alarm_sentence(alarm), "red"))
        if alarm.slowdown:
            console.print(f"  {slowdown_sentence(alarm.slowdown)}")
    for line in all_clear(trend):
        console.print(line)
    shown = [metric for metric in METRICS if any(each.metrics[metric] is not None for each in trend.points)]
    rows = table(
        "Run", "Started", "Label", ">Cases", *(f">{METRICS[metric][0]}" for metric in shown), "Changes"
    )
    for point in trend.points:
        if point.case_changes:
            rows.add_section()
        rows.add_row(
            plain(point.run),
            f"{point.started_at.astimezone():%m-%d %H:%M}",
            plain(point.label or "-", most=30),
            f"{point.cases:,}",
            *(_figure(point, metric) for metric in shown),
            _changes(point, trend),
        )
    console.print()
    console.print(rows)
    if any(point.alarms for point in trend.points):
        console.print("\n! worse than the runs before it would predict")


def all_clear(trend: Trend) -> list[str]:
    """Return a sentence for each kind of alarm that was not raised, saying whether it could be tested."""
    if any(alarm.began for alarm in trend.alarms):
        return []
    earlier = trend.points[-1].compared_with
    lines = []
    if not trend.alarms:
        lines.append(
            f"The newest run is no worse than the {earlier} before it would predict."
            if earlier
            else "Too few earlier runs share the newest one's cases to say what to expect of it."
        )
    lines.append(
        f"No lasting drop or drift was found in {trend.drift_runs} runs."
        if trend.drift_runs
        else "Too few runs share their cases to look for drift."
    )
    return lines


def alarm_sentence(alarm: Alarm) -> str:
    name, formatted = METRICS[alarm.metric]
    before, after, cases = (
        formatted(alarm.before),
        formatted(alarm.after),
        counted(alarm.cases, "unchanged case"),
    )
    if alarm.began and alarm.since is not None:
        start = f"It began with run {alarm.began.run}."
        if alarm.kind == "drift":
            return f"{name} has drifted from {before} to {after} over {alarm.runs} runs, on {cases}. {start}"
        return (
            f"{name} has been worse for {alarm.runs} runs, on {cases}: {formatted(alarm.since)} on average and "
            f"{after} in the newest, against {before} before. {start}"
        )
    assert alarm.limit is not None
    return (
        f"{name} is {after} in the newest run, on {cases}. The {alarm.runs} before it averaged {before}, "
        f"and chance would explain {formatted(alarm.limit)} at worst."
    )


def slowdown_sentence(slowdown: Slowdown) -> str:
    parts = {"provider": slowdown.provider_ms, "tools": slowdown.tools_ms, "agent": slowdown.agent_ms}
    shares = ", ".join(f"{name} {'-' if ms < 0 else '+'}{duration(abs(ms))}" for name, ms in parts.items())
    return f"{_CAUSES[slowdown.cause]} got slower: {shares}."


def _figure(point: TrendPoint, metric: Metric) -> Text:
    value = point.metrics[metric]
    text = "-" if value is None else METRICS[metric][1](value)
    return Text(f"! {text}", "red") if any(alarm.metric == metric for alarm in point.alarms) else Text(text)


def beginnings(trend: Trend, point: TrendPoint) -> list[str]:
    """Return a phrase for each lasting drop or drift that began with this run."""
    return [
        f"{METRICS[alarm.metric][0]} {'has drifted' if alarm.kind == 'drift' else 'is worse'} from here on"
        for alarm in trend.alarms
        if alarm.began and alarm.began.run == point.run
    ]


def _changes(point: TrendPoint, trend: Trend) -> Text:
    settings = [change_phrase(each) for each in point.changes]
    lines = [
        *(plain(each, "red") for each in beginnings(trend, point)),
        plain(case_changes_phrase(point.case_changes) if point.case_changes else "", "yellow"),
        plain(f"{counted(point.errored, 'trial')} errored" if point.errored else "", "yellow"),
        plain(some_of(settings, 5), most=300),
    ]
    return Text("\n").join(line for line in lines if line)


def case_changes_phrase(changes: CaseChanges) -> str:
    counts = (
        (changes.goldens, "golden", "changed"),
        (changes.edited, "case", "edited"),
        (changes.added, "case", "added"),
        (changes.removed, "case", "removed"),
    )
    return ", ".join(f"{counted(count, noun)} {verb}" for count, noun, verb in counts if count)


def change_phrase(change: SettingChange, *, in_words: bool = False) -> str:
    """Describe a change. `in_words` is for pages, whose readers may not know the setting's key."""
    if change.setting == "git_commit":
        return f"commit {(change.after or 'unknown')[:8]}"
    before, after = (
        "unset" if value is None else printable(as_text(value), most=24)
        for value in (change.before, change.after)
    )
    setting = _in_words(change.setting) if in_words else change.setting
    return _DIGESTS.get(change.setting) or f"{setting}: {before} → {after}"


def _in_words(setting: str) -> str:
    if "env." in setting:
        return f"variable {setting.partition('env.')[2]}"
    return _WORDS.get(setting) or setting.removeprefix("options.").replace(".", " ").replace("_", " ")
