"""Build the comparison of two runs as blocks, for every format."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from seatrial.analysis.metrics import is_dimension, points
from seatrial.core.comparison import CaseChange, Comparison, MetricComparison, Power, Slice
from seatrial.core.text import counted, some_of
from seatrial.report.blocks import (
    Block,
    CaseLink,
    Cell,
    Column,
    Format,
    Heading,
    Interval,
    Paragraph,
    Table,
    VerdictBlock,
    tabulate,
)
from seatrial.report.format import UNITS, first_of, percent, signed_points

_MOST_LISTED = {"terminal": 10, "markdown": 10, "html": 500}
_METRIC_NAMES = {"pass_rate": "pass rate", "latency_ms": "latency", "cost_usd": "cost"}
_CHART_LEGEND = (
    "The dashed line is no change. "
    "Rates change in points and share one scale; latency and cost have their own."
)


def comparison_report(comparison: Comparison, title: str, form: Format) -> Iterator[Block]:
    """Yield the report of `seatrial compare`."""
    yield VerdictBlock(comparison.verdict, title, comparison.candidate)
    yield from comparison_blocks(comparison, form, standalone=True)


def comparison_blocks(
    comparison: Comparison, form: Format, *, standalone: bool, baseline_stored: bool = True
) -> Iterator[Block]:
    """Yield the metrics and the cases that changed.

    Inside a run's text report the regressed cases are only named, since its table of failures says why.
    A baseline that came from a file is not `baseline_stored`, and has no page to link to.
    """
    html, most = form == "html", _MOST_LISTED[form]
    yield Heading(f"Against {comparison.baseline}, on {counted(comparison.cases, 'comparable case')}")
    yield from metrics_blocks(comparison, form, statistics=not html)
    for cause, cases in msgspec.structs.asdict(comparison.incomparable).items():
        if cases:
            yield Paragraph(f"Not compared, {cause.replace('_', ' ')}: {some_of(cases)}", quiet=True)
    for label, changes in (("Regressed", comparison.regressed), ("Improved", comparison.improved)):
        if not changes:
            continue
        if html:
            yield Heading(label)
            yield changes_table(comparison, changes[:most], label, form, baseline_stored)
            if len(changes) > most:
                yield Paragraph(first_of(most, len(changes)), quiet=True)
        elif standalone and label == "Regressed":
            yield changes_table(comparison, changes[:most], f"{label} ({len(changes):,})", form)
        else:
            yield Paragraph(f"{label}: {some_of([change.case for change in changes])}")
    if not html and (moved := [each for each in comparison.slices if each.diff]):
        yield _slices_table(moved[:most], form)


def metrics_blocks(comparison: Comparison, form: Format, statistics: bool) -> Iterator[Block]:
    """Yield the table of metrics and the notes on it. `statistics` adds Welch's p and Cohen's d."""
    notes = []
    if any(map(is_dimension, comparison.metrics)):
        notes.append("A dimension's row is its mean score, not the share of trials that passed it.")
    if comparison.sequential:
        notes.append(
            "The verdict tests these very cases. The intervals are for other cases like them, so are wider."
        )
    elif comparison.power:
        notes.append(power_sentence(comparison.power))
    if comparison.metrics:
        yield _metrics_table(comparison.metrics, form, statistics)
        if form == "html":
            notes = [" ".join([_CHART_LEGEND, *notes])]
    yield from (Paragraph(note, quiet=True) for note in notes)


def changes_table(
    comparison: Comparison,
    changes: Sequence[CaseChange],
    label: str,
    form: Format,
    baseline_stored: bool = True,
) -> Table:
    html, baseline = form == "html", comparison.baseline if baseline_stored else None
    columns: list[Column[CaseChange]] = [
        Column(
            "Case" if html else label,
            lambda each: Cell(each.case, note="by score" if each.metric == "score" else ""),
            "name",
            60,
        ),
        Column("Baseline", lambda each: percent(each.baseline), shown=not html),
        Column("Candidate", lambda each: percent(each.candidate), shown=not html),
        Column(
            "Baseline → candidate",
            lambda each: f"{percent(each.baseline)} → {percent(each.candidate)}",
            shown=html,
        ),
        Column("Why the worse side failed" if html else "Why", lambda each: each.reason, "long", 300),
    ]
    return tabulate(
        label,
        changes,
        columns,
        form,
        lambda each: CaseLink(comparison.candidate, each.case, baseline=baseline),
    )


def power_sentence(power: Power) -> str:
    """Say what drop these cases can detect, and how many more would detect `max_drop`."""
    if power.detectable_drop is None:
        found = "These cases are too few for a test to detect any drop."
    else:
        found = f"Smallest drop these cases can detect: {points(power.detectable_drop)}."
    if power.cases_needed is None or (power.detectable_drop or 1) <= power.max_drop:
        return found
    repeats = f", or {counted(power.repeats_needed, 'repeat')}" if power.repeats_needed else ""
    needed = counted(power.cases_needed, "case")
    return f"{found} Detecting {power.max_drop * 100:g} points would take {needed}{repeats}."


def _metrics_table(metrics: dict[str, MetricComparison], form: Format, statistics: bool) -> Table:
    html = form == "html"
    rates_reach = _reach(each for name, each in metrics.items() if name not in UNITS)

    def title(name: str) -> Cell:
        each = metrics[name]
        note = counted(each.cases, "case") + (", gated" if each.gated else "")
        return Cell(_METRIC_NAMES.get(name, name) if html else name, "strong" if each.gated else "", note)

    def change(name: str) -> Cell:
        each = metrics[name]
        return Cell(_change(name, each.diff), note=_interval(name, each) or "no interval")

    def interval(name: str) -> Cell:
        each = metrics[name]
        reach = _reach([each]) if name in UNITS else rates_reach
        chart = Interval(each.diff, each.ci_low, each.ci_high, reach)
        return Cell(tone=each.winner, detail=chart) if html else Cell(_interval(name, each) or "-")

    def better(name: str) -> Cell:
        each = metrics[name]
        return Cell("unclear" if each.winner == "tie" and (html or each.diff) else each.winner, each.winner)

    def effect_size(name: str) -> str:
        return "-" if (d := metrics[name].cohen_d) is None else f"{d:.2f}"

    columns: list[Column[str]] = [
        Column("Metric", title, "metric"),
        Column("Cases", lambda name: f"{metrics[name].cases:,}", shown=not html),
        Column("Baseline", lambda name: UNITS.get(name, percent)(metrics[name].baseline), minor=True),
        Column("Candidate", lambda name: UNITS.get(name, percent)(metrics[name].candidate), minor=True),
        Column("Change", change, "change"),
        Column("95% interval", interval, "chart" if html else "number"),
        Column("p", lambda name: _p_value(metrics[name].p_value), minor=True),
        Column("Welch p", lambda name: _p_value(metrics[name].welch_p), minor=True, shown=statistics),
        Column("d", effect_size, minor=True, shown=statistics),
        Column("Better", better, "status", minor=True),
    ]
    return tabulate("Metrics", metrics, columns, form)._replace(dense=True)


def _slices_table(slices: Sequence[Slice], form: Format) -> Table:
    columns: list[Column[Slice]] = [
        Column("Slice", lambda each: f"{each.by} {each.name}", "name", 50),
        Column("Cases", lambda each: f"{each.cases:,}"),
        Column("Baseline", lambda each: percent(each.baseline)),
        Column("Candidate", lambda each: percent(each.candidate)),
        Column("Change", lambda each: signed_points(each.diff)),
    ]
    return tabulate("Slices", slices, columns, form)


def _change(metric: str, amount: float) -> str:
    """Format a change with its sign: in the metric's unit if it has one, and otherwise in points."""
    return "+" * (amount > 0) + UNITS[metric](amount) if metric in UNITS else signed_points(amount)


def _interval(name: str, metric: MetricComparison) -> str | None:
    low, high = metric.ci_low, metric.ci_high
    return None if low is None or high is None else f"{_change(name, low)} to {_change(name, high)}"


def _reach(metrics: Iterable[MetricComparison]) -> float:
    """Return half the width of an axis that is centred on zero and holds all these intervals."""
    values = (value for each in metrics for value in (each.diff, each.ci_low, each.ci_high))
    return max((abs(value) for value in values if value), default=1.0) * 1.08


def _p_value(p: float | None) -> str:
    return "-" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
