"""Two runs side by side."""

from collections.abc import Callable, Iterator, Sequence

import msgspec
from rich.text import Text

from seatrial.analysis.metrics import is_dimension, points
from seatrial.core.comparison import CaseChange, Comparison, MetricComparison, Power
from seatrial.core.text import counted, some_of
from seatrial.report.format import dollars, duration, percent, signed_points
from seatrial.report.terminal import Block, plain, table

_MOST_LISTED = 10
UNITS: dict[str, Callable[[float], str]] = {"latency_ms": duration, "cost_usd": dollars}
_WINNER_STYLES = {"baseline": "red", "candidate": "green", "tie": "dim"}


def comparison_title(comparison: Comparison) -> str:
    return f"Against {comparison.baseline}, on {counted(comparison.cases, 'comparable case')}"


def not_compared(comparison: Comparison) -> Iterator[str]:
    for cause, cases in msgspec.structs.asdict(comparison.incomparable).items():
        if cases:
            yield f"Not compared, {cause.replace('_', ' ')}: {some_of(cases)}"


def dimensions_note(comparison: Comparison) -> str:
    has_dimension = any(map(is_dimension, comparison.metrics))
    return (
        "A dimension's row is its mean score, not the share of trials that passed it."
        if has_dimension
        else ""
    )


def comparison_blocks(comparison: Comparison, *, with_cases: bool) -> Iterator[Block]:
    yield plain(comparison_title(comparison), "bold")
    if comparison.metrics:
        metrics = table(
            "Metric",
            ">Cases",
            ">Baseline",
            ">Candidate",
            ">Change",
            ">95% interval",
            ">p",
            ">Welch p",
            ">d",
            "Better",
        )
        metrics.collapse_padding = True
        for name, metric in comparison.metrics.items():
            metrics.add_row(*_metric_row(name, metric))
        yield metrics
    if note := dimensions_note(comparison):
        yield Text(note, "dim")
    if comparison.power:
        yield Text(power_sentence(comparison.power), "dim")
    yield from (plain(sentence, "dim") for sentence in not_compared(comparison))
    if comparison.regressed:
        yield _changes("Regressed", comparison.regressed, with_reasons=with_cases)
    if comparison.improved:
        yield _changes("Improved", comparison.improved, with_reasons=False)
    if moved := [each for each in comparison.slices if each.diff]:
        slices = table("Slice", ">Cases", ">Baseline", ">Candidate", ">Change")
        for each in moved[:_MOST_LISTED]:
            rates = percent(each.baseline), percent(each.candidate), signed_points(each.diff)
            slices.add_row(plain(f"{each.by} {each.name}", most=50), f"{each.cases:,}", *rates)
        yield slices


def _metric_row(name: str, metric: MetricComparison) -> list[Text | str]:
    level, change = units_of(name)
    low, high = metric.ci_low, metric.ci_high
    return [
        plain(name, "bold" if metric.gated else ""),
        f"{metric.cases:,}",
        level(metric.baseline),
        level(metric.candidate),
        change(metric.diff),
        "-" if low is None or high is None else f"{change(low)} to {change(high)}",
        p_value(metric.p_value),
        p_value(metric.welch_p),
        "-" if metric.cohen_d is None else f"{metric.cohen_d:.2f}",
        Text(
            "unclear" if metric.winner == "tie" and metric.diff else metric.winner,
            _WINNER_STYLES[metric.winner],
        ),
    ]


def units_of(metric: str) -> tuple[Callable[[float], str], Callable[[float], str]]:
    """How its level is spelled, and how a change in it is."""
    if (spelled := UNITS.get(metric)) is None:
        return percent, signed_points
    return spelled, lambda change: "+" * (change > 0) + spelled(change)


def p_value(p: float | None) -> str:
    return "-" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def power_sentence(power: Power) -> str:
    if power.detectable_drop is None:
        found = "These cases are too few for a test to detect any drop."
    else:
        found = f"Smallest drop these cases can detect: {points(power.detectable_drop)}."
    if power.cases_needed is None or (power.detectable_drop or 1) <= power.max_drop:
        return found
    repeats = f", or {counted(power.repeats_needed, 'repeat')}" if power.repeats_needed else ""
    needed = counted(power.cases_needed, "case")
    return f"{found} Detecting {power.max_drop * 100:g} points would take {needed}{repeats}."


def _changes(title: str, changes: Sequence[CaseChange], *, with_reasons: bool) -> Block:
    if not with_reasons:
        return plain(f"{title}: {some_of([change.case for change in changes])}")
    listed = table(f"{title} ({len(changes):,})", ">Baseline", ">Candidate", "Why")
    for change in changes[:_MOST_LISTED]:
        levels = percent(change.baseline), percent(change.candidate)
        listed.add_row(plain(change.case, most=60), *levels, plain(change.reason, most=300))
    return listed
